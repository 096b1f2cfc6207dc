import os

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Each of pytest's workers has one core, and idle threads would spin on the other's.
for _name in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{_name}_NUM_THREADS", "1")
os.environ["NUMBA_OPT"] = "0"  # Optimising librosa's loops takes far longer than running them.

# These test what comes before the C, so their C need not be optimised.
_BEFORE_THE_C = {"cli", "ir", "passes", "quant", "readers", "verify"}
# These differ from avx512_vnni in a few functions, which tests/csrc covers.
_SIMILAR_PATHS = ("avx512", "zen4")


def _folder(item):
    return item.path.relative_to(item.config.rootpath).parts[1]


@pytest.fixture(autouse=True)
def _unoptimised(request, monkeypatch):
    if _folder(request.node) in _BEFORE_THE_C:
        monkeypatch.setenv("CFLAGS", "-O0")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in (item for item in items if hasattr(item, "callspec") and _folder(item) != "csrc"):
        if item.callspec.params.get("path") in _SIMILAR_PATHS:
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
