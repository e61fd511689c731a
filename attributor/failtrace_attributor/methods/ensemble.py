"""A vote of several methods, which says where they disagree."""

from collections.abc import Sequence

from failtrace.core.errors import FailtraceError, TryLater
from failtrace.core.run import Run
from failtrace.core.verdict import Verdict
from failtrace_attributor.learning.vote import Poll
from failtrace_attributor.method import Context
from failtrace_attributor.registry import JUDGE_METHODS, find_method

_JUDGE_VOTERS = ("focus", "a2p", "all-at-once")
"""One call each."""


def attribute(run: Run, context: Context) -> Verdict:
    voters = context.voters or default_voters(run, context)
    votes, problems = ask(voters, run, context)
    if not votes:
        raise FailtraceError(f"no voter could vote: {'; '.join(problems.values())}")
    warnings = [f"{voter} could not vote: {problem}" for voter, problem in problems.items()]
    model = context.model
    fitted = model.vote if model and set(model.voters) == set(votes) else None
    return Poll(run, votes).verdict(fitted, warnings)


def default_voters(run: Run, context: Context) -> Sequence[str]:
    model = context.model if context.model and context.model.knows(run) else None
    if model and model.voters and (context.judge or set(model.voters).isdisjoint(JUDGE_METHODS)):
        return model.voters
    return able_voters(passing=bool(context.similar_runs), trained=bool(model), judged=bool(context.judge))


def able_voters(*, passing: bool, trained: bool, judged: bool) -> tuple[str, ...]:
    return ("backtrack", *["contrast"] * passing, *["embedding"] * trained, *_JUDGE_VOTERS * judged)


def ask(voters: Sequence[str], run: Run, context: Context) -> tuple[dict[str, Verdict], dict[str, str]]:
    """The verdicts, and why each other voter gave none."""
    votes, problems = {}, {}
    for voter in dict.fromkeys(voters):
        try:
            votes[voter] = context.votes.get(voter) or find_method(voter)(run, context)
        except TryLater:
            raise  # The judge will be back, and a verdict without it would stand for good.
        except FailtraceError as error:
            problems[voter] = str(error)
    return votes, problems
