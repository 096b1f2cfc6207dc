"""PyTorch's signal functions, and what denoisers do, streamed in C against PyTorch."""

import c_program
import keras_cases as cases
import numpy as np
import pytest

import nnetgen

torch = pytest.importorskip("torch")
import audio_networks  # noqa: E402

NAMES = "Denoiser Polar ByHand AlongFrequency CumulativeNorm Transforms ComparesShapes".split()


def saved(name, folder):
    torch.manual_seed(0)
    module = getattr(audio_networks, name)().eval()
    torch.save(module.state_dict(), folder / "net.pt")
    return module, {"arch": f"{audio_networks.__file__}:{name}", "input_shapes": {"": module.shape}}


def test_a_branch_that_depends_on_the_length_is_refused_by_its_line(tmp_path):
    _, reading = saved("BranchesOnWholeHops", tmp_path)
    with pytest.raises(nnetgen.NnetgenError, match=r"on the length at audio_networks.py:\d+"):
        nnetgen.load(tmp_path / "net.pt", **reading)


def test_a_module_that_rounding_upsets_converts(tmp_path):
    module, reading = saved("WrapsPhase", tmp_path)
    x = torch.randn(1, 100)
    (y,) = nnetgen.compile(nnetgen.load(tmp_path / "net.pt", **reading)).run([x.numpy().copy()])
    cases.assert_close([np.cos(y)], [module(x).cos().numpy()])


def test_an_inverse_stft_compiles_with_no_warning(tmp_path):
    _, reading = saved("ComparesShapes", tmp_path)
    c_program.build(nnetgen.load(tmp_path / "net.pt", **reading).entries, tmp_path, ["-O0"])


@pytest.mark.parametrize("steps", [None, pytest.param(1003, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", NAMES)
def test_it_matches(name, steps, tmp_path):
    pytest.importorskip("torchaudio")
    module, reading = saved(name, tmp_path)
    steps = steps and (steps if len(module.shape) < 4 else 5)
    compiled = nnetgen.compile(nnetgen.load(tmp_path / "net.pt", steps=steps, **reading), block=2)
    for length in [steps] if steps else [1003, 720]:
        x = torch.randn([n or length for n in module.shape])
        with torch.no_grad():
            cases.assert_close(compiled.run([np.array(x.numpy())]), [module(x).numpy()])
