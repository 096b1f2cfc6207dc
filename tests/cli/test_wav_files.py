"""WAV files in `run`, `check` and --calibrate."""

import keras_cases as cases
import numpy as np
import pytest
import soundfile
from projects import cli

keras = cases.framework(cases.KERAS_3)
STEREO = np.random.default_rng(0).uniform(-0.9, 0.9, (600, 2))


def saved(path, shape, layer):
    network = cases.randomise(keras.Sequential([keras.Input(shape), layer]))
    cases.save(network, path)
    return network


@pytest.fixture
def echo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("in.wav", STEREO, 8000)
    return saved(tmp_path / "echo.keras", (None, 2), keras.layers.Conv1D(2, 3, 2))


@pytest.mark.parametrize(
    "subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"]
)
def test_run_takes_and_gives_them(subtype, echo):
    soundfile.write("in.wav", STEREO, 8000, subtype, format="WAVEX")
    cli("run", "echo.keras", "--input", "in.wav", "-o", "out.WAV")
    (x, _), (y, rate) = soundfile.read("in.wav"), soundfile.read("out.WAV")
    cases.assert_close([y], [np.array(echo(x[None]))[0]])
    assert rate == 4000


def test_check_and_calibration_take_them(echo):
    cli(
        "check",
        "echo.keras",
        "--input",
        "in.wav",
        "--activations",
        "int16",
        "--calibrate",
        "in.wav",
    )


def test_a_model_of_fixed_length_takes_one_block_after_another(echo, tmp_path):
    network = saved(tmp_path / "blocks.keras", (2, 50), keras.layers.Dense(50))
    cli("run", "blocks.keras", "--input", "in.wav", "-o", "out.wav")
    wanted = np.array(network(soundfile.read("in.wav")[0].reshape(-1, 50, 2).swapaxes(1, 2)))
    cases.assert_close([soundfile.read("out.wav")[0]], [wanted.swapaxes(1, 2).reshape(-1, 2)])


def test_nothing_is_converted_silently(echo, tmp_path):
    def refusal(*options):
        return cli(
            "run", "echo.keras", "--input", "in.wav", "-o", "out.wav", *options, status=2
        ).stderr

    assert "8000 samples a second, and the model takes 16000" in refusal("--sample-rate", "16000")
    soundfile.write("in.wav", STEREO[:, 0], 8000)
    assert "has 1 channel, and" in refusal()
    (tmp_path / "in.wav").write_bytes(b"RIFF" + bytes(30))
    assert "cannot read in.wav as a WAV file" in refusal()
    assert not (tmp_path / "out.wav").exists()
