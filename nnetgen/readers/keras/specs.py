"""A model's config as a tree of layers, with no regard to their wiring."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from nnetgen import limits
from nnetgen.readers.keras.hdf5 import DamagedFile, StoredWeight
from nnetgen.readers.keras.stores import TreeStore

_KERAS_PACKAGES = ("keras", "keras_core", "tf_keras", "tensorflow")
# The config key of each wrapped layer, and the attribute under which Keras saves its weights.
_WRAPPED = {
    "TimeDistributed": {"layer": "layer"},
    "Bidirectional": {"layer": "forward_layer", "backward_layer": "backward_layer"},
    "RNN": {"cell": "cell"},
}


@dataclass(eq=False)
class Spec:
    """One layer, operator or model."""

    kind: str
    name: str
    path: str  # the name, after those of the layers around it
    config: dict[str, Any]
    entry: dict[str, Any]  # what stands around the config: module, inbound_nodes and so on
    # A model's layers, a stack's cells, or the layers that a wrapper wraps.
    children: list["Spec"] = field(default_factory=list)
    weights: list[StoredWeight] = field(default_factory=list)
    tree: TreeStore | None = None  # how they lie, if the file has them by attribute

    @property
    def is_model(self) -> bool:
        return isinstance(self.config.get("layers"), list) and (
            self.kind == "Sequential" or "output_layers" in self.config
        )

    @property
    def is_custom(self) -> bool:
        """Whether the file says that the class is the user's, whatever its name."""
        if "module" not in self.entry:
            return ">" in self.entry.get("class_name", "")
        if self.entry["module"] is None:
            return self.entry.get("registered_name") is not None
        return str(self.entry["module"]).partition(".")[0] not in _KERAS_PACKAGES

    @property
    def may_be_operator(self) -> bool:
        """Keras 3 has both a layer and an operator named Add. Only layers can be trainable."""
        nodes = self.entry.get("inbound_nodes")
        if not (isinstance(nodes, list) and nodes and isinstance(nodes[0], dict)):
            return False
        if self.entry.get("module") is None:
            return "trainable" not in self.config
        return "layers" not in str(self.entry["module"]).split(".")

    @property
    def attributes(self) -> list[str]:
        """The attributes under which a wrapper's children are saved."""
        return list(_WRAPPED.get(self.kind, {}).values())

    def walk(self) -> Iterator["Spec"]:
        """Every layer inside this one, in the file's order."""
        for child in self.children:
            yield child
            yield from child.walk()


def parse_model(entry: Any) -> Spec:
    model = _Parser().parse(entry, None, 0)
    if not model.is_model:
        raise DamagedFile(
            f"describes a {model.kind}, which is neither a Sequential nor a functional model. "
            "A subclassed model keeps its graph in Python, so rebuild it with the functional API"
        )
    return model


def parse_layer(entry: Any, around: Spec) -> Spec:
    """A layer that stands as a value in the config of another."""
    return _Parser().parse(entry, around.path + "/", 0)


class _Parser:
    def __init__(self) -> None:
        self._count = 0

    def parse(self, entry: Any, prefix: str | None, depth: int) -> Spec:
        """`prefix` is None for the whole model, whose name is in no path."""
        where = f" in {prefix[:-1]}" if prefix else ""
        config = entry.get("config") if isinstance(entry, dict) else None
        if isinstance(config, list):  # Sequential, up to Keras 2.2.2
            config = {"layers": config}
        if not isinstance(config, dict) or not isinstance(entry.get("class_name"), str):
            raise DamagedFile(f"has a damaged config: an entry{where} lacks class_name or config")
        # Legacy files write a registered class as "package>Class".
        kind = entry["class_name"].rpartition(">")[2] or "?"
        name = str(entry.get("name") or config.get("name") or f"{kind.lower()}_{self._count}")
        spec = Spec(kind, name, name if prefix is None else prefix + name, config, entry)
        if depth > limits.NESTING + 1:
            raise DamagedFile(f"is past the limit of {limits.NESTING} levels of nesting")
        self._count += prefix is not None
        if self._count > limits.LAYERS:
            raise DamagedFile(f"is past the limit of {limits.LAYERS:,} layers")
        inner = "" if prefix is None else spec.path + "/"
        spec.children = [self.parse(item, inner, depth + 1) for item in _inner_entries(spec)]
        names = Counter(child.name for child in spec.children)
        if spec.is_model and (twice := [name for name in names if names[name] > 1]):
            raise DamagedFile(f"has a damaged config: two layers are named {twice[0]!r}")
        return spec


def _inner_entries(spec: Spec) -> list[Any]:
    config = spec.config
    if spec.is_model:
        return list(config["layers"])
    if spec.is_custom:
        return []
    if spec.kind == "StackedRNNCells":
        return config["cells"] if isinstance(config.get("cells"), list) else []
    if spec.kind == "Bidirectional" and config.get("backward_layer") is None:
        return [config.get("layer"), _turned_around(config.get("layer"))]
    return [config.get(key) for key in _WRAPPED.get(spec.kind, {})]


def _turned_around(entry: Any) -> Any:
    config = entry.get("config") if isinstance(entry, dict) else None
    if not isinstance(config, dict):
        return entry
    changes = {
        "name": f"backward_{config.get('name')}",
        "go_backwards": not config.get("go_backwards"),
    }
    return {**entry, "config": config | changes, "shared_object_id": None}
