"""What each mode of `replay` prints."""

from dataclasses import asdict
from pathlib import Path

import click

from failtrace.app.replay.revision import verify_stored
from failtrace.cli.output import note, print_json, warn
from failtrace.cli.verdict_view import print_verdict
from failtrace.core.errors import FailtraceError
from failtrace.core.replay import Action
from failtrace.core.run import Outcome, Run
from failtrace.core.store import Store
from failtrace.core.text import one_line, printable
from failtrace.core.verification import Trial
from failtrace_attributor.replay import injection
from failtrace_attributor.replay import sensitivity as sensitivities
from failtrace_attributor.replay.replayer import Replayer, first_difference

_COLOURS = {Outcome.PASSED: "green", Outcome.FAILED: "red", Outcome.UNKNOWN: None}


def once(store: Store, replayer: Replayer, step: int | None, text: str | None, as_json: bool) -> None:
    original, change = replayer.original, None
    if step is not None:
        change = original.change(
            original.step(step), Action.LIVE if text is None else Action.REPLACE, text or ""
        )
    replay = replayer.replay(change)
    run, result = replay.run, replay.result
    if run is None:
        raise FailtraceError(str(replay.problem))
    replayer.keep(store, [replay])
    if replay.problem:
        warn(replay.problem)
    if change is None:
        _warn_of_drift(original.run, run)
    click.echo()  # The program's last line may be unfinished.
    if as_json:
        counts = {"replayed_calls": result.replayed_calls, "live_calls": result.live_calls}
        print_json({"trace_id": run.trace_id, "outcome": run.outcome, **counts}, indent=None)
        return
    outcome = click.style(run.outcome, fg=_COLOURS[run.outcome], bold=True)
    click.echo(f"Replay: {outcome} (the original: {original.run.outcome})")
    for label, value in (
        ("answer", run.answer),
        ("symptom", run.symptom and run.symptom.text),
        ("calls", f"{result.replayed_calls} from the recording, {result.live_calls} live"),
        ("trace", run.trace_id),
    ):
        if value:
            click.echo(f"  {click.style(f'{label:<8}', dim=True)}  {printable(one_line(value))}")


def _warn_of_drift(original: Run, replay: Run) -> None:
    if difference := first_difference(original, replay):
        old, new = (f"`{one_line(step.content, 120)}`" if step else "nothing" for step in difference)
        number = next(step.index for step in difference if step)
        warn(f"the program has drifted from the recording: step {number} reads {new} where it read {old}")


def verify(store: Store, replayer: Replayer, trials: int, as_json: bool) -> None:
    verdict = verify_stored(store, replayer, trials, report_trial)
    assert verdict.verification
    if not verdict.verified:
        unfinished = (trial.note for trial in verdict.verification.tried if not trial.trials)
        if reason := next(unfinished, None):
            warn(f"not every correction could be replayed: {reason}")
    note("")
    if as_json:
        print_json(verdict.public())
    else:
        print_verdict(verdict, replayer.original.run)


def report_trial(trial: Trial) -> None:
    said = "" if trial.correction is None else f" `{one_line(trial.correction, 60)}`"
    result = f"succeeds {trial.flipped} of {trial.trials}" if trial.trials else "not replayed"
    if trial.trials and trial.control_trials:
        result += f", unchanged {trial.control_flipped} of {trial.control_trials}"
    note(f"step {trial.when}, {trial.source}{said}: {result}" + (f"; {trial.note}" if trial.note else ""))


def sensitivity(replayer: Replayer, trials: int, plot: Path | None, as_json: bool) -> None:
    run = replayer.original.run
    plot = plot or Path(f"sensitivity-{run.trace_id[:12]}.svg")
    if not plot.absolute().parent.is_dir():
        raise FailtraceError(f"cannot write {plot}: its folder does not exist")
    note(f"Replaying up to {len(run.agents) * len(sensitivities.COLUMNS) * trials} times.")
    rows = sensitivities.measure(replayer, trials, warn)
    if as_json:
        agents = [{"agent": row.agent, "dependence": row.dependence, **row.effects} for row in rows]
        print_json({"trace_id": run.trace_id, "agents": agents, "plot": str(plot)})
    else:
        table = [["agent", *sensitivities.COLUMNS, "dependence"]]
        for row in rows:
            counts = [
                f"{each.changed}/{each.trials}" if each.trials else "-" for each in row.effects.values()
            ]
            table.append([row.agent, *counts, "-" if row.dependence is None else f"{row.dependence:.0%}"])
        _print_table(table)
    try:
        plot.write_text(sensitivities.plot(rows), encoding="utf-8")
    except OSError as error:
        raise FailtraceError(f"cannot write {plot}: {error.strerror}") from None
    note(f"\nA count is of the replays whose outcome changed. The plot is in {plot}")


def inject(store: Store, replayer: Replayer, count: int, as_json: bool) -> None:
    run, tried = replayer.original.run, []
    if run.outcome is Outcome.UNKNOWN:
        warn("nobody has said that this run passed; its answer is taken to be the right one")
    for each in injection.inject(store, replayer, count):
        tried.append(each)
        note(f"step {each.when}, {each.kind}: {each.outcome or 'not finished'}")
    kept = [each for each in tried if each.trace_id]
    problems = [each.problem for each in tried if each.problem]
    if len(problems) == len(tried):
        raise FailtraceError(f"no fault could be replayed: {problems[0]}")
    if problems:
        warn(f"{len(problems)} replays could not finish. The first: {problems[0]}")
    if as_json:
        print_json({"trace_id": run.trace_id, "kept": len(kept), "faults": [asdict(each) for each in tried]})
    elif kept:
        rows = [[str(each.trace_id)[:12], each.who, str(each.when), each.kind, each.content] for each in kept]
        _print_table([["trace", "agent", "step", "fault", "content"], *rows])
    advice = "; learn from them with: failtrace train" if kept else ""
    note(f"\n{len(kept)} of {len(tried)} faults made the run fail, and are stored with their labels{advice}")


def _print_table(rows: list[list[str]]) -> None:
    cells = [[printable(one_line(cell, 50)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        click.echo(click.style(line.rstrip(), bold=number == 0))
