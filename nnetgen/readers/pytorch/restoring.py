"""Makes the module: that of --arch with a checkpoint's weights, or the one that a file holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from nnetgen import limits
from nnetgen.errors import NnetgenError
from nnetgen.options import ReadOptions
from nnetgen.readers import detection
from nnetgen.readers.common import frameworks, scripts, training_folder
from nnetgen.readers.pytorch.checkpoints import load_checkpoint
from nnetgen.readers.pytorch.exported_programs import ExportedModule
from nnetgen.readers.pytorch.state_dicts import StateDict, find_module, find_weights
from nnetgen.readers.pytorch.torchscript import ScriptedModule

SEED = 0


@dataclass(frozen=True)
class Restored:
    module: torch.nn.Module
    script: Path
    description: str
    files: tuple[Path, ...]
    warnings: tuple[str, ...] = ()


def restore(path: Path, options: ReadOptions) -> Restored:
    """The module with the checkpoint's weights, on the CPU and in eval mode."""
    read: list[Path] = []
    if path.is_dir():
        path, read = training_folder.choose(path, detection.pytorch_checkpoints(path), options)
    else:
        training_folder.refuse_choosing(path, options)
    definitions = [Path(options.arch)] if options.arch and options.arch.endswith(".py") else []
    classes = scripts.run(definitions[0], "--arch") if definitions else {}
    checkpoint = load_checkpoint(path, options.trust, classes)
    if (definitions or not options.arch) and (own := _own_module(path, checkpoint, options.key)):
        return Restored(own[0], path, f"PyTorch, {own[1]}", (*read, path, *definitions))
    script, module = _build(path, options.arch)
    weights = find_weights(path, checkpoint, module.state_dict(), options.key)
    warnings = _assign(path, module, weights, options.allow_missing)
    description = f"PyTorch checkpoint {path.name}"
    return Restored(
        module.cpu().float().eval(), script, description, (*read, path, script), warnings
    )


def _own_module(path: Path, checkpoint: Any, key: str | None) -> tuple[torch.nn.Module, str] | None:
    with frameworks.working(f"cannot read the module in {path}"):
        if isinstance(checkpoint, torch.export.ExportedProgram):
            return ExportedModule(checkpoint), "exported program"
        if (module := find_module(path, checkpoint, key)) is None:
            return None
        if isinstance(module, torch.jit.ScriptModule):
            return ScriptedModule(module.float().eval()), "TorchScript"
        return module.cpu().float().eval(), "pickled module"


def _build(path: Path, arch: str | None) -> tuple[Path, torch.nn.Module]:
    file, _, name = (arch or "").rpartition(":")
    if not file.endswith(".py"):
        raise NnetgenError(
            f"{path} is a PyTorch checkpoint, which holds only weights. "
            "Name its class, or a function that makes the module, with --arch file.py:Class."
        )
    script = Path(file)
    with torch.random.fork_rng([]):
        torch.manual_seed(SEED)
        make = scripts.callable_named(script, name, "--arch")
        with scripts.running(script, "--arch"):
            module = make if isinstance(make, torch.nn.Module) else make()
    if not isinstance(module, torch.nn.Module):
        raise NnetgenError(
            f"--arch: {name} gives a {type(module).__name__}, not a torch.nn.Module."
        )
    return script, module


def _listed(what: str, keys: Sequence[str]) -> list[str]:
    more = f", and {len(keys) - 12} more" if len(keys) > 12 else ""
    return [f"{what}: {', '.join(keys[:12])}{more}"] if keys else []


def _assign(
    path: Path, module: torch.nn.Module, weights: StateDict, allow_missing: bool
) -> tuple[str, ...]:
    if sum(x.numel() for x in weights.values()) > limits.WEIGHTS:
        raise NnetgenError(f"{path} is past the limit of {limits.WEIGHTS:,} weights.")
    # PyTorch's own loading also takes old spellings of keys, and checks the shapes.
    with frameworks.working(f"{path} does not fit --arch"):
        result = module.load_state_dict(weights, strict=False)
    missing = [key for key in result.missing_keys if not key.endswith("num_batches_tracked")]
    unexpected = _listed("Unexpected keys", result.unexpected_keys)
    if missing and (
        not allow_missing or set(result.missing_keys) >= set(dict(module.named_parameters()))
    ):
        way_out = "--allow-missing keeps the class's initial values, if any other key fits."
        lines = [f"{path} does not fit --arch.", *_listed("Missing keys", missing), *unexpected]
        raise NnetgenError("\n".join([*lines, way_out]))
    return (*_listed("Missing keys keep their untrained values", missing), *unexpected)
