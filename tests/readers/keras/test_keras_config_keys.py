"""Changes every config key of every layer in turn.

The result must follow Keras, or the layer must be refused by its name and the key's.
"""

import warnings

import h5py
import keras_cases as cases
import numpy as np
import pytest
from keras_files import graph_of, h5_config, write_h5

from nnetgen.errors import ModelError
from nnetgen.readers.keras.registry import LAYERS

SEQUENCE, IMAGE, VOLUME, PAIR = [(7, 4)], [(7, 6, 4)], [(6, 5, 7, 5)], [(4, 4), (4, 4)]
# For each class: its inputs' shapes, and its arguments. Those that need a layer are functions.
SPECIMENS = {
    **dict.fromkeys(["Add", "Average", "Concatenate", "Maximum", "Minimum"], (PAIR,)),
    **dict.fromkeys(["Multiply", "Subtract"], (PAIR,)),
    **dict.fromkeys(["ELU", "LeakyReLU", "PReLU", "ReLU", "Softmax"], (SEQUENCE,)),
    **dict.fromkeys(["ThresholdedReLU", "Identity", "Flatten", "Masking"], (SEQUENCE,)),
    **dict.fromkeys(["ActivityRegularization", "Normalization"], (SEQUENCE,)),
    **{f"{kind}Normalization": (SEQUENCE,) for kind in ("Batch", "Layer", "RMS", "Unit")},
    **dict.fromkeys(["Dropout", "AlphaDropout", "GaussianDropout"], (SEQUENCE, 0.2)),
    **dict.fromkeys(["GaussianNoise", "Rescaling"], (SEQUENCE, 0.2)),
    **dict.fromkeys(["Dense", "SimpleRNN", "GRU", "LSTM"], ([(3, 2)], 3)),
    "Activation": (SEQUENCE, "tanh"),
    "Attention": (PAIR,),
    "AdditiveAttention": (PAIR,),
    "MultiHeadAttention": (PAIR, 2, 3),
    "Bidirectional": ([(3, 2)], lambda L: L.SimpleRNN(2, return_sequences=True)),
    "CenterCrop": (IMAGE, 3, 2),
    "Dot": (PAIR, 1),
    "EinsumDense": (SEQUENCE, "abc,cd->abd", (7, 3)),
    "Embedding": ([[5]], cases.TOKENS, 3),
    "GroupNormalization": ([(6, 6)], 2),
    "Permute": (SEQUENCE, (2, 1)),
    "RNN": ([(3, 2)], lambda L: L.SimpleRNNCell(3)),
    "RepeatVector": ([(3,)], 2),
    "Resizing": (IMAGE, 5, 9),
    "Reshape": (SEQUENCE, (2, 14)),
    "TimeDistributed": (SEQUENCE, lambda L: L.Dense(2)),
}
for rank, shapes in enumerate((SEQUENCE, IMAGE, VOLUME), 1):
    for kind in ("Cropping", "ZeroPadding", "UpSampling"):
        SPECIMENS[f"{kind}{rank}D"] = shapes, 1
    SPECIMENS[f"SpatialDropout{rank}D"] = shapes, 0.2
    for kind in ("Max", "Average"):
        SPECIMENS[f"Global{kind}Pooling{rank}D"] = (shapes,)
        SPECIMENS.update({f"{kind}Pooling{rank}D": (shapes, 2)} if rank < 3 else {})
    for kind in ("Conv{}D", "Conv{}DTranspose", "SeparableConv{}D") * (rank < 3):
        SPECIMENS[kind.format(rank)] = shapes, 2, 3
    SPECIMENS.update({f"DepthwiseConv{rank}D": (shapes, 3)} if rank < 3 else {})

# Classes with no Keras config to vary here. Other tests cover them.
ELSEWHERE = (
    "InputLayer",
    "Lambda",
    "OpLayer",
    "Cell",
    "CuDNN",
    "Random",
    "MDense",
    "diff_Embed",
    "Spectrogram",
)
ALIASES = ("SyncBatchNormalization", "BatchNormalizationV1", "BatchNormalizationV2")
VALUES = {
    "activation": ["softsign"],
    "recurrent_activation": ["hard_sigmoid"],
    "padding": ["same", "causal"],
    "data_format": ["channels_first"],
    "interpolation": ["bilinear", "bicubic"],
    "axis": [1, [1, 2]],
    "axes": [2, [1, 2]],
    "dims": [[1, 2]],
    "target_shape": [[-1, 2, 2]],
    "merge_mode": ["mul", None],
    "equation": ["abc,bcd->abd"],
    "bias_axes": ["d"],
    "output_shape": [[7, 2]],
    "shared_axes": [[1]],
    "groups": [2, 3],
    "mean": [0.5],
    "variance": [2.0],
    "max_value": [0.5],
    "noise_shape": [(1, 1, 1)],
    "output_padding": [0],
    "input_length": [5],
    "renorm_clipping": [{"rmax": 2.0}],
    "fill_mode": ["reflect"],
    "implementation": [1],
    "score_mode": ["concat"],
    "attention_axes": [[-2]],
    "sliding_window": [2],
    **dict.fromkeys(["query_shape", "key_shape", "value_shape"], ()),
}
# These are changed all at once, since none may matter.
TRAINING_ONLY = {
    "initializer": "ones",
    "regularizer": "l2",
    "constraint": "non_neg",
    "trainable": False,
    "seed": 7,
}
REFUSED = {"interpolation", "time_major", "groups", "antialias", "attention_axes"}
REFUSED |= {"crop_to_aspect_ratio", "pad_to_aspect_ratio"}
NOT_VARIED = ("name", "dtype", "batch_input_shape", "quantization_config", "cell", "layer")


