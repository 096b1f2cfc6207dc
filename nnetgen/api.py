"""The Python API. Keywords are the fields of the options class that each function names."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

from nnetgen import emit, pipeline, readers
from nnetgen.calibrating import calibrated
from nnetgen.emit.depfile import depfile as dependency_rule
from nnetgen.emit.packages import SOURCES, packaged
from nnetgen.emit.runtime import SHARED_FILES
from nnetgen.errors import ModelError, NnetgenError
from nnetgen.formats.layers.sources import layers_code
from nnetgen.formats.xiph import xiph_sources
from nnetgen.ir import Array
from nnetgen.measure.bench import Timings, measure_all
from nnetgen.measure.summary import Summary, enforce_budgets, summarize
from nnetgen.model import LayerSet, Model
from nnetgen.options import CodeOptions, ReadOptions
from nnetgen.plan import Plan
from nnetgen.toolchain.compiled import Compiled, runnable
from nnetgen.toolchain.run_on import choose_machine
from nnetgen.verify.check_options import CheckOptions
from nnetgen.verify.checking import Report, check_model
from nnetgen.verify.layer_checking import check_layers
from nnetgen.verify.stale_sources import read_generated

Keywords = ParamSpec("Keywords")
Options = TypeVar("Options")
Result = TypeVar("Result")

# A loaded model, the path of one, or a live Keras model.
ModelLike = Any


def _keywords_of(
    options: Callable[Keywords, Options],
) -> Callable[
    [Callable[[ModelLike, Options], Result]], Callable[Concatenate[ModelLike, Keywords], Result]
]:
    """Give a function the fields of its options as typed keyword arguments."""

    def decorate(
        function: Callable[[ModelLike, Options], Result],
    ) -> Callable[Concatenate[ModelLike, Keywords], Result]:
        def call(model: ModelLike, /, *args: Keywords.args, **kwargs: Keywords.kwargs) -> Result:
            return function(model, options(*args, **kwargs))

        call.__name__, call.__doc__ = function.__name__, function.__doc__
        return call

    return decorate


def _read(
    source: ModelLike, read: Callable[[Path, ReadOptions], Result], options: ReadOptions
) -> Result:
    if isinstance(source, str | os.PathLike):
        return read(Path(source), options)
    if not hasattr(source, "save"):
        raise NnetgenError(f"a {type(source).__name__} is neither a path nor a Keras model.")
    folder = tempfile.mkdtemp(prefix="nnetgen-")
    # The file lasts as long as the options that every model read from it holds.
    weakref.finalize(options, shutil.rmtree, folder, ignore_errors=True)
    return read(readers.keras.save_live(source, Path(folder)), options)


def _as_model(model: ModelLike, options: CodeOptions) -> Model:
    if options.format == "xiph":
        raise NnetgenError("--format xiph is only for generate: its runtime is in xiph's tree.")
    if options.format != "model" or isinstance(model, LayerSet):
        raise NnetgenError("this needs a whole model, in --format model.")
    return calibrated(model if isinstance(model, Model) else load(model), options)


def _as_layers(model: ModelLike, options: CodeOptions) -> LayerSet:
    if isinstance(model, Model):
        model = readers.read_layers(model.source.path, model.source.options)
    layers = model if isinstance(model, LayerSet) else load_layers(model)
    pipeline.refuse_inapplicable(layers.source.options, options)
    return layers


def _model_code(model: Model, options: CodeOptions) -> tuple[Plan, emit.Files]:
    """The plan and its files, provided that they fit the budgets."""
    plan, files = pipeline.model_code(model, options)
    enforce_budgets(model, plan, options)
    return plan, files


@_keywords_of(ReadOptions)
def load(source: ModelLike, options: ReadOptions) -> Model:
    """Read a model file, or a live Keras model. Keywords: `ReadOptions`."""
    return _read(source, readers.read_model, options)


@_keywords_of(ReadOptions)
def load_layers(source: ModelLike, options: ReadOptions) -> LayerSet:
    """Read only the weighted layers, for formats that need no graph. Keywords: `ReadOptions`."""
    return _read(source, readers.read_layers, options)


def load_for_data(path: Path, options: ReadOptions, data: Mapping[str, Array]) -> Model:
    """Read a model to run on `data`, which gives its length to a model that cannot stream."""
    try:
        model = readers.read_model(path, options)
        pipeline.require_streamable(model)
    except ModelError as error:
        if not error.only_needs_length:
            raise
        sizes = {key: values[0].size for key, values in data.items() if values.ndim and len(values)}
        return readers.read_model(path, replace(options, example_sizes=sizes))
    return model


@_keywords_of(CodeOptions)
def sources(model: ModelLike, options: CodeOptions) -> emit.Files:
    """What `generate` writes: text, and bytes for a weights file. Keywords: `CodeOptions`."""
    if options.format == "model":
        return packaged(*_model_code(_as_model(model, options), options), options)
    layers = _as_layers(model, options)
    if options.format == "layers":
        return {**layers_code(layers, options).sources}
    return {**xiph_sources(layers, options)}


def generate(
    model: ModelLike,
    folder: str | os.PathLike[str],
    depfile: str | os.PathLike[str] | None = None,
    **options: Any,
) -> list[Path]:
    """Write the C and the runtime into `folder`, and list the files. Keywords: `CodeOptions`."""
    code, folder = CodeOptions(**options), Path(folder)
    loaded = _as_model(model, code) if code.format == "model" else _as_layers(model, code)
    files, inputs = sources(loaded, **options), list(loaded.source.files)
    inputs += [Path(code.calibrate)] if isinstance(code.calibrate, str | os.PathLike) else []
    # Models in one folder share the runtime, so it belongs to none of their rules.
    own = (name for name in files if not code.package or Path(name).parts[0] == SOURCES)
    targets = [folder / name for name in own if name not in SHARED_FILES]
    if depfile is None:
        return emit.write_sources(files, folder, inputs)
    rule = dependency_rule(Path(depfile), targets, inputs)
    written = emit.write_sources(files, folder, inputs, (rule.path, rule.contents))
    rule.make_links()
    return written


@_keywords_of(CodeOptions)
def inspect(model: ModelLike, options: CodeOptions) -> Summary:
    """Ports, layers, work and memory. Keywords: `CodeOptions`."""
    loaded = _as_model(model, options)
    return summarize(loaded, pipeline.plan(loaded, options), options)


def _build(plan: Plan, files: emit.Files, options: CodeOptions) -> list[Compiled]:
    texts, quantizes = runnable(plan, files), bool(options.activations)
    return [Compiled(x, choose_machine(plan, x, texts, options), quantizes) for x in plan.entries]


def _compile_entries(model: Model, options: CodeOptions) -> list[Compiled]:
    return _build(*_model_code(model, options), options)


@_keywords_of(CodeOptions)
def compile(model: ModelLike, options: CodeOptions) -> Compiled:
    """Build the C of a model with one entry point, to run it. Keywords: `CodeOptions`."""
    loaded = _as_model(model, options)
    loaded.only_entry()
    return _compile_entries(loaded, options)[0]


@_keywords_of(CheckOptions)
def check(model: ModelLike, options: CheckOptions) -> Report:
    """Build the C and compare it with Python. Keywords: `CheckOptions`."""
    if options.format == "layers":
        layers = _as_layers(model, options)
        return check_layers(layers, layers_code(layers, options), options)
    loaded = _as_model(model, options)
    if options.reference is not None or options.input is not None:
        loaded.only_entry()
    plan, files = _model_code(loaded, options)
    folder = options.generated and Path(options.generated, SOURCES if options.package else "")
    found = read_generated(folder, files, plan.data)
    if found.files is None:
        return Report.not_run(options, found.stale)
    unlimited = replace(options, package=None, max_flash=None, max_ram=None)
    unlimited = replace(unlimited, self_test=False, on_demand=())
    # Layers are traced in fresh code, which would say nothing about stale files.
    variants = None if found.stale else partial(_compile_entries, options=unlimited)
    report = check_model(loaded, _build(plan, found.files, options), options, variants)
    return replace(report, stale=found.stale)


@_keywords_of(CodeOptions)
def bench(model: ModelLike, options: CodeOptions) -> Timings:
    """Time each entry point, or count a target's instructions. Keywords: `CodeOptions`."""
    loaded = _as_model(model, options)
    plan, files = _model_code(loaded, options)
    return measure_all(loaded, plan, runnable(plan, files), options)
