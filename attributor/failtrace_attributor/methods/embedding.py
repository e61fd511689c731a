"""The evidence and the passing runs, weighed by a model that was trained on this system's own failures."""

from failtrace.core.errors import FailtraceError
from failtrace.core.run import Run
from failtrace.core.verdict import Verdict
from failtrace_attributor.method import Context


def attribute(run: Run, context: Context) -> Verdict:
    if context.model is None:
        whose = f" of the service {run.service}" if run.service else ""
        raise FailtraceError(
            f"embedding needs a trained model{whose}, and there is none; label some runs and run "
            "failtrace train, or name a model's file with --trained"
        )
    return context.model.verdict(run, context.similar_runs)
