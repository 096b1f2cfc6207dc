"""Sizes past which a model is refused. docs/keras.md states them."""

FILE_BYTES = 1 << 30
WEIGHTS = 100_000_000
LAYERS = 10_000
NESTING = 32
# Generated C indexes with 32-bit ints, in bytes where it copies.
TENSOR_ELEMENTS = 1 << 28
STATE_BYTES = 1 << 31
# An index may be a float32, which holds whole numbers exactly up to here.
TABLE_ROWS = 1 << 24
BLOCK_STEPS = 4096
FFT_SIZE = 1 << 16
LOOP_TURNS = 1 << 20
# For a loop whose turns differ, so that each needs code of its own.
UNROLLED_TURNS = 256
