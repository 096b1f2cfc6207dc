"""Runs generated code under QEMU. templates/guest.c.j2 is the other end."""

import io
import math
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from pathlib import Path

import numpy as np

from nnetgen.emit import render
from nnetgen.errors import NnetgenError
from nnetgen.ir import Array
from nnetgen.options import Goal
from nnetgen.plan.memory.state import ram_size
from nnetgen.plan.program import EntryPlan, Plan
from nnetgen.targets import MEGABYTE, Board
from nnetgen.toolchain.compiled import driver_sources, units
from nnetgen.toolchain.cross import IMAGE, CrossCompiler, MissingTool, workspace

# A run is given up after this long, and a further time for each weight in each step.
LEAST_SECONDS = 120
SECONDS_PER_WEIGHT = 4e-6
# Each instruction takes 2^7 ns of the guest's time: more than two ticks of any board's counter.
_SHIFT = 7
_BARE_METAL = "-display none -monitor none -serial none -nic none -semihosting"
_COUNT_BY_CLOCK = f"-icount shift={_SHIFT},align=off,sleep=off"
_COUNT_BY_TRACE = "-d in_asm,exec,nochain -D trace"
# For code and stack, beside the weights, the state and one example.
_SPARE_BYTES = MEGABYTE


class Job(IntEnum):
    END = 0
    LOAD = 1
    RUN = 2
    START = 3
    COUNT = 4


def _job(job: Job, first: int = 0, second: int = 0, third: int = 0) -> bytes:
    return np.array([job, first, second, third], "<i4").tobytes()


class Emulator:
    """One entry point, built for a board. Each request boots the board anew."""

    def __init__(
        self, board: Board, plan: Plan, entry: EntryPlan, sources: Mapping[str, str], goal: Goal
    ) -> None:
        compiler, self.command = CrossCompiler(board, goal), board.emulator.split()
        if not shutil.which(self.command[0]):
            raise MissingTool(self.command[0], board.package)
        self.board, self.hosted = board, board.toolchain.system == "linux"
        self.description = f"{compiler.description}, under {' '.join(self.command[:3])}"
        self.weights = sum(data.values.size for data in plan.data)
        self.used = sum(data.values.nbytes for data in plan.data) + ram_size(plan, entry)
        self._require_room(0)
        guest = render("guest.c", plan=plan, entry=entry, board=board, jobs=Job)
        files = {**driver_sources(plan, entry, {}), **sources, "nnet_guest.c": guest}
        with workspace(files) as folder:
            compiler.compile(folder, units(files))
            self.image = compiler.link(folder, "-static").read_bytes()

    def run(
        self, steps: int, inputs: Sequence[Sequence[Array]], outputs: Sequence[Sequence[Array]]
    ) -> list[int]:
        jobs = [
            self._load(x, y) + _job(Job.RUN, steps) for x, y in zip(inputs, outputs, strict=True)
        ]
        with workspace({}) as folder:
            reply = io.BytesIO(self._boot(folder, jobs, steps * len(inputs)))
        results = []
        for example in outputs:
            results.append(int.from_bytes(reply.read(4), "little", signed=True))
            for room in example:
                room.flat[:] = np.frombuffer(reply.read(room.nbytes), room.dtype)
        return results

    def count(
        self, inputs: Sequence[Array], outputs: Sequence[Array], calls: Sequence[tuple[int, int]]
    ) -> list[int]:
        """The instructions of each call, which is given as its first step and number of steps."""
        jobs = [self._load(inputs, outputs), _job(Job.START), _job(Job.COUNT, 0, 0, 1)]
        jobs += [_job(Job.COUNT, first, 1, block) for first, block in calls]
        steps = sum(block for _, block in calls)
        with workspace({}) as folder:
            if self.hosted:
                self._boot(folder, jobs, steps, _COUNT_BY_TRACE)
                with (folder / "trace").open(encoding="ascii", errors="replace") as trace:
                    marks = np.array(_instructions_at_marks(trace))
                counts = marks[1::2] - marks[::2]
            else:
                ticks = np.frombuffer(self._boot(folder, jobs, steps, _COUNT_BY_CLOCK), "<u8")
                counts = np.rint(ticks * 1000 / (self.board.megahertz << _SHIFT))
        return [int(count - counts[0]) for count in counts[1:]]

    def _require_room(self, data: int) -> None:
        if self.used + data + _SPARE_BYTES > self.board.size:
            raise NnetgenError(
                f"the model{' and one example' if data else ''} would take {self.used + data:,} "
                f"bytes, and the emulated board has room for {self.board.size - _SPARE_BYTES:,}. "
                "Try --run-on host."
            )

    def _load(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> bytes:
        sizes = [array.nbytes for array in (*inputs, *outputs)]
        self._require_room(sum(sizes))
        contents = b"".join(array.tobytes() for array in inputs)
        return _job(Job.LOAD) + np.array(sizes, "<u4").tobytes() + contents

    def _boot(self, folder: Path, jobs: Sequence[bytes], steps: int, flags: str = "") -> bytes:
        (folder / IMAGE).write_bytes(self.image)
        (folder / IMAGE).chmod(0o700)
        (folder / "request").write_bytes(b"".join([*jobs, _job(Job.END)]))
        loading = "" if self.hosted else f"{_BARE_METAL} -kernel"
        command = [*self.command, *flags.split(), *loading.split(), IMAGE]
        seconds = _time_limit(LEAST_SECONDS + SECONDS_PER_WEIGHT * self.weights * steps)
        try:
            done = subprocess.run(
                command, cwd=folder, input=b"", capture_output=True, timeout=seconds
            )
        except subprocess.TimeoutExpired:
            raise NnetgenError(
                f"the code hangs under {command[0]}: it was stopped after {seconds:.3g} seconds. "
                "If it is only slow, set TARGET_TIMEOUT to more seconds."
            ) from None
        except OSError as error:
            raise NnetgenError(f"cannot run {command[0]}: {error.strerror}.") from None
        if done.returncode:
            raise NnetgenError(f"the code failed under {command[0]}: {_failure(done)}")
        return (folder / "reply").read_bytes()


def _time_limit(usual: float) -> float:
    given = os.environ.get("TARGET_TIMEOUT")
    if given and not (re.fullmatch(r"\d{1,6}(\.\d+)?", given) and float(given)):
        raise NnetgenError(f"TARGET_TIMEOUT must be a number of seconds, not {given!r}.")
    return float(given) if given else min(math.ceil(usual), 999_999)


def _failure(done: subprocess.CompletedProcess[bytes]) -> str:
    code = done.returncode
    status = signal.strsignal(-code) if code < 0 else f"exit status {code}"
    lines = done.stderr.decode(errors="replace").splitlines()
    return "\n".join([f"{status}.", *(line for line in lines[-20:] if "has no peer" not in line)])


def _instructions_at_marks(trace: Iterable[str]) -> list[int]:
    """How many instructions had run at each call of nnet_clock. QEMU's user mode has no counter,
    but it lists each block of code when it translates it, and names it each time that it runs."""
    lengths: dict[str, int] = {}
    marks, total, listed, inside = [], 0, 0, False
    for line in trace:
        if line.startswith("0x"):
            listed += 1
        elif line.startswith("Trace"):
            if listed:
                lengths[line], listed = listed, 0
            was_inside, inside = inside, line.endswith(" nnet_clock\n")
            marks += [total] if inside and not was_inside else []
            total += lengths.get(line, 0)
    if not (total and marks):
        raise NnetgenError(
            "this build of QEMU does not list instructions, so they cannot be counted."
        )
    return marks
