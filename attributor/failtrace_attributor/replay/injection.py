"""Plants faults in a passing run, and keeps the replays that fail as labelled examples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from random import Random

from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.label import Cause, Label, LabelSource
from failtrace.core.replay import Action
from failtrace.core.run import Outcome, Run, Step, StepKind
from failtrace.core.span import Batch
from failtrace.core.store import RunQuery, Store
from failtrace.core.verdict import Category
from failtrace_attributor.replay.faults import FAULT_KINDS, FaultKind
from failtrace_attributor.replay.original import place_of, places
from failtrace_attributor.replay.replayer import Replay, Replayer

_VARIANTS = 4
"""Of one kind of fault at one step."""
_TICK_NS = 1_000_000
_OF_LIVE_CALLS = ("gen_ai.usage.", "gen_ai.response.model", "gen_ai.response.id")


@dataclass(frozen=True)
class Injection:
    kind: str
    who: str
    when: int
    content: str
    outcome: Outcome | None = None
    """None if the replay could not finish."""
    trace_id: str | None = None
    """Set if the replay failed, and so was stored."""
    problem: str | None = None


def expect_own_answer(replayer: Replayer) -> None:
    """For a run that did not fail and has no expected answer, its own answer counts as the right one."""
    run = replayer.original.run
    if run.outcome is not Outcome.FAILED:
        replayer.expected = run.expected or run.answer


def inject(store: Store, replayer: Replayer, count: int) -> Iterator[Injection]:
    """Each replay is stored as it comes, so an interruption loses none."""
    original, run = replayer.original, replayer.original.run
    if run.outcome is Outcome.FAILED:
        raise BadInput(f"run {run.trace_id[:12]} failed; faults can be planted only in a run that did not")
    expect_own_answer(replayer)
    steps = [step for step in run.steps if original.can_change(step)]
    # The same run gets the same faults at first, and new ones when it is asked for more.
    random = Random(f"{run.task} {len(store.summaries(RunQuery(replay_of=run.trace_id, labelled=True)))}")
    faults = list(islice(_faults(run, steps, random), count))
    if not faults:
        raise BadInput(f"no step of run {run.trace_id[:12]} holds a value or a call to plant a fault in")
    control = replayer.experiments([original.change(steps[0], Action.KEEP)])[0]
    if control.problem or (control.run and control.run.outcome is Outcome.FAILED):
        reason = control.problem or "it failed"
        raise FailtraceError(f"the program must succeed when it runs live with no fault, but {reason}")
    for kind, step, text in faults:
        replay = replayer.experiments([original.change(step, Action.REPLACE, text)])[0]
        injection = Injection(kind.name, step.agent, step.index, text, problem=replay.problem)
        if replay.run and not replay.problem:
            injection = replace(injection, outcome=replay.run.outcome)
            faulty = places(replay.run).get(place_of(run, step))
            if replay.run.outcome is Outcome.FAILED and faulty and faulty.content != step.content:
                replayer.keep(store, _disguised(replay))
                store.save_label(replay.run.trace_id, _label(run, kind, faulty))
                injection = replace(injection, when=faulty.index, trace_id=replay.run.trace_id)
        yield injection


def _faults(run: Run, steps: list[Step], random: Random) -> Iterator[tuple[FaultKind, Step, str]]:
    """The kinds take turns, and each visits every step before it comes back to one."""
    queues = []
    seen = {(step.index, step.content) for step in steps}
    for kind in random.sample(FAULT_KINDS, len(FAULT_KINDS)):
        queue = []
        for step in random.sample(steps, min(len(steps), 200)) * _VARIANTS:
            text = kind.write(run, step, random)
            if text is not None and (step.index, text) not in seen:
                seen.add((step.index, text))
                queue.append((kind, step, text))
        queues.append(queue)
    return (fault for turn in zip_longest(*queues) for fault in turn if fault)


def _label(run: Run, kind: FaultKind, step: Step) -> Label:
    in_call = step.kind is StepKind.TOOL_CALL and kind.category is Category.MISREAD_RESULT
    category = Category.WRONG_TOOL_ARGUMENT if in_call else kind.category
    cause = Cause(step.agent, step.index, f"injected: {kind.name}", step.span_id, category.value)
    return Label((cause,), LabelSource.INJECTED, question_id=run.trace_id)


def _disguised(replay: Replay) -> Replay:
    """Recorded calls take no time and use no tokens, which would show where the live part begins.

    So the spans keep the order of their times and nothing else of them, and all lose their token counts.
    """
    spans = replay.batch.spans
    times = sorted({time for span in spans for time in (span.start_ns, span.end_ns)})
    even = {time: times[0] + rank * _TICK_NS for rank, time in enumerate(times)}
    disguised = [
        replace(
            span,
            start_ns=even[span.start_ns],
            end_ns=even[span.end_ns],
            attributes={
                key: value for key, value in span.attributes.items() if not key.startswith(_OF_LIVE_CALLS)
            },
            events=tuple(replace(event, time_ns=even[span.end_ns]) for event in span.events),
        )
        for span in spans
    ]
    return replace(replay, batch=Batch(disguised, replay.batch.logs))
