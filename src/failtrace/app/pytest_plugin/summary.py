"""Shows verdicts where a test run is read: the terminal, JUnit XML and a GitHub job summary."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from failtrace.core.text import code_span, one_line, printable
from failtrace.core.verdict import Certainty, Status, Verdict

TRACE_PROPERTY = "failtrace.trace_id"

_MARKDOWN_ROWS = 200
"""GitHub drops a summary of over 1 MiB."""


@dataclass(frozen=True)
class FailedTest:
    test_id: str
    trace_id: str
    verdict: Verdict

    @property
    def facts(self) -> dict[str, str]:
        """The verdict's parts, each as one harmless line. A verdict that blames nobody has only a why."""
        verdict = self.verdict
        if verdict.status is Status.BLAMED:
            facts = {"who": verdict.who, "when": verdict.when, "why": verdict.why}
            facts["certainty"] = verdict.certainty
            if origin := verdict.origin:
                facts["origin"] = f"{origin.who}, step {origin.when} of the earlier turn {origin.trace_id}"
        else:
            facts = {"why": f"{verdict.status}: {verdict.error or verdict.why}"}
        return {name: _line(str(value)) for name, value in facts.items()}


def terminal_lines(failure: FailedTest) -> Iterator[str]:
    facts = failure.facts
    if certainty := facts.pop("certainty", None):
        hint = ": no firm evidence, only the place to start reading" if certainty == Certainty.LEAD else ""
        facts["when"] = f"step {facts['when']} ({certainty}{hint})"
    if origin := facts.pop("origin", None):
        yield f"  began {origin}"
    for name, value in facts.items():
        yield f"  {name:<5} {value}"
    yield f"  more  failtrace show {failure.verdict.trace_id[:12]}"


def add_junit_properties(path: Path, failures: Sequence[FailedTest]) -> None:
    """pytest closes each test's element as the test ends, before there is a verdict, so we edit the file."""
    facts = {failure.trace_id: failure.facts for failure in failures}
    document = ElementTree.parse(path)
    for properties in document.findall(".//testcase/properties"):
        for trace in properties.findall(f"property[@name='{TRACE_PROPERTY}']"):
            for name, value in facts.get(trace.attrib["value"], {}).items():
                ElementTree.SubElement(properties, "property", name=f"failtrace.{name}", value=value)
    document.write(path, encoding="utf-8", xml_declaration=True)


def markdown(failures: Sequence[FailedTest]) -> str:
    lines = [
        "",
        "### failtrace: blame for failed tests",
        "",
        "| Test | Who | When | Certainty | Why | Trace |",
        "|---" * 6 + "|",
    ]
    for failure in failures[:_MARKDOWN_ROWS]:
        facts = [failure.facts.get(name, "") for name in ("who", "when", "certainty", "why")]
        cells = [_line(failure.test_id), *facts, failure.verdict.trace_id[:12]]
        lines.append(f"| {' | '.join(code_span(cell, in_table=True) for cell in cells)} |")
    if len(failures) > _MARKDOWN_ROWS:
        lines += ["", f"The log has {len(failures) - _MARKDOWN_ROWS} more."]
    return "\n".join([*lines, ""])


def _line(text: str) -> str:
    # The two noncharacters are not allowed in XML.
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(one_line(text, 1000)))
