import gc
import os
import re

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Each of pytest's workers has one core, and idle threads would spin on the other's.
for _name in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{_name}_NUM_THREADS", "1")
os.environ["NUMBA_OPT"] = "0"  # Optimising librosa's loops takes far longer than running them.
# The frameworks hold millions of objects, which each full collection would walk.
gc.set_threshold(20_000, 20, 20)

# These differ from avx512_vnni in a few functions, which tests/csrc covers.
_SIMILAR_PATHS = ("avx512", "zen4")


def _folder(item):
    return item.path.relative_to(item.config.rootpath).parts[1]


@pytest.fixture(autouse=True)
def _quick_compiles(request, monkeypatch):
    """Optimising and vectors take most of a compiler's time, so tests that need them say so."""
    if _folder(request.node) != "csrc" and not request.node.get_closest_marker("optimised"):
        monkeypatch.setenv("CFLAGS", "-O0 -DNNET_PORTABLE")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in (item for item in items if hasattr(item, "callspec")):
        is_similar = _folder(item) != "csrc" and item.callspec.params.get("path") in _SIMILAR_PATHS
        patterns = (mark.args[0] for mark in item.iter_markers("long_for"))
        if is_similar or any(re.search(pattern, item.callspec.id) for pattern in patterns):
            item.add_marker("long")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """CI installs every tool, so a skip there means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"skipped in CI: {report.longrepr[-1]}"
    return report


def pytest_terminal_summary(terminalreporter):
    reports = (x for kind in ("passed", "failed") for x in terminalreporter.stats.get(kind, ()))
    graphs = sum(dict(report.user_properties).get("graphs", 0) for report in reports)
    terminalreporter.write_line(f"The property tests tried {graphs:,} graphs.")
