"""PyTorch checkpoints against the module that they were saved from."""

import argparse
import codecs
from pathlib import Path

import numpy as np
import pytest
from outcomes import assert_c_matches_source, assert_gives, graph_of, noise, refusal

import nnetgen

torch = pytest.importorskip("torch")
networks = pytest.importorskip("torch_networks")

X = noise(1, 9, 4)
DENOISER = {"arch": f"{networks.__file__}:Denoiser", "input_shapes": {"": (1, None, 4)}}


def trained(name="Denoiser", seed=1):
    torch.manual_seed(seed)
    module = getattr(networks, name)().eval()
    for key, values in module.state_dict().items():
        if values.is_floating_point():
            values.copy_(torch.rand_like(values) + (0.5 if "_var" in key else -0.5))
    return module


def results(module, *inputs):
    with torch.no_grad():
        y = module(*map(torch.tensor, inputs))
    parts = y.values() if isinstance(y, dict) else y if isinstance(y, tuple) else [y]
    return [part.numpy() for part in parts]


def saved(folder, name, content=None):
    module = trained(name)
    torch.save(content(module.state_dict()) if content else module.state_dict(), folder / "m.pt")
    return module, folder / "m.pt", f"{networks.__file__}:{name}"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Three epochs from a GPU, the first in the old format. The second is the best."""
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
    for name, epoch in (("model.pth-1", 1), ("model.pth-2", 2), ("model.pth-10", 10), ("best", 2)):
        module = trained(seed=epoch)
        checkpoint = {
            "optimizer": {"state": {0: {"exp_avg": torch.ones(3)}}},
            "state_dict": torch.nn.DataParallel(module).state_dict(),
            "arguments": argparse.Namespace(rate=0.1, folder=tmp_path),
            "loss": np.float64(0.5),
        }
        torch.save(checkpoint, tmp_path / name, _use_new_zipfile_serialization=epoch > 1)
    (tmp_path / "checkpoint").write_text("model_checkpoint_path:gone/model.pth-10\n")
    return tmp_path


@pytest.mark.parametrize(("choice", "epoch"), [({}, 10), ({"epoch": 1}, 1), ({"best": True}, 2)])
def test_a_training_folder(run, choice, epoch):
    if epoch == 1 and torch.__version__ >= "2.16":
        assert "before 1.6" in refusal(run, **DENOISER, **choice)
        choice = choice | {"trust": True}
    assert_gives(run, [X], results(trained(seed=epoch), X), **DENOISER, **choice)


def test_a_pointer_from_windows_or_none_at_all(run):
    text = b'model_checkpoint_path: "C:\\runs\\model.pth-2"\r\n'
    (run / "checkpoint").write_bytes(codecs.BOM_UTF8 + text)
    assert_gives(run, [X], results(trained(seed=2), X), **DENOISER)
    (run / "model.pth-2").write_text("version https://git-lfs.github.com/spec/v1")
    assert "Git LFS pointer" in refusal(run, **DENOISER)
    (run / "checkpoint").unlink()
    assert "--epoch N or --best" in refusal(run, **DENOISER)


def test_a_convolution_and_gru_stream_with_no_transposes(run):
    code = nnetgen.sources(nnetgen.load(run, **DENOISER), name="net")["net.c"].partition(
        "- The network -"
    )[2]
    assert "net_step(" in code
    assert "nnet_gemm(" in code
    assert not any(
        f"nnet_{kernel}(" in code for kernel in ("strided_copy", "multiply", "add", "tanh")
    )
    assert_c_matches_source(run, "PyTorch", **DENOISER)


def test_indices_several_inputs_and_a_dict_of_outputs(tmp_path):
    module, path, arch = saved(tmp_path, "Tagger")
    inputs, shapes = [np.int64([[3, 10, 0, 7]]), noise(3)], {"words": (1, None), "gain": (3,)}
    assert_gives(path, inputs, results(module, *inputs), arch=arch, input_shapes=shapes)
    graph = graph_of(path, arch=arch, input_shapes=shapes)
    assert [port.integer for port in graph.inputs] == [True, False]
    assert "Likely ones: words, gain" in refusal(path, arch=arch, input_shapes={"x": (1, 2)})


def test_explicit_state_moves_into_the_stream(tmp_path):
    module, path, arch = saved(tmp_path, "Stateful")
    shapes = {"x": (None, 1, 4), "state_1": (1, 1, 5), "state_0": (1, 1, 5)}
    x, h, c = noise(9, 1, 4), *noise(2, 1, 1, 5)
    with torch.no_grad():
        y, state = module(torch.tensor(x), (torch.tensor(h), torch.tensor(c)))
    assert_gives(path, [x, h, c], [z.numpy() for z in (y, *state)], arch=arch, input_shapes=shapes)
    states = {"output_1": "state_0", "output_2": "state_1"}
    assert_c_matches_source(path, "PyTorch", arch=arch, input_shapes=shapes, states=states)


@pytest.mark.long
def test_the_exporters_print_nothing(tmp_path, capfd):
    module, path, arch = saved(tmp_path, "encoder")
    assert_gives(path, [X], results(module, X), arch=arch, input_shapes={"": X.shape})
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("name", "shape"), [("images", (1, 2, 7, 7)), ("Speaker", (1, 5, 4)), ("Checked", (1, 3, 4))]
)
def test_fixed_shapes(tmp_path, name, shape):
    module, path, arch = saved(tmp_path, name)
    x = noise(*shape)
    assert_gives(path, [x], results(module, x), arch=arch, input_shapes={"": shape})


@pytest.mark.parametrize(
    ("name", "words"),
    [("Branching", "cannot export it at torch_networks.py:"), ("Looping", "cannot export")],
)
@pytest.mark.long_for("Looping")
def test_what_one_trace_would_get_wrong_is_refused(tmp_path, name, words):
    _, path, arch = saved(tmp_path, name)
    assert words in refusal(path, arch=arch, input_shapes={"": (1, None, 4)})


@pytest.mark.parametrize("name", ["Flooring", "ThroughAView"])
def test_what_a_trace_gets_wrong_is_exported_anew(tmp_path, name):
    module, path, arch = saved(tmp_path, name)
    assert_gives(path, [X], results(module, X), arch=arch, input_shapes={"": (1, None, 4)})


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("LongerThan100", "branches on the length at torch_networks.py"),
        ("LongerThan20", "branches on the length at torch_networks.py"),
        ("Remembering", "state"),
    ],
)
@pytest.mark.long_for("LongerThan20")
def test_a_module_that_no_graph_follows_is_refused(tmp_path, name, words):
    _, path, arch = saved(tmp_path, name)
    assert words in refusal(path, arch=arch, input_shapes={"": (1, None, 4)})


def test_missing_and_unexpected_keys(tmp_path):
    def renamed(weights):
        return {key.replace("gains.", "head."): value for key, value in weights.items()}

    _, path, _ = saved(tmp_path, "Denoiser", renamed)
    message = refusal(path, **DENOISER)
    assert "Missing keys: gains.weight, gains.bias" in message
    assert "Unexpected keys: head.weight, head.bias" in message
    first, second = (nnetgen.load(path, allow_missing=True, **DENOISER) for _ in range(2))
    assert "untrained values: gains.weight" in first.warnings[0]
    assert nnetgen.sources(first) == nnetgen.sources(second)


def test_a_prefix_is_dropped_and_a_tie_needs_key(tmp_path):
    def twice(weights):
        own = {f"net.{key}": value for key, value in weights.items()}
        return {
            "state_dict": own | {"loss.weight": torch.ones(1)},
            "ema": trained(seed=2).state_dict(),
        }

    module, path, _ = saved(tmp_path, "Denoiser", twice)
    assert "--key: state_dict.net, ema" in refusal(path, **DENOISER)
    assert_gives(path, [X], results(module, X), key="state_dict", **DENOISER)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_checkpoint_runs_no_code(tmp_path):
    _, path, _ = saved(tmp_path, "Denoiser", lambda x: {"net": x, "x": Trap(tmp_path / "ran")})
    assert "would run code" in refusal(path, **DENOISER)
    assert not (tmp_path / "ran").exists()


def test_bad_input_names_its_cause(tmp_path):
    _, path, arch = saved(tmp_path, "Denoiser")
    assert "--arch file.py:Class" in refusal(path)
    assert "--input-shape" in refusal(path, arch=arch)
    assert "does not run on features (1, 9, 7)" in refusal(
        path, arch=arch, input_shapes={"": (1, 9, 7)}
    )
    saved(tmp_path, "Denoiser", lambda weights: weights | {"gains.bias": torch.ones(9)})
    assert "size mismatch for gains.bias" in refusal(path, **DENOISER)
    path.write_bytes(path.read_bytes()[:3000])
    assert "damaged" in refusal(path, **DENOISER)
