"""Torch7's modules against PyTorch's functions, which descend from the same kernels."""

import numpy as np
import pytest
from outcomes import assert_gives, assert_survives_damage, noise, refusal
from t7_files import Lua, nn, write

import nnetgen
from nnetgen import limits
from nnetgen.readers.torch7.modules import VISITORS

torch = pytest.importorskip("torch")
F, T = torch.nn.functional, torch.tensor

X = noise(1, 4, 7, 6)
SHAPE = {"input_shapes": {"": X.shape}}
K, B, V = noise(4, 4, 3, 2, seed=1), noise(4, seed=2), noise(4, seed=3) ** 2 + 0.5
WINDOW = {"kH": 3, "kW": 2, "dH": 2, "dW": 1}
CONV = {"weight": K, "bias": B, "nInputPlane": 4, "nOutputPlane": 4, **WINDOW}
NORM = {"running_mean": B, "eps": 0.01, "weight": V, "bias": B}
PADS = {"pad_l": 1, "pad_r": 2, "pad_t": 3, "pad_b": 0}
ROWS = nn("View", size=np.int64([7, 24]))


def conv(x, **settings):
    return F.conv2d(x, T(K), T(B), (2, 1), **settings)


def norm(x):
    return F.batch_norm(x, T(B), T(V), T(V), T(B), eps=0.01)


def branches(*modules):
    return nn("ConcatTable", *modules)


