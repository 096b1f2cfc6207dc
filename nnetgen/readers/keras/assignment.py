"""Hands each stored weight to the layer that owns it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from nnetgen.errors import Problem
from nnetgen.readers.keras import registry
from nnetgen.readers.keras.hdf5 import StoredWeight
from nnetgen.readers.keras.specs import Spec
from nnetgen.readers.keras.stores import NamedStore, Store, TreeStore
from nnetgen.readers.keras.weights import MISMATCH, role_of


class Assignment:
    """Fills in `Spec.weights`. A layer that gets too few or too many finds out when it is read."""

    def __init__(self, model: Spec, store: Store, keras_3: bool, separate: bool) -> None:
        """`separate` says that the architecture is from another file, so names may differ."""
        self.problems: list[Problem] = []
        self.warnings: list[str] = []
        self._keras_3 = keras_3
        self._seen: dict[tuple[str, str], list[Spec]] = defaultdict(list)
        if isinstance(store, NamedStore):
            self._from_lists(model, store, separate)
        else:
            self._from_tree(model, store)

    def _unexpected(self, name: str, weights: Sequence[StoredWeight]) -> None:
        shapes = ", ".join(str(weight.shape) for weight in weights)
        cause = f"unexpected weights {shapes}, which no layer of the architecture takes"
        self.problems.append(Problem(name, "", cause, MISMATCH))

    # Legacy HDF5

    def _from_lists(self, model: Spec, store: NamedStore, separate: bool) -> None:
        stored = {name: weights for name, weights in store.layers.items() if weights}
        owners = {spec.name: spec for spec in model.children}
        needy = {spec.name for spec in model.children if _has_weights(spec)}
        # Keras itself goes by order, since automatic names change from run to run.
        renamed = separate and not needy <= stored.keys() <= owners.keys()
        if renamed and (in_order := _weighted(model.children, len(stored))):
            owners = dict(zip(stored, in_order, strict=True))
            self.warnings.append(
                "The layers' names differ between the weights and the architecture, "
                "so weights are matched in order."
            )
        for name, weights in stored.items():
            if name in owners:
                self._share_out(owners[name], weights)
            else:
                self._unexpected(name, weights)

    def _share_out(self, spec: Spec, weights: list[StoredWeight]) -> None:
        """Split one list, which has all trainable weights first, among the layers inside."""
        if not spec.children:
            spec.weights = weights
            return
        takers = [child for child in spec.children if _has_weights(child) is not False]
        shares = (
            ({takers[0]: weights} if len(takers) == 1 else None)
            or (_by_name(takers, weights, str) if spec.is_model else None)
            or (_by_name(takers, weights, _without_counter) if spec.is_model else None)
            or _by_order(spec, weights)
        )
        if shares is None:
            self._unexpected(spec.path, weights)
        for child, share in (shares or {}).items():
            self._share_out(child, share)

    # .keras and .weights.h5

    def _from_tree(self, spec: Spec, tree: TreeStore) -> None:
        spec.tree = tree
        if not spec.children:
            spec.weights = list(tree.everything())
        elif spec.attributes:
            for child, attribute in zip(spec.children, spec.attributes, strict=True):
                self._from_subtree(child, tree.children.get(attribute))
        else:
            self._from_members(spec, tree.at("layers" if spec.is_model else "cells"))

    def _from_subtree(self, spec: Spec, tree: TreeStore | None) -> None:
        """A layer that is shared is stored only where Keras first comes to it."""
        original = self._original(spec) if tree is None else None
        if original is None:
            self._from_tree(spec, tree or TreeStore())
            self._seen[spec.kind, spec.name].append(spec)
            return
        for copy, first in zip([spec, *spec.walk()], [original, *original.walk()], strict=False):
            copy.weights, copy.tree = first.weights, first.tree

    def _original(self, spec: Spec) -> Spec | None:
        """The one earlier layer that `spec` can be a copy of. A first copy may lack the id."""
        earlier = self._seen[spec.kind, spec.name]
        for wanted in (spec.entry.get("shared_object_id"), None):
            found = [other for other in earlier if other.entry.get("shared_object_id") == wanted]
            if len(found) == 1:
                return found[0]
        return None

    def _from_members(self, spec: Spec, tree: TreeStore) -> None:
        unclaimed = dict(tree.children)
        by_name = {subtree.name: key for key, subtree in unclaimed.items()}
        # The recorded names settle the order, unless the architecture has other names.
        named = by_name.keys() <= {child.name for child in spec.children}
        named &= all(child.name in by_name for child in spec.children if _has_weights(child))
        counts: Counter[str] = Counter()
        absent = Counter(_snake_case(child.kind) for child in spec.children)
        absent.subtract(map(_without_counter, unclaimed))
        for child in spec.children:
            stem = _snake_case(child.kind)
            # Keras 3 counts a shared layer each time, and Keras 2 only once.
            if not self._keras_3 and absent[stem] > 0 and self._original(child):
                self._from_subtree(child, None)
                continue
            key = f"{stem}_{counts[stem]}" if counts[stem] else stem
            counts[stem] += 1
            self._from_subtree(
                child, unclaimed.pop(by_name.get(child.name, "") if named else key, None)
            )
        for key, subtree in unclaimed.items():
            self._unexpected(subtree.name or key, list(subtree.everything()))


def _snake_case(name: str) -> str:
    name = re.sub(r"(.)([A-Z][a-z]+)", r"\1_\2", re.sub(r"\W", "", name))
    return re.sub(r"([a-z])([A-Z])", r"\1_\2", name).lower()


def _without_counter(scope: str) -> str:
    return re.sub(r"_\d+$", "", scope)


def _has_weights(spec: Spec) -> bool | None:
    """None where a class that nnetgen does not know leaves it open."""
    if not spec.children:
        return registry.has_weights(spec)
    answers = {_has_weights(child) for child in spec.children}
    return True if True in answers else None if None in answers else False


def _weighted(specs: Sequence[Spec], count: int) -> list[Spec] | None:
    """The `count` layers that have weights, if unknown classes all have some or all have none."""
    for accepted in ((True,), (True, None)):
        chosen = [spec for spec in specs if _has_weights(spec) in accepted]
        if len(chosen) == count:
            return chosen
    return None


def _by_name(
    takers: Sequence[Spec], weights: Sequence[StoredWeight], cleaned: Callable[[str], str]
) -> dict[Spec, list[StoredWeight]] | None:
    """Shares by the layer names in each weight's own name, if those account for everything."""
    owners: dict[str, list[Spec]] = defaultdict(list)
    for taker in takers:
        for name in {inner.name for inner in (taker, *taker.walk())}:
            owners[name].append(taker)
    shares: dict[Spec, list[StoredWeight]] = defaultdict(list)
    for weight in weights:
        scope = next((s for s in weight.name.split("/")[:-1] if cleaned(s) in owners), None)
        # Two owners are one shared layer, unless it took a counter to tell their weights apart.
        if scope is None or (len(owners[cleaned(scope)]) > 1 and scope != cleaned(scope)):
            return None
        for owner in owners[cleaned(scope)]:
            shares[owner].append(weight)
    return shares if all(taker in shares for taker in takers if _has_weights(taker)) else None


def _by_order(spec: Spec, weights: Sequence[StoredWeight]) -> dict[Spec, list[StoredWeight]] | None:
    """Shares for the innermost layers, by the order in which their scopes first appear."""
    groups: list[list[StoredWeight]] = []
    latest: dict[str, list[StoredWeight]] = {}
    for weight in weights:
        scope = weight.name.rpartition("/")[0]
        group = latest.get(scope)
        # The cells of an old stack have one scope, and each starts with its kernel.
        if group is None or role_of(weight) == "kernel" == role_of(group[0]):
            group = latest[scope] = []
            groups.append(group)
        group.append(weight)
    leaves = _weighted([inner for inner in spec.walk() if not inner.children], len(groups))
    if leaves is None:
        return None
    return dict(zip(sorted(leaves, key=_is_frozen), groups, strict=True))


def _is_frozen(spec: Spec) -> bool:
    config = spec.config
    only_statistics = spec.kind == "Normalization" or not (
        config.get("center", True) or config.get("scale", True)
    )
    return only_statistics or not config.get("trainable", True)
