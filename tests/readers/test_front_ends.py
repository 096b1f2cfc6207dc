"""--front-end: each preset against its own library, and each way to join a model."""

import json

import boards
import c_program
import keras_cases as cases
import librosa
import numpy as np
import pytest
import tensorflow as tf
from pymicro_features import MicroFrontend
from tensorflow.lite.experimental.microfrontend.python.ops import audio_microfrontend_op

import nnetgen
from nnetgen.errors import NnetgenError
from nnetgen.ir.evaluator import evaluate

keras = cases.framework(cases.KERAS_3)
layers = keras.layers


def sound(samples=6000, seed=0):
    """A tone and noise, whose level rises by 60 dB."""
    noise = np.random.default_rng(seed).standard_normal(samples)
    return np.float32(
        (np.sin(np.arange(samples) * 0.3) + 0.3 * noise) * np.logspace(-3.5, -0.5, samples)
    )


@pytest.fixture
def described(tmp_path):
    def write(preset, **settings):
        path = tmp_path / f"{preset}.json"
        path.write_text(json.dumps({"preset": preset, **settings}))
        return path

    return write


def assert_gives(path, expected, steps=None):
    actual = nnetgen.compile(nnetgen.load(path, steps=steps)).run([sound()[None]])
    cases.assert_close(actual, [np.asarray(expected)[None]])


def test_librosa(described):
    settings = {"sr": 22050, "n_fft": 441, "win_length": 300, "hop_length": 111, "n_mels": 30}
    mels = librosa.feature.melspectrogram(y=sound(), **settings)
    path = described("librosa", log="db", top_db=None, **settings)
    assert_gives(path, librosa.power_to_db(mels, top_db=None).T)
    path = described("librosa", features="mfcc", sr=16000)
    assert_gives(path, librosa.feature.mfcc(y=sound(), sr=16000).T, steps=6000)
    with pytest.raises(NnetgenError, match="top_db"):
        nnetgen.load(path)
    settings = {"n_fft": 320, "window": "hamming", "pad_mode": "reflect"}
    path = described(
        "librosa", features="spectrogram", sr=8000, power=1, preemphasis=0.9, **settings
    )
    assert_gives(
        path,
        np.abs(librosa.stft(librosa.effects.preemphasis(sound(), coef=0.9, zi=0), **settings)).T,
    )


def test_torchaudio(described):
    torch, torchaudio = map(pytest.importorskip, ("torch", "torchaudio"))
    x, settings = (
        torch.tensor(sound()),
        {"n_mels": 23, "f_min": 40, "mel_scale": "slaney", "norm": "slaney"},
    )
    mels = torchaudio.transforms.MelSpectrogram(16000, **settings)(x)
    assert_gives(
        described("torchaudio", sample_rate=16000, log="ln", **settings), mels.clamp(1e-10).log().T
    )
    mfcc = torchaudio.transforms.MFCC(8000, 13, melkwargs={"n_mels": 40, "center": False})(x)
    path = described(
        "torchaudio", features="mfcc", sample_rate=8000, n_mfcc=13, n_mels=40, center=False
    )
    assert_gives(path, mfcc.T, steps=6000)


@pytest.mark.parametrize("length", [480, 401])
def test_tf_signal(length, described):
    weights = tf.signal.linear_to_mel_weight_matrix(40, 257, 16000, 20, 4000)
    mels = tf.abs(tf.signal.stft(sound(), length, 160)) @ weights
    settings = {
        "frame_length": length,
        "frame_step": 160,
        "num_mel_bins": 40,
        "lower_edge_hertz": 20,
        "upper_edge_hertz": 4000,
    }
    path = described("tf.signal", features="mfcc", sample_rate=16000, n_mfcc=10, **settings)
    assert_gives(path, tf.signal.mfccs_from_log_mel_spectrograms(tf.math.log(mels + 1e-6))[:, :10])


def pcm():
    """From silence to clipping, with the most negative sample."""
    parts = (
        np.zeros(900),
        sound(20_000) * 3e5,
        np.full(700, -32768),
        sound(9000) * 300,
        np.resize([32767, -32768], 999),
    )
    return np.concatenate(parts).clip(-32768, 32767).astype(np.int16)


@pytest.mark.parametrize(
    "settings",
    [
        {"window_step": 20},
        {"sample_rate": 8000, "window_size": 25, "num_channels": 70, "upper_band_limit": 3800},
        {"sample_rate": 22050, "window_size": 40, "enable_pcan": False, "smoothing_bits": 7},
        {
            "window_size": 2,
            "window_step": 1,
            "num_channels": 5,
            "enable_log": False,
            "pcan_strength": 0.7,
        },
    ],
    ids=str,
)
def test_the_integer_front_end_gives_tensorflows_bits(settings, described):
    given = {
        "window_size": 30,
        "window_step": 10,
        "num_channels": 40,
        "upper_band_limit": 7500,
        "out_scale": 1,
    } | settings
    wanted = audio_microfrontend_op.audio_microfrontend(tf.constant(pcm()), **given).numpy()
    model = nnetgen.load(described("micro_speech", **given))
    for actual in (nnetgen.compile(model).run([pcm()[None]]), evaluate(model.entries[""], [pcm()])):
        np.testing.assert_array_equal(actual[0][0], wanted)


