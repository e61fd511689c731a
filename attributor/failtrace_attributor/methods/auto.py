"""The default: the best method that the context allows. The verdict names the one that ran."""

from dataclasses import replace

from failtrace.core.errors import FailtraceError
from failtrace.core.run import Run
from failtrace.core.verdict import Verdict
from failtrace_attributor.method import Context
from failtrace_attributor.registry import find_method


def attribute(run: Run, context: Context) -> Verdict:
    key_free = _key_free(run, context)
    if context.judge is None:
        return key_free
    from failtrace_attributor.methods import focus

    verdict = focus.attribute(run, context, key_free.suspects)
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
