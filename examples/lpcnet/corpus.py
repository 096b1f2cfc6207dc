"""Speech from the Flite synthesiser, and its features from the example's own C."""

import subprocess
import wave
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from nnetgen.ir import Array

HERE = Path(__file__).parent
RATE, FRAME, FEATURES, ORDER, PRE_EMPHASIS = 16_000, 160, 20, 16, 0.85
# The range of each voice's pitch, in hertz.
VOICES = {"slt": (150, 250), "rms": (85, 140), "awb": (95, 160)}
TRAINING, HELD_OUT = (
    part.splitlines()
    for part in (HERE.parent / "common" / "sentences.txt").read_text().split("\n\n")
)


def read_wav(path: Path) -> Array:
    with wave.open(str(path)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16).astype(np.float32)


def speak(text: str, voice: str, path: Path, *settings: str) -> Array:
    options = (word for setting in settings for word in ("--setf", setting))
    subprocess.run(["flite", "-voice", voice, *options, "-t", text, "-o", path], check=True)
    return read_wav(path)


def training_speech(seconds: float, random: np.random.Generator) -> Array:
    """The training sentences' words in any order, at many pitches, levels and tilts."""
    words, clips = " ".join(TRAINING).split(), list[Array]()
    with TemporaryDirectory() as folder:
        while sum(map(len, clips)) < seconds * RATE:
            voice, text = str(random.choice(list(VOICES))), " ".join(random.choice(words, 12))
            pitch = f"int_f0_target_mean={random.uniform(*VOICES[voice])}"
            clip = speak(text, voice, Path(folder, "clip.wav"), pitch)
            clip = np.convolve(clip, [1, *random.uniform(-0.4, 0.4, 2)])
            clip *= 30_000 / np.abs(clip).max() * 10 ** random.uniform(-1, 0)
            clips.append(clip + random.normal(0, 10 ** random.uniform(-0.5, 1.2), len(clip)))
    return np.concatenate(clips)


def analysed(speech: Array) -> tuple[Array, Array]:
    """Each frame's features and predictor, and the pre-emphasised samples that they describe."""
    subprocess.run(["make", "--silent", "build/dump_features"], cwd=HERE, check=True)
    samples = speech.astype(np.float32).tobytes()
    records = subprocess.check_output([HERE / "build" / "dump_features"], input=samples)
    frames = np.frombuffer(records, np.float32).reshape(-1, FEATURES + ORDER)
    emphasised = np.pad(np.convolve(speech, [1, -PRE_EMPHASIS]), (FRAME // 2, 0))
    return frames, emphasised[: len(frames) * FRAME].reshape(-1, FRAME)
