"""Reads Keras 1.0 to 3.x files with h5py and NumPy alone. docs/keras.md describes the result."""

from pathlib import Path

from nnetgen.errors import ModelError, unknown_name
from nnetgen.ir import Graph
from nnetgen.model import LayerSet, Model
from nnetgen.options import ReadOptions
from nnetgen.readers.common import ports
from nnetgen.readers.keras import lpcnet
from nnetgen.readers.keras.architecture import save_live
from nnetgen.readers.keras.container import recognises
from nnetgen.readers.keras.cutting import find_cut
from nnetgen.readers.keras.graphs import EntryPoint, build_graph
from nnetgen.readers.keras.input_shapes import Inference, batch_size
from nnetgen.readers.keras.layer_set import layer_set
from nnetgen.readers.keras.loading import KerasFile, opened
from nnetgen.readers.keras.reading import Reading
from nnetgen.readers.keras.wiring import Wiring

__all__ = ["read_layers", "read_model", "recognises", "save_live"]


def read_model(path: Path, options: ReadOptions) -> Model:
    with opened(path, options) as file:
        wiring = Wiring(file.model)
        entry_points = _entry_points(file, wiring, options)
        names = [item.name for point in entry_points.values() for item in point.declared]
        ports.check_input_names(names, options)
        entries, half_precision = dict[str, Graph](), False
        for name, point in entry_points.items():
            reading = Reading(file, batch_size(wiring))
            if graph := build_graph(reading, point, options):
                entries[name] = graph
            file.problems.extend(reading.problems)
            file.warnings.extend(reading.warnings)
            half_precision |= reading.half_precision
        properties = {} if "" in entry_points else lpcnet.properties(file)
    if file.problems:
        raise ModelError(str(path), file.problems)
    warnings = tuple(dict.fromkeys(file.warnings))
    return Model(
        file.source,
        entries,
        file.layer_kinds,
        warnings,
        half_precision=half_precision,
        properties=properties,
    )


def read_layers(path: Path, options: ReadOptions) -> LayerSet:
    with opened(path, options, wired=False) as file:
        return layer_set(file, options)


def _entry_points(file: KerasFile, wiring: Wiring, options: ReadOptions) -> dict[str, EntryPoint]:
    if lpcnet.is_lpcnet(file.model) and not (options.inputs or options.outputs):
        points = lpcnet.entry_points(file, wiring)
    else:
        cut = find_cut(wiring, options)
        inference = Inference(file, wiring, cut, options)
        points = {"": EntryPoint(cut, [inference.declare(source) for source in cut.inputs])}
    if not options.entry:
        return points
    if options.entry not in points:
        raise unknown_name("--entry", options.entry, filter(None, points), "entry point")
    return {options.entry: points[options.entry]}
