"""A tiny model that needs no framework, and ways to run nnetgen and build tools on it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from click.testing import CliRunner
from keras_files import functional, layer, write_h5

from nnetgen.cli import main

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
LPCNET = ROOT / "tests" / "data" / "lpcnet.h5"
# Other tests cover the vector paths and the optimiser, which take most of a compile's time.
QUICK = "-O0 -DNNET_PORTABLE"


def write_tiny(path, seed=0, units=7, activation="tanh", suffix="", change=None):
    """Conv1D, BatchNormalization, GRU and Dense over (time, 5). `change` edits the weights."""
    random = np.random.RandomState(seed)  # whose numbers never change between NumPy's releases
    conv, norm, gru, dense = (name + suffix for name in ("conv", "norm", "gru", "dense"))
    shapes = {
        conv: {"kernel": (3, 5, 18)},
        norm: dict.fromkeys(("gamma", "beta", "moving_mean", "moving_variance"), 18),
        gru: {
            "kernel": (18, 3 * units),
            "recurrent_kernel": (units, 3 * units),
            "bias": (2, 3 * units),
        },
        dense: {"kernel": (units, 3), "bias": 3},
    }
    weights = {
        name: {role: np.float32(random.uniform(-0.5, 0.5, size)) for role, size in roles.items()}
        for name, roles in shapes.items()
    }
    weights[norm]["moving_variance"] += 1
    if change:
        change(weights)
    cell = {"recurrent_activation": "sigmoid", "reset_after": True, "return_sequences": True}
    config = functional(
        layer("InputLayer", "x", batch_input_shape=[None, None, 5]),
        layer("Conv1D", conv, "x", filters=18, kernel_size=[3], padding="same", use_bias=False),
        layer("BatchNormalization", norm, conv, axis=-1),
        layer("GRU", gru, norm, units=units, **cell),
        layer("Dense", dense, gru, units=3, activation=activation),
    )
    return write_h5(path, config, weights)


def edit_weights(path, name, **values):
    """Set some of one layer's weights, in place."""
    with h5py.File(path, "r+") as file:
        for role, value in values.items():
            file[f"model_weights/{name}/{name}/{role}:0"][...] = value


def cli(*arguments, status=0):
    """Run the command line in this process, which saves the time that Python takes to start."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def require(*tools):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        pytest.skip(f"needs {', '.join(missing)}")


def shell(*command, cwd=None, status=0, **variables):
    """Run a program with this Python's nnetgen on PATH, and no outer make's settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)  # or each run would compile nnetgen anew
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=inherited | {"PATH": path} | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def dates(folder, *patterns):
    """When each matching file below the folder was last written."""
    found = (path for pattern in patterns for path in folder.rglob(pattern))
    return {path.relative_to(folder).as_posix(): path.stat().st_mtime_ns for path in found}
