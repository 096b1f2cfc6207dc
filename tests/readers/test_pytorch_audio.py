"""PyTorch's signal functions, and what denoisers do, streamed in C against PyTorch."""

import keras_cases as cases
import numpy as np
import pytest

import nnetgen

torch = pytest.importorskip("torch")
import audio_networks  # noqa: E402


@pytest.mark.parametrize("steps", [None, 1003])
@pytest.mark.parametrize(
    "name", ["Denoiser", "Polar", "ByHand", "AlongFrequency", "CumulativeNorm", "Transforms"]
)
def test_it_matches(name, steps, tmp_path):
    pytest.importorskip("torchaudio")
    torch.manual_seed(0)
    module = getattr(audio_networks, name)().eval()
    torch.save(module.state_dict(), tmp_path / "net.pt")
    steps = steps and (steps if len(module.shape) < 4 else 5)
    reading = {"arch": f"{audio_networks.__file__}:{name}", "input_shapes": {"": module.shape}}
    compiled = nnetgen.compile(nnetgen.load(tmp_path / "net.pt", steps=steps, **reading), block=2)
    for length in [steps] if steps else [1003, 720]:
        x = torch.randn([n or length for n in module.shape])
        with torch.no_grad():
            cases.assert_close(compiled.run([np.array(x.numpy())]), [module(x).numpy()])
