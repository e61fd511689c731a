"""Brings the tests' runs to their verdicts when the session ends, in the process that reports."""

import os
from pathlib import Path

import pytest

from failtrace.app.pytest_plugin.summary import (
    TRACE_PROPERTY,
    FailedTest,
    add_junit_properties,
    markdown,
    terminal_lines,
)
from failtrace.app.session import conclude
from failtrace.core.errors import FailtraceError
from failtrace.core.text import printable
from failtrace_attributor.attribution import Attributor
from failtrace_attributor.settings import AttributionSettings
from failtrace_collector.client.connect import connect


class Blamer:
    def __init__(self, location: str, settings: AttributionSettings) -> None:
        self._location, self._settings = location, settings
        self._traces: dict[str, None] = {}
        self._failed: dict[str, str] = {}
        """The test of each trace that failed it."""
        self._failures: list[FailedTest] = []
        self._problem: str | None = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # A test that is run again keeps the ids of its earlier tries; the last is this one's.
        trace_id = dict(report.user_properties).get(TRACE_PROPERTY)
        if isinstance(trace_id, str):
            self._traces[trace_id] = None
            if report.failed and report.when != "teardown":
                self._failed[trace_id] = report.nodeid

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Last, so that the JUnit file has been written. Nothing here changes the session's result."""
        if hasattr(session.config, "workerinput") or not self._traces:
            return
        try:
            self._attribute()
            if self._failures:
                self._publish(session.config)
        except (FailtraceError, OSError) as error:
            self._problem = printable(str(error))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._failures or self._problem:
            terminalreporter.section("failtrace")
        for failure in self._failures:
            terminalreporter.line(printable(failure.test_id), bold=True)
            for line in terminal_lines(failure):
                terminalreporter.line(line)
        if self._problem:
            terminalreporter.line(self._problem, yellow=True)

    def _attribute(self) -> None:
        with connect(self._location) as store:
            conclusions = conclude(store, list(self._traces), Attributor(self._settings, store))
        verdicts = {trace_id: each.verdict for each in conclusions for trace_id in each.run.trace_ids}
        self._failures = [
            FailedTest(test_id, trace_id, verdict)
            for trace_id, test_id in self._failed.items()
            if (verdict := verdicts.get(trace_id))
        ]

    def _publish(self, config: pytest.Config) -> None:
        if junit := config.getoption("xmlpath", None):
            path = Path(os.path.expandvars(junit)).expanduser()
            add_junit_properties(config.invocation_params.dir / path, self._failures)
        if job_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            with open(job_summary, "a", encoding="utf-8") as file:
                file.write(markdown(self._failures))
