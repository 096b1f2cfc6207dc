"""The Keras release that saved a model, which decides what its config means."""

import re
from dataclasses import dataclass

from nnetgen.errors import NnetgenError

_PATTERN = re.compile(r"(\d{1,4})(?:\.(\d{1,4}))?(?:\.(\d{1,4}))?(?![\d])")
# A part that is left out stands for the latest release, so "2" is tf-keras.
_LATEST = 9999


@dataclass(frozen=True)
class Version:
    text: str
    numbers: tuple[int, ...]

    @staticmethod
    def parse(text: str, origin: str) -> "Version":
        match = _PATTERN.match(text.strip())
        numbers = tuple(int(part or _LATEST) for part in match.groups()) if match else None
        if numbers is None or not 1 <= numbers[0] <= 3:
            raise NnetgenError(
                f"{origin} names Keras version {text[:40]!r}, and nnetgen reads 1.0 to 3.x. "
                "Give the right one with --keras-version."
            )
        return Version(text.strip(), numbers)

    @property
    def major(self) -> int:
        return self.numbers[0]

    @property
    def names_release(self) -> bool:
        return self.numbers[1] != _LATEST

    def at_least(self, *numbers: int) -> bool:
        return self.numbers >= numbers

    @property
    def multi_backend(self) -> bool:
        """Keras 2.0 to 2.3 as a package of its own. tf.keras called itself "2.2.4-tf" or so."""
        return not self.at_least(2, 4) and not self.text.endswith("-tf")
