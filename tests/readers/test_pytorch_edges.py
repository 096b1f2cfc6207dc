"""Modules whose meaning an exporter changes, as C against PyTorch at the values that show it."""

import runpy

import numpy as np
import pytest
from outcomes import noise

import nnetgen

torch = pytest.importorskip("torch")

MODULE = """
import torch
from torch import nn
from torch.nn import functional as F

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.one = nn.Parameter(torch.ones(1))
        self.layer = {layer}

    def forward(self, x):
        x = x * self.one
        {body}
"""


def converted(folder, body, shape, layer="None", seed=0):
    """The module, and what nnetgen reads. Any layer gets new random weights."""
    (script := folder / "net.py").write_text(MODULE.format(layer=layer, body=body))
    torch.manual_seed(seed)
    module = runpy.run_path(str(script))["Net"]().eval().requires_grad_(False)
    for weights in module.layer.parameters() if module.layer else ():
        weights.uniform_(-1, 1)
    torch.save(module.state_dict(), folder / "net.pt")
    return module, nnetgen.load(folder / "net.pt", arch=f"{script}:Net", input_shapes={"": shape})


def assert_same(module, model, x, rtol=2e-6, atol=0):
    expected = module(torch.tensor(x))
    actual = nnetgen.compile(model).run([x[np.newaxis]])
    for got, wanted in zip(actual, expected if actual[1:] else [expected], strict=True):
        np.testing.assert_allclose(got.ravel(), wanted.float().numpy().ravel(), rtol, atol)


@pytest.mark.parametrize(
    ("results", "values"),
    [
        ("x.any(1).float(), (x.int() >> 1).float(), F.logsigmoid(x * 5)", [-1, -53, -1, -200]),
        ("torch.atan2(x * 0, x), torch.logaddexp(x, x)", [-1, 0, 100, 1e4]),
        ("x % 0.1, x // 0.1, x.to(torch.uint8).float()", [1, 0.3, 200.7, 7]),
        ("x.log1p(), x.expm1(), F.cosine_similarity(x, x)", [1e-8, 1e-5, -1e-5, 1e-20]),
        (
            "torch.special.log_ndtr(x), x.half().float(), F.softplus(x + 20, 2, 5)",
            [-16, -3.3, 0.1, 4],
        ),
    ],
)
def test_functions_at_their_edges(results, values, tmp_path):
    assert_same(*converted(tmp_path, f"return {results}", (1, 4)), np.float32([values]))


@pytest.mark.parametrize(
    "change",
    [
        "x.chunk(2, 1)[1].mul_(3)",
        "x.detach().add_(1)",
        "x = x + x.data.tanh()",
        "x.index_put_((torch.tensor([0, 0]), torch.tensor([1, 1])), x[0, 2:].clone(), True)",
    ],
)
def test_changes_in_place(change, tmp_path):
    assert_same(*converted(tmp_path, f"{change}; return x * 2", (1, 4)), noise(1, 4))


def test_float64_that_matters_is_warned_of(tmp_path):
    _, model = converted(tmp_path, "return ((x.double() + 1e4) - 1e4).float()", (1, 4))
    assert any("float64" in warning for warning in model.warnings)


@pytest.mark.parametrize(
    ("body", "layer"),
    [
        ("self.layer(F.pad(x, (4, 0)))", "nn.Conv1d(2, 3, 3, dilation=2)"),
        ("self.layer(x).relu()[..., :-4]", "nn.Conv1d(2, 3, 3, padding=4, dilation=2)"),
        ("F.max_pool1d(F.pad(x, (2, 0)), 3, 1)", "None"),
        ("F.avg_pool1d(F.pad(x, (3, 0), value=2), 4, 1)", "None"),
    ],
)
def test_a_causal_model_has_no_delay(body, layer, tmp_path):
    module, model = converted(tmp_path, f"return {body}", (1, 2, None), layer)
    assert nnetgen.inspect(model).entries[0].delay == 0
    assert_same(module, model, noise(1, 2, 37), atol=1e-5)


def test_a_hop_of_160_streams(tmp_path):
    layer = "nn.Sequential(nn.Conv1d(1, 3, 320, 160), nn.ConvTranspose1d(3, 1, 320, 160))"
    module, model = converted(tmp_path, "return x + self.layer(x)", (1, 1, None), layer)
    assert_same(module, model, noise(1, 1, 1600), atol=1e-4)


def test_attention_with_a_mask(tmp_path):
    body = "return self.layer(x, x, x, attn_mask=torch.ones(5, 5).triu(1).bool())[0]"
    layer = "nn.MultiheadAttention(4, 2, batch_first=True)"
    assert_same(*converted(tmp_path, body, (1, 5, 4), layer), noise(1, 5, 4) * 9, atol=1e-4)


@pytest.mark.parametrize(
    ("body", "layer"),
    [
        ("self.layer(x)", "nn.PReLU()"),
        ("x.clamp(max=self.layer.bias[0])", "nn.Linear(1, 1)"),
        ("x * self.layer.bias[0] + self.layer.weight[0, 0]", "nn.Linear(1, 1)"),
    ],
)
def test_retraining_one_number_keeps_the_fingerprint(body, layer, tmp_path):
    models = [converted(tmp_path, f"return {body}", (1, 4), layer, seed)[1] for seed in (1, 2)]
    first, second = (nnetgen.sources(x, weights_file=True)["net.bin"] for x in models)
    assert first[:20] == second[:20]
    assert first[64:] != second[64:]
