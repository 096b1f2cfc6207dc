"""Typed access to the members of a JSON object. What does not fit raises `LayerError`."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnetgen import limits
from nnetgen.errors import LayerError
from nnetgen.ir import Array


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e38


def numbers(values: object, title: str) -> Array:
    """Nested lists of finite numbers."""
    try:
        with np.errstate(over="ignore"):
            array = np.asarray(values, np.float32)
    except (ValueError, TypeError, OverflowError):
        raise LayerError(f"its {title} are not an array of numbers") from None
    if not np.isfinite(array).all():
        raise LayerError(f"its {title} hold NaN, infinity or null")
    if array.size > limits.WEIGHTS:
        raise LayerError(f"its {title} are past the limit of {limits.WEIGHTS:,}")
    return array


def size(value: Any, title: str, least: int = 1) -> int:
    if (
        not is_number(value)
        or value != math.floor(value)
        or not least <= value <= limits.TABLE_ROWS
    ):
        raise LayerError(f"its {title} is not a whole number from {least} to {limits.TABLE_ROWS:,}")
    return int(value)


@dataclass(frozen=True)
class Fields:
    """A member that is null counts as absent."""

    members: dict[str, Any]

    @staticmethod
    def of(value: object, title: str) -> "Fields":
        if not isinstance(value, dict):
            raise LayerError(f"its {title} is not an object")
        return Fields(value)

    def has(self, key: str) -> bool:
        return self.members.get(key) is not None

    def get(self, key: str, default: Any = None) -> Any:
        if not self.has(key) and default is None:
            raise LayerError(f"it has no {key}")
        return self.members[key] if self.has(key) else default

    def size(self, key: str, default: int | None = None, least: int = 1) -> int:
        return size(self.get(key, default), key, least)

    def number(self, key: str, default: float | None = None) -> float:
        if not is_number(value := self.get(key, default)):
            raise LayerError(f"its {key} is not a finite number")
        return float(value)

    def flag(self, key: str, default: bool | None = None) -> bool:
        if (value := self.get(key, default)) not in (True, False):
            raise LayerError(f"its {key} is neither true nor false")
        return bool(value)

    def choice(self, key: str, known: Collection[str], default: str | None = None) -> str:
        if not isinstance(value := self.get(key, default), str) or value not in known:
            listed = ", ".join(filter(None, known))
            raise LayerError(f"its {key} is {str(value)[:40]!r}, and nnetgen reads only {listed}")
        return value

    def child(self, key: str, optional: bool = False) -> "Fields":
        return Fields.of(self.get(key, {} if optional else None), key)

    def items(self, key: str) -> list[Any]:
        if not isinstance(value := self.get(key), list) or not 0 < len(value) <= limits.LAYERS:
            raise LayerError(f"its {key} is not a list of 1 to {limits.LAYERS:,} items")
        return value

    def sizes(self, key: str) -> list[int]:
        return [size(item, key) for item in self.items(key)]
