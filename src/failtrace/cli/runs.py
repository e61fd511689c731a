"""`list`, `show` and `mark`: the stored runs."""

from typing import Any

import click

from failtrace.cli import run_view
from failtrace.cli.options import db_option, json_option
from failtrace.cli.output import note, print_json, warn
from failtrace.cli.verdict_view import print_verdict, stored_origin_turn
from failtrace.core.errors import BadInput, NotFound
from failtrace.core.records import to_json
from failtrace.core.run import Mark, Outcome, Run
from failtrace.core.store import Review, RunQuery, RunSummary, Store, undoable
from failtrace.core.text import one_line

_service_option = click.option(
    "--service", metavar="NAME", help="The conversation's service, if several use that id."
)


def _metadata(_: click.Context, __: click.Parameter, conditions: tuple[str, ...]) -> dict[str, str]:
    found: dict[str, str] = {}
    for condition in conditions:
        key, equals, value = condition.partition("=")
        if not (key and equals):
            raise click.BadParameter(f"{condition!r} is not KEY=VALUE")
        if key == "tags" and key in found:
            value = f"{found[key]},{value}"
        elif found.get(key, value) != value:
            raise click.BadParameter(f"a run has only one value for {key!r}")
        found[key] = value
    return found


@click.command("list")
@click.option("--failed", is_flag=True, help="Only failed runs.")
@click.option("--by-risk", is_flag=True, help="Only runs of unknown outcome, the likeliest failures first.")
@click.option("--service", metavar="NAME", help="Only runs of this service.")
@click.option("--conversation", metavar="ID", help="Only the turns of this conversation.")
@click.option(
    "--where",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_metadata,
    help="Only runs with this metadata. tags=NAME asks for a tag. May be repeated.",
)
@click.option("--limit", type=click.IntRange(min=0), metavar="N", help="Only the first N runs.")
@db_option
@json_option
def list_runs(
    failed: bool,
    by_risk: bool,
    service: str | None,
    conversation: str | None,
    where: dict[str, str],
    limit: int | None,
    db: str,
    as_json: bool,
) -> None:
    """List the stored runs, newest first.

    The table leaves out replays, which `failtrace show` names for each run. --json has them all.
    """
    from failtrace_collector.client.connect import connect

    if failed and by_risk:
        raise click.UsageError("give either --failed or --by-risk")
    query = RunQuery(
        outcome=Outcome.FAILED if failed else Outcome.UNKNOWN if by_risk else None,
        service=service,
        conversation=conversation,
        metadata=where,
        replays=None if as_json else False,
        by_risk=by_risk,
        limit=limit,
    )
    with connect(db) as store:
        runs = store.summaries(query)
    if as_json:
        print_json([_item(summary) for summary in runs])
    elif runs:
        run_view.print_table(runs)
    elif failed or by_risk or service or conversation or where or limit == 0:
        note("No run matches.")
    else:
        note("No runs yet. Trace a program with: failtrace run -- python app.py")
    if by_risk and runs and runs[0].risk is None:
        note("No run has a risk yet. `failtrace train` learns it from outcomes, and `serve` applies it.")


@click.command()
@click.argument("trace_id", required=False)
@click.option("--conversation", metavar="ID", help="Print every turn of this conversation, oldest first.")
@_service_option
@click.option("--prompts", is_flag=True, help="Also print what the judge was asked, and its replies.")
@db_option
@json_option
def show(
    trace_id: str | None, conversation: str | None, service: str | None, prompts: bool, db: str, as_json: bool
) -> None:
    """Print a run's steps, the verdict that stands on it, and its history.

    TRACE_ID may be a unique prefix, or `last`.
    """
    from failtrace_collector.client.connect import connect

    _check_one_of(trace_id, conversation)
    with connect(db) as store:
        if conversation:
            turns = _turns(store, conversation, service)
            reviews = [store.review(turn.trace_id) for turn in turns]
        else:
            reviews = [store.review(store.resolve(trace_id or ""))]
            summary = reviews[0].summary
            is_turn = summary.conversation and not summary.replay_of
            turns = _turns(store, summary.conversation or "", summary.service) if is_turn else []
        if as_json:
            details = [_details(review, prompts) for review in reviews]
            print_json(details if conversation else details[0])
            return
        replays = [store.summaries(RunQuery(replay_of=review.run.trace_id)) for review in reviews]
        origin_turns = [stored_origin_turn(store, review.verdict) for review in reviews]
    for number, review in enumerate(reviews):
        if number:
            click.echo()
        _print_review(review, turns, replays[number], origin_turns[number], prompts)


