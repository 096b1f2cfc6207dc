"""examples/vad, built by its own Makefile, on speech that it was not trained on."""

import importlib
import shutil
import sys

import boards
import numpy as np
import pytest
from projects import ROOT, require, shell

import nnetgen

EXAMPLE = ROOT / "examples" / "vad"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A copy, with speech.wav in it, and that file's frames of speech."""
    require("make", "espeak-ng")
    folder = tmp_path_factory.mktemp("vad") / "examples" / "vad"
    shutil.copytree(EXAMPLE.parent, folder.parent, ignore=shutil.ignore_patterns("build"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        speech, mixing, noises = map(importlib.import_module, ("speech", "mixing", "noises"))
    random = np.random.default_rng(0)
    utterances = [speech.speak(speech.HELD_OUT, random) for _ in range(4)]
    clip = mixing.mix(utterances, noises.hiss, 10, 10, random)
    (folder / "speech.wav").write_bytes(mixing.as_wav(clip.samples))
    return folder, clip.labels


@pytest.mark.parametrize(
    "settings",
    [[], ["TARGET=cortex-m4", "PRECISION=int8"], ["TARGET=cortex-m0", "PRECISION=integer"]],
    ids=["host", "cortex-m4", "cortex-m0"],
)
@pytest.mark.optimised
@pytest.mark.long_for("host|cortex-m4")
def test_it_prints_where_the_speech_is(project, settings):
    if settings:
        boards.require_board("cortex-m4")
    folder, labels = project
    shell("make", *settings, cwd=folder)
    found = np.zeros_like(labels)
    for line in shell("make", "-s", "run", "WAV=speech.wav", *settings, cwd=folder).splitlines():
        start, end = (round(100 * float(word)) for word in line.split())
        found[start:end] = True
    assert 0.2 < labels.mean() < 0.8
    assert (found == labels).mean() > 0.9
    if "PRECISION=integer" in settings:
        objects = list(folder.glob("build/cortex-m0-integer/*.o"))
        assert objects and not boards.float_routines(*objects)


def test_check_covers_the_features_too(project):
    folder, _ = project
    printed = shell(
        "make", "check-vad", "vad_CHECK_OPTIONS=--input speech.wav --layers", cwd=folder
    )
    assert "front_end" in printed


def test_a_file_that_is_no_whole_wav_is_refused(project):
    folder, _ = project
    shell("make", cwd=folder)
    (folder / "cut.wav").write_bytes((folder / "speech.wav").read_bytes()[:1000])
    for name in ("cut.wav", "main.c", "absent.wav"):
        assert not shell("build/generic-float32/detect", name, cwd=folder, status=2)


@pytest.mark.long
def test_the_model_is_small_and_its_script_trains_one_like_it(project):
    folder, _ = project
    assert (EXAMPLE / "vad.keras").stat().st_size < 300_000
    shell(sys.executable, "train.py", "new.keras", "--batches=1", "--epochs=1", cwd=folder)
    new, committed = (nnetgen.sources(folder / x, name="vad") for x in ("new.keras", "vad.keras"))
    assert new["vad.c"] == committed["vad.c"]
