"""Every target: what --target tunes, and how its code is built and emulated.

Whatever the target, the code is correct on any processor.
"""

from dataclasses import dataclass, field
from typing import Literal

from nnetgen.errors import NnetgenError
from nnetgen.options import CodeOptions

MEGABYTE = 1 << 20


@dataclass(frozen=True)
class Toolchain:
    prefix: str  # of GCC and the binutils
    clang_target: str
    packages: str  # in Debian
    # Names the template guest_SYSTEM.c.j2, which starts a program and does its input and output.
    system: Literal["cortex_m", "riscv", "linux"]
    library_flags: str = ""  # with which GCC finds the C library


@dataclass(frozen=True)
class Board:
    toolchain: Toolchain
    flags: str
    emulator: str  # QEMU's command
    package: str  # the emulator's, in Debian
    # Without an operating system: the memory that holds everything, and the counter's rate.
    origin: int = 0
    size: int = 1024 * MEGABYTE
    megahertz: int = 0


@dataclass(frozen=True)
class Tiles:
    """How a quantised model's int8 matrices are laid out. nnet.h names each way."""

    outputs: int
    inputs: int
    # Rows of inputs that a kernel widens to 16 bits at once, if it does. It needs room for them.
    widened_rows: int = 0

    @property
    def feature(self) -> str:
        return f"NNET_TILES_{self.outputs}X{self.inputs}"


_SCALAR, _DSP = Tiles(4, 1), Tiles(2, 4, widened_rows=2)


@dataclass(frozen=True)
class CodePath:
    """An instruction set that `init` may choose. nnet.h names each."""

    name: str
    title: str
    headers: tuple[str, ...]  # those for one instruction set that it needs
    precisions: tuple[str, ...]  # of the models that gain from it, by their narrowest matrices

    @property
    def macro(self) -> str:
        return f"NNET_{self.name.upper()}"

    @property
    def attribute(self) -> str:
        """What lets a function use its instructions."""
        return f"NNET_FOR_{self.name.upper()}"


_AVX2 = "nnet_vector_avx2.h", "nnet_quant_x86.h"
_AVX512 = "nnet_vector_avx512.h", "nnet_quant_x86.h"
_X86_PATHS = (  # the fastest first
    CodePath("avx512_vnni", "AVX-512 with VNNI", _AVX512, ("int8",)),
    # Zen 4 widens float16 much faster in 256 bits than in 512.
    CodePath("avx512", "AVX-512", _AVX512, ("float32",)),
    CodePath("avx_vnni", "AVX2 with AVX-VNNI", _AVX2, ("int8",)),
    CodePath("avx2", "AVX2", _AVX2, ("float32", "float16", "int8")),
)
_DOTPROD = CodePath(
    "dotprod", "AArch64 with dot products", ("nnet_vector_neon.h", "nnet_quant_neon.h"), ("int8",)
)


@dataclass(frozen=True)
class Target:
    # Rows that a matmul works on at once, unless --block says otherwise. 24 is a whole number of
    # register tiles in every vector header.
    block: int = 24
    alignment: int = 64  # of weights and within scratch, in bytes
    sums_across_lanes: bool = False  # whether its int8 dot product gives one sum, not one a lane
    board: Board | None = None
    pointer_size: int = 4
    # A state may lie anywhere, and a wide vector that straddles two cache lines costs double.
    aligns_scratch: bool = False
    # The runtime's features for vector instructions. The code holds no others.
    instruction_sets: tuple[str, ...] = ()
    paths: tuple[CodePath, ...] = ()
    tiles: Tiles = field(default_factory=lambda: Tiles(16, 4))


_ARM = Toolchain(
    "arm-none-eabi-", "arm-none-eabi", "gcc-arm-none-eabi libnewlib-arm-none-eabi", "cortex_m"
)
_RISCV = Toolchain(
    "riscv64-unknown-elf-",
    "riscv32-unknown-elf",
    "gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf",
    "riscv",
    "--specs=picolibc.specs",
)