def test_micro_wake_words_own_features(described):
    theirs, chunks = MicroFrontend(), pcm()[: 190 * 160].reshape(-1, 160)
    wanted = [x for chunk in chunks if (x := theirs.process_samples(chunk.tobytes()).features)]
    model = nnetgen.load(described("micro_wake_word"), steps=chunks.size)
    np.testing.assert_array_equal(nnetgen.compile(model).run([chunks.reshape(1, -1)])[0][0], wanted)


def small(described):
    return described("torchaudio", sample_rate=8000, n_fft=64, n_mels=6, log="ln", log_offset=0.01)


def chain(shape, *stack, batch=None):
    return cases.randomise(keras.Sequential([keras.Input(shape, batch), *stack]))


NETWORKS = {
    "a stream": (lambda: chain((None, 6), layers.GRU(4, return_sequences=True)), {}),
    "transposed": (lambda: chain((6, None), layers.Permute((2, 1)), layers.Conv1D(2, 3)), {}),
    "one frame": (lambda: chain((6,), layers.Dense(3)), {}),
    "a clip": (lambda: chain((11, 6, 1), layers.Conv2D(2, 3), layers.Flatten()), {"steps": 333}),
    "a clip of any length": (
        lambda: chain((None, 6), layers.Bidirectional(layers.GRU(2))),
        {"steps": 333},
    ),
    "a window": (
        lambda: chain((66,), layers.Reshape((11, 6)), layers.Conv1D(2, 3), layers.Flatten()),
        {"slide": 3},
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_it_feeds_the_model(name, described):
    network, reading = NETWORKS[name][0](), NETWORKS[name][1]
    x = sound(reading.get("steps", 2000))[None]
    features = evaluate(nnetgen.load(small(described)).entries[""], [x])[0]
    if name == "a window":
        features = np.stack(
            [features[0, at : at + 11] for at in range(0, features.shape[1] - 10, 3)]
        )
    features = features.swapaxes(1, 2) if name == "transposed" else features
    shape = [
        -1 if name in ("a window", "one frame") else 1,
        *(n or -1 for n in network.input_shape[1:]),
    ]
    model = nnetgen.load(network, front_ends=[small(described)], **reading)
    (actual,) = nnetgen.compile(model).run([x])
    cases.assert_close([actual.ravel()], [np.ravel(network(features.reshape(shape)))])
    assert nnetgen.check(model, against="keras", input={"input_0": x}).passed


def test_several_run_in_order_before_a_model_with_a_state(described, tmp_path):
    cases.save(middle := chain((None, 6), layers.Dense(5, "tanh")), tmp_path / "middle.keras")
    network = chain((2, 5), layers.LSTM(3, stateful=True), batch=1)
    model = nnetgen.load(network, front_ends=[small(described), tmp_path / "middle.keras"])
    assert {small(described), tmp_path / "middle.keras"} < set(model.source.files)
    features = np.array(middle(evaluate(nnetgen.load(small(described)).entries[""], [sound()])[0]))
    wanted = np.stack([network(x) for x in features[:, :188].reshape(-1, 1, 2, 5)], 1)
    cases.assert_close(nnetgen.compile(model).run([sound()[None]]), [wanted])


def test_from_samples_to_scores_with_no_float(described, tmp_path):
    boards.require_board("cortex-m0")
    network = chain(
        (None, 40), layers.Rescaling(0.1), layers.Conv1D(8, 3, activation="relu"), layers.Dense(2)
    )
    model, data = (
        nnetgen.load(network, front_ends=[described("micro_speech")]),
        {"input_0": np.tile(pcm(), 3)[None]},
    )
    options = {"target": "cortex-m0", "activations": "int8", "calibrate": data}
    assert nnetgen.check(model, input={"input_0": pcm()[None]}, **options).passed
    nnetgen.generate(model, tmp_path, name="net", **options)
    flags = "-mthumb", "-mcpu=cortex-m0", "-O2", "-c", "net.c"
    c_program.compile_c(tmp_path, *c_program.STRICT, *flags, compiler=["arm-none-eabi-gcc"])
    assert not boards.float_routines(tmp_path / "net.o")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"preset": "kaldi"}, "librosa, torchaudio"),
        ({"preset": "librosa"}, "sample_rate"),
        ({"preset": "librosa", "sr": 8000, "nmels": 3}, "n_mels"),
        ({"preset": "librosa", "sr": "8000"}, "whole number"),
        ({"preset": "librosa", "sr": 8000, "hop_length": -1}, "positive"),
        ({"preset": "librosa", "sr": 8000, "win_length": 4000}, "longer"),
        ({"preset": "micro_speech", "sample_rate": 8000}, "half the sample rate"),
        ({"preset": "micro_speech"}, r"gives \(1, time, 40\), which does not fit"),
    ],
)
def test_mistakes_are_named(settings, message, described):
    with pytest.raises(NnetgenError, match=message):
        nnetgen.load(NETWORKS["a stream"][0](), front_ends=[described(**settings)])
