"""The run's own evidence, set against runs of the same program that did not fail."""

from failtrace.core.errors import FailtraceError
from failtrace.core.run import Run
from failtrace.core.verdict import Verdict
from failtrace_attributor.evidence import analyse
from failtrace_attributor.method import Context


def attribute(run: Run, context: Context) -> Verdict:
    if not context.similar_runs:
        raise FailtraceError(
            "contrast needs stored runs of the same program that did not fail, and there are none; "
            "collect some, or use --method backtrack"
        )
    return analyse(run, context.similar_runs).verdict("contrast")
