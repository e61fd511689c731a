"""What `replay` prints for one replay, `--sensitivity` and `--inject`."""

from dataclasses import asdict
from pathlib import Path

import click

from failtrace.cli.output import note, print_json, warn
from failtrace.core.errors import FailtraceError
from failtrace.core.replay import Action, stubs_used
from failtrace.core.run import Outcome, Run
from failtrace.core.store import Store
from failtrace.core.text import one_line, printable
from failtrace_attributor.replay import injection
from failtrace_attributor.replay import sensitivity as sensitivities
from failtrace_attributor.replay.replayer import Replayer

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
    replayer.keep(store, replay)
    warn_of_stubs(replayer)
    for _, edit in result.edits[:1]:
        warn(f"the program has changed at {edit}")
    if replay.problem:
        warn(replay.problem)
    if change is None:
        _warn_of_drift(replayer, run)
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


def _warn_of_drift(replayer: Replayer, replay: Run) -> None:
    if difference := replayer.first_difference(replay):
        old, new = (f"`{one_line(step.content, 120)}`" if step else "nothing" for step in difference)
        number = next(step.index for step in difference if step)
        warn(f"the program has drifted from the recording: step {number} reads {new} where it read {old}")


def plot_path(given: Path | None, mode: str, run: Run) -> Path:
    """Checked before any replay is paid for."""
    path = given or Path(f"{mode}-{run.trace_id[:12]}.svg")
    if not path.absolute().parent.is_dir():
        raise FailtraceError(f"cannot write {path}: its folder does not exist")
    return path


def write_plot(path: Path, svg: str) -> None:
    try:
        path.write_text(svg, encoding="utf-8")
    except OSError as error:
        raise FailtraceError(f"cannot write {path}: {error.strerror}") from None


def warn_of_stubs(replayer: Replayer) -> None:
    if replayer.stubbed:
        warn(stubs_used(sorted(replayer.stubbed)))


def sensitivity(replayer: Replayer, trials: int, plot: Path | None, as_json: bool) -> None:
    run = replayer.original.run
    plot = plot_path(plot, "sensitivity", run)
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
        print_table(table)
    write_plot(plot, sensitivities.plot(rows))
    warn_of_stubs(replayer)
    note(f"\nA count is of the replays whose outcome changed. The plot is in {plot}")


def inject(store: Store, replayer: Replayer, count: int, as_json: bool) -> None:
    run, tried = replayer.original.run, []
    if run.outcome is Outcome.UNKNOWN:
        warn("nobody has said that this run passed; its answer is taken to be the right one")
    note(f"Replaying up to {count + 1} times.")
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
        print_table([["trace", "agent", "step", "fault", "content"], *rows])
    advice = "; learn from them with: failtrace train" if kept else ""
    note(f"\n{len(kept)} of {len(tried)} faults made the run fail, and are stored with their labels{advice}")


def print_table(rows: list[list[str]]) -> None:
    cells = [[printable(one_line(cell, 50)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for number, row in enumerate(cells):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        click.echo(click.style(line.rstrip(), bold=number == 0))
