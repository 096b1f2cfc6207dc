"""Imports an optional framework when it is first needed, and keeps it quiet."""

import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib import import_module
from pathlib import Path
from typing import Any

from nnetgen.errors import LayerError, MissingExtra, NnetgenError

# What converting needs of each extra in pyproject.toml. Checking may need one package more.
_CONVERTERS = {
    "onnx": ("onnx",),
    "tensorflow": ("tensorflow", "tf2onnx", "ai_edge_litert"),
    "torch": ("torch", "onnx"),
}
EXTRAS = {
    "keras": "tensorflow tf-keras",
    "onnx": "onnx onnxruntime",
    "tensorflow": "tensorflow tf2onnx onnx ai-edge-litert",
    "tflite": "tflite-micro ai-edge-litert",
    "torch": "torch onnx onnxscript safetensors",
}


def require_extra(extra: str, purpose: str) -> None:
    for module in _CONVERTERS[extra]:
        require(module, extra, purpose)


def require(module: str, extra: str, purpose: str) -> Any:
    """Import a module, or say how to install it."""
    try:
        with quiet():
            return _start_tensorflow() if module == "tensorflow" else import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"{purpose} needs {module.partition('.')[0]}: {error}.\n"
            f"Install it with `pip install {EXTRAS[extra]}`, "
            f"or with `pip install '.[{extra}]'` in a clone of nnetgen."
        ) from error


def _start_tensorflow() -> Any:
    """On the CPU. A caller that has imported TensorFlow has set it up as they want it."""
    ours = "tensorflow" not in sys.modules
    if ours:
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    module = import_module("tensorflow")
    if ours:
        module.config.set_visible_devices([], "GPU")
    module.constant(0)  # starts the runtime, which has more to say
    return module


@contextmanager
def quiet() -> Iterator[None]:
    """No logs, warnings or prints. The frameworks' C++ writes straight to the descriptors."""
    with ExitStack() as stack:
        nowhere = stack.enter_context(Path(os.devnull).open("w"))
        for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
            stream.flush()
            stack.callback(os.close, kept := os.dup(descriptor))
            stack.callback(os.dup2, kept, descriptor)
            stack.callback(stream.flush)
            os.dup2(nowhere.fileno(), descriptor)
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        stack.enter_context(redirect_stdout(nowhere))
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        yield


def summary(error: BaseException) -> str:
    """A framework's complaint, as one line of plain text."""
    text = " ".join(re.sub(r"\x1b\[[\d;]+m", "", str(error)).split())
    return text[:400] or type(error).__name__


@contextmanager
def working(failure: str, way_out: str = "") -> Iterator[None]:
    """Inside, a framework is quiet, and whatever it raises becomes an NnetgenError."""
    try:
        with quiet():
            yield
    except NnetgenError:
        raise
    except Exception as error:
        raise NnetgenError(f"{failure}: {summary(error)}\n{way_out}".strip()) from error


@contextmanager
def blaming_the_layer(*kinds: type[Exception]) -> Iterator[None]:
    """A library's exceptions, of any kind by default, mean that the layer is not valid."""
    caught = kinds or (Exception,)
    try:
        yield
    except NnetgenError:
        raise
    except caught as error:
        raise LayerError(f"it is not valid: {summary(error)}") from error
