"""Runs code that was written for Keras 2 under tf-keras, since `keras` now means Keras 3."""

import builtins
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from nnetgen.readers.common import frameworks


@cache
def _layers() -> ModuleType:
    """Keras 2 had its layers in many modules. Up to 2.2, `Layer` took more than it does now."""
    layers = import_module("tf_keras").layers

    class Layer(layers.Layer):  # type: ignore[misc, name-defined]
        def add_weight(self, *given: Any, **keywords: Any) -> Any:
            if given and not isinstance(given[0], str):
                return super().add_weight(shape=given[0], **keywords)
            return super().add_weight(*given, **keywords)

        def __setattr__(self, name: str, value: Any) -> None:
            if name != "trainable_weights":  # which `add_weight` has seen to
                super().__setattr__(name, value)

    module = ModuleType("layers")
    vars(module).update(vars(layers), Layer=Layer)
    return module


def _module(name: str) -> Any:
    if name.split(".")[1:2] in (["layers"], ["engine"]):
        return _layers()
    return import_module(f"tf_{name}" if find_spec(f"tf_{name}") else f"tf_keras.src{name[5:]}")


def is_users(file: object, folder: Path) -> bool:
    """Whether a module's file is the user's own, and not a package that is installed there."""
    path = Path(file).resolve() if isinstance(file, str) else Path()
    return path.is_relative_to(folder.resolve()) and "site-packages" not in path.parts


@contextmanager
def importing_keras_2(folder: Path) -> Iterator[None]:
    """Inside, files in `folder` that import keras or tensorflow.keras get tf-keras."""
    frameworks.require("tf_keras", "keras", "Running code for Keras 2")
    usual = builtins.__import__

    def redirected(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        plain, file = name.removeprefix("tensorflow."), (globals or {}).get("__file__")
        is_keras = plain.partition(".")[0] == "keras" and not level and (fromlist or plain == name)
        if is_keras and is_users(file, folder):
            return _module(plain if fromlist else "keras")
        return usual(name, globals, locals, fromlist, level)

    builtins.__import__ = redirected
    try:
        yield
    finally:
        builtins.__import__ = usual
