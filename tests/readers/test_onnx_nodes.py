"""The ONNX package's own node tests: each passes, in NumPy and in C, or is refused by name."""

import functools
import re
import warnings
from pathlib import Path

import c_program
import numpy as np
import onnxruntime
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node as node_cases

from nnetgen import NnetgenError
from nnetgen.ir import evaluate
from nnetgen.model import Source
from nnetgen.options import ReadOptions
from nnetgen.passes import Settings, optimize
from nnetgen.readers import onnx
from nnetgen.readers.onnx import classical, folding, operators, sequences

# Inputs that are weights or settings in a real model, from this position on. The tests feed them.
STORED_FROM = {
    **dict.fromkeys(
        (
            "CastLike Conv ConvTranspose CumSum DFT Dropout Expand GRU LSTM OneHot Pad RNN Reshape "
            "Resize STFT Slice Split Squeeze Tile Trilu Unsqueeze Upsample QuantizeLinear "
            "DequantizeLinear QLinearConv QLinearMatMul ConvInteger MatMulInteger"
        ).split(),
        1,
    ),
    **{name: 1 for name in operators.VISITORS if name.startswith("Reduce")},
    "ConstantOfShape": 0,
}
WITH_STORED_INDICES = {"GatherElements", "GatherND", "ScatterElements", "ScatterND", "Scatter"}
CLAIMED = {*operators.VISITORS, *operators.FOLDED, "Constant"}
# Their node tests give or take sequences, or feed a loop its length. Other tests cover them.
ALSO_READ = {"Loop", "Scan", *sequences.VISITORS, *classical.VISITORS}
# Why a case of an operator that we claim may be refused. docs/frameworks.md lists these.
REASONS = re.compile(
    "it is a sequence|its type is|training mode|is empty|takes a diagonal|its Indices|"
    "no operator of ONNX's own|tf_crop_and_resize|keep_aspect_ratio_policy|reduction of 'mean'|"
    r"ShapeInferenceError|cannot reshape|\((Sequence|Optional)\w*\)"
)
# Its input, -1 + 1e-16, is no float32.
NEEDS_FLOAT64 = "test_log1p_near_negative_one_float64"
# Its stored result counts the overhang of ceil_mode, which ONNX Runtime and PyTorch do not.
DISPUTED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def convert(case):
    """The graph and its inputs."""
    model, (values, _) = type(case.model)(), case.data_sets[0]
    model.CopyFrom(case.model)
    stored = {
        name
        for node in model.graph.node
        for name in node.input[STORED_FROM.get(node.op_type, len(node.input)) :]
    } | {node.input[0] for node in model.graph.node if node.op_type == "If"}
    stored |= {node.input[1] for node in model.graph.node if node.op_type in WITH_STORED_INDICES}
    inputs = []
    for declared, value in zip(model.graph.input, map(as_array, values), strict=True):
        if declared.name in stored and isinstance(value, np.ndarray | np.generic):
            model.graph.initializer.append(numpy_helper.from_array(np.array(value), declared.name))
        else:
            inputs.append(value)
    source = Source(Path(case.name), ReadOptions(), "ONNX", "a node test", ())
    return onnx.convert(model, source, source.options).entries[""], inputs


@functools.cache
def sorted_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [c for c in node_cases.collect_testcases(None) if "_expanded" not in c.name]
    converted, refused = {}, {}
    for case in (case for case in cases if case.name != NEEDS_FLOAT64):
        if case.name == DISPUTED:
            (x,), _ = case.data_sets[0]
            session = onnxruntime.InferenceSession(case.model.SerializeToString())
            case.data_sets = [([x], session.run(None, {"x": x}))]
        try:
            converted[case.name] = case, *convert(case)
        except NnetgenError as error:
            refused[case.name] = case, str(error)
    return converted, refused


def differs(case, results):
    for result, expected in zip(results, map(as_array, case.data_sets[0][1]), strict=True):
        # float16 is computed in float32, so it differs by its own rounding.
        rtol = 2e-3 if expected.dtype == np.float16 else case.rtol
        with np.errstate(over="ignore"):
            wanted = np.asarray(expected, np.float32)
        # A bin that should be 0 is a difference of sums as large as the largest bin.
        atol = np.spacing(wanted.max()) if case.name.startswith("test_dft") else 1e-6
        if np.shape(result) != wanted.shape or not np.allclose(result, wanted, rtol, atol, True):
            return True
    return False


def test_every_converted_case_passes_in_numpy():
    converted, _ = sorted_cases()
    wrong = [
        name
        for name, (case, graph, inputs) in converted.items()
        for each in (graph, optimize(graph, Settings()))
        if differs(case, evaluate(each, inputs))
    ]
    assert not wrong


def test_every_converted_case_passes_in_c(tmp_path):
    converted, _ = sorted_cases()
    graphs = {name: graph for name, (_, graph, _) in converted.items()}
    built, wrong = c_program.build(graphs, tmp_path, ["-O0"]), []
    for name, (case, _, inputs) in converted.items():
        results = built[name].run([np.asarray(x)[np.newaxis] for x in inputs])
        shapes = [port.node.shape for port in graphs[name].outputs]
        if differs(case, map(np.reshape, results, shapes)):
            wrong.append(name)
    assert not wrong


def test_a_claimed_operator_is_refused_only_for_a_documented_reason():
    for name, (case, message) in sorted_cases()[1].items():
        others = {node.op_type for node in case.model.graph.node} - CLAIMED
        assert REASONS.search(message) or any(kind in message for kind in others), (name, message)


def test_the_manual_lists_the_operators():
    page = (Path(__file__).parents[2] / "docs/frameworks.md").read_text(encoding="utf-8")
    table = page.partition("### Operators")[2].partition("\n\nThese")[0]
    assert set(re.findall(r"`(\w+)`", table)) == CLAIMED | ALSO_READ | folding.ONLY_CONSTANT


def test_every_operator_that_we_claim_has_a_passing_case():
    converted, refused = sorted_cases()

    def kinds(cases):
        return {node.op_type for case, *_ in cases.values() for node in case.model.graph.node}

    assert (kinds(refused) - kinds(converted)) & CLAIMED == set()
