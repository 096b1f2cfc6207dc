"""What the tests of targets share: models, and programs of their own on an emulated board."""

import functools
import re
import shutil
from pathlib import Path

import keras_cases as cases
import numpy as np
import pytest
from c_program import graph_of, model_of

import nnetgen
from nnetgen import pipeline
from nnetgen.ir import Builder
from nnetgen.options import CodeOptions
from nnetgen.targets import TARGETS
from nnetgen.toolchain.compiled import DRIVER
from nnetgen.toolchain.cross import CrossCompiler
from nnetgen.toolchain.emulator import Emulator

LPCNET = str(Path(__file__).parents[1] / "data" / "lpcnet.h5")
BOARDS = [name for name, target in TARGETS.items() if target.board]


def require(*tools):
    for tool in tools:
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")


def require_board(name):
    board = TARGETS[name].board
    require(board.toolchain.prefix + "gcc", board.emulator.split()[0])
    return board


def dense(inputs, outputs):
    build = Builder("layer")
    x = build.input((1, inputs))
    weights = np.random.default_rng(0).standard_normal((inputs, outputs), np.float32)
    return model_of({"": graph_of([x], [build.linear(x, weights, weights[0])])})


@functools.cache
def mixed():
    """A stream through most kinds of kernel, at sizes that leave vectors partly filled. Gives the
    model, and its inputs and Keras's outputs as a reference."""
    keras = cases.framework(cases.KERAS_3)
    layers = keras.layers
    features, tokens = keras.Input((None, 21)), keras.Input((None,), dtype="int32")
    x = layers.Concatenate()([features, layers.Embedding(cases.TOKENS, 6)(tokens)])
    x = layers.Conv1D(19, 3, padding="same", activation="gelu", name="conv")(x)
    x = layers.DepthwiseConv1D(3, padding="same", activation="softsign")(x)
    x = layers.GRU(35, return_sequences=True, name="gru")(layers.LayerNormalization()(x))
    outputs = [layers.Dense(5, activation="softmax", name="dense")(x), layers.LSTM(9)(x)]
    outputs.append(layers.Dense(1, activation="softplus", name="level")(x))
    model = cases.randomise(keras.Model([features, tokens], outputs, name="net"))
    inputs = cases.make_inputs(model)
    reference = {f"input_{i}": x for i, x in enumerate(inputs)}
    reference |= {f"output_{i}": y for i, y in enumerate(cases.predict(model, inputs))}
    return nnetgen.load(model), reference


@functools.cache
def denoiser():
    keras = cases.framework(cases.KERAS_3)
    recurrent = [keras.layers.GRU(96, return_sequences=True) for _ in range(2)]
    first, last = keras.layers.Dense(24, "tanh"), keras.layers.Dense(22, "sigmoid")
    model = keras.Sequential([keras.Input((None, 42)), first, *recurrent, last])
    return nnetgen.load(cases.randomise(model))


def emulate(model, target, run="return 0;", repeat="", **options):
    """An emulator whose driver has these bodies. The model is called net."""
    settings = CodeOptions(name="net", target=target, **options)
    plan, sources = pipeline.model_code(model, settings)
    arrays = "const void *const *inputs, void *const *outputs"
    driver = f"""
        #include "net.h"
        int net_self_test();
        void nnet_driver_init(net_state *state) {{ net_init(state); }}
        void nnet_driver_start(net_state *state, const void *const *inputs) {{}}
        int nnet_driver_run(net_state *state, int steps, {arrays}) {{ {run} }}
        void nnet_driver_repeat(net_state *state, int first, int calls, int block, {arrays}) {{
          {repeat}
        }}"""
    sources[DRIVER] = driver
    return Emulator(require_board(target), plan, plan.entries[0], sources, settings.optimize)


def room_for(model):
    """Zeros for the inputs and the outputs of one call."""
    graph = model.entries[""]
    return [
        [np.zeros([n or 1 for n in port.node.shape], np.float32) for port in ports]
        for ports in (graph.inputs, graph.outputs)
    ]


def result_of(model, target, run, **options):
    inputs, outputs = room_for(model)
    return emulate(model, target, run, **options).run(1, [inputs], [outputs])[0]


def float_routines(*objects):
    """Those of the C library and of the compiler that objects for a Cortex-M0 call."""
    called = CrossCompiler(require_board("cortex-m0")).binutil("nm", "--undefined-only", *objects)
    return re.findall(r"__aeabi_(?:[fd]|\w+2[fd])\w*|\b\w+f$", called, re.M)


# Each board under GCC, and the builds that take other ways through the integer kernels.
INTEGER_BUILDS = [
    *((name, "", "") for name in BOARDS if name != "cortex-m7"),
    *((name, "clang", "-Os") for name in ("cortex-m0", "cortex-m4", "cortex-m55")),
    ("cortex-m55", "", "-O1 -D__ARM_RWPI"),
]


def build_strictly(target, compiler, flags, monkeypatch):
    require_board(target)
    require(*compiler.split())
    monkeypatch.setenv("TARGET_CC", compiler)
    monkeypatch.setenv("TARGET_CFLAGS", f"{flags} -Wall -Wextra -Werror -Wno-unused-parameter")
