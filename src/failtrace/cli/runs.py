"""`list`, `show` and `mark`: the stored runs."""

from datetime import datetime
from typing import Any

import click

from failtrace.cli.options import db_option, json_option
from failtrace.cli.output import note, print_json, warn
from failtrace.cli.verdict_view import name_width, print_verdict, step_heading, terminal_width
from failtrace.core.records import to_json
from failtrace.core.run import Mark, Outcome, Run
from failtrace.core.store import RunQuery, RunSummary
from failtrace.core.text import one_line, printable
from failtrace.core.verdict import Verdict

_COLOURS = {Outcome.FAILED: "red", Outcome.PASSED: "green", Outcome.UNKNOWN: None}


@click.command("list")
@click.option("--failed", is_flag=True, help="Only failed runs.")
@click.option("--service", metavar="NAME", help="Only runs of this service.")
@click.option("--limit", type=click.IntRange(min=0), metavar="N", help="Only the newest N runs.")
@db_option
@json_option
def list_runs(failed: bool, service: str | None, limit: int | None, db: str, as_json: bool) -> None:
    """List the stored runs, newest first.

    The table leaves out replays, which `failtrace show` names for each run. --json has them all.
    """
    from failtrace_collector.client.connect import connect

    outcome, replays = Outcome.FAILED if failed else None, None if as_json else False
    with connect(db) as store:
        runs = store.summaries(RunQuery(outcome=outcome, service=service, replays=replays, limit=limit))
    if as_json:
        print_json([_item(summary) for summary in runs])
    elif runs:
        click.echo(
            click.style(
                f"{'TRACE':<12}  {'STARTED':<16}  {'OUTCOME':<7}  STEPS  {'BLAME':<26}  TASK", dim=True
            )
        )
        click.echo("\n".join(map(_row, runs)))
    elif failed or service or limit == 0:
        note("No run matches.")
    else:
        note("No runs yet. Trace a program with: failtrace run -- python app.py")


@click.command()
@click.argument("trace_id")
@click.option("--prompts", is_flag=True, help="Also print what the judge was asked, and its replies.")
@db_option
@json_option
def show(trace_id: str, prompts: bool, db: str, as_json: bool) -> None:
    """Print a run's steps and its current verdict.

    TRACE_ID may be a unique prefix, or `last`.
    """
    from failtrace_collector.client.connect import connect

    with connect(db) as store:
        run = store.run(store.resolve(trace_id))
        summary, verdict = store.summary(run.trace_id), store.verdict(run.trace_id)
        replays = [] if as_json else store.summaries(RunQuery(replay_of=run.trace_id))
    if as_json:
        print_json(_details(summary, run, verdict, prompts))
        return
    _print_run(run, verdict, replays)
    if verdict:
        click.echo()
        print_verdict(verdict, run)
    else:
        for gap in run.gaps:
            warn(gap.text)
        if run.outcome is Outcome.FAILED:
            note(f"No verdict yet. Get one with: failtrace attribute {run.trace_id[:12]}")
    if prompts:
        _print_exchanges(verdict)


@click.command()
@click.argument("trace_id")
@click.option("--failed", is_flag=True, help="The run failed.")
@click.option("--passed", is_flag=True, help="The run passed. This withdraws its blame.")
@click.option("--expected", metavar="TEXT", help="The answer that the run should have given.")
@click.option("--reason", metavar="TEXT", help="What is wrong with the run.")
@db_option
@json_option
def mark(
    trace_id: str,
    failed: bool,
    passed: bool,
    expected: str | None,
    reason: str | None,
    db: str,
    as_json: bool,
) -> None:
    """Say that a run failed or passed. Your word outranks every other rule.

    With --expected alone, the run's answer is compared with it.
    """
    from failtrace_collector.client.connect import connect

    if (failed and passed) or not (failed or passed or expected):
        raise click.UsageError("give one of --failed and --passed")
    outcome = Outcome.FAILED if failed else Outcome.PASSED if passed else Outcome.UNKNOWN
    with connect(db) as store:
        run_id = store.resolve(trace_id)
        store.mark(run_id, Mark(outcome, expected, reason))
        summary = store.summary(run_id)
    if as_json:
        print_json(_item(summary))
        return
    click.echo(f"{summary.trace_id} {summary.outcome}")
    if summary.outcome is Outcome.FAILED:
        note(f"See who is to blame with: failtrace attribute {summary.trace_id[:12]}")


def _item(summary: RunSummary) -> dict[str, Any]:
    fields = ("trace_id", "trace_ids", "outcome", "spans", "steps", "agents", "who", "when")
    return {field: getattr(summary, field) for field in fields}


def _details(summary: RunSummary, run: Run, verdict: Verdict | None, prompts: bool) -> dict[str, Any]:
    step_fields = ("index", "agent", "kind", "content", "span_id", "error")
    details = {
        **_item(summary),
        "task": run.task,
        "answer": run.answer,
        "expected": run.expected,
        "symptom": run.symptom,
        "warnings": [gap.text for gap in run.gaps],
        "replay_of": run.replay_of,
        "history": [{field: getattr(step, field) for field in step_fields} for step in run.steps],
        "verdict": verdict and verdict.public(),
    }
    if prompts:
        details["exchanges"] = to_json(verdict.exchanges) if verdict else []
    return details


def _row(run: RunSummary) -> str:
    started = f"{datetime.fromtimestamp(run.start_ns / 1e9):%Y-%m-%d %H:%M}" if run.start_ns else ""
    blame = f"{printable(one_line(run.who, 17))}, step {run.when}" if run.who else run.status or ""
    outcome = click.style(f"{run.outcome:<7}", fg=_COLOURS[run.outcome])
    task = printable(one_line(run.task or run.name, max(20, terminal_width() - 76)))
    return f"{run.trace_id[:12]}  {started:<16}  {outcome}  {run.steps:>5}  {blame:<26}  {task}"


def _print_run(run: Run, verdict: Verdict | None, replays: list[RunSummary]) -> None:
    click.echo(f"Run {run.trace_id}: {click.style(run.outcome, fg=_COLOURS[run.outcome], bold=True)}")
    symptom = run.symptom.text if run.symptom else None
    for label, text in (
        ("task", run.task),
        ("answer", run.answer),
        ("expected", run.expected),
        ("symptom", symptom),
        ("replays", ", ".join(f"{replay.trace_id[:12]} {replay.outcome}" for replay in replays)),
        ("original", run.replay_of),
    ):
        if text:
            click.echo(f"  {label:<8}  {printable(one_line(text, 400))}")
    click.echo()
    width = name_width(run)
    for step in run.steps:
        guilty = verdict is not None and verdict.when == step.index
        heading = ("> " if guilty else "  ") + step_heading(step, width)
        text = (
            step.content
            if not step.error or step.error in step.content
            else f"{step.content}\nerror: {step.error}"
        )
        # Indented, so that no line of a trace can pass for one of ours.
        body = printable(text.strip()).replace("\n", "\n" + " " * len(heading))
        click.echo(click.style(heading + body, bold=guilty, fg="red" if step.error else None))


def _print_exchanges(verdict: Verdict | None) -> None:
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
