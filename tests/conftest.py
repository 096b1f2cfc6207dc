import os

import pytest

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# Compiling librosa's loops would take far longer than running them.
os.environ["NUMBA_DISABLE_JIT"] = "1"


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
