"""A pytest plugin. It names the sample, and with TEST_STRICT_SKIPS=1 fails a run that skips."""

import os

import pytest

from tests.sampling import SAMPLE

# What installing something would not mend.
EXPECTED_SKIPS = {
    "needs `make test-arm`",
    "this kernel cannot refuse executable memory",
    "it starts a worker a core",
    "needs a GPU",
    "OpenCV rounds differently here",
}


def unexpected_skips(reporter):
    if not os.environ.get("TEST_STRICT_SKIPS"):
        return []
    skips = reporter.stats.get("skipped", [])
    reasons = {each.nodeid: each.longrepr[2].removeprefix("Skipped: ") for each in skips}
    return [f"{test}: {reason}" for test, reason in reasons.items() if reason not in EXPECTED_SKIPS]


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and session.exitstatus == pytest.ExitCode.OK and unexpected_skips(reporter):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    for line in unexpected_skips(terminalreporter):
        terminalreporter.write_line(f"UNEXPECTED SKIP {line}", red=True)
    terminalreporter.write_line(f"To take the same sample again, set TEST_SAMPLE={SAMPLE}.")
