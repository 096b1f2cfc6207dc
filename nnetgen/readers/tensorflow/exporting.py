"""Runs tf2onnx. Its own optimiser is left out, since nnetgen's passes do that work."""

from pathlib import Path
from typing import Any

from tf2onnx import tf_loader, tfonnx

from nnetgen.readers.common import frameworks
from nnetgen.readers.onnx.reading import CUT
from nnetgen.readers.onnx.structure import every_node
from nnetgen.readers.tensorflow.cutting import GraphCut
from nnetgen.readers.tensorflow.framing import with_framing_found
from nnetgen.readers.tensorflow.handlers import handlers
from nnetgen.readers.tensorflow.nodes import imported

_OPSET = 18


def export_graph(path: Path, cut: GraphCut, released_form: bool) -> Any:
    inputs, outputs = [*cut.inputs.values()], [*cut.outputs.values()]
    names = [*cut.inputs, *cut.output_names]
    way_out = " ".join(cut.warnings) or CUT
    with frameworks.working(f"tf2onnx cannot convert {path}", way_out):
        found = cut.graph if released_form else with_framing_found(cut.graph, inputs + outputs)
        with imported(found).as_default():
            graph = imported(tf_loader.tf_optimize(inputs, outputs, found))
        with graph.as_default():
            # An op that tf2onnx does not know stays in the graph, and the ONNX reader names it.
            converted = tfonnx.process_tf_graph(
                graph,
                opset=_OPSET,
                custom_op_handlers=handlers(released_form),
                input_names=inputs,
                output_names=outputs,
                tensors_to_rename=dict(zip(inputs + outputs, names, strict=True)),
            )
            model = converted.make_model("")
    # It makes a list of tensors an Identity, and counts on its optimiser to drop the second input.
    for node in (node for node in every_node(model.graph) if node.op_type == "Identity"):
        del node.input[1:]
    return model


def export_tflite(path: Path, released_form: bool) -> Any:
    with frameworks.working(f"tf2onnx cannot convert {path}"):
        converted = tfonnx.process_tf_graph(
            None,
            tflite_path=str(path),
            opset=_OPSET,
            custom_op_handlers=handlers(released_form, for_tflite=True),
        )
        return converted.make_model("")
