"""Typed access to a layer's config. A key that nobody reads is an error."""

import json
import math
import reprlib
from collections.abc import Mapping
from typing import Any, NoReturn, TypeVar

import numpy as np

from nnetgen import limits
from nnetgen.errors import LayerError, NeedsLength, NnetgenError
from nnetgen.ir import Array

DESCRIBE_OR_CUT = "Describe them with --plugin, or cut around them with --inputs and --outputs."
GIVE_THE_CODE = (
    "Give their code with --arch: net.py:build for a function that builds the model, or layers.py "
    "for a file that defines their classes. Or describe them with --plugin, or cut around them "
    "with --inputs and --outputs."
)

T = TypeVar("T")
# A key, or the spellings that it has had. "#1" is the second positional argument of a call.
Key = str | tuple[str, ...]
REQUIRED: Any = object()
# The length of the time axis, where a model does arithmetic on shapes.
TIME: Any = object()


def parse_json(text: str | bytes, origin: str) -> Any:
    """JSON, with Keras's wrappers around tuples, arrays and slices taken off."""
    try:
        return json.loads(text, object_hook=_unwrap)
    except ValueError as error:
        raise NnetgenError(f"{origin} is not valid JSON: {error}.") from None


def _unwrap(item: dict[str, Any]) -> Any:
    kind, inner = item.get("class_name"), item.get("config")
    if kind in ("__tuple__", "TensorShape") and "items" in item:
        return item["items"]
    if kind in ("__tuple__", "__numpy__", "__tensor__") and inner is not None:
        return inner.get("value") if isinstance(inner, dict) else inner
    if kind == "__slice__":
        return inner
    return ... if kind == "__ellipsis__" else item


def is_integer(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


class Config:
    """Getters return `default` for a key that is missing or null."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values
        self._unread = dict.fromkeys(values)

    def __contains__(self, key: Key) -> bool:
        return self._spelling(key) in self._values

    @property
    def values(self) -> dict[str, Any]:
        return dict(self._values)

    def _spelling(self, key: Key) -> str:
        if isinstance(key, str):
            return key
        return next((name for name in key if name in self._values), key[-1])

    def refuse(self, key: Key, expected: str, way_out: str = "") -> NoReturn:
        name = self._spelling(key)
        value = self._values.get(name)
        if value is TIME or (isinstance(value, list) and TIME in value):
            raise NeedsLength("it uses the number of steps")
        label = f"argument {name}" if name.startswith("#") else name
        found = reprlib.repr(value) if name in self._values else "missing"
        raise LayerError(f"{label} is {found}, but must be {expected}", way_out)

    def get(self, key: Key, default: Any = REQUIRED) -> Any:
        name = self._spelling(key)
        self._unread.pop(name, None)
        value = self._values.get(name)
        if value is None and default is REQUIRED:
            self.refuse(key, "given")
        return default if value is None else value

    def ignore(self, *keys: str) -> None:
        """Accept keys that make no difference at inference."""
        for key in keys:
            self._unread.pop(key, None)

    def take_all(self) -> dict[str, Any]:
        self._unread.clear()
        return dict(self._values)

    def only(self, key: Key, *accepted: object) -> None:
        """Accept a key if it is missing, null or has one of the `accepted` values."""
        if self.get(key, None) not in (None, *accepted):
            self.refuse(key, " or ".join(map(repr, accepted)) or "unset")

    def flag(self, key: Key, default: bool = False) -> bool:
        """Keras takes any value for its truth, so null is false here."""
        value = self.get(key, False if key in self else default)
        if value not in (0, 1, "true", "True"):
            self.refuse(key, "true or false")
        return bool(value)

    def choice(self, key: Key, choices: Mapping[str, T], default: Any = REQUIRED) -> T:
        value = self.get(key, default)
        if not isinstance(value, str) or value.lower() not in choices:
            self.refuse(key, " or ".join(choices))
        return choices[value.lower()]

    def number(self, key: Key, default: Any = REQUIRED, minimum: float = -math.inf) -> float:
        values = self.array(key, default)
        if values.size != 1 or values.item() < minimum:
            self.refuse(key, "a number" + (f" of at least {minimum}" * (minimum > -math.inf)))
        return float(values.item())

    def array(self, key: Key, default: Any = REQUIRED) -> Array:
        try:
            values = np.asarray(self.get(key, default))
        except ValueError:
            self.refuse(key, "numeric")
        if values.dtype.kind not in "biuf" or not values.size or np.isnan(values).any():
            self.refuse(key, "numeric")
        return values.astype(np.float64)

    def integer(self, key: Key, default: Any = REQUIRED, minimum: int = 1) -> int:
        return self.integers(key, 1, default, minimum)[0]

    def integers(
        self, key: Key, count: int | None, default: Any = REQUIRED, minimum: int = 1
    ) -> tuple[int, ...]:
        """`count` whole numbers, or any number if it is None. A single one stands for all."""
        value = self.get(key, default)
        values = tuple(value) if isinstance(value, list | tuple) else (value,) * (count or 1)
        if count not in (None, len(values)) or not all(
            is_integer(n) and minimum <= n <= limits.TENSOR_ELEMENTS for n in values
        ):
            amount = "a whole number" if count == 1 else f"{count or 'a list of'} whole numbers"
            self.refuse(key, f"{amount} from {minimum:,} to {limits.TENSOR_ELEMENTS:,}")
        return values

    def small(self, key: Key, default: int, minimum: int, maximum: int) -> int:
        if (value := self.integer(key, default, minimum)) > maximum:
            self.refuse(key, f"at most {maximum}")
        return value

    def within(self, key: Key, part: Any) -> "Config":
        """A config for reading one part of a key's value."""
        return Config({self._spelling(key): part})

    def axis(self, key: Key = "axis", default: Any = REQUIRED) -> int:
        return self.integer(key, default, -limits.NESTING)

    def axes(self, key: Key = "axis", default: Any = REQUIRED) -> tuple[int, ...]:
        return self.integers(key, None, default, -limits.NESTING)

    def finish(self) -> None:
        if self._unread:
            listed = ", ".join(f"{key}={reprlib.repr(self._values[key])}" for key in self._unread)
            raise LayerError(f"unknown option {listed}", DESCRIBE_OR_CUT)