def other_values(key, value):
    if key in VALUES and not (key == "padding" and not isinstance(value, str)):
        return VALUES[key]
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, float | np.ndarray):
        return [float(value) / 2 + 0.25]
    assert isinstance(value, int | list | tuple), f"no other value is known for {key}={value!r}"
    changed = np.array(value)
    changed.flat[-1] += 1
    return [changed.tolist(), *([(np.array(value) + 1).tolist()] if changed.size > 1 else [])]


def changes_of(config):
    training = {k: v for k in config for end, v in TRAINING_ONLY.items() if k.endswith(end)}
    yield "trainable", training
    for key, value in config.items():
        if key not in training and not key.endswith(NOT_VARIED):
            yield from ((key, {key: other}) for other in other_values(key, value))


def variants(k, kind):
    """The inputs, and by name each variant that Keras itself can run: key, tensors, values."""
    shapes, *arguments = SPECIMENS[kind]
    original = getattr(k.layers, kind)(*(a(k.layers) if callable(a) else a for a in arguments))
    dtype = "int32" if isinstance(shapes[0], list) else "float32"
    inputs = [k.Input(tuple(shape), cases.EXAMPLES, dtype=dtype) for shape in shapes]
    data, found = cases.make_inputs(k.Model(inputs, inputs)), {}
    for number, (key, change) in enumerate(changes_of(original.get_config())):
        name = f"variant{number}"
        try:
            item = type(original).from_config(original.get_config() | change | {"name": name})
            if kind == "MultiHeadAttention":  # which takes its inputs one by one
                tensors = item(*inputs)
                item = k.Model(inputs, tensors)
            else:
                tensors = item(inputs if len(inputs) > 1 else inputs[0])
            found[name] = key, tensors, cases.predict(cases.randomise(item), data)
        except Exception:  # Keras refuses some changes, each in its own way.
            assert number, f"Keras cannot run {kind} at all"
    return inputs, data, found


def convert(path, keys):
    """The graph of the variants that are accepted. `keys` has the key that each one changes."""
    try:
        return graph_of(path), list(keys)
    except ModelError as error:
        for problem in error.problems:
            assert keys[problem.layer.partition("/")[0]] in problem.cause, problem
        refused = {problem.layer.partition("/")[0] for problem in error.problems}
    accepted = [name for name in keys if name not in refused]
    return graph_of(path, outputs=accepted), accepted


def with_nonsense(path, tmp_path):
    """A file with one copy of variant0 for each key, set to a value that means nothing."""
    model = h5_config(path)
    layers = model["config"]["layers"]
    original = next(item for item in layers if item["name"] == "variant0")
    with h5py.File(path) as file:
        version, group = file.attrs["keras_version"], file["model_weights/variant0"]
        weights = {name.removesuffix(":0"): group[name][()] for name in group.attrs["weight_names"]}
    keys = [key for key in original["config"] if not key.endswith(("layer", "cell"))]
    keys = {f"copy{number}": key for number, key in enumerate([*keys, "new_option"])}
    layers[:] = [item for item in layers if item["class_name"] == "InputLayer"]
    for name, key in keys.items():
        layers.append(original | {"name": name, "config": original["config"] | {key: ["odd"]}})
    model["config"]["output_layers"] = [[name, 0, 0] for name in keys]
    return write_h5(tmp_path / "odd.h5", model, dict.fromkeys(keys, weights), version), keys


@pytest.mark.parametrize(
    ("kind", "module"),
    [
        (kind, module)
        for kind in SPECIMENS
        for module in (cases.KERAS_3, cases.TF_KERAS)
        if hasattr(cases.framework(module).layers, kind)
    ],
)
@pytest.mark.long_for("(GRU|LSTM|RNN|Bidirectional)-tf_keras")
def test_every_key(kind, module, tmp_path):
    k = cases.framework(module)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        inputs, data, found = variants(k, kind)
    model = k.Model(inputs, [tensors for _, tensors, _ in found.values()])
    path = cases.save(model, tmp_path / "model.h5")
    keys = {name: key for name, (key, _, _) in found.items()}
    graph, accepted = convert(path, keys)
    assert {keys[name] for name in keys.keys() - accepted} <= REFUSED
    expected = [(keys[name], y) for name in accepted for y in found[name][2]]
    labels, values = zip(*expected, strict=True)
    cases.assert_close(cases.evaluate_examples(graph, data), values, labels)

    path, keys = with_nonsense(path, tmp_path)
    graph, accepted = convert(path, keys)
    assert "new_option" not in [keys[name] for name in accepted]
    unchanged = [found["variant0"][2][0]] * len(accepted)
    cases.assert_close(cases.evaluate_examples(graph, data), unchanged, [keys[n] for n in accepted])


def test_every_registered_class_has_a_specimen():
    others = LAYERS.keys() - SPECIMENS.keys() - set(ALIASES)
    assert [kind for kind in others if not any(part in kind for part in ELSEWHERE)] == []
