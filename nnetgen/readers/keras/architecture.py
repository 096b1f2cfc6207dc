"""Reads --arch, and saves live Keras models so that they can be read like any file."""

import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from nnetgen.errors import NnetgenError
from nnetgen.readers.common import files, scripts
from nnetgen.readers.keras.as_keras_2 import importing_keras_2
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
    if file.endswith(".py"):
        model = _under_either(Path(file), lambda: _built(Path(file), name), False, is_for_keras_2)
        with tempfile.TemporaryDirectory() as folder:
            config, version = _config_in(save_live(model, Path(folder)))
        return Architecture(config, version, Path(file), UserCode(Path(file), model))
    path = Path(arch)
    if path.suffix == ".py":
        names = _under_either(path, lambda: scripts.run(path, "--arch"), is_for_keras_2, False)
        return Architecture(None, None, path, UserCode(path, names=names))
    return Architecture(*_described_in(path), path)


def _under_either(path: Path, run: Callable[[], Any], *as_keras_2: bool) -> Any:
    """Runs the user's code as it is or as code for Keras 2, in that order until one way works."""
    errors = []
    for is_redirected in dict.fromkeys(as_keras_2):
        try:
            with importing_keras_2(path.parent) if is_redirected else nullcontext():
                return run()
        except NnetgenError as error:
            errors.append(error)
    raise errors[0]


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
        for layer in model._flatten_layers():
            if type(layer).__module__.partition(".")[0] not in ("keras", "tf_keras"):
                try:
                    layer.get_config()
                except Exception:
                    vars(layer)["get_config"] = {"name": layer.name, "trainable": True}.copy
                    stack.callback(vars(layer).pop, "get_config")
        yield