@click.command()
@click.argument("trace_id", required=False)
@click.option("--conversation", metavar="ID", help="Mark the latest turn of this conversation.")
@_service_option
@click.option("--failed", is_flag=True, help="The run failed.")
@click.option("--passed", is_flag=True, help="The run passed. This withdraws its blame.")
@click.option("--expected", metavar="TEXT", help="The answer that the run should have given.")
@click.option("--reason", metavar="TEXT", help="What is wrong with the run.")
@click.option("--undo", is_flag=True, help="Take back the run's latest mark or label.")
@db_option
@json_option
def mark(
    trace_id: str | None,
    conversation: str | None,
    service: str | None,
    failed: bool,
    passed: bool,
    expected: str | None,
    reason: str | None,
    undo: bool,
    db: str,
    as_json: bool,
) -> None:
    """Say that a run failed or passed. Your word outranks every other rule.

    With --expected alone, the run's answer is compared with it.
    """
    from failtrace_collector.client.connect import connect

    _check_one_of(trace_id, conversation)
    if undo and (failed or passed or expected is not None or reason):
        raise click.UsageError("--undo takes no outcome, answer or reason")
    if (failed and passed) or not (failed or passed or expected or undo):
        raise click.UsageError("give one of --failed and --passed")
    outcome = Outcome.FAILED if failed else Outcome.PASSED if passed else Outcome.UNKNOWN
    with connect(db) as store:
        run_id = (
            _turns(store, conversation, service)[-1].trace_id
            if conversation
            else store.resolve(trace_id or "")
        )
        if undo:
            entry = undoable(store.history(run_id))
            store.undo(run_id, entry.created_at if entry else None)
            note(f"Undid the {run_view.describe(entry)}" if entry else "Undone.")
        else:
            store.mark(run_id, Mark(outcome, expected, reason))
        summary = store.summary(run_id)
    if as_json:
        print_json(_item(summary))
        return
    click.echo(f"{summary.trace_id} {summary.outcome}")
    if summary.outcome is Outcome.FAILED:
        command = "show" if summary.who and summary.status != "pending" else "attribute"
        note(f"See who is to blame with: failtrace {command} {summary.trace_id[:12]}")


def _check_one_of(trace_id: str | None, conversation: str | None) -> None:
    if bool(trace_id) == bool(conversation):
        raise click.UsageError("give either TRACE_ID or --conversation")


def _turns(store: Store, conversation: str, service: str | None) -> list[RunSummary]:
    """Oldest first."""
    turns = store.summaries(RunQuery(service=service, conversation=conversation, replays=False))
    name = repr(one_line(conversation, 80))
    if not turns:
        raise NotFound(f"no stored run is a turn of the conversation {name}")
    if len(services := {turn.service for turn in turns}) > 1:
        names = one_line(", ".join(sorted(services)))
        raise BadInput(f"several services have a conversation {name}: {names}; choose one with --service")
    return turns[::-1]


def _item(summary: RunSummary) -> dict[str, Any]:
    fields = ("trace_id", "trace_ids", "outcome", "spans", "steps", "agents", "who", "when", "certainty")
    return {field: getattr(summary, field) for field in (*fields, "conversation", "metadata", "risk")}


def _details(review: Review, prompts: bool) -> dict[str, Any]:
    run, verdict = review.run, review.verdict
    step_fields = ("index", "agent", "kind", "content", "span_id", "error")
    details = {
        **_item(review.summary),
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
        details["exchanges"] = to_json(review.latest.exchanges) if review.latest else []
    return details


def _print_review(
    review: Review, turns: list[RunSummary], replays: list[RunSummary], origin_turn: Run | None, prompts: bool
) -> None:
    run, verdict, risk = review.run, review.verdict, review.summary.risk
    numbers = {turn.trace_id: number for number, turn in enumerate(turns, 1)}
    began_here = {
        turn.trace_id: turn.origin.when
        for turn in turns
        if turn.origin and turn.origin.trace_id == run.trace_id
    }
    number = numbers.get(run.trace_id)
    fields = {
        "turn": f"{number} of {len(turns)} in the conversation {run.conversation}" if number else None,
        "blame": "; ".join(
            f"step {when} began the failure of turn {numbers[later]} ({later[:12]})"
            for later, when in began_here.items()
        ),
        "metadata": ", ".join(f"{key}={value}" for key, value in run.metadata.items()),
        "risk": None if risk is None else f"{risk:.0%}",
        "replays": ", ".join(f"{replay.trace_id[:12]} {replay.outcome}" for replay in replays),
        "original": run.replay_of,
    }
    run_view.print_run(run, fields, {verdict.when if verdict else None, *began_here.values()})
    if verdict:
        click.echo()
        print_verdict(verdict, run, origin_turn=origin_turn)
    else:
        for gap in run.gaps:
            warn(gap.text)
        if run.outcome is Outcome.FAILED:
            note(f"No verdict yet. Get one with: failtrace attribute {run.trace_id[:12]}")
    if len(review.history) > 1 or any(entry.verdict is None for entry in review.history):
        run_view.print_history(review.history)
    if prompts:
        run_view.print_exchanges(review.latest)
