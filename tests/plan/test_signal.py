"""The signal ops in C, streamed and whole, against NumPy and SciPy."""

import os
import random

import boards
import c_program
import keras_cases as cases
import numpy as np
import pytest
from scipy.signal import upfirdn

import nnetgen
from nnetgen.ir import Builder, DType, Window
from nnetgen.nn import signal
from nnetgen.nn.complex_numbers import Complex

PATHS = c_program.vector_paths()
SCALE, SEED = (int(os.environ.get(f"NNETGEN_{name}", n)) for name, n in (("SCALE", 1), ("SEED", 0)))
SIZES = 1, 2, 3, 4, 6, 7, 10, 12, 30, 49, 154, 320, 400, 441, 480, 512, 960, 2048
build = Builder("signal")


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32) + 0.5


def transforms(size):
    """The graph, its inputs, and what NumPy gives."""
    x, y = build.input((1, 2, size)), build.input((1, 2, size))
    z, (a, b) = Complex(x, y), noise(2, 1, 2, size).astype(float)
    complex_ones = signal.rfft(build, x, size), signal.fft(build, z, size, inverse=size % 4 == 2)
    outputs = [*(w.interleaved(build) for w in complex_ones), signal.irfft(build, z, size)]
    wanted = np.fft.rfft(a), (np.fft.ifft if size % 4 == 2 else np.fft.fft)(a + 1j * b)
    expected = [*(np.stack([w.real, w.imag], -1) for w in wanted), np.fft.irfft(a + 1j * b, size)]
    return c_program.graph_of([x, y], outputs), [a, b], expected


@pytest.mark.parametrize("path", [x for x in PATHS if "vnni" not in x and x != "zen4"])
@pytest.mark.long_for("sse2")
def test_transforms_of_every_size(path, tmp_path):
    graphs, flags = (
        {size: transforms(size)[0] for size in SIZES},
        [*PATHS[path], *c_program.SANITIZERS],
    )
    for size, compiled in c_program.build(graphs, tmp_path, flags).items():
        cases.assert_close(compiled.run(transforms(size)[1]), transforms(size)[2], [size] * 3, 2e-6)


@pytest.mark.parametrize("target", ["generic", "cortex-m4", "cortex-m55", "aarch64"])
@pytest.mark.optimised
@pytest.mark.long_for("aarch64")
def test_transforms_optimised(target):
    boards.require_board("cortex-m55")
    graph, inputs, expected = transforms(480)
    compiled = nnetgen.compile(c_program.model_of({"": graph}), target=target)
    cases.assert_close(compiled.run(inputs), expected, tolerance=2e-6)


def random_framing(draw):
    """Frames are weighted and added up again, beside a skip connection."""
    size, hop, channels = draw.randint(1, 20), draw.randint(1, 12), draw.choice([1, 1, 3])
    window = Window(
        size,
        hop,
        draw.choice([1, 1, 2]),
        *(draw.choice([0, size // 2, draw.randint(-3, 25)]) for _ in "ab"),
    )
    padding, out_hop = (
        draw.choice(["constant", "reflect", "symmetric", "edge"]),
        draw.choice([hop, draw.randint(1, 12)]),
    )
    before, after, dtype = (
        draw.randint(0, size),
        draw.randint(0, size),
        draw.choice([DType.F32, DType.I32]),
    )
    weights, data = noise(size), np.rint(9 * noise(2, channels, draw.randint(120, 200)))

    def graph(steps):
        x = build.input((1, channels, steps), dtype)
        frames = signal.frame(build, x, -1, window, padding, 2.0)
        y = signal.overlap_add(build, build.multiply(frames, weights), out_hop, before, after)
        if out_hop == hop and steps is None:
            y = signal.truncate(build, y, x)
        return c_program.graph_of(
            [x], [build.slice(y, -1, slice(steps if out_hop == hop else None))]
        )

    widths = (0, 0), (0, 0), (max(window.before, 0), max(window.after, 0))
    x = np.pad(data, widths, padding, **{"constant_values": 2} if padding == "constant" else {})
    x = x[..., max(-window.before, 0) : min(window.after, 0) or None]
    frames = np.lib.stride_tricks.sliding_window_view(x, window.span, -1)[
        ..., ::hop, :: window.dilation
    ]
    y = sum(upfirdn(np.eye(size)[k] * weights[k], frames[..., k], out_hop) for k in range(size))
    y = y[..., before : y.shape[-1] - after]
    return (
        graph,
        data,
        y[..., : data.shape[-1] if out_hop == hop else None],
        f"{window} {padding} {out_hop} {before} {after}",
    )


@pytest.mark.parametrize("block", [1, 2, None])
@pytest.mark.parametrize("batch", range(SCALE))
@pytest.mark.long_for("-(2|None)")
def test_streamed_and_whole_agree_with_numpy(batch, block, tmp_path):
    """The driver mixes steps with blocks of several lengths, and flushes."""
    draw = random.Random(f"{SEED} {batch} {block}")
    drawn = [random_framing(draw) for _ in range(40)]
    graphs = {
        (i, n): x[0](n)
        for i, x in enumerate(drawn)
        for n in (None, x[1].shape[-1])[: 1 + (i % 3 == 0)]
    }
    flags = ["-DNNET_NO_DISPATCH", *c_program.SANITIZERS]
    for (index, steps), compiled in c_program.build(graphs, tmp_path, flags, block=block).items():
        _, data, expected, name = drawn[index]
        cases.assert_close(compiled.run([data]), [expected], [f"{name} {steps}"], 1e-6)


@pytest.mark.parametrize(("size", "hop"), [(256, 128), (512, 128), (400, 160)])
def test_the_delay_is_exact_and_within_a_window(size, hop):
    x, window = build.input((1, None)), build.real(np.hanning(size + 1)[:-1])
    frames = signal.irfft(build, signal.stft(build, x, window, hop, size // 2), size)
    y = signal.weighted_overlap_add(build, frames, window, hop, size // 2, size // 2)
    compiled = nnetgen.compile(c_program.model_of({"": c_program.graph_of([x], [y])}))
    host, samples, out = compiled.machine, noise(20 * hop), np.zeros(20 * hop, np.float32)
    host.library.net_reset(host.state)
    counts = []
    for at in range(len(samples)):
        arrays = (host.ffi.from_buffer("float[]", a) for a in (samples[at:], out[sum(counts) :]))
        counts.append(host.library.net_step(host.state, *arrays))
    assert np.flatnonzero(counts)[0] == compiled.entry.stream.schedule.delay < size
    cases.assert_close([out[: sum(counts)]], [samples[: sum(counts)]], tolerance=1e-6)
