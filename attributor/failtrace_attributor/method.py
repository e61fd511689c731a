"""What a method is: a function from a run and a context to a verdict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from failtrace.core.run import Run
from failtrace.core.verdict import Verdict

if TYPE_CHECKING:
    from failtrace_attributor.judge.client import Judge
    from failtrace_attributor.learning import TrainedModel


@dataclass(frozen=True)
class Context:
    """What a method may use beyond the run. One that needs something absent raises `FailtraceError`."""

    judge: "Judge | None" = None
    similar_runs: Sequence[Run] = ()
    """Runs of the same program that did not fail."""
    model: "TrainedModel | None" = None
    voters: Sequence[str] = ()
    """The methods that `ensemble` asks; by default, all that the context allows."""
    votes: Mapping[str, Verdict] = field(default_factory=dict)
    """Verdicts that voters have already given on this run."""
    key_free: Verdict | None = None
    """The verdict without a judge, if there is one already. Its suspects are the judge's first leads."""
    warnings: Sequence[str] = ()
    """Why something that the method could have used is missing."""


Method = Callable[[Run, Context], Verdict]
