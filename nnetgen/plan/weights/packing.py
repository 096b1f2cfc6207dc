"""Lays a stored matrix out in the order in which its kernel reads it."""

from dataclasses import dataclass

import numpy as np

from nnetgen.ir import Array
from nnetgen.ir.matrix import StoredMatrix
from nnetgen.options import Goal
from nnetgen.quant.sparsity import PANEL, Pattern, pad_axis
from nnetgen.targets import Target

_BLOCK_LAYOUTS = {(16, 1): "NNET_BLOCKS_16X1", (8, 4): "NNET_BLOCKS_8X4"}


@dataclass(frozen=True)
class Packed:
    """The contents of an `nnet_matrix`, whose comment in nnet.h gives the layouts."""

    layout: str
    values: Array
    scales: Array | None = None
    sums: Array | None = None
    blocks: Array | None = None


def quantized_pitch(inputs: int) -> int:
    """Floats in one quantised row: nnet_quantized_pitch in the runtime."""
    return 2 + -(-inputs // PANEL) * PANEL // 4


def pack(matrix: StoredMatrix, goal: Goal, target: Target) -> Packed:
    scales = pad_axis(matrix.quant.scale, 0, PANEL) if matrix.quant else None
    sums = blocks = None
    if matrix.quantizes_inputs:
        sums = pad_axis(matrix.values.sum(0, np.int64).astype(np.float32), 0, PANEL)
    if matrix.block:
        layout = _BLOCK_LAYOUTS[matrix.block]
        values, blocks = _sparse(matrix.values, Pattern(*matrix.block, has_diagonal=False))
    else:
        layout, values = _dense(matrix.values, goal, target)
    # An array in C cannot be empty, as that of a purely diagonal matrix would be.
    flat = values.ravel() if values.size else np.zeros(1, values.dtype)
    return Packed(layout, flat, scales, sums, blocks)


def pack_rows(matrix: StoredMatrix) -> Packed:
    scales = matrix.quant.scale if matrix.quant else None
    return Packed("NNET_ROWS", pad_axis(matrix.values.T, 1, PANEL).ravel(), scales)


def cannot_saturate(values: Array) -> bool:
    """Whether unsigned bytes times each two neighbouring int8 values always add up within int16."""
    pairs = values.reshape(-1, 2).astype(np.int16)
    return all(np.maximum(sign * pairs, 0).sum(1).max(initial=0) <= 128 for sign in (1, -1))


def _sparse(values: Array, pattern: Pattern) -> tuple[Array, Array]:
    """The blocks that are not all zero, and the runtime's `blocks` list for them.

    Rows of blocks are sorted by length. The ends of the kernel's loops are then predictable,
    and two rows that share a panel need little padding.
    """
    inputs = len(values)
    tiles = pattern.tiles(values)
    # A last block that would reach past the inputs starts earlier instead.
    tiles[:, -1] = np.roll(tiles[:, -1], -inputs % pattern.inputs, -1)
    starts = np.minimum(np.arange(tiles.shape[1]) * pattern.inputs, inputs - pattern.inputs)
    used = tiles.any((2, 3))
    # Each row's blocks that are in use come first, and those after them can serve as padding.
    columns, counts = np.argsort(~used, axis=1, kind="stable"), used.sum(1)
    blocks, listing = [], []
    for rows in np.argsort(counts, kind="stable").reshape(-1, PANEL // pattern.outputs):
        chosen = columns[rows, : counts[rows].max()].T
        blocks.append(pad_axis(tiles[rows, chosen].reshape(-1, *tiles.shape[2:]), 0, 2))
        halves = rows if len(rows) == 2 else 2 * rows + [0, 1]
        listing += [len(blocks[-1]) // 2, *halves, *pad_axis(starts[chosen].ravel(), 0, 2)]
    return np.concatenate(blocks), np.array(listing, np.uint16)


def _dense(values: Array, goal: Goal, target: Target) -> tuple[str, Array]:
    inputs, outputs = values.shape
    # With few inputs, padding them to 16 would cost more than this layout gains.
    if values.dtype == np.int8 and target.sums_across_lanes and inputs > 8:
        padded = pad_axis(pad_axis(values, 0, 16), 1, PANEL)
        return "NNET_DENSE_8X16", padded.reshape(len(padded) // 16, 16, -1, 8).transpose(2, 0, 3, 1)
    if values.dtype == np.int8:
        quads = pad_axis(pad_axis(values, 0, 4), 1, PANEL)
        return "NNET_DENSE", quads.reshape(len(quads) // 4, 4, -1, PANEL).transpose(2, 0, 3, 1)
    whole = outputs // PANEL * PANEL
    rows = pad_axis(values[:, whole:].T, 1, PANEL)
    # A row ends with a sum across lanes, so for speed it must save a lot over a padded panel.
    as_rows = (
        0 < (rows.size + 64 * len(rows) if goal == "speed" else rows.size) * 2 < PANEL * inputs
    )
    panels = values[:, :whole] if as_rows else pad_axis(values, 1, PANEL)
    flat = panels.reshape(inputs, panels.shape[1] // PANEL, PANEL).transpose(1, 0, 2).ravel()
    return (
        ("NNET_DENSE_AND_ROWS", np.concatenate([flat, rows.ravel()]))
        if as_rows
        else ("NNET_DENSE", flat)
    )
