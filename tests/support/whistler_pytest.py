"""The pytest plugin that tests/run.sh loads: results in the Test Anything Protocol."""

import os

STDOUT = os.fdopen(os.dup(1), "w", buffering=1)


def show(report):
    if report.skipped:
        reason = getattr(report, "wasxfail", None) or report.longrepr[2].removeprefix("Skipped: ")
        print(f"ok - {report.nodeid} # SKIP {reason}", file=STDOUT)
    elif report.failed:
        print(
            f"not ok - {report.nodeid}",
            *(f"# {line}" for line in report.longreprtext.splitlines()),
            sep="\n",
            file=STDOUT,
        )
    elif getattr(report, "when", None) == "call":
        print(f"ok - {report.nodeid}", file=STDOUT)


def pytest_configure(config):
    config.option.tbstyle = "short"


def pytest_runtest_logreport(report):
    show(report)


def pytest_collectreport(report):
    show(report)
