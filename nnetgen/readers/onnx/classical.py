"""The operators of ai.onnx.ml, in which scikit-learn's scalers and linear models are exported."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from nnetgen.errors import LayerError
from nnetgen.ir import Builder, DType, Node, ops
from nnetgen.nn import elementwise, indexing

DOMAIN = "ai.onnx.ml"
_AS_TEXT = "The output {} is the position of a class among: {}."
_TRANSFORMS = {b"NONE": "identity", b"LOGISTIC": "sigmoid", b"SOFTMAX": "softmax"}
Settings = Mapping[str, Any]


def make_outputs_plain(graph: onnx.GraphProto) -> tuple[str, ...]:
    """A map from classes to scores becomes the scores, and a class's name its position.
    Gives a warning if there were such names."""
    if not any(node.domain == DOMAIN for node in graph.node):
        return ()
    names: list[bytes] = []
    for tensor in (x for x in graph.initializer if x.data_type == onnx.TensorProto.STRING):
        names = list(tensor.string_data)
        tensor.CopyFrom(numpy_helper.from_array(np.arange(len(names), dtype=np.int64), tensor.name))
    for node in graph.node:
        if node.op_type == "ZipMap":
            node.CopyFrom(helper.make_node("Identity", node.input, node.output, node.name))
        for item in node.attribute:
            if item.name == "classlabels_strings" and item.strings:
                names = list(item.strings)
                item.CopyFrom(helper.make_attribute("classlabels_ints", range(len(names))))
            elif item.name == "to" and item.i == onnx.TensorProto.STRING:
                item.i = onnx.TensorProto.INT64
    del graph.value_info[:]
    for output in graph.output:
        output.ClearField("type")
    listed = ", ".join(name.decode(errors="replace") for name in names)
    return (_AS_TEXT.format(graph.output[0].name, listed),) if names else ()


def _floats(settings: Settings, key: str, default: float) -> Any:
    return np.array(settings.get(key) or [default], np.float32)


def _scaler(build: Builder, settings: Settings, x: Node) -> list[Node]:
    centered = build.subtract(x, _floats(settings, "offset", 0))
    return [build.multiply(centered, _floats(settings, "scale", 1))]


def _normalizer(build: Builder, settings: Settings, x: Node) -> list[Node]:
    kind, x = settings.get("norm", b"MAX"), build.real(x)
    terms = build.activate(x, {b"MAX": "identity", b"L1": "abs", b"L2": "square"}[kind])
    norm = build.reduce(terms, "max" if kind == b"MAX" else "sum", [-1], keepdims=True)
    norm = build.activate(norm, "sqrt") if kind == b"L2" else norm
    return [elementwise.divide_unless_zero(build, x, norm)]


def _binarizer(build: Builder, settings: Settings, x: Node) -> list[Node]:
    return [build.convert(build.binary("less", settings.get("threshold", 0.0), x), x.dtype)]


def _imputer(build: Builder, settings: Settings, x: Node) -> list[Node]:
    kind = "float" if x.dtype.is_float else "int64"
    missing, values = settings.get(f"replaced_value_{kind}", 0), settings[f"imputed_value_{kind}s"]
    is_missing = (
        elementwise.is_nan(build, x) if np.isnan(missing) else build.binary("equal", x, missing)
    )
    return [build.where(is_missing, np.array(values), x)]


def _scores(build: Builder, settings: Settings, x: Node) -> tuple[Node, Node]:
    """Before and after the transform."""
    if (transform := settings.get("post_transform", b"NONE")) not in _TRANSFORMS:
        raise LayerError(f"nnetgen does not support its post_transform of {transform!r}")
    x = x if x.rank > 1 else build.expand_dims(x, 0)
    weights = _floats(settings, "coefficients", 0).reshape(-1, x.shape[-1]).T
    y = build.linear(x, weights, np.resize(_floats(settings, "intercepts", 0), weights.shape[1]))
    return y, build.activate(y, _TRANSFORMS[transform])


def _regressor(build: Builder, settings: Settings, x: Node) -> list[Node]:
    return [_scores(build, settings, x)[1]]


def _classifier(build: Builder, settings: Settings, x: Node) -> list[Node]:
    (raw, scores), labels = _scores(build, settings, x), np.array(settings["classlabels_ints"])
    if raw.shape[-1] != len(labels):
        raise LayerError("it needs a row of coefficients for each class")
    best = build.reduce(raw, "argmax", [-1])
    return [indexing.gather(build, build.constant(labels, DType.I64), 0, best), scores]


def _extractor(build: Builder, settings: Settings, x: Node, indices: Node) -> list[Node]:
    if isinstance(indices.op, ops.Constant):
        y = indexing.take(build, x, -1, indices.op.value.ravel())
    else:
        y = indexing.gather(build, x, -1, build.reshape(indices, [-1]))
    return [y if x.rank > 1 else build.expand_dims(y, 0)]


def _vectorizer(build: Builder, settings: Settings, *parts: Node) -> list[Node]:
    widths = zip(parts, settings["inputdimensions"], strict=True)
    return [build.concat([build.reshape(build.real(x), (x.shape[0], n)) for x, n in widths], 1)]


def _one_hot(build: Builder, settings: Settings, x: Node) -> list[Node]:
    if "cats_int64s" not in settings:
        raise LayerError("its categories are text", "Export the model with numbers for them.")
    codes = build.expand_dims(build.whole(x), -1)
    return [build.real(build.binary("equal", codes, np.array(settings["cats_int64s"])))]


VISITORS: dict[str, Callable[..., list[Node]]] = {
    "ArrayFeatureExtractor": _extractor,
    "Binarizer": _binarizer,
    "FeatureVectorizer": _vectorizer,
    "Imputer": _imputer,
    "LinearClassifier": _classifier,
    "LinearRegressor": _regressor,
    "Normalizer": _normalizer,
    "OneHotEncoder": _one_hot,
    "Scaler": _scaler,
}