# fmt: off
CASES = [
    ([nn("cudnn.SpatialConvolution", **CONV, padH=1, padW=2)], lambda x: conv(x, padding=(1, 2))),
    ([nn("SpatialConvolutionMM", **CONV | {"weight": K.reshape(4, -1)}, padding=1)],
     lambda x: conv(x, padding=1)),
    ([nn("SpatialDilatedConvolution", **CONV, dilationH=2, dilationW=3)],
     lambda x: conv(x, dilation=(2, 3))),
    ([nn("SpatialShareConvolution", **CONV | {"weight": K[:, :2]}, groups=2)],
     lambda x: F.conv2d(x, T(K[:, :2]), T(B), (2, 1), groups=2)),
    ([nn("SpatialFullConvolution", **CONV, padH=1, adjH=1)],
     lambda x: F.conv_transpose2d(x, T(K), T(B), (2, 1), (1, 0), (1, 0))),
    ([ROWS, nn("TemporalConvolution", weight=K.reshape(2, 48), outputFrameSize=2, kW=2, dW=2)],
     lambda x: F.linear(x.view(1, 168)[:, :144].view(1, 3, 48), T(K).view(2, 48))),
    ([ROWS, nn("TemporalMaxPooling", kW=3, dW=2)],
     lambda x: F.max_pool1d(x.view(1, 7, 24).mT, 3, 2).mT),
    ([nn("SpatialMaxPooling", kH=2, kW=3, dH=2, dW=2, ceil_mode=True)],
     lambda x: F.max_pool2d(x, (2, 3), 2, ceil_mode=True)),
    ([nn("SpatialDilatedMaxPooling", **WINDOW, dilationH=2)],
     lambda x: F.max_pool2d(x, (3, 2), (2, 1), dilation=(2, 1))),
    ([nn("SpatialAveragePooling", **WINDOW, padH=1, divide=False)],
     lambda x: F.avg_pool2d(x, (3, 2), (2, 1), (1, 0), divisor_override=1)),
    ([nn("SpatialAveragePooling", **WINDOW, padH=1, count_include_pad=False, divide=True)],
     lambda x: F.avg_pool2d(x, (3, 2), (2, 1), (1, 0), count_include_pad=False)),
    # An old file has no `divide`, and sums. cudnn's module never had one.
    ([nn("SpatialAveragePooling", **WINDOW)],
     lambda x: F.avg_pool2d(x, (3, 2), (2, 1), divisor_override=1)),
    ([nn("cudnn.SpatialAveragePooling", **WINDOW)], lambda x: F.avg_pool2d(x, (3, 2), (2, 1))),
    # The last window starts beyond the input, so it sees nothing.
    ([nn("SpatialMaxPooling", kH=1, kW=1, dH=2, dW=2, ceil_mode=True), nn("Tanh")],
     lambda x: F.pad(x[..., ::2, ::2].tanh(), (0, 1), value=-1)),
    ([nn("SpatialConvolutionMM", weight=K, bias=B, nOutputPlane=4, kH=3, kW=2)],
     lambda x: F.conv2d(x, T(K), T(B))),
    ([nn("Select", dimension=3, index=-2)], lambda x: x[:, :, -2]),
    # A View drops a batch of 1, unless what follows needs it.
    ([ROWS, nn("SoftMax")], lambda x: x.view(7, 24).softmax(1)),
    ([nn("View", size=np.int64([4, 42])), nn("Transpose", permutations=[[1, 2]])],
     lambda x: x.view(4, 42).T),
    ([nn("View", size=np.int64([42]), numInputDims=2), nn("SoftMax")],
     lambda x: x.view(4, 42).softmax(1)),
    ([nn("View", size=np.int64([4, 7, 6])), nn("SpatialConvolution", **CONV)], conv),
    ([nn("SpatialBatchNormalization", **NORM, running_var=V)], norm),
    ([nn("BatchNormalization", **NORM, running_std=(V + 0.01) ** -0.5)], norm),
    ([nn("Reshape", size=np.int64([168])), nn("Linear", weight=noise(4, 168), bias=B),
      nn("LogSoftMax")], lambda x: F.linear(x.flatten(1), T(noise(4, 168)), T(B)).log_softmax(1)),
    ([nn("View", size=np.int64([-1]), numInputDims=3), nn("SoftMax")],
     lambda x: x.flatten(1).softmax(1)),
    ([nn("SpatialSoftMax"), nn("Log"), nn("SpatialLogSoftMax")], lambda x: x.log_softmax(1)),
    ([nn("Tanh"), nn("Exp"), nn("Square"), nn("Sigmoid"), nn("Contiguous"), nn("Copy")],
     lambda x: x.tanh().exp().square().sigmoid()),
    ([nn("LogSigmoid"), nn("SoftSign"), nn("Abs")], lambda x: F.softsign(F.logsigmoid(x)).abs()),
    ([nn("ELU", alpha=0.7), nn("LeakyReLU", negval=0.3), nn("HardTanh")],
     lambda x: F.hardtanh(F.leaky_relu(F.elu(x, 0.7), 0.3))),
    ([nn("Threshold", threshold=0.2, val=-3), nn("Clamp", min_val=-2, max_val=1.5)],
     lambda x: F.threshold(x, 0.2, -3).clamp(-2, 1.5)),
    ([nn("MulConstant", constant_scalar=4), nn("ReLU6"), nn("cudnn.ClippedReLU", ceiling=7)],
     lambda x: F.relu6(4 * x)),
    ([nn("AddConstant", constant_scalar=0.5), nn("w2nn.InplaceClip01")],
     lambda x: (x + 0.5).clamp(0, 1)),
    ([nn("PReLU", weight=B), nn("SoftPlus", beta=2)], lambda x: F.softplus(F.prelu(x, T(B)), 2)),
    ([nn("Mul", weight=B[:1]), nn("CMul", weight=B.reshape(1, 4, 1, 1)), nn("Add", bias=X.ravel()),
      nn("CAdd", bias=V.reshape(4, 1, 1))],
     lambda x: x * B[0] * T(B).view(4, 1, 1) + x + T(V).view(4, 1, 1)),
    ([nn("Dropout", p=0.3, v2=True), nn("Dropout", p=0.2), nn("SpatialDropout", p=0.5)],
     lambda x: x * 0.8 * 0.5),
    ([nn("Transpose", permutations=[[2, 3], [3, 4]])], lambda x: x.transpose(1, 2).transpose(2, 3)),
    ([nn("Narrow", dimension=2, index=2, length=1), nn("Squeeze", dim=1, numInputDims=3),
      nn("Unsqueeze", pos=4)], lambda x: x[:, 1, :, :, None]),
    ([nn("SpatialZeroPadding", **PADS | {"pad_b": -1})], lambda x: F.pad(x, (1, 2, 3, -1))),
    ([nn("SpatialReflectionPadding", **PADS)], lambda x: F.pad(x, (1, 2, 3, 0), "reflect")),
    ([nn("SpatialReplicationPadding", **PADS)], lambda x: F.pad(x, (1, 2, 3, 0), "replicate")),
    ([nn("Padding", dim=1, pad=2, nInputDim=3, value=0)], lambda x: F.pad(x, (0, 0, 0, 0, 0, 2))),
    ([nn("SpatialUpSamplingNearest", scale_factor=2)], lambda x: F.interpolate(x, scale_factor=2)),
    ([branches(nn("Tanh"), nn("Identity")), nn("CAddTable", inplace=True)], lambda x: x.tanh() + x),
    # The second branch rectifies the first one's tensor too.
    ([branches(nn("Identity"), nn("ReLU", inplace=True)), nn("CAddTable")], lambda x: 2 * x.relu()),
    ([branches(nn("Identity"), nn("Abs")), nn("ParallelTable", nn("Tanh"), nn("Exp")),
      nn("JoinTable", dimension=1, nInputDims=3)],
     lambda x: torch.cat([x.tanh(), x.abs().exp()], 1)),
    ([nn("Concat", nn("Abs"), nn("Identity"), dimension=3)], lambda x: torch.cat([x.abs(), x], 2)),
    ([nn("DataParallelTable", nn("Tanh"), nn("Tanh"))], torch.tanh),
    ([nn("DataParallelTable", nn("Tanh"), gpuAssignments=[1, 2])], torch.tanh),
]
# fmt: on


