"""The default: the best method that the context allows. The verdict names the one that ran."""

from dataclasses import replace

from failtrace.core.errors import FailtraceError
from failtrace.core.run import Run
from failtrace.core.verdict import Verdict
from failtrace_attributor.method import Context
from failtrace_attributor.registry import find_method

JUDGE_DEFAULT = "investigate"
"""The method for when there is a judge: the best one in docs/benchmarks/judges.md."""


def attribute(run: Run, context: Context) -> Verdict:
    return with_judge(run, context) if context.judge else _key_free(run, context)


def with_judge(run: Run, context: Context) -> Verdict:
    """The method `llm`. Unlike `auto`, it is an error without a judge."""
    key_free = _key_free(run, context)
    verdict = find_method(JUDGE_DEFAULT)(run, replace(context, key_free=key_free))
    return replace(verdict, warnings=(*verdict.warnings, *key_free.warnings))


def _key_free(run: Run, context: Context) -> Verdict:
    model, warnings = context.model, []
    if model and model.trusted and model.knows(run):
        try:
            return find_method("embedding")(run, context)
        except FailtraceError as error:
            warnings.append(f"The trained model was not used: {error}.")
    verdict = find_method("contrast" if context.similar_runs else "backtrack")(run, context)
    return replace(verdict, warnings=(*verdict.warnings, *warnings))
