"""Reads --arch, and saves live Keras models so that they can be read like any file."""

import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from nnetgen.errors import NnetgenError
from nnetgen.readers.common import files, frameworks, scripts
from nnetgen.readers.keras.as_keras_2 import importing_keras_2, is_users
from nnetgen.readers.keras.container import json_of, open_container, recognises
from nnetgen.readers.keras.user_code import UserCode, is_keras_3


@dataclass(frozen=True)
class Architecture:
    config: Any  # None if the model's own file has it
    version: str | None  # of the Keras that wrote the config, if that is known
    file: Path
    code: UserCode | None = None


# The models that `save_live` has saved, by their files.
LIVE: "WeakValueDictionary[Path, Any]" = WeakValueDictionary()


def read(arch: str, is_for_keras_2: bool) -> Architecture:
    file, _, name = arch.rpartition(":")
    path = Path(file if file.endswith(".py") else arch)
    as_keras_2 = importing_keras_2(path.parent)
    if file.endswith(".py"):
        build = partial(_built, path, name)
        first: list[Callable[[], Any]] = [lambda: _runnable(build()), as_keras_2(build)]
        model = _first_that_works(path, *first * is_for_keras_2, build)
        with tempfile.TemporaryDirectory() as folder:
            config, version = _config_in(save_live(model, Path(folder)))
        return Architecture(config, version, path, UserCode(path, model))
    if path.suffix == ".py":
        run = partial(scripts.run, path, "--arch")
        names = _first_that_works(path, *[as_keras_2(run)] * is_for_keras_2, run)
        return Architecture(None, None, path, UserCode(path, names=names))
    return Architecture(*_described_in(path), path)


def _first_that_works(path: Path, *attempts: Callable[[], Any]) -> Any:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    errors = []
    for attempt in attempts:
        known = set(sys.modules)
        try:
            return attempt()
        except NnetgenError as error:
            errors.append(error)
        # The next attempt may import another Keras into the same files.
        for name in sys.modules.keys() - known:
            if is_users(getattr(sys.modules[name], "__dict__", {}).get("__file__"), path.parent):
                del sys.modules[name]
    raise errors[0]


def _runnable(model: Any) -> Any:
    """Keras 3 builds a model of layers for Keras 2, and then lacks what their `call` uses."""
    if any(map(_is_custom, model._flatten_layers())):
        with frameworks.quiet():
            try:
                zeros = [np.zeros([n or 1 for n in x.shape]) for x in model.inputs]
                model(zeros if zeros[1:] else zeros[0])
            except AttributeError as error:
                raise NnetgenError(f"--arch: {frameworks.summary(error)}") from None
            except Exception:  # such as that one step is too few
                pass
    return model


def _is_custom(layer: Any) -> bool:
    return type(layer).__module__.partition(".")[0] not in ("keras", "tf_keras")


def _described_in(path: Path) -> tuple[Any, str | None]:
    if recognises(path):
        return _config_in(path)
    config = json_of(files.read_bytes(path), str(path))
    version = config.get("keras_version") if isinstance(config, dict) else None
    if isinstance(config, dict) and "class_name" not in config and "layers" in config:
        # What get_config() gives, as opposed to to_json().
        kind = "Functional" if "output_layers" in config else "Sequential"
        config = {"class_name": kind, "config": config}
    return config or {}, str(version) if version else None


def _config_in(path: Path) -> tuple[Any, str | None]:
    with ExitStack() as stack:
        container = open_container(path, stack)
    if container.config is None:
        raise NnetgenError(f"--arch: {path} holds only weights, and no architecture.")
    return container.config, container.version


def _built(path: Path, name: str) -> Any:
    function = scripts.callable_named(path, name, "--arch")
    with scripts.running(path, "--arch"):
        model = function if _is_model(function) else function()
    # A builder often returns the whole model first, and parts of it after.
    model = model[0] if isinstance(model, tuple | list) and model else model
    if not _is_model(model):
        raise NnetgenError(f"--arch: {name} gives a {type(model).__name__}, not a Keras model.")
    return model


def _is_model(item: Any) -> bool:
    return not isinstance(item, type) and hasattr(item, "save") and hasattr(item, "layers")


def save_live(model: Any, folder: Path) -> Path:
    """Save a Keras 3 or tf-keras model into `folder`, and give the file's path."""
    if not _is_model(model):
        raise NnetgenError(f"a {type(model).__name__} is neither a path nor a Keras model.")
    # Every Keras 2 can write HDF5, and only its last releases can write .keras.
    keras_3 = is_keras_3(model)
    path = folder / ("model.keras" if keras_3 else "model.h5")
    try:
        with warnings.catch_warnings(), _with_some_config(model):
            warnings.simplefilter("ignore")
            model.save(str(path), **({} if keras_3 else {"include_optimizer": False}))
    except Exception as error:  # Saving runs the user's own get_config methods.
        raise NnetgenError(f"Keras cannot save the model {model.name!r}: {error}") from None
    LIVE[path] = model
    return path


@contextmanager
def _with_some_config(model: Any) -> Iterator[None]:
    """A layer that is traced needs none, and many have no get_config that works."""
    with ExitStack() as stack:
        for layer in filter(_is_custom, model._flatten_layers()):
            try:
                layer.get_config()
            except Exception:
                vars(layer)["get_config"] = {"name": layer.name, "trainable": True}.copy
                stack.callback(vars(layer).pop, "get_config")
        yield
