"""What `replay` prints for `--bisect`, `--verify` and `--check`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from failtrace.app.replay.loading import latest_proof
from failtrace.app.replay.proving import new_bisector, new_verifier, save
from failtrace.cli.output import note, print_json, warn
from failtrace.cli.replay_modes import plot_path, warn_of_stubs, write_plot
from failtrace.cli.verdict_view import print_verdict
from failtrace.core.errors import FailtraceError
from failtrace.core.plots import Bar, BarRow, bar_chart
from failtrace.core.replay import CallKind
from failtrace.core.store import Store
from failtrace.core.text import one_line, printable
from failtrace.core.verdict import Verdict
from failtrace.core.verification import Trial
from failtrace_attributor.replay.bisector import Bisector, Point
from failtrace_attributor.replay.fix_check import TRIALS, FixCheck
from failtrace_attributor.replay.replayer import Replayer
from failtrace_attributor.replay.verification import MOST_SUSPECTS, Verifier
from failtrace_attributor.scoring import Rate
from failtrace_attributor.settings import AttributionSettings

_BAR_WIDTH = 20
_WORTH_KEEPING = 15
"""Replays before an error. One that comes sooner is a matter of setup, such as a tool to stub."""
_PROGRESS_EVERY = 10
"""Replays between two lines of progress in a log. A terminal gets one line that is rewritten."""


def bisect(
    store: Store, replayer: Replayer, settings: AttributionSettings, plot: Path | None, as_json: bool
) -> None:
    plot = plot_path(plot, "bisect", replayer.original.run)
    bisector = new_bisector(store, replayer, settings)
    replays, calls = bisector.estimate()
    note(
        f"Searching {len(bisector.candidates)} calls. Expect about {replays} replays and {calls} model calls;"
        f" the limit is {replayer.rules.max_replays} replays. Ctrl-C keeps the results so far."
    )
    replayer.on_progress = _BisectProgress(bisector, replayer)
    with _keeping_results(store, replayer, bisector, as_json):
        bisector.search()
    points = bisector.points()
    if not as_json:
        click.echo("\nReplays that passed, when live from:")
        click.echo("\n".join(_curve_lines(bisector, points)))
    write_plot(plot, _curve_plot(bisector, points))
    note(f"The plot is in {plot}")


def verify(
    store: Store, replayer: Replayer, settings: AttributionSettings, trials: int, as_json: bool
) -> None:
    verifier = new_verifier(store, replayer, settings, trials, _report_trial)
    note(
        f"Correcting up to {MOST_SUSPECTS} suspects. A proof takes {2 * trials} replays or more, of up to"
        f" {_model_calls(replayer)} model calls each; the limit is {replayer.rules.max_replays} replays."
    )
    with _keeping_results(store, replayer, verifier, as_json):
        verifier.search()


def check(store: Store, replayer: Replayer, step: int | None, trials: int | None, as_json: bool) -> bool:
    """Whether the failure is fixed."""
    original = replayer.original
    checker = FixCheck(
        replayer, latest_proof(store, original.run), None if step is None else original.step(step)
    )
    note(f"Checking with {trials or TRIALS} replays of up to {_model_calls(replayer)} model calls each.")
    try:
        for number, replay in enumerate(checker.run(trials), 1):
            note(f"replay {number}: {'passed' if replayer.succeeded(replay) else 'failed'}")
    except KeyboardInterrupt:
        note(f"Interrupted: {checker.passed} of {len(checker.replays)} replays have passed.")
        raise
    example = min(checker.replays, key=replayer.succeeded)
    replayer.keep(store, example)
    warn_of_stubs(replayer)
    _warn_of_undecided(replayer)
    if tools := ",".join(checker.unchecked_tools):
        warn(f"an edit of the agents inside {tools} goes unseen unless that runs; add --live-tools {tools}")
    if as_json:
        control_passed, control_trials = checker.control
        print_json(
            {
                "trace_id": original.run.trace_id,
                "fixed": checker.is_fixed,
                "trials": len(checker.replays),
                "passed": checker.passed,
                "control_trials": control_trials,
                "control_passed": control_passed,
                "diverged": checker.divergence,
                "stubbed_tools": sorted(replayer.stubbed),
                "replay": example.run and example.run.trace_id,
            }
        )
        return checker.is_fixed
    headline = click.style(
        "Fixed" if checker.is_fixed else "Still fails", fg="green" if checker.is_fixed else "red", bold=True
    )
    click.echo(f"{headline}: {checker.passed} of {len(checker.replays)} replays passed")
    for label, text in (
        ("diverged", _divergence(checker, original.run.trace_id)),
        ("before", _control(checker)),
        ("answer", example.run and example.run.answer and one_line(example.run.answer, 100)),
        ("symptom", example.run and example.run.symptom and example.run.symptom.text),
        ("trace", example.run and example.run.trace_id),
    ):
        if text:
            click.echo(f"  {click.style(f'{label:<8}', dim=True)}  {printable(one_line(text, 500))}")
    return checker.is_fixed


@contextmanager
def _keeping_results(
    store: Store, replayer: Replayer, search: Bisector | Verifier, as_json: bool
) -> Iterator[None]:
    """Stores the verdict when the search ends, and also when Ctrl-C or an error cuts it short."""

    def conclude() -> None:
        verdict = save(store, replayer, search)
        note(f"{replayer.replays} replays made {replayer.model_calls} model calls.")
        _print(verdict, replayer, as_json)
        if not verdict.verified:
            _warn_of_undecided(replayer)

    try:
        yield
    except KeyboardInterrupt:
        if search.has_results:
            note("\nStopped early. These are the results so far.")
            conclude()
        raise
    except FailtraceError:
        if search.has_results and replayer.replays > _WORTH_KEEPING:
            save(store, replayer, search)
            note("Stopped early. The results so far are stored with the run's verdict.")
        raise
    conclude()


def _warn_of_undecided(replayer: Replayer) -> None:
    if runs := replayer.undecided:
        warn(
            f"{len(runs)} of the replays had no clear outcome and counted as failed; run.succeed() in"
            f" the program would settle it. One answered: {one_line(runs[-1].answer or '', 200)}"
        )


def _print(verdict: Verdict, replayer: Replayer, as_json: bool) -> None:
    if as_json:
        print_json(verdict.public())
    else:
        print_verdict(verdict, replayer.original.run)


class _BisectProgress:
    def __init__(self, bisector: Bisector, replayer: Replayer) -> None:
        self._bisector, self._replayer, self._shown = bisector, replayer, 0

    def __call__(self) -> None:
        replays, (candidate, chance) = self._replayer.replays, self._bisector.likeliest()
        line = f"{replays} replays, {self._replayer.model_calls} model calls; "
        has_passed = any(point.passed for point in self._bisector.points())
        line += (
            f"likeliest: {self._bisector.name(candidate)} ({chance:.0%})"
            if has_passed
            else "none has passed yet"
        )
        if sys.stderr.isatty():
            click.echo(f"{line}\x1b[K\r", nl=False, err=True)
        elif replays >= self._shown + _PROGRESS_EVERY:
            self._shown = replays
            note(line)


def _label(bisector: Bisector, point: Point) -> str:
    if point.candidate is None:
        return "nothing"
    return f"{bisector.name(point.candidate)}, {printable(one_line(point.candidate.steps[0].agent, 24))}"


def _curve_lines(bisector: Bisector, points: list[Point]) -> Iterator[str]:
    width = max((len(_label(bisector, point)) for point in points), default=0)
    for point in points:
        bar = "#" * round(_BAR_WIDTH * point.passed / point.trials)
        line = (
            f"{_label(bisector, point):<{width}}  {bar:.<{_BAR_WIDTH}}  {point.passed:>2} of {point.trials}"
        )
        yield click.style(f"> {line}", fg="red", bold=True) if point.is_proven else f"  {line}"


def _curve_plot(bisector: Bisector, points: list[Point]) -> str:
    rows = []
    for point in points:
        rate = Rate.of(trial < point.passed for trial in range(point.trials))
        label = f"{'> ' * point.is_proven}{_label(bisector, point)}: {point.passed}/{point.trials}"
        rows.append(BarRow(label, [Bar(round(100 * rate.value), 100 * rate.low, 100 * rate.high)]))
    title = "Replays that passed when live from each step, with 95% intervals"
    return bar_chart(title, rows, maximum=100, unit="%")


def _report_trial(trial: Trial) -> None:
    said = "" if trial.correction is None else f" `{one_line(trial.correction, 60)}`"
    result = f"succeeds {trial.flipped} of {trial.trials}" if trial.trials else "not replayed"
    if trial.trials and trial.control_trials:
        result += f", unchanged {trial.control_flipped} of {trial.control_trials}"
    note(f"step {trial.when}, {trial.source}{said}: {result}" + (f"; {trial.note}" if trial.note else ""))


def _model_calls(replayer: Replayer) -> int:
    return sum(call.kind is CallKind.MODEL for call in replayer.original.calls.values())


def _divergence(checker: FixCheck, trace_id: str) -> str:
    if edit := checker.divergence:
        turn = f" of {edit.trace_id[:12]}" if edit.trace_id not in (None, trace_id) and edit.trace_id else ""
        return edit.what if edit.when is None else f"step {edit.when}{turn}, {edit.what}"
    advice = (
        ""
        if checker.is_fixed or checker.is_live
        else " To go live anyway, as for an edited tool, add --step N."
    )
    return f"nowhere: dates and ids aside, every call is as recorded.{advice}"


def _control(checker: FixCheck) -> str | None:
    passed, trials = checker.control
    if trials:
        return f"unchanged, the program passed {passed} of {trials} replays from there"
    if checker.is_live and checker.passed:
        return "not measured; --bisect, before the edit, shows how often the program passes by luck"
    return None
