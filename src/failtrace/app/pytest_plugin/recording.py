"""Makes one run of each test, in whichever process runs it, with the test's result as its outcome."""

import os
import sys
from collections.abc import Generator
from contextlib import ExitStack
from unittest import mock

import pytest

from failtrace.app.pytest_plugin.comparison import Comparison, expected_answer
from failtrace.app.pytest_plugin.summary import TRACE_PROPERTY
from failtrace.core import attributes as names
from failtrace.core.errors import FailtraceError
from failtrace.core.run import Outcome
from failtrace.core.text import printable
from failtrace_collector.client.spool import collect
from failtrace_instrumentation.api import instrument, uninstrument
from failtrace_instrumentation.calls import Workflow

_REASON_LENGTH = 2000


class Recorder:
    def __init__(self, location: str, service: str) -> None:
        self._collecting = ExitStack()
        self._active = ExitStack()
        self._root: Workflow | None = None
        self._comparison: Comparison | None = None
        endpoint = self._collecting.enter_context(collect(location)).endpoint
        # Named for the project, or all suites would be one service, called pytest or python.
        named = "OTEL_SERVICE_NAME" in os.environ or "service.name" in os.getenv(
            "OTEL_RESOURCE_ATTRIBUTES", ""
        )
        with mock.patch.dict(os.environ, {} if named else {"OTEL_SERVICE_NAME": service}):
            instrument(endpoint=endpoint)
        self._collecting.callback(uninstrument)

    def close(self) -> None:
        try:
            self._collecting.close()
        except FailtraceError as error:
            print(f"failtrace: {printable(str(error))}", file=sys.stderr)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        """An xdist worker must have stored its spans before it tells the controller that it is done."""
        self.close()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        """The run begins before the fixtures, where many tests call their agents."""
        self._active.close()
        # Without its parameters, so that the cases that pass are the contrast for those that fail.
        self._root, self._comparison = Workflow(item.nodeid.partition("[")[0]), None
        self._active.enter_context(self._root.active())
        return (yield)

    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> None:
        self._comparison = Comparison(op, left, right)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._root is None or (report.when == "setup" and report.passed):
            return report
        root, self._root = self._root, None
        self._active.close()
        if root.has_children:
            self._finish(root, report, call.excinfo)
            # Later reports copy the item's properties; this one has its copy already.
            for properties in (item.user_properties, report.user_properties):
                properties.append((TRACE_PROPERTY, root.data.trace_id))
        else:
            root.discard()
        return report

    def _finish(
        self, root: Workflow, report: pytest.TestReport, failure: pytest.ExceptionInfo[BaseException] | None
    ) -> None:
        """A test that skips, or fails as expected, gives no word, and the usual rules decide."""
        if report.passed:
            root.attributes[names.REPORTED_OUTCOME] = Outcome.PASSED.value
        elif report.failed and failure is not None:
            root.attributes[names.REPORTED_OUTCOME] = Outcome.FAILED.value
            root.set_content(names.REPORTED_REASON, failure.exconly(tryshort=True)[:_REASON_LENGTH])
            root.set_content(names.EXPECTED, expected_answer(failure, self._comparison))
            if not failure.errisinstance((AssertionError, pytest.fail.Exception)):
                root.set_error(failure.value)
        root.end()