def _cortex_m(flags: str, machine: str, origin: int, megabytes: int, megahertz: int) -> Board:
    emulator = f"qemu-system-arm -M {machine}", "qemu-system-arm"
    return Board(_ARM, f"-mthumb {flags}", *emulator, origin, megabytes * MEGABYTE, megahertz)


def _linux(triple: str, architecture: str, flags: str, emulator: str, *paths: CodePath) -> Target:
    packages = f"gcc-{triple} libc6-dev-{architecture}-cross"
    toolchain = Toolchain(f"{triple}-", triple, packages, "linux")
    board = Board(toolchain, flags, emulator, "qemu-user")
    if "64" in architecture:
        return Target(board=board, pointer_size=8, instruction_sets=("NNET_NEON",), paths=paths)
    return Target(board=board, instruction_sets=("NNET_NEON", "NNET_ARM_DSP"))


# A microcontroller has registers for only one row at a time, so blocks would just cost RAM.
# fmt: off
TARGETS = {
    "generic": Target(pointer_size=8, aligns_scratch=True, tiles=Tiles(16, 4, widened_rows=4),
        instruction_sets=("NNET_X86", "NNET_NEON", "NNET_HELIUM", "NNET_ARM_DSP", "NNET_WASM"),
        paths=(*_X86_PATHS, _DOTPROD)),
    "cortex-m0": Target(1, 4, tiles=_SCALAR, board=_cortex_m(
        "-mcpu=cortex-m0 -mfloat-abi=soft",
        f"microbit -global nrf51-soc.sram-size={64 * MEGABYTE}", 0x2000_0000, 64, 16)),
    "cortex-m4": Target(1, 4, tiles=_DSP, instruction_sets=("NNET_ARM_DSP",), board=_cortex_m(
        "-mcpu=cortex-m4 -mfpu=fpv4-sp-d16 -mfloat-abi=hard", "mps2-an386", 0x2100_0000, 16, 25)),
    "cortex-m7": Target(1, 8, tiles=_DSP, instruction_sets=("NNET_ARM_DSP",), board=_cortex_m(
        "-mcpu=cortex-m7 -mfpu=fpv5-sp-d16 -mfloat-abi=hard", "mps2-an500", 0x6000_0000, 16, 25)),
    "cortex-m55": Target(1, 16, sums_across_lanes=True, tiles=Tiles(8, 16),
        instruction_sets=("NNET_HELIUM", "NNET_ARM_DSP"), board=_cortex_m(
        "-mcpu=cortex-m55 -mfloat-abi=hard", "mps3-an547", 0x6000_0000, 256, 32)),
    "armv7": _linux("arm-linux-gnueabihf", "armhf", "-march=armv7-a -mfpu=neon-vfpv4",
        "qemu-arm -cpu cortex-a7"),
    "aarch64": _linux("aarch64-linux-gnu", "arm64", "-march=armv8-a",
        "qemu-aarch64 -cpu cortex-a53", _DOTPROD),
    "aarch64-dotprod": _linux("aarch64-linux-gnu", "arm64", "-march=armv8.2-a+dotprod",
        "qemu-aarch64 -cpu cortex-a76"),
    "riscv32": Target(1, 4, tiles=_SCALAR, board=Board(
        _RISCV, "-march=rv32imac -mabi=ilp32", "qemu-system-riscv32 -M virt -m 256M -bios none",
        "qemu-system-misc", 0x8000_0000, 128 * MEGABYTE, 1000)),
}
# fmt: on


def find_target(name: str) -> Target:
    if name not in TARGETS:
        raise NnetgenError(f"--target {name} is unknown. The targets are: {', '.join(TARGETS)}.")
    return TARGETS[name]


def block_of(options: CodeOptions) -> int:
    """The steps, or the rows of a matmul, that the code works on at once."""
    usual = 1 if options.optimize == "size" else find_target(options.target).block
    # An int8 matmul has more to prepare for each block.
    return options.block or (2 * usual if options.precision == "int8" and usual > 1 else usual)


def has_many_registers(options: CodeOptions) -> bool:
    """Whether the code is to be fast on a processor with registers for many rows."""
    is_for_speed = options.optimize == "speed" and block_of(options) > 1
    return is_for_speed and find_target(options.target).block > 1
