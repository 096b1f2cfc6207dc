"""Lets a trace through code such as `if y.shape == x.shape`, which the tracer would doubt.

The graph gets the difference of each two sizes that were compared. The ONNX reader then proves that
none of them depends on the length.
"""

import warnings
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten
from torch.utils.weak import WeakIdKeyDictionary

from nnetgen.readers.onnx.own_functions import BRANCHED, DOMAIN

COMPARISONS = frozenset("eq ne lt le gt ge".split())


class _Traced(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, places: list[str], *operands: Tensor) -> Tensor:
        return operands[-1].clone()

    @staticmethod
    def symbolic(graph: Any, places: list[str], *operands: Any) -> Any:
        result = graph.op(f"{DOMAIN}::{BRANCHED}", *operands, places_s=places)
        return result.setType(operands[-1].type())


class Branches:
    def __init__(self) -> None:
        self.compared = WeakIdKeyDictionary()  # the two sizes, by the comparison's result
        self._differences: list[Tensor] = []
        self._places: list[str] = []

    def take(self, comparison: Tensor, place: str) -> bool:
        left, right = self.compared[comparison]
        self._differences.append(left - right)
        self._places.append(place)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return bool(comparison)

    def attached_to(self, results: Any) -> Any:
        """The exporter would drop a node that no result depends on."""
        if not self._places:
            return results
        leaves, structure = tree_flatten(results)
        first = next(index for index, leaf in enumerate(leaves) if isinstance(leaf, Tensor))
        leaves[first] = _Traced.apply(self._places, *self._differences, leaves[first])
        return tree_unflatten(leaves, structure)
