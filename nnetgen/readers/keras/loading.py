"""Brings together a file's weights, its architecture and the version that gives them meaning."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nnetgen import limits
from nnetgen.errors import NnetgenError, Problem
from nnetgen.model import Source
from nnetgen.options import ReadOptions
from nnetgen.readers.keras import architecture, keras_1, lpcnet_weights
from nnetgen.readers.keras.assignment import Assignment
from nnetgen.readers.keras.container import Container, open_container
from nnetgen.readers.keras.hdf5 import DamagedFile
from nnetgen.readers.keras.plugins import Plugins, load_plugins
from nnetgen.readers.keras.specs import Spec, parse_model
from nnetgen.readers.keras.stores import NamedStore, Store
from nnetgen.readers.keras.user_code import UserCode
from nnetgen.readers.keras.version import Version


@dataclass(frozen=True)
class KerasFile:
    source: Source
    model: Spec  # with its weights assigned, but not read
    store: Store
    version: Version  # decides what configs mean
    described_by: Version  # wrote the architecture
    backend: str | None
    plugins: Plugins
    problems: list[Problem]
    warnings: list[str]
    # Whether nnetgen made up the architecture, for LPCNet's weights.
    inferred: bool
    code: UserCode | None

    @property
    def layer_kinds(self) -> dict[str, str]:
        return {spec.path: spec.kind for spec in self.model.walk()}


@contextmanager
def opened(path: Path, options: ReadOptions, wired: bool = True) -> Iterator[KerasFile]:
    """`wired` says that the caller needs the graph, and not only the layers."""
    where = f"{path} with --arch {options.arch}" if options.arch else str(path)
    try:
        with ExitStack() as stack:
            yield _assemble(path, open_container(path, stack), options, wired)
    except DamagedFile as error:
        raise NnetgenError(f"{where} {error}.") from None
    except RecursionError:
        raise NnetgenError(
            f"{where} is past the limit of {limits.NESTING} levels of nesting."
        ) from None


def _assemble(path: Path, container: Container, options: ReadOptions, wired: bool) -> KerasFile:
    store, backend, code = container.store, container.backend, None
    if (count := sum(weight.size for weight in store.everything())) > limits.WEIGHTS:
        raise DamagedFile(f"has {count:,} weights, past the limit of {limits.WEIGHTS:,}")
    if isinstance(store, NamedStore) and not container.version:
        container = replace(container, version=keras_1.VERSION)
    saved_by = options.keras_version or container.version or "3"
    if is_keras_1 := saved_by.startswith("1"):
        store, backend = keras_1.with_scopes(store), backend or keras_1.backend_of(store)
    config, stated, files = container.config, container.version, container.files
    warnings: list[str] = []
    if options.arch is not None:
        arch = architecture.read(options.arch, not saved_by.startswith("3"))
        files, code = (*files, arch.file), arch.code
        if arch.config is not None:
            config, stated = arch.config, arch.version
        elif config is None:
            raise NnetgenError(
                f"{path} holds only weights, so --arch needs the function that builds the model: "
                f"{options.arch}:NAME."
            )
    elif (live := architecture.LIVE.get(path)) is not None:
        code = UserCode(path, live)
    if inferred := config is None:
        config, warnings = lpcnet_weights.architecture(store, wired)
    model = parse_model(keras_1.upgraded(config) if is_keras_1 else config)
    if code and code.model is not None:
        code.match(model, code.model)
    version, described_by = _versions(path, container, stated, model, options)
    if not options.keras_version and described_by.major != version.major and not is_keras_1:
        warnings.append(
            f"The architecture is from Keras {described_by.text}, and the weights from "
            f"{version.text}. Meanings follow the weights; --keras-version overrides that."
        )
    plugins = load_plugins(options.plugins)
    assignment = Assignment(model, store, described_by.major > 2, bool(options.arch or is_keras_1))
    if is_keras_1:
        keras_1.convert_weights(model)
        assignment.warnings.clear()  # It always went by order, and left some names unsaved.
    warnings += [*assignment.warnings, *_remarks(model, plugins)]
    description = f"Keras {version.text}, {container.description}"
    source = Source(path, options, "Keras", description, (*files, *map(Path, options.plugins)))
    return KerasFile(
        source,
        model,
        store,
        version,
        described_by,
        backend,
        plugins,
        assignment.problems,
        warnings,
        inferred,
        code,
    )


def _versions(
    path: Path, container: Container, stated: str | None, model: Spec, options: ReadOptions
) -> tuple[Version, Version]:
    """The version whose meanings hold, and the one that wrote the architecture."""
    by_notation = _version_by_notation(model)
    if options.keras_version:
        version = Version.parse(options.keras_version, "--keras-version")
        return version, Version.parse(by_notation, "")
    version = Version.parse(container.version or stated or by_notation, str(path))
    return version, Version.parse(stated or by_notation, options.arch or str(path))


def _remarks(model: Spec, plugins: Plugins) -> Iterator[str]:
    names = set()
    for spec in (model, *model.walk()):
        if not spec.is_model:
            names |= {spec.name, spec.path}
        elif spec.kind not in ("Sequential", "Functional", "Model"):
            yield f"{spec.path} is a {spec.kind}. nnetgen follows its graph, not its Python code."
    for what, name in plugins.descriptions:
        if what == "layer" and name not in names:
            yield f"A plugin describes the layer {name!r}, which the model does not have."


def _version_by_notation(model: Spec) -> str:
    def is_keras_3(spec: Spec) -> bool:
        nodes: Any = spec.entry.get("inbound_nodes")
        return "batch_shape" in spec.config or "__keras_tensor__" in str(nodes)

    return "3" if any(map(is_keras_3, model.walk())) else "2"
