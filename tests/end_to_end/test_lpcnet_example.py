"""examples/lpcnet, built by its own Makefile, on speech that it was not trained on."""

import shutil
import sys
import wave

import numpy as np
import pytest
from projects import ROOT, require, shell
from pystoi import stoi


def samples(path):
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16).astype(float)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    require("make")
    examples = tmp_path_factory.mktemp("lpcnet") / "examples"
    shutil.copytree(ROOT / "examples", examples, ignore=shutil.ignore_patterns("build"))
    return examples / "lpcnet"


def score(folder, *settings):
    printed = shell("make", "speak", "CFLAGS=-O1 -DNNET_NO_DISPATCH", *settings, cwd=folder)
    assert "real-time factor" in printed
    return stoi(samples(folder / "speech.wav"), samples(folder / "build" / "out.wav"), 16_000)


# On this clip, five seeds give from 0.67 to 0.73 with training, and at most 0.42 without.
def test_the_output_follows_the_input(folder):
    assert score(folder) > 0.62


@pytest.mark.long
def test_untrained_weights_score_far_less(folder, tmp_path):
    shell(sys.executable, folder / "make_model.py", tmp_path / "seeded.h5", "--end-to-end")
    assert score(folder, f"MODEL={tmp_path / 'seeded.h5'}") < 0.5


def test_another_sample_rate_is_refused(folder):
    shell("make", "CFLAGS=-O1 -DNNET_NO_DISPATCH", cwd=folder)
    with wave.open(str(folder / "fast.wav"), "wb") as file:
        file.setparams((1, 2, 44_100, 0, "NONE", ""))
        file.writeframes(bytes(1000))
    printed = shell("sh", "-c", "build/vocoder fast.wav o.wav 2>&1", cwd=folder, status=2)
    assert "16000 Hz" in printed
    assert not (folder / "o.wav").exists()
