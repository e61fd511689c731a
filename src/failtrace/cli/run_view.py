"""Stored runs in the terminal: a table of them, one run's steps, and a run's history."""

from collections.abc import Collection, Sequence
from datetime import datetime

import click

from failtrace.cli.output import note
from failtrace.cli.verdict_view import name_width, step_heading, terminal_width
from failtrace.core.run import Outcome, Run
from failtrace.core.store import HistoryEntry, RunSummary
from failtrace.core.text import one_line, printable
from failtrace.core.verdict import Verdict

_COLOURS = {Outcome.FAILED: "red", Outcome.PASSED: "green", Outcome.UNKNOWN: None}


def print_table(runs: Sequence[RunSummary]) -> None:
    width = max(5, *(len(_blame(run)) for run in runs))
    heading = f"{'TRACE':<12}  {'STARTED':<16}  {'OUTCOME':<7}  STEPS  {'BLAME':<{width}}  TASK"
    click.echo(click.style(heading, dim=True))
    room = max(20, terminal_width() - 50 - width)
    for run in runs:
        started = _minute(run.start_ns / 1e9) if run.start_ns else ""
        outcome = click.style(f"{run.outcome:<7}", fg=_COLOURS[run.outcome])
        task = _line(run.task or run.name, room)
        click.echo(
            f"{run.trace_id[:12]}  {started:<16}  {outcome}  {run.steps:>5}  {_blame(run):<{width}}  {task}"
        )


def print_run(run: Run, fields: dict[str, str | None], guilty: Collection[int | None]) -> None:
    """`fields` follow those that every run has. The `guilty` steps are pointed at."""
    click.echo(f"Run {run.trace_id}: {click.style(run.outcome, fg=_COLOURS[run.outcome], bold=True)}")
    symptom = run.symptom.text if run.symptom else None
    own = {"task": run.task, "answer": run.answer, "expected": run.expected, "symptom": symptom}
    for name, text in (own | fields).items():
        if text:
            click.echo(f"  {name:<8}  {_line(text, 400)}")
    click.echo()
    width = name_width(run)
    for step in run.steps:
        heading = ("> " if step.index in guilty else "  ") + step_heading(step, width)
        text = step.content
        if step.error and step.error not in text:
            text += f"\nerror: {step.error}"
        # Indented, so that no line of a trace can pass for one of ours.
        body = printable(text.strip()).replace("\n", "\n" + " " * len(heading))
        click.echo(click.style(heading + body, bold=step.index in guilty, fg="red" if step.error else None))


def print_history(history: Sequence[HistoryEntry]) -> None:
    click.echo(click.style("\nHistory", dim=True))
    for entry in history:
        click.echo(f"  {_minute(entry.created_at)}  {describe(entry)}{' (undone)' if entry.undone else ''}")


def describe(entry: HistoryEntry) -> str:
    text = ""
    if verdict := entry.verdict:
        text = f"verdict by {verdict.method}: {_place(verdict) if verdict.who else verdict.status}"
    elif label := entry.label:
        text = f"{label.source} label: " + "; ".join(f"{one.who}, step {one.when}" for one in label.causes)
    elif mark := entry.mark:
        parts = (mark.outcome, mark.expected and f"expected {mark.expected}", mark.reason)
        text = f"{'judge' if mark.by_judge else 'mark'}: " + ", ".join(filter(None, parts))
    return _line(text, terminal_width() - 30)


def print_exchanges(verdict: Verdict | None) -> None:
    if verdict is None or not verdict.exchanges:
        note("No judge was asked about this run.")
        return
    for number, exchange in enumerate(verdict.exchanges, 1):
        for title, text, tokens in (
            ("Prompt", exchange.prompt, exchange.usage.input_tokens),
            ("Reply", exchange.reply, exchange.usage.output_tokens),
        ):
            click.echo(click.style(f"\n{title} {number} ({tokens:,} tokens)", bold=True))
            click.echo("  " + printable(text).replace("\n", "\n  "))


def _blame(run: RunSummary) -> str:
    if run.who:
        return _place(run)
    return f"risk {run.risk:.0%}" if run.risk is not None else run.status or ""


def _place(blame: RunSummary | Verdict) -> str:
    first = blame.origin or blame
    turn = f" of {blame.origin.trace_id[:8]}" if blame.origin else ""
    return f"{_line(first.who or '', 17)}, step {first.when}{turn} ({blame.certainty})"


def _minute(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M}"


def _line(text: str, limit: int) -> str:
    return printable(one_line(text, limit))
