"""Detectors state checkable facts about steps. They hold no weights: the fitted table does the ranking."""

from failtrace_attributor.evidence.case import Case
from failtrace_attributor.evidence.detectors import (
    answer,
    arguments,
    arithmetic,
    errors,
    loops,
    readings,
    sources,
    times,
)
from failtrace_attributor.evidence.finding import Finding

DETECTORS = (arithmetic, times, arguments, readings, sources, errors, loops, answer)
"""Where several find something in one step, the reason of the earlier one is the more exact."""


def detect(case: Case) -> list[Finding]:
    """What the run recovered from, and values that the expected answer holds, are no findings."""
    return [
        finding
        for detector in DETECTORS
        for finding in detector.check(case)
        if not case.is_recovered(case.node(finding.when)) and finding.wrong not in case.expected.keys
    ]
