"""Opens an ONNX file, with its external data and its functions inlined."""

import math
from pathlib import Path

import onnx
from onnx import external_data_helper, inliner, version_converter

from nnetgen import limits
from nnetgen.errors import NnetgenError
from nnetgen.readers.common import files, frameworks
from nnetgen.readers.onnx import classical, old_opsets
from nnetgen.readers.onnx.structure import every_node

OLDEST_OPSET = 11
# The operators were compared with their definitions up to here.
NEWEST_OPSET = 29
# Exporters write several nodes of constants and shape arithmetic for each layer.
_MOST_NODES = 10 * limits.LAYERS


def load(path: Path) -> tuple[onnx.ModelProto, list[Path]]:
    """The model, and the files that it is in."""
    with frameworks.working(f"{path} is damaged, or is no ONNX model"):
        model = onnx.load_model_from_string(files.read_bytes(path))
    if not model.graph.output:
        raise NnetgenError(f"{path} is damaged, or is no ONNX model: it has no outputs.")
    tensors = [*model.graph.initializer]
    for node in every_node(model.graph):
        tensors += [t for item in node.attribute for t in (item.t, *item.g.initializer)]
    found = {path: None}
    for tensor in filter(external_data_helper.uses_external_data, tensors):
        with frameworks.working(f"{path}: cannot read the external data of {tensor.name}"):
            data = path.parent / external_data_helper.ExternalDataInfo(tensor).location
            if not data.resolve().is_relative_to(path.parent.resolve()):
                raise NnetgenError(f"{path} keeps weights in {data}, which is not beside it.")
            if data not in found:
                files.check_file(data)
            found[data] = None
            external_data_helper.load_external_data_for_tensor(tensor, str(path.parent))
            tensor.ClearField("data_location")  # which onnx 1.19 leaves set
    if not opset_of(model) and any(x.domain == classical.DOMAIN for x in model.opset_import):
        model.opset_import.add(version=OLDEST_OPSET)
    return model, list(found)


def opset_of(model: onnx.ModelProto) -> int:
    own = (item.version for item in model.opset_import if item.domain in ("", "ai.onnx"))
    return next(own, 0)


def plain(model: onnx.ModelProto, path: Path, released_form: bool) -> onnx.ModelProto:
    """The model within the limits, without functions, and in an opset that the visitors know."""
    opset, newest = opset_of(model), min(NEWEST_OPSET, onnx.defs.onnx_opset_version())
    if opset < 1:
        raise NnetgenError(f"{path} is damaged, or uses no operator of ONNX's own domain.")
    if opset > newest:
        raise NnetgenError(
            f"{path} has ONNX opset {opset}. This nnetgen and its onnx package read up to {newest}."
        )
    if model.functions:
        with frameworks.working(f"cannot inline the functions of {path}"):
            model = inliner.inline_local_functions(model)
    if sum(1 for _ in every_node(model.graph)) > _MOST_NODES:
        raise NnetgenError(f"{path} is past the limit of {_MOST_NODES:,} nodes.")
    if sum(map(_count, model.graph.initializer)) > limits.WEIGHTS:
        raise NnetgenError(f"{path} is past the limit of {limits.WEIGHTS:,} weights.")
    if opset < 9 and any(node.op_type == "Scan" for node in every_node(model.graph)):
        raise NnetgenError(
            f"{path} has the Scan of opset 8. Export it with {OLDEST_OPSET} or later."
        )
    if opset < OLDEST_OPSET:
        with frameworks.working(
            f"{path} has opset {opset}. Export it with {OLDEST_OPSET} or later"
        ):
            convert = version_converter.convert_version if released_form else old_opsets.upgraded
            model = convert(model, OLDEST_OPSET)
    return model


def _count(tensor: onnx.TensorProto) -> int:
    return abs(math.prod(tensor.dims))
