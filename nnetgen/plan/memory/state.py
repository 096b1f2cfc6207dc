"""The members of NAME_state and NAME_scratch, and their sizes by the rules of C."""

from collections.abc import Sequence
from dataclasses import dataclass

from nnetgen.ir import DType
from nnetgen.plan.kernels import C_TYPES
from nnetgen.plan.program import Buffer, EntryPlan, Plan


@dataclass(frozen=True)
class Member:
    name: str
    dtype: DType
    size: int

    @property
    def ctype(self) -> str:
        return C_TYPES[self.dtype]


# Counts the calls of a flush.
TICK = Member("tick", DType.I32, 1)


def arena_name(dtype: DType) -> str:
    return "scratch" if dtype.is_float else f"scratch_{dtype}"


def lasting_members(entry: EntryPlan) -> dict[str, list[Member]]:
    """The inner structs, by name. C allows no empty one."""

    def is_odd(buffer: Buffer) -> bool:
        """Such arrays come last, so that they push no other off the start of a cache line."""
        return entry.aligns_scratch and buffer.nbytes % 64 > 0

    regions = {
        region: [Member(x.name, x.dtype, x.size) for x in sorted(entry.region(region), key=is_odd)]
        for region in ("memory", "held")
    }
    regions["memory"] += [TICK] if entry.flush_ticks else []
    return {region: members for region, members in regions.items() if members}


def scratch_members(entry: EntryPlan) -> list[Member]:
    return [Member(arena_name(dtype), dtype, size) for dtype, size in entry.arenas.items()]


def ram_size(plan: Plan, entry: EntryPlan, pointer_size: int = 8) -> int:
    """Of the state, and of the scratch if that is apart."""

    def extent(member: Member) -> tuple[int, int]:
        return member.size * member.dtype.numpy.itemsize, member.dtype.numpy.itemsize

    pointer, scratch = (pointer_size, pointer_size), list(map(extent, scratch_members(entry)))
    members = [
        *[pointer] * bool(plan.file),
        *(_struct(list(map(extent, inner))) for inner in lasting_members(entry).values()),
        *([pointer] if entry.shares_scratch else scratch),
        *[(4, 4)] * bool(plan.paths),
    ]
    return _struct(members)[0] + (_struct(scratch)[0] if entry.shares_scratch else 0)


def _struct(members: Sequence[tuple[int, int]]) -> tuple[int, int]:
    """The size and the alignment of a struct, from those of its members."""
    end, widest = 0, max(alignment for _, alignment in members)
    for size, alignment in members:
        end += -end % alignment + size
    return end + -end % widest, widest
