"""Every case of the catalogue, in each framework and container, against Keras itself."""

import keras_cases as cases
import pytest

from nnetgen.options import ReadOptions
from nnetgen.readers import read_model

PAIRS = [(name, module) for name in cases.CASES for module in cases.frameworks(name)]


@pytest.mark.parametrize(("name", "module"), PAIRS)
@pytest.mark.long_for("(bidirectional|mask_zero|masks_through_layers)-tf_keras")
def test_case_matches_keras(name, module, tmp_path):
    model = cases.build(name, cases.framework(module))
    inputs = cases.make_inputs(model)
    expected = cases.predict(model, inputs)
    for suffix in (".h5", ".keras"):
        read = read_model(cases.save(model, tmp_path / f"model{suffix}"), ReadOptions())
        graph = read.entries[""]
        actual = cases.evaluate_examples(graph, inputs)
        cases.assert_close(actual, expected, [suffix + port.name for port in graph.outputs])
        assert [y.shape for y in actual] == [y.shape for y in expected]
        assert graph.streams == (name in cases.STREAMING)
        assert not read.warnings
