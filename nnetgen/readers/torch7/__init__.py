"""Reads Torch7's .t7 files, with no Lua. docs/frameworks.md lists the modules."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nnetgen import limits
from nnetgen.errors import ModelError, NnetgenError, unknown_name
from nnetgen.ir import Builder
from nnetgen.model import Model, Source
from nnetgen.options import ReadOptions
from nnetgen.readers.common import files, ports
from nnetgen.readers.torch7.network import ModuleWalker, OpenInput, is_known
from nnetgen.readers.torch7.nngraph import input_count
from nnetgen.readers.torch7.serialization import Instance, Reader


def read_model(path: Path, options: ReadOptions) -> Model:
    reader = Reader(files.read_bytes(path))
    try:
        root = _find_network(path, reader.read(), options.key)
    except ValueError as error:
        raise NnetgenError(f"cannot read {path} as a Torch7 file: {error}.") from None
    x, inputs = ports.make_inputs(_declared(path, root, options), options)
    # A View drops a batch of 1. A network that then fails was made for larger batches.
    for keeps_batch in (True,) if options.released_form else (False, True):
        network = ModuleWalker(path, options.released_form, keeps_batch)
        if (results := network.run(root, x)) or network.layers.keys() >= set(
            options.outputs or [""]
        ):
            break
    for name in options.outputs:
        if name not in network.kinds:
            raise unknown_name("--outputs", name, network.kinds, "module")
    names = options.outputs or ports.unique_names(["output"] * len(results))
    results = (
        [network.layers[name] for name in names if name in network.layers]
        if options.outputs
        else results
    )
    if not results or len(results) < len(names):
        raise ModelError(str(path), network.problems)
    graph = ports.make_graph(inputs, list(zip(names, results, strict=True)), {}, network.layers)
    description = f"Torch7, {'ascii' if reader.ascii else 'binary'}"
    return Model(Source(path, options, "Torch7", description, (path,)), {"": graph}, network.kinds)


def _declared(path: Path, root: Instance, options: ReadOptions) -> list[ports.Declared]:
    """A graph may have many inputs, such as its states. Its modules tell most of their shapes."""
    is_graph = root.kind == "nn.gModule"
    names = ports.unique_names(["input"] * (input_count(root) if is_graph else 1))
    ports.check_input_names(names, options)
    declared = [ports.Declared(name, None) for name in names]
    if not is_graph:
        return declared
    given = [
        Builder(x.name).input(ports.shape_asked_for(x, n, options))
        if options.gives_shape(x.name)
        else OpenInput()
        for n, x in enumerate(declared)
    ]
    with suppress(NnetgenError):
        ModuleWalker(path, False, False).run(root, given)
    return [
        replace(item, shape=x.memory.node.shape, dtype=x.memory.node.dtype)
        if isinstance(x, OpenInput) and x.memory
        else item
        for item, x in zip(declared, given, strict=True)
    ]


def _is_module(item: Instance) -> bool:
    return bool({"output", "modules"} & item.fields.keys()) and "Criterion" not in item.kind


def _find_network(path: Path, root: Any, key: str | None) -> Instance:
    found: dict[str, Instance] = {}
    pending, seen = [("", root)], set()
    for place, item in pending:
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, Instance) and _is_module(item):
            found[place] = item
            # A module of the user's own, such as a language model, may hold a part that converts.
            item = None if is_known(item) else item.fields
        if isinstance(item, dict) and place.count(".") < limits.NESTING:
            for name, value in item.items():
                name = f"{name:g}" if isinstance(name, float) else name
                pending.append((f"{place}.{name}".lstrip("."), value))
    if key and key not in found:
        raise unknown_name("--key", key, filter(None, found), "network")
    if not found:
        raise NnetgenError(f"{path} is a Torch7 file, but holds no network.")
    if not key and len(found) > 1:
        listed = ", ".join(f"{place} ({item.kind})" for place, item in [*found.items()][:12])
        raise NnetgenError(f"{path} holds several networks. Pick one with --key: {listed}.")
    return found[key or next(iter(found))]
