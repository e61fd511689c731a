"""Sets up `--bisect` and `--verify` for a stored run, and stores what they find."""

from collections.abc import Callable

from failtrace.app.replay.loading import verdict_to_prove
from failtrace.core.run import Run, Step
from failtrace.core.store import Store
from failtrace.core.verdict import Verdict
from failtrace.core.verification import Trial
from failtrace_attributor.attribution import SIMILAR_RUNS, Attributor
from failtrace_attributor.judge.corrections import write_correction
from failtrace_attributor.replay.bisector import Bisector
from failtrace_attributor.replay.replayer import Replayer
from failtrace_attributor.replay.verification import Verifier
from failtrace_attributor.settings import AttributionSettings


def new_bisector(store: Store, replayer: Replayer, settings: AttributionSettings) -> Bisector:
    replayer.original.require_failure()
    return Bisector(replayer, verdict_to_prove(store, replayer.original.run, settings))


def new_verifier(
    store: Store,
    replayer: Replayer,
    settings: AttributionSettings,
    trials: int,
    report: Callable[[Trial], None],
) -> Verifier:
    replayer.original.require_failure()
    run = replayer.original.run
    similar = [
        each
        for each in store.similar_runs(run.service, run.name, SIMILAR_RUNS)
        if each.trace_id != run.trace_id
    ]

    judge = Attributor(settings, store).untrained_context().judge

    def ask_judge(turn: Run, step: Step) -> str | None:
        return write_correction(turn, step, judge) if judge else None

    verdict = verdict_to_prove(store, run, settings)
    return Verifier(replayer, verdict, similar, trials, ask_judge=ask_judge, report=report)


def save(store: Store, replayer: Replayer, search: Bisector | Verifier) -> Verdict:
    """Stores the verdict as far as the search has come, with the replays that it names."""
    verdict = search.verdict()
    for replay in search.examples():
        replayer.keep(store, replay)
    store.save_verdict(verdict)
    return verdict
