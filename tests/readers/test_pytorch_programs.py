"""Files that are code, modules with a state of their own, and safetensors, against PyTorch."""

import copy

import numpy as np
import pytest
from outcomes import (
    assert_c_matches_source,
    assert_gives,
    assert_survives_damage,
    graph_of,
    loops_and_cells,
    noise,
    refusal,
)

import nnetgen
from nnetgen.ir import evaluate

torch, safetensors = map(pytest.importorskip, ("torch", "safetensors.torch"))
nn = torch.nn

STREAM = {"input_shapes": {"": (1, None, 3)}}


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv1d(3, 4, 3), nn.BatchNorm1d(4)
        self.gru, self.out = nn.GRU(4, 6, batch_first=True), nn.Linear(3, 2)

    def forward(self, x):
        y = self.norm(self.conv(nn.functional.pad(x.transpose(1, 2), (2, 0))))
        y, _ = self.gru(torch.log1p(y.abs()).transpose(1, 2))
        y = y.view(y.size(0), y.size(1), 2, 3)[:, :, 1]
        return self.out(nn.functional.gelu(y)).softmax(-1), (y > 0).to(torch.float32).sum(-1)


def save(form, module, path, x):
    if form == "exported":
        torch.export.save(torch.export.export(module, (x,)), path)
    elif form == "pickled":
        torch.save({"epoch": 3, "model": module}, path)
    else:
        scripted = torch.jit.trace(module, x) if form == "traced" else torch.jit.script(module)
        (torch.jit.freeze(scripted) if form == "frozen" else scripted).save(path)
    return path


@pytest.mark.parametrize("form", ["scripted", "traced", "frozen", "exported", "pickled"])
@pytest.mark.long_for("traced|frozen")
def test_a_file_that_is_code_needs_trust_and_streams(tmp_path, form):
    module, x = Tagger().eval(), torch.tensor(noise(1, 19, 3))
    path = save(form, module, tmp_path / "model.pt2", x if form == "exported" else x[:, :7])
    assert "add --trust" in refusal(path, **STREAM)
    options = {"trust": True} | ({} if form == "exported" else STREAM)
    assert_gives(path, [x.numpy()], [y.detach() for y in module(x)], **options)
    assert loops_and_cells(path, **options) == ["gru_reset_after"]


def test_an_exported_program_says_which_axes_are_free(tmp_path):
    module, x = nn.Sequential(nn.Linear(3, 2), nn.Mish()), torch.tensor(noise(2, 5, 3))
    free = ({0: torch.export.Dim("batch"), 1: torch.export.Dim("time")},)
    torch.export.save(
        torch.export.export(module, (x,), dynamic_shapes=free), path := tmp_path / "m.pt2"
    )
    assert graph_of(path, trust=True).inputs[0].node.shape == (1, None, 3)
    assert_c_matches_source(path, "PyTorch", trust=True)


class Policy(nn.Module):
    """It changes one buffer in place, replaces another, and does not start from zeros."""

    def __init__(self):
        super().__init__()
        self.memory, self.actor = nn.GRU(3, 4), nn.Linear(4, 2)
        self.register_buffer("hidden", torch.full((1, 1, 4), 0.5))
        self.register_buffer("history", torch.ones(5, 2))

    def forward(self, x):
        y, h = self.memory(x.unsqueeze(0), self.hidden)
        self.hidden[:] = h
        oldest = self.history[0].clone()
        self.history = torch.cat([self.history[1:], self.actor(y[0])])
        return oldest


@pytest.mark.parametrize("form", ["scripted", "exported", "pickled"])
def test_buffers_that_change_become_state(tmp_path, form):
    module, calls = Policy().eval().requires_grad_(False), noise(12, 1, 3)
    path = save(form, copy.deepcopy(module), tmp_path / "model.pt2", torch.zeros(1, 3))
    options = {"trust": True, "input_shapes": {"": (1, 3)}}
    model, states = nnetgen.load(path, **options), {}
    for x in calls:
        (y,) = evaluate(model.entries[""], [x], states=states)
        np.testing.assert_allclose(y, module(torch.tensor(x)), atol=1e-5)
    assert nnetgen.check(model, against="source").passed


class Amp(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.hidden = nn.LSTM(3, 4, batch_first=True), None

    def forward(self, x):
        y, self.hidden = self.lstm(x, self.hidden)
        return y


def test_a_state_that_starts_as_none_streams(tmp_path):
    path = save("pickled", Amp(), tmp_path / "model.pt", None)
    assert_c_matches_source(path, "PyTorch", trust=True, **STREAM)


class Smoother(nn.Module):
    def forward(self, x):
        level, items = torch.zeros(1, 3), []
        for index in range(x.size(1)):
            level = torch.maximum(0.9 * level, x[:, index])
            items.append(level)
        return torch.stack(items, 1)


def test_a_scripted_loop_over_time_streams(tmp_path):
    path = save("scripted", Smoother(), tmp_path / "model.pt", None)
    assert loops_and_cells(path, trust=True, **STREAM) == ["scan"]
    assert_c_matches_source(path, "PyTorch", trust=True, **STREAM)


NET = """
import torch
class Gain(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = torch.nn.Parameter(torch.zeros(3))
    def forward(self, x):
        return x * self.gain
"""


def test_safetensors(tmp_path):
    (script := tmp_path / "net.py").write_text(NET)
    gain, x = torch.tensor([1.5, -2, 3], dtype=torch.bfloat16), noise(1, 4, 3)
    safetensors.save_file({"model.gain": gain}, path := tmp_path / "model.safetensors")
    assert_gives(path, [x], [x * [1.5, -2, 3]], arch=f"{script}:Gain", **STREAM)
    assert_survives_damage(path, 24, arch=f"{script}:Gain", **STREAM)


def test_a_pickled_class_comes_from_arch(tmp_path, monkeypatch):
    (script := tmp_path / "net.py").write_text(NET)
    exec(NET, names := {"__name__": "__main__"})
    with monkeypatch.context() as patch:
        patch.setattr("__main__.Gain", names["Gain"], raising=False)
        nn.init.constant_((module := names["Gain"]()).gain, 2)
        torch.save(module, path := tmp_path / "model.pt")
    assert "needs the class __main__.Gain" in refusal(path, trust=True, **STREAM)
    assert_gives(path, [x := noise(1, 4, 3)], [2 * x], trust=True, arch=str(script), **STREAM)


def test_looking_for_state_leaves_the_weights_as_they_were():
    from nnetgen.readers.pytorch.own_state import find_state

    table = nn.Embedding.from_pretrained(torch.full((3, 2), 5.0), max_norm=1)
    assert not find_state(table, lambda number: table(torch.tensor([number])))
    assert (table.weight == 5).all()
