"""Trace the failure back through the run's own evidence."""

from failtrace.core.run import Run
from failtrace.core.verdict import Verdict
from failtrace_attributor.evidence import analyse
from failtrace_attributor.method import Context


def attribute(run: Run, context: Context) -> Verdict:
    return analyse(run).verdict("backtrack")
