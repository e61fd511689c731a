"""The default: the best method that the context allows. The verdict names the one that ran."""

from failtrace.attributor.method import Context
from failtrace.attributor.registry import find_method
from failtrace.core.run import Run
from failtrace.core.verdict import Verdict


def attribute(run: Run, context: Context) -> Verdict:
    return find_method("focus" if context.judge else _best_key_free(context))(run, context)


def _best_key_free(context: Context) -> str:
    if context.model:
        return "embedding"
    return "contrast" if context.similar_runs else "backtrack"
