"""C identifiers from the names in a model file, which may hold any text."""

import re
from collections import Counter

# Words that C, C++, their usual headers or the templates have taken.
_RESERVED_TEXT = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char16_t char32_t
    char8_t class co_await co_return co_yield compl concept const const_cast consteval constexpr
    constinit continue decltype default delete do double dynamic_cast else enum explicit export
    extern false float for friend goto if inline int long mutable namespace new noexcept not not_eq
    nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this
    thread_local throw true try typedef typeid typename typeof typeof_unqual union unsigned using
    virtual void volatile wchar_t while xor xor_eq
    complex errno far i386 imaginary int32_t interface linux math_errhandling memset near noreturn
    size_t small stderr stdin stdout unix
    clamped done due i index j k matrix memory produced queue rows scratch state steps tick
    value weights window
"""
RESERVED = frozenset(_RESERVED_TEXT.split())

# What the C library declares, of the names that a layer might well have.
_MATH_TEXT = """
    acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh drem erf erfc exp exp10 exp2 expm1
    fabs fdim finite floor fma fmax fmin fmod frexp gamma hypot j0 j1 jn ldexp lgamma log log10
    log1p log2 logb modf nan pow remainder rint round sin sinh sqrt tan tanh tgamma trunc y0 y1 yn
"""
_OTHER_TEXT = """
    abort abs atoi clock close div exit ffs free getc index labs link main malloc memcpy memmove
    open pause pipe printf puts raise rand random read remove rename select signal sleep strlen sync
    system time wait write
"""
LIBRARY_NAMES = frozenset(
    [*(name + end for name in _MATH_TEXT.split() for end in ("", "f", "l")), *_OTHER_TEXT.split()]
)


def identifier(text: str, prefix: str = "layer") -> str:
    """Letters, digits and single underscores. `prefix` goes before what cannot start a name."""
    word = "_".join(re.findall(r"[A-Za-z0-9]+", text))[:48].rstrip("_")
    usable = word[:1].isalpha() and word.lower().split("_")[0] != "nnet"
    return word if usable else f"{prefix}_{word}".rstrip("_")


class Names:
    """Hands out identifiers that differ from each other, in upper case too."""

    def __init__(self, reserved: frozenset[str] = RESERVED) -> None:
        self._taken = set(reserved)
        self._tried: Counter[str] = Counter()

    def claim(self, wanted: str, also: tuple[str, ...] = ()) -> str:
        """`also` lists endings with which the name must be free as well."""
        name, endings = wanted, ("", *also)
        while any(name.lower() + ending in self._taken for ending in endings):
            self._tried[wanted] += 1
            name = f"{wanted}_{self._tried[wanted] + 1}"
        self._taken.update(name.lower() + ending for ending in endings)
        return name
