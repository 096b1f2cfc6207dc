"""Damaged configs and files convert or are refused. Nothing else may happen."""

import contextlib
import copy

import keras_cases as cases
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras_files import h5_config, set_h5_config
from keras_graphs import seeded

from nnetgen.errors import NnetgenError
from nnetgen.options import ReadOptions
from nnetgen.readers import read_layers, read_model

MODELS = [
    ("nested_and_shared", cases.TF_KERAS),
    ("time_distributed", cases.KERAS_3),
    ("cells", cases.KERAS_3),
    ("keras_moves", cases.KERAS_3),
    ("tensorflow_axes", cases.TF_KERAS),
    ("transposed_2d", cases.TF_KERAS),
]
ODD_VALUES = [
    *(None, True, False, 0, 1, -1, 2, 3, -3, 1 << 27, 1 << 70, 0.5, -1e39, float("nan")),
    *("", "odd", "Dense", "Sequential", "Bidirectional", "InputLayer", "channels_first", "same"),
    *([], [None], [0], [1, 2], [-1, -1], [[0, 1], [2]], ["odd", 0, 0], {}, {"config": {}}),
]
REMOVE = object()


def places(item):
    """Every (container, key) in a config, apart from what inference never reads."""
    keys = item if isinstance(item, dict) else range(len(item)) if isinstance(item, list) else ()
    for key in keys:
        if not str(key).endswith(("izer", "constraint")):
            yield item, key
            yield from places(item[key])


def damaged(config, edits):
    config = copy.deepcopy(config)
    for position, value in edits:
        found = list(places(config))
        container, key = found[position % len(found)]
        if value is REMOVE:
            del container[key]
        else:
            container[key] = copy.deepcopy(value)
    return config


def converts_or_is_refused(path, **options):
    for read in (read_model, read_layers):
        with contextlib.suppress(NnetgenError):
            read(path, ReadOptions(**options))


@pytest.fixture(scope="module", params=MODELS, ids=lambda pair: pair[0])
def saved(request, tmp_path_factory):
    name, module = request.param
    path = tmp_path_factory.mktemp("damage") / "model.h5"
    cases.save(cases.CASES[name](cases.framework(module)), path)
    return path, h5_config(path)


@seeded(25)
@given(random=st.randoms(use_true_random=True), count=st.integers(1, 3))
@pytest.mark.long_for("nested|tensorflow")
def test_damaged_config(saved, random, count):
    path, config = saved
    edits = [
        (random.getrandbits(32), random.choice([*ODD_VALUES, *[REMOVE] * 5])) for _ in range(count)
    ]
    set_h5_config(path, damaged(config, edits))
    converts_or_is_refused(path)


@pytest.fixture(scope="module", params=["model.h5", "model.keras", "model.weights.h5"])
def container(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bytes")
    model = cases.CASES["dense"](cases.framework(cases.KERAS_3))
    path, options = folder / request.param, {}
    if "weights" in path.name:
        model.save_weights(path)
        options["arch"] = str(folder / "model.json")
        (folder / "model.json").write_text(model.to_json())
    else:
        cases.save(model, path)
    return path, path.read_bytes(), options


@seeded(25)
@given(random=st.randoms(use_true_random=True), count=st.integers(1, 8))
def test_damaged_bytes(container, random, count):
    path, content, options = container
    data = bytearray(content)
    for position in random.sample([n for n, byte in enumerate(content) if byte], count):
        data[position] = random.getrandbits(8)
    path.write_bytes(data)
    converts_or_is_refused(path, **options)


@seeded(25)
@given(share=st.floats(0, 0.99))
def test_truncated_file(container, share):
    path, content, options = container
    path.write_bytes(content[: int(len(content) * share)])
    with pytest.raises(NnetgenError, match=path.name):
        read_model(path, ReadOptions(**options))
