"""`@pytest.mark.failtrace_recording`: answers a test's model and tool calls from an exported trace."""

import json
import os
from collections import defaultdict
from collections.abc import Generator, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import pytest

from failtrace.app.pytest_plugin import MARKER, NOTE_PROPERTY, RECORD_OPTION
from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.replay import CallKind, Plan, RecordedCall, Stop, recording, stubs_used
from failtrace.core.replay_limits import MAX_MODEL_CALLS, tool_names
from failtrace.core.span import Span
from failtrace.core.text import printable
from failtrace_collector.files import read
from failtrace_collector.otlp.encode import encode_spans
from failtrace_collector.otlp.json_form import message_to_json
from failtrace_instrumentation.capture import capture
from failtrace_instrumentation.launch import placeholder_keys
from failtrace_instrumentation.replaying import Session

_OPTIONS = ("live_tools", "stub_tools", "ignore")


@dataclass
class _Test:
    path: Path
    session: Session
    spans: list[Span]


class Replaying:
    def __init__(self, config: pytest.Config) -> None:
        self._records = bool(config.getoption(RECORD_OPTION))
        self._exports = bool(config.getoption("failtrace"))
        self._calls_in = cache(_calls_in)
        self._recorded: dict[Path, list[Span]] = defaultdict(list)
        """Tests that name the same file, as parametrized ones do, are recorded together."""
        self._active = ExitStack()
        self._test: _Test | None = None

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        with self._active:
            return (yield)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """Registered late, this runs after pytest's own check for skips and before the fixtures."""
        self._test = None
        if marker := item.get_closest_marker(MARKER):
            try:
                self._begin(item, marker)
            except FailtraceError as error:
                raise pytest.fail.Exception(f"{MARKER}: {printable(str(error))}", pytrace=False) from None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (test := self._test) is None or (report.when == "setup" and report.passed):
            return report
        self._test, result = None, test.session.result
        notes = [stubs_used(result.stubbed)] * bool(result.stubbed)
        if result.stopped:  # Even if the program has swallowed the stop.
            hint = " (in the marker: stub_tools or live_tools)" * (result.stop is Stop.BLOCKED_TOOL)
            report.outcome, report.longrepr = "failed", printable(f"{MARKER}: {result.stopped}{hint}")
        if self._records:
            notes.append(self._write(test) if report.passed else "Not recorded, since the test did not pass.")
        elif result.edits:
            notes.append(f"Went live at {result.edits[0][1]}. To go offline again: pytest {RECORD_OPTION}")
        report.user_properties += [(NOTE_PROPERTY, printable(note)) for note in notes]
        return report

    def _begin(self, item: pytest.Item, marker: pytest.Mark) -> None:
        if len(marker.args) != 1 or not set(marker.kwargs) <= set(_OPTIONS):
            raise BadInput(f"give one file, and any of {', '.join(_OPTIONS)}")
        live, stubs, ignore = (_texts(marker.kwargs.get(name, ())) for name in _OPTIONS)
        plan = Plan(
            "",
            (),
            live_tools=tool_names(live),
            stub_tools=tool_names(stubs),
            ignore=ignore,
            allows_edits=True,
        )
        path = _find(Path(marker.args[0]), item)
        if self._records:
            # Only stubs still come from the old recording.
            plan = replace(plan, live_tools=tool_names([*live, "all"]))
            old = self._calls_in(path) if stubs and path.exists() else ()
            tools = (call for call in old if call.kind is CallKind.TOOL and not plan.runs_live(call.name))
            plan = replace(plan, calls=tuple(tools))
        elif path.exists():
            plan = replace(plan, calls=self._calls_in(path), max_model_calls=MAX_MODEL_CALLS)
            patch = self._active.enter_context(pytest.MonkeyPatch.context())
            for name, value in placeholder_keys(os.environ).items():
                patch.setenv(name, value)
        else:
            raise BadInput(f"{path} does not exist; record it with: pytest {RECORD_OPTION}")
        session = Session(plan)
        self._test = _Test(path, session, self._active.enter_context(capture(session, export=self._exports)))

    def _write(self, test: _Test) -> str:
        if not test.session.result.trace_ids:
            return "Not recorded, since the test made no traced call."
        self._recorded[test.path] += test.spans
        document = message_to_json(encode_spans(self._recorded[test.path]))
        try:
            test.path.parent.mkdir(parents=True, exist_ok=True)
            test.path.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
        except OSError as error:
            return f"Not recorded: cannot write {test.path}: {error.strerror}"
        return f"Recorded in {test.path}"


def _find(given: Path, item: pytest.Item) -> Path:
    """Beside the test's file, unless only pytest's root folder has it."""
    beside, from_root = item.path.parent / given, item.config.rootpath / given
    return from_root if from_root.exists() and not beside.exists() else beside


def _calls_in(path: Path) -> tuple[RecordedCall, ...]:
    return recording(read(path).batch)


def _texts(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)
