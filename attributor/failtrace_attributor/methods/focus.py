"""Evidence shortlists the suspects, and the judge tests each by a counterfactual, in one short prompt."""

from collections.abc import Sequence
from functools import partial

from failtrace.core.run import Run, Step
from failtrace.core.verdict import Suspect, Verdict
from failtrace_attributor.evidence import analyse
from failtrace_attributor.judge import prompts
from failtrace_attributor.judge.answers import read_opinion
from failtrace_attributor.judge.session import JudgeSession
from failtrace_attributor.judge.transcript import Excerpt
from failtrace_attributor.method import Context

# Steps shown in full take this share of the run's tokens, within these bounds. A short run is shown whole.
_SHARE = 0.3
_LEAST_TOKENS, _MOST_TOKENS = 4000, 16_000
_MOST_SUSPECTS = 8

_TEST = prompts.ReplyFormat(
    prompts.Field("suspect", {"type": "integer"}, ""),
    prompts.text("finding", ""),
    prompts.flag("would_pass", ""),
)
_FORM = prompts.ReplyFormat(
    prompts.Field(
        "tests",
        {"type": "array", "items": _TEST.schema},
        'for each suspect, {"suspect": its number, "finding": one sentence, "would_pass": true or false}',
    ),
    *prompts.BLAME.fields,
)


def attribute(run: Run, context: Context, shortlist: Sequence[Suspect] | None = None) -> Verdict:
    """`shortlist` is ranked, and by default comes from the run's own evidence."""
    session = JudgeSession(run, context.judge, "focus")
    ranked = analyse(run).suspects if shortlist is None else shortlist
    return session.verdict(partial(_search, ranked))


def _search(ranked: Sequence[Suspect], session: JudgeSession) -> Verdict:
    session.leads = list(ranked[:_MOST_SUSPECTS])
    suspects = [session.run.step(suspect.when) for suspect in ranked] or session.candidates
    tested, _ = _choose(session, suspects, _allowance(session))
    question = (
        f"Automatic checks suspect these steps, but are often wrong: {', '.join(map(str, tested))}. Test "
        "each: was it mistaken, given what its agent knew, and would the run have passed had that step "
        "alone been right? Name the earliest for which both hold, or another step if it fits better."
    )
    step, fields = session.ask_who(question, _FORM, partial(_show, session, suspects))
    if step.index not in session.seen_in_full:
        session.warn(f"The judge saw only part of step {step.index}; all-at-once shows it more of the run.")
    return session.blame(step, read_opinion(fields))


def _allowance(session: JudgeSession) -> int:
    whole_run = sum(map(session.transcript.tokens, session.run.steps))
    return min(max(int(whole_run * _SHARE), _LEAST_TOKENS), _MOST_TOKENS)


def _show(session: JudgeSession, suspects: Sequence[Step], room: int) -> Excerpt:
    _, in_full = _choose(session, suspects, min(_allowance(session), room * 2 // 3))
    return session.transcript.show(session.run.steps, min(room, 2 * _MOST_TOKENS), in_full)


def _choose(session: JudgeSession, suspects: Sequence[Step], allowance: int) -> tuple[list[int], set[int]]:
    """The suspects to test, and the steps to show in full: theirs and those around them, best first."""
    tested: list[int] = []
    in_full: set[int] = set()

    def admit(step: Step, *, always: bool = False) -> bool:
        nonlocal allowance
        if step.index not in in_full and (always or session.transcript.tokens(step) <= allowance):
            in_full.add(step.index)
            allowance -= session.transcript.tokens(step)
        return step.index in in_full

    for suspect in suspects:
        if len(tested) < _MOST_SUSPECTS and admit(suspect, always=not tested):
            tested.append(suspect.index)
            for neighbour in _neighbourhood(session.run, suspect):
                admit(neighbour)
    for step in (*suspects, *session.run.steps):
        admit(step)
    return sorted(tested), in_full


def _neighbourhood(run: Run, step: Step) -> list[Step]:
    """What the step had before it, and what came of it."""
    position = run.positions[step.index]
    inputs = [run.step(index) for index in step.depends_on if index in run.positions]
    return [*inputs, *run.steps[max(position - 1, 0) : position + 2]]
