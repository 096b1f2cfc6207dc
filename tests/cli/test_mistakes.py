"""An ordinary mistake gets exit status 2 and a sentence that names it, and no file is lost."""

from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from onnx_files import write
from projects import cli, write_tiny
from random_programs import seeds

from nnetgen.cli import main


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder with models, data and a user's own sources. Gives their contents."""
    monkeypatch.chdir(tmp_path)
    write_tiny(tmp_path / "main.h5")
    write("mono.onnx", "(float[1, time, 1] x) => (float[] y) { y = Tanh(x) }")
    write(
        "index.onnx",
        "(int32[1, 2] x, float[1] k) => (float[] y) { r = Gather(T, x) y = Mul(r, k) }",
        T=(5, 3),
    )
    x, y = np.ones((1, 9, 5), np.float32), np.ones((1, 9, 3), np.float32)
    for name, arrays in {
        "good": {"input_0": x, "output_0": y},
        "stereo": {"input_0": np.ones((1, 100, 2))},
        "extra": {"input_0": x, "output_0": y, "output_1": y},
        "strings": {"input_0": x, "output_0": y.astype(str)},
        "turned": {"input_0": x, "output_0": y.swapaxes(1, 2)},
        "nan": {"x": [[0, np.nan]], "k": [[1]]},
        "huge": {"x": [[0, 2**32]], "k": [[1]]},
        "empty": {"input_0": x[:0], "output_0": y[:0]},
        "objects": {"input_0": np.array([None, x], object)},
        "none": {},
    }.items():
        np.savez(name, **arrays)
    (tmp_path / "src").mkdir()
    (tmp_path / "src/main.c").write_text("int main(void) { return 0; }")
    (tmp_path / "data.csv").write_text("1,2,3,4,5")
    (tmp_path / "cut.npz").write_bytes((tmp_path / "good.npz").read_bytes()[:300])
    (tmp_path / "loop").symlink_to("loop")
    return contents(tmp_path)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("check mono.onnx --input stereo.npz", "shape (1, 100, 2)"),
        ("main.h5 -o src", "main.c is not nnetgen's output"),
        ("check main.h5 --junit r --html r", "two outputs"),
        ("main.h5 -o out --depfile out/main_data.c", "two outputs"),
        ("check main.h5 --reference extra.npz", "has output_1"),
        ("check main.h5 --reference strings.npz", "must be numbers"),
        ("check main.h5 --reference turned.npz", "has shape (1, 3, 9)"),
        ("check index.onnx --input nan.npz", "holds nan"),
        ("check index.onnx --input huge.npz", "no int32"),
        ("main.h5 -o out --input-shape 1,9,5 --steps 20", "no free axis"),
        ("index.onnx -o out --constant k=1e39", "--constant"),
        ("index.onnx -o out --constant x=3000000000", "--constant"),
        ("check main.h5 --generated loop", "loop"),
        ("chekc main.h5", "Try check"),
        ("run main.h5 --input data.csv -o y.npz", "numpy.savez"),
    ],
)
def test_a_mistake_is_named(command, cause, project, tmp_path):
    assert cause in " ".join(cli(*command.split(), status=2).stderr.split())
    assert contents(tmp_path) == project


def test_junit_tells_of_bad_input(project):
    cli("check", "main.h5", "--junit", "r.xml")
    cli("check", "main.h5", "--input", "data.csv", "--junit", "r.xml", status=2)
    suite = ElementTree.parse("r.xml").find("testsuite")
    assert (suite.get("errors"), suite.get("failures")) == ("1", "0")
    assert "data.csv" in suite.find("testcase/error").get("message")
    assert float(suite.get("time")) >= float(suite.find("testcase").get("time")) >= 0


MODELS = ["main.h5", "main.h5", "mono.onnx", "index.onnx"]
PATHS = [
    *"src src/main.c src/main.c/x out out/deep/er loop loop/x missing . main.h5 data.csv".split(),
    *(
        f"{x}.npz"
        for x in "good good stereo extra strings turned nan empty objects none cut".split()
    ),
    *("", " ", "é ü", "n" * 300),
]
WORDS = [
    *"x y k gru dense 0 1 -1 7 1e9 99999999999999999999 nan time int8 size layers xiph".split(),
    *"1,time,5 1,9,5 x=1,time x=1 k=2 k=nan k= =1 y=x x,x , 1,,5 time,time,5 1K 1.5M".split(),
    *("", "é", "a b", "%s{0}"),
]
# Others would start a framework or an emulator, or a benchmark's long run.
LEFT_OUT = ("--against", "--target", "--run-on", "--html", "--help")


@pytest.mark.parametrize("seed", seeds(3))
def test_random_mistakes(seed, project, tmp_path):
    random = np.random.default_rng(seed)

    def pick(choices):
        return choices[random.integers(len(choices))]

    for _ in range(60):
        name = pick(["generate", "check", "run", "inspect"])
        options = [x for x in main.commands[name].params if x.opts[0][0] == "-"]
        chosen = [x for x in options if x.required]
        chosen += [pick(options) for _ in range(random.integers(1, 3))]
        words = [name, pick(MODELS if random.random() < 0.9 else PATHS)]
        for option in (x for x in chosen if x.opts[0] not in LEFT_OUT):
            values = PATHS if "Path" in type(option.type).__name__ else WORDS
            values = list(getattr(option.type, "choices", values))
            words += [option.opts[0]] + [str(pick(values))] * (not option.is_flag)
        before = contents(tmp_path)
        done = CliRunner().invoke(main, words)
        assert isinstance(done.exception, SystemExit | None), (words, done.exception)
        after = contents(tmp_path)
        if done.exit_code == 2:
            assert done.stderr.strip(), words
            assert after == before or "--junit" in words, words
        # A result replaces what has its name, but sources replace only their own kind.
        if "run" not in words and not {"--junit", "--depfile"} & set(words):
            assert all(after[path] == before[path] for path in project), words
        for path, data in project.items():
            path.write_bytes(data)
