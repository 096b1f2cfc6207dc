"""Runs a file in ONNX Runtime, TensorFlow, TFLite or PyTorch. Each is imported when needed."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from importlib import import_module

import numpy as np

from nnetgen.errors import NnetgenError
from nnetgen.ir import Array
from nnetgen.model import Framework, Source
from nnetgen.readers.common import frameworks

USE_A_REFERENCE = "Compare with outputs that you stored: --reference FILE.npz."
# Takes inputs by name. Gives the outputs and, if the runtime shows them, the layers, both by name.
Results = tuple[dict[str, Array], dict[str, Array]]
Runtime = Callable[[Mapping[str, Array], bool], Results]


def _onnx_runtime(source: Source) -> tuple[str, Runtime]:
    onnxruntime = frameworks.require("onnxruntime", "onnx", "--against source")
    import onnx

    from nnetgen.readers.common import ports
    from nnetgen.readers.onnx import classical, cutting, loading, structure

    model, _ = loading.load(source.path)
    classical.make_outputs_plain(model.graph)
    cut = cutting.find_cut(model.graph, source.options)
    dtypes = cutting.declare(model, cut, source.options)[1]
    types = dict(zip(cut.inputs, dtypes, strict=True))
    names = ports.unique_names([name for name, _ in cut.outputs])
    outputs = {name: tensor for name, (_, tensor) in zip(names, cut.outputs, strict=True)}
    nodes = structure.needed(model.graph, outputs.values(), set(cut.inputs.values()))
    layers = {structure.layer_name(node): node.output[0] for node in nodes if node.output[0]}
    # No shapes are declared, since --input-shape may have freed a length.
    given = [
        onnx.helper.make_tensor_value_info(x, onnx.helper.np_dtype_to_tensor_dtype(types[n]), None)
        for n, x in cut.inputs.items()
    ]
    stored = [x for x in model.graph.initializer if x.name not in cut.inputs.values()]

    def run(fed: Mapping[str, Array], with_layers: bool) -> Results:
        wanted = list(dict.fromkeys([*outputs.values(), *(layers.values() if with_layers else ())]))
        results = [onnx.ValueInfoProto(name=name) for name in wanted]
        part = onnx.helper.make_model(
            onnx.helper.make_graph(nodes, "part", given, results, stored),
            ir_version=max(model.ir_version, 4),  # where weights stopped being inputs
            opset_imports=model.opset_import,
            functions=model.functions,
        )
        session = onnxruntime.InferenceSession(part.SerializeToString())
        typed = {cut.inputs[name]: np.array(x, types[name]) for name, x in fed.items()}
        values = dict(zip(wanted, session.run(wanted, typed), strict=True))
        shown = {name: values[x] for name, x in layers.items() if x in values}
        return {name: values[x] for name, x in outputs.items()}, shown

    return f"ONNX Runtime {onnxruntime.__version__}", run


def _tensorflow(source: Source) -> tuple[str, Runtime]:
    from nnetgen.readers import tensorflow

    _, cut = tensorflow.frozen(source.path, source.options)
    return _titled("TensorFlow", "tensorflow"), lambda fed, _: (tensorflow.run(cut, fed), {})


def _tflite(source: Source) -> tuple[str, Runtime]:
    from nnetgen.readers.tflite.running import Interpreter

    _refuse_inner_inputs(source)
    interpreter = Interpreter(source)
    return interpreter.description, lambda fed, _: (interpreter.run(fed), {})


def _pytorch(source: Source) -> tuple[str, Runtime]:
    from nnetgen.readers.pytorch import inputs, own_state, restoring, running

    _refuse_inner_inputs(source)
    restored = restoring.restore(source.path, source.options)
    arguments = inputs.find_inputs(restored, source.options)
    module = getattr(restored.module, "original", restored.module)

    def run(fed: Mapping[str, Array], _: bool) -> Results:
        # Each stream starts afresh, whatever state the module keeps.
        is_stream = any(None in x.shape for x in arguments)
        return running.run(deepcopy(module) if is_stream and keeps else module, arguments, fed), {}

    keeps = own_state.find_state(
        restored.module, partial(running.run_on, restored.module, arguments)
    )
    return _titled("PyTorch", "torch"), run


def _titled(title: str, module: str) -> str:
    return f"{title} {import_module(module).__version__}"


def _refuse_inner_inputs(source: Source) -> None:
    if source.options.inputs:
        raise NnetgenError(f"{source.framework} cannot start at --inputs. {USE_A_REFERENCE}")


RUNTIMES: dict[Framework, Callable[[Source], tuple[str, Runtime]]] = {
    "ONNX": _onnx_runtime,
    "TensorFlow": _tensorflow,
    "TFLite": _tflite,
    "PyTorch": _pytorch,
}
