"""The commands of the README and the task pages run, and the manual's links lead somewhere."""

import json
import re
import runpy
import shutil

import keras_cases as cases
import numpy as np
import pytest
import soundfile
from boards import require_board
from outcomes import noise
from projects import QUICK, ROOT, shell
from tflite_files import T, flatbuffer, op

README = (ROOT / "README.md").read_text(encoding="utf-8")
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")]
_PROGRAM = """
#include <stdio.h>
%s
static int next_frame(float *x) { return fread(x, sizeof *x, 4, stdin) == 4; }
static void apply(const float *y) { printf("%%.9g %%.9g\\n", y[0], y[1]); }
int main(void) {
%s
}
"""


def blocks(language, page=None):
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8") if page else README
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def follow(page, folder, c_file=None):
    """Runs all of a page's commands, with its C as that file."""
    if c_file:
        (folder / c_file).write_text(blocks("c", page)[0])
    script = "".join(blocks("sh", page)).replace("cc -O2", f"cc {QUICK}")
    shell("sh", "-ec", script, cwd=folder)


def denoiser(path):
    keras = cases.framework(cases.KERAS_3)
    layers = keras.layers.GRU(5, return_sequences=True), keras.layers.Dense(2, name="gains")
    model = keras.Sequential([keras.Input((None, 4), name="features"), *layers])
    cases.save(cases.randomise(model), path)
    return model


def test_the_readme_leads_to_a_program_that_matches_keras(tmp_path):
    model = denoiser(tmp_path / "denoiser.h5")
    shell("sh", "-ec", blocks("sh")[0], cwd=tmp_path)

    include, _, body = blocks("c")[0].partition("\n")
    (tmp_path / "main.c").write_text(_PROGRAM % (include, body))
    (x,) = cases.make_inputs(model)
    x[0].tofile(tmp_path / "frames")
    printed = shell(
        "sh", "-ec", f"cc {QUICK} -Ibuild main.c build/*.c -lm; ./a.out < frames", cwd=tmp_path
    )
    cases.assert_close([np.float32(printed.split())], [cases.predict(model, [x])[0][0]])


def test_a_keras_model(tmp_path):
    model = denoiser(tmp_path / "denoiser.h5")
    follow("keras-model", tmp_path, "main.c")
    (x,) = cases.make_inputs(model)
    x[0].tofile(tmp_path / "frames")
    printed = shell("sh", "-ec", "./denoise < frames", cwd=tmp_path)
    cases.assert_close([np.float32(printed.split())], [cases.predict(model, [x])[0][0]])


def test_a_ci_gate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "models").mkdir()
    model = denoiser(tmp_path / "models" / "denoiser.h5")
    exec(blocks("python", "ci")[0], {"numpy": np, "model": model, "x": cases.make_inputs(model)[0]})
    follow("ci", tmp_path)
    assert 'failures="0"' in (tmp_path / "parity.xml").read_text()


@pytest.mark.parametrize("page", ["tflite", "packages"])
def test_a_tflite_model(page, tmp_path):
    require_board("cortex-m4")
    x, y = T("int8", (1, 9), 0.1), T("int8", (1, 4), 0.25)
    weights = T("int8", np.arange(-18, 18).reshape(4, 9), 0.02)
    (tmp_path / "model.tflite").write_bytes(
        flatbuffer([op("FULLY_CONNECTED", [x, weights, None], y)])
    )
    follow(page, tmp_path)
    assert len([*tmp_path.rglob("kws.c")]) == (3 if page == "packages" else 1)


def test_a_pytorch_denoiser(tmp_path):
    torch = pytest.importorskip("torch")
    (tmp_path / "denoiser.py").write_text(blocks("python", "pytorch-denoiser")[0])
    module = runpy.run_path(str(tmp_path / "denoiser.py"))["Denoiser"]()
    torch.save(module.state_dict(), tmp_path / "denoiser.pt")
    soundfile.write(tmp_path / "noisy.wav", x := noise(1600) / 8, 16_000, "FLOAT")
    follow("pytorch-denoiser", tmp_path, "main.c")
    x.tofile(tmp_path / "noisy")
    shell("sh", "-ec", "./denoise < noisy > clean", cwd=tmp_path)
    expected = module(torch.tensor(x[None])).detach().numpy()[0]
    cases.assert_close([np.fromfile(tmp_path / "clean", np.float32)], [expected])


def test_an_amp_model(tmp_path):
    config = {"receptive_field": 2, "bias": False}
    model = {"version": "0.5.4", "architecture": "Linear", "config": config, "weights": [0.5, 0.25]}
    (tmp_path / "amp.nam").write_text(json.dumps(model))
    soundfile.write(tmp_path / "guitar.wav", x := noise(300) / 8, 48_000, "FLOAT")
    follow("amp-models", tmp_path, "plugin.c")
    played, _ = soundfile.read(tmp_path / "played.wav")
    np.testing.assert_allclose(played, np.convolve(x, [0.5, 0.25])[:-1], atol=1e-4)


def test_lpcnet(tmp_path, monkeypatch):
    monkeypatch.setenv("CFLAGS", "-O1 -DNNET_NO_DISPATCH")
    examples = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    first, second = blocks("sh", "lpcnet")
    shell("sh", "-ec", first.replace("/path/to/", "") + second, cwd=tmp_path)
    assert soundfile.info(examples / "lpcnet" / "build" / "out.wav").frames > 16_000


def test_the_readme_names_targets_of_the_makefile():
    """`.ci/run` runs both of them, and this test is inside one."""
    commands = [line.partition("#")[0].split() for line in blocks("sh")[1].splitlines()]
    assert commands == [["make", "example"], ["make", "test"]]
    for command in commands:
        assert shell(*command, "--dry-run", cwd=ROOT)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in headings]


def test_the_readme_lists_every_page():
    assert {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")} <= set(
        re.findall(r"\((.*?)\)", README)
    )
