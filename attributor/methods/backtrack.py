"""Trace the failure back through the run's own evidence."""

from failtrace.attributor.evidence import analyse
from failtrace.attributor.method import Context
from failtrace.core.run import Run
from failtrace.core.verdict import Verdict


def attribute(run: Run, context: Context) -> Verdict:
    return analyse(run).verdict("backtrack")