@pytest.mark.parametrize(("modules", "function"), CASES, ids=[m[-1].kind for m, _ in CASES])
def test_a_module(tmp_path, modules, function):
    for ascii in (False, True):
        path = write(tmp_path / "model.t7", nn("Sequential", *modules), ascii)
        assert_gives(path, [X], [function(T(X)).numpy()], **SHAPE)


def test_every_module_has_a_case():
    kinds = {module.kind.partition(".")[2] for modules, _ in CASES for module in modules}
    assert set(VISITORS) - kinds == {
        "ReLU",
        "LookupTable",
        "OneHot",
    }  # in a branch, or in nngraph's tests


def small():
    gradient = np.full_like(K, np.nan)
    first = nn("cudnn.SpatialConvolution", **CONV, gradWeight=gradient, hook=b"\x1bLJ\x02\n\0")
    return nn(
        "Sequential", first, nn("cudnn.ReLU", inplace=True), nn("SpatialMaxPooling", **WINDOW)
    )


def test_the_network_is_found_in_a_checkpoint(tmp_path):
    graph = nn("gModule", nodes=(nodes := []))
    for _ in range(200):
        nodes.append(Lua("nngraph.Node", children=(nodes := [])))
    checkpoint = {"protos": {"cnn": small(), "lm": graph}, "crit": nn("MSECriterion"), "iter": 3}
    checkpoint["self"] = checkpoint
    path = write(tmp_path / "checkpoint.t7", checkpoint)
    assert "--key: protos.cnn (nn.Sequential), protos.lm (nn.gModule)" in refusal(path, **SHAPE)
    assert "nodes is damaged" in refusal(path, key="protos.lm", **SHAPE)
    expected = F.max_pool2d(conv(T(X)).relu(), (3, 2), (2, 1)).numpy()
    (y,) = nnetgen.compile(nnetgen.load(path, key="protos.cnn", **SHAPE)).run([X])
    np.testing.assert_allclose(y, expected, atol=1e-5)


def test_ascii_with_the_line_ends_of_windows(tmp_path):
    path = write(tmp_path / "model.t7", small(), ascii=True)
    expected = nnetgen.sources(nnetgen.load(path, **SHAPE))
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert nnetgen.sources(nnetgen.load(path, **SHAPE)) == expected


def test_unknown_modules_are_named_and_can_be_cut_off(tmp_path):
    network = nn("Sequential", nn("Tanh"), nn("SpatialCrossMapLRN"), nn("rnn.Linear"))
    path = write(tmp_path / "model.t7", network)
    message = refusal(path, **SHAPE)
    assert "(nn.SpatialCrossMapLRN)" in message and "(rnn.Linear)" in message
    assert_gives(path, [X], [T(X).tanh().numpy()], outputs=["Tanh_1"], **SHAPE)
    assert "--input-shape" in refusal(path)


def test_a_change_in_place_through_a_view_is_refused(tmp_path):
    changing = nn("Sequential", ROWS, nn("ReLU", inplace=True))
    network = nn("Sequential", branches(changing, nn("Tanh")))
    assert "in place" in refusal(write(tmp_path / "model.t7", network), **SHAPE)


def test_limits(tmp_path):
    network = nn("Sequential", nn("Tanh"))
    network.fields["modules"].append(network)
    assert "32 levels" in refusal(write(tmp_path / "model.t7", network), **SHAPE)
    network = nn("Tanh")
    for _ in range(20):
        network = nn("Sequential", network, network)
    assert "10,000 layers" in refusal(write(tmp_path / "model.t7", network), **SHAPE)


def test_each_weight_counts_once_towards_the_limit(tmp_path, monkeypatch):
    path = write(tmp_path / "model.t7", nn("Sequential", nn("Linear", weight=noise(4, 6), bias=B)))
    shape = {"input_shapes": {"": (1, 6)}}
    monkeypatch.setattr(limits, "WEIGHTS", 28)
    assert nnetgen.load(path, **shape).entries
    monkeypatch.setattr(limits, "WEIGHTS", 27)
    assert "27 weights" in refusal(path, **shape)


@pytest.mark.parametrize("ascii", [False, True])
@pytest.mark.long_for("True")
def test_damaged_files_convert_or_are_refused(tmp_path, ascii):
    assert_survives_damage(write(tmp_path / "model.t7", small(), ascii), 400, **SHAPE)
