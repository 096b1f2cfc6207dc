"""Pruned GRUs after summed embeddings, as in LPCNet but in other sizes, against Keras."""

import functools

import c_program
import keras_cases as cases
import numpy as np
import pytest
from matrices import pruned

import nnetgen

PATHS = c_program.vector_paths()
# Indices, units, and the shape of a block.
SIZES = [(2, 40, (8, 4)), (3, 64, (8, 4)), (4, 45, (8, 4)), (7, 48, (16, 1))]


@functools.cache
def known(indices, units, block):
    keras = cases.framework(cases.KERAS_3)
    x, cell = (
        keras.Input((None, indices), dtype="int32"),
        keras.layers.GRU(units, return_sequences=True),
    )
    rows = keras.layers.Reshape((-1, indices * 9))(keras.layers.Embedding(11, 9)(x))
    network = cases.randomise(keras.Model(x, cell(rows)))
    recurrent = pruned(units, 3 * units, block, diagonal=units != 40)
    cell.cell.recurrent_kernel.assign(recurrent / np.abs(recurrent).max())
    inputs = [np.random.default_rng(0).integers(0, 11, (2, 70, indices), np.int32)]
    return nnetgen.load(network).entries[""], inputs, cases.predict(network, inputs)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 2e-5), ("int8", 2e-2)])
@pytest.mark.long_for("sse2")
def test_they_match_keras(path, precision, tolerance, tmp_path):
    graphs, flags = {size: known(*size)[0] for size in SIZES}, [*PATHS[path], *c_program.SANITIZERS]
    for size, compiled in c_program.build(graphs, tmp_path, flags, precision=precision).items():
        kernels = {getattr(x, "name", "") for stage in compiled.entry.stages for x in stage.parts}
        assert {"nnet_sparse_gru", "nnet_lookup_sum"} <= kernels, size
        _, inputs, expected = known(*size)
        cases.assert_close(compiled.run(inputs), expected, [str(size)], tolerance)
