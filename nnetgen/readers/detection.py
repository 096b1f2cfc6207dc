"""Tells by its content which framework wrote a file or a folder. No framework is imported."""

import os
import re
from pathlib import Path

from nnetgen.errors import NnetgenError
from nnetgen.model import Framework
from nnetgen.readers import keras
from nnetgen.readers.common import files

# The length of a header, and then the header, which is JSON.
SAFETENSORS = re.compile(rb'.{4}\0\0\0\0\{\s*"', re.S)
# A zip with a pickle of tensors or an exported program, or the magic number of the older format.
_PYTORCH = re.compile(
    rb"PK\x03\x04.{26,300}(/(data\.pkl|data/|version|models/|archive_format)|serialized_)"
    rb"|\x80.(\x95.{8})?\x8a\x0a\x6c\xfc|" + SAFETENSORS.pattern,
    re.S,
)
TEXT_GRAPH = re.compile(rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*(node|versions|library)\s*:?\s*[{<]")
_STARTS: tuple[tuple[Framework, re.Pattern[bytes]], ...] = (
    ("TFLite", re.compile(rb".{4}TFL3", re.S)),
    ("PyTorch", _PYTORCH),
    ("Torch7", re.compile(rb"[\x03\x04]\0\0\0|[34]\r?\n")),
    ("TensorFlow", TEXT_GRAPH),
    # A protocol buffer starts with its first field: a node with a name, or the format's version.
    ("TensorFlow", re.compile(rb"\x0a[\x80-\xff]{0,4}.\x0a", re.S)),
    ("ONNX", re.compile(rb"\x08[\x01-\x7f]")),
)
# TensorFlow finds the parts of a checkpoint by their names.
CHECKPOINT_PART = re.compile(r"\.(meta|index|data-\d+-of-\d+)$")
SAVED_MODELS = ("saved_model.pb", "saved_model.pbtxt")
# How zip, gzip, bzip2, xz and 7-Zip files start.
_ARCHIVES = (b"PK\x03\x04", b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"7z\xbc\xaf")
_C_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".inc", ".ino")
_JSON_MEMBERS: tuple[tuple[Framework, set[str]], ...] = (
    ("a front end", {"preset"}),
    ("NAM", {"architecture", "config"}),
    ("RTNeural", {"in_shape", "layers"}),
    ("RTNeural", {"model_data"}),
)
_KNOWN = "Keras, ONNX, TensorFlow, TFLite, PyTorch, Torch7, NAM or RTNeural"


def framework_of(path: Path) -> Framework:
    # Path's own tests raise if access is denied.
    if os.path.isdir(path):  # noqa: PTH112
        return _of_folder(path)
    if any(os.path.isfile(f"{path}{part}") for part in (".meta", ".index")):  # noqa: PTH113
        return "TensorFlow"
    files.check_file(path)
    if keras.recognises(path):
        return "Keras"
    if CHECKPOINT_PART.search(path.name) or path.name in SAVED_MODELS:
        return "TensorFlow"
    start = files.first_bytes(path)
    for framework, pattern in _STARTS:
        if pattern.match(start):
            return framework
    # A model as a C array can start after any length of licence, so here the name must tell.
    if path.suffix.lower() in _C_SOURCES:
        return "TFLite"
    if start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{"):
        return _of_json(path)
    if start.startswith(_ARCHIVES):
        raise NnetgenError(f"{path} is not a model, but an archive. If it holds one, unpack it.")
    raise NnetgenError(f"{path} is not a model from {_KNOWN}.")


def _of_json(path: Path) -> Framework:
    members = files.read_json(path).keys()
    for framework, marks in _JSON_MEMBERS:
        if marks <= members:
            return framework
    if any(re.search(r"weight(_[ih]h_l\d+)?$", name) for name in members):
        raise NnetgenError(
            f"{path} holds a PyTorch state dict, and does not say how its layers connect. "
            "Convert the PyTorch checkpoint, with --arch."
        )
    raise NnetgenError(
        f"{path} is JSON, which holds no weights. If it is an architecture, "
        "give the weights file as the model and this one with --arch. "
        'If it describes a front end, it needs a "preset".'
    )


def _of_folder(folder: Path) -> Framework:
    if keras.recognises(folder):
        return "Keras"
    names = [path.name for path in files.in_folder(folder)]
    if any(CHECKPOINT_PART.search(name) or name in SAVED_MODELS for name in names):
        return "TensorFlow"
    if pytorch_checkpoints(folder):
        return "PyTorch"
    raise NnetgenError(
        f"{folder} is not a model, and holds no checkpoint of TensorFlow or PyTorch. "
        "If the model is a file in it, name that file."
    )


def pytorch_checkpoints(folder: Path) -> list[Path]:
    def is_checkpoint(path: Path) -> bool:
        try:
            with path.open("rb") as file:
                return bool(_PYTORCH.match(file.read(1024)))
        except OSError:
            return False

    return list(filter(is_checkpoint, files.in_folder(folder)))
