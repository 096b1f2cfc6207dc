""".nam files against Neural Amp Modeler's own player, and RTNeural's against Keras and PyTorch.

nam_player.npz has what NeuralAmpModelerCore gave for each model of NAM and for `guitar()`,
in blocks of 64 after a Reset.
"""

import json

import keras
import numpy as np
import pytest
from outcomes import assert_gives, assert_survives_damage, noise, refusal
from projects import DATA

import nnetgen


def nam(architecture, count, **config):
    lowest = 0.05 if config.get("batchnorm") else -0.5  # A variance is positive.
    weights = np.random.RandomState(count).uniform(lowest, 0.5, count).round(4).tolist()
    weights[-1] = config.get("head_scale", weights[-1])
    model = {"version": "0.5.4", "architecture": architecture, "config": config}
    return model | {"weights": weights, "sample_rate": 44100, "metadata": {"loudness": -18.5}}


def layer_array(inputs, channels, head, dilations, gated=False, activation="Tanh"):
    sizes = {"input_size": inputs, "condition_size": 1, "channels": channels, "head_size": head}
    settings = {"kernel_size": 3, "activation": activation, "gated": gated, "head_bias": head == 1}
    return sizes | settings | {"dilations": dilations}


def wavenet(count, *arrays):
    return nam("WaveNet", count, layers=arrays, head=None, head_scale=0.25)


NAM = {
    "wavenet": wavenet(296, layer_array(1, 4, 2, [1, 2, 16]), layer_array(4, 2, 1, [1, 64])),
    "gated": wavenet(164, layer_array(1, 3, 1, [1, 5], True, "ReLU")),
    "lstm": nam("LSTM", 386, input_size=1, hidden_size=5, num_layers=2),
    "convnet": nam("ConvNet", 54, channels=3, dilations=[1, 8], batchnorm=True, activation="Tanh"),
    "linear": nam("Linear", 21, receptive_field=20, bias=True),
}


def guitar():
    return np.float32(np.sin(np.arange(512) * 0.05) * np.logspace(0.3, -2, 512))


def written(path, content):
    path.write_text(json.dumps(content, default=lambda array: array.tolist()))
    return path


@pytest.mark.parametrize("name", NAM)
def test_a_stream_starts_as_in_the_player(name, tmp_path):
    path, expected = (
        written(tmp_path / "amp.nam", NAM[name]),
        np.load(DATA / "nam_player.npz")[name],
    )
    report = nnetgen.check(path, reference={"input_0": guitar()[None], "output_0": expected[None]})
    assert report.passed, report.findings
    assert "#define AMP_SAMPLE_RATE 44100\n" in nnetgen.sources(path)["amp.h"]


def test_key_picks_a_size(tmp_path):
    models = [{"max_value": 0.5, "model": NAM["gated"]}, {"max_value": 1, "model": NAM["wavenet"]}]
    container = {"version": "0.7.0", "architecture": "SlimmableContainer", "weights": []}
    path = written(tmp_path / "amp.nam", container | {"config": {"submodels": models}})
    expected = np.load(DATA / "nam_player.npz")
    for key, name in ((None, "wavenet"), ("0", "gated")):
        assert_gives(path, [guitar()], [expected[name].reshape(1, -1, 1)], key=key)
    assert "It holds 0 (" in refusal(path, key="2")


@pytest.mark.parametrize("version", [1, 2])
def test_a_capture_at_another_rate_has_another_fingerprint(version, tmp_path):
    def fingerprint(rate):
        path = written(tmp_path / "amp.nam", NAM["lstm"] | {"sample_rate": rate})
        nnetgen.generate(path, tmp_path, weights_file=True, weights_version=version)
        return (tmp_path / "amp.bin").read_bytes()[8:16]

    assert fingerprint(44_100) != fingerprint(48_000) == fingerprint(48_000.0)


def test_aida_x_states_its_rate_as_text(tmp_path):
    layer = {"type": "dense", "shape": [None, None, 1], "weights": [[[2]], [0]], "activation": ""}
    model = {"in_shape": [None, None, 1], "layers": [layer]}
    for stated in ({"samplerate": "48000"}, {"metadata": {"samplerate": "48000"}}):
        header = nnetgen.sources(written(tmp_path / "amp.json", model | stated))["amp.h"]
        assert "#define AMP_SAMPLE_RATE 48000\n" in header
    assert "samplerate" in refusal(written(tmp_path / "amp.json", model | {"samplerate": "high"}))


def test_nam_files_that_are_refused(tmp_path):
    model, path = NAM["wavenet"], tmp_path / "amp.nam"
    assert "weights" in refusal(written(path, model | {"weights": model["weights"][1:]}))
    assert "weights" in refusal(written(path, model | {"weights": [*model["weights"], 0]}))
    assert "reads 0.5 to 0.7" in refusal(written(path, model | {"version": "0.9.0"}))
    assert_survives_damage(written(path, NAM["gated"]), 96)


def test_rtneurals_export_of_a_keras_model(tmp_path):
    layers, sequence = keras.layers, {"return_sequences": True}
    window = {"kernel_size": [3], "dilation": [2]}
    stack = [
        (
            "conv1d",
            layers.Conv1D(4, 3, padding="causal", dilation_rate=2, activation="tanh"),
            window,
        ),
        ("batchnorm", layers.BatchNormalization(), {"epsilon": 1e-3}),
        ("prelu", layers.PReLU(shared_axes=[1]), {}),
        ("gru", layers.GRU(3, **sequence), {}),
        ("lstm", layers.LSTM(5, **sequence), {}),
        ("dense", layers.Dense(2, "elu"), {}),
    ]
    model = keras.Sequential([keras.Input((None, 2)), *(layer for _, layer, _ in stack)])
    model.set_weights([w + abs(noise(*w.shape)) / 4 for w in model.get_weights()])
    described = [
        {"type": kind, "shape": layer.output.shape, "weights": layer.get_weights(), **settings}
        | {"activation": layer.get_config().get("activation", "")}
        for kind, layer, settings in stack
    ]
    path = written(tmp_path / "net.json", {"in_shape": [None, None, 2], "layers": described})
    assert_gives(path, [x := noise(1, 40, 2) * 3], [model(x)])
    assert_survives_damage(path, 96)


@pytest.mark.parametrize("kind", ["LSTM", "GRU"])
def test_automated_guitar_amp_modelling(kind, tmp_path):
    torch = pytest.importorskip("torch")
    parts = {"rec": getattr(torch.nn, kind)(2, 6), "lin": torch.nn.Linear(6, 1)}
    settings = {
        "model": "SimpleRNN",
        "input_size": 2,
        "unit_type": kind,
        "hidden_size": 6,
        "skip": 1,
    }
    weights = torch.nn.ModuleDict(parts).state_dict()
    path = written(tmp_path / "amp.json", {"model_data": settings, "state_dict": weights})
    x = torch.tensor(noise(50, 2))
    expected = parts["lin"](parts["rec"](x)[0]) + x[:, :1]
    assert_gives(path, [x.numpy()], [expected.detach()[None]])
