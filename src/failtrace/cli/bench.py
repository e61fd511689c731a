"""`failtrace bench`."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import click
from click.core import ParameterSource

from failtrace.cli.options import (
    db_option,
    encoder_option,
    json_option,
    judge_options,
    setting,
    trained_option,
    voters_option,
)
from failtrace.cli.output import note, print_json, warn
from failtrace.core.errors import NotFound
from failtrace.core.text import printable
from failtrace_attributor.judge.settings import JudgeSettings
from failtrace_attributor.registry import METHOD_NAMES


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(path_type=Path))
@setting(
    "--method",
    "methods",
    type=click.Choice(METHOD_NAMES),
    metavar="NAME",
    multiple=True,
    help=f"Repeat it to compare several: {', '.join(METHOD_NAMES)}. By default backtrack, and with a judge"
    " also llm.",
)
@click.option(
    "--expected-answer",
    type=click.Choice(["shown", "hidden", "both"]),
    default="shown",
    show_default=True,
    help="Whether methods are told the right answer to the task.",
)
@click.option(
    "--within",
    type=click.IntRange(min=1),
    metavar="K",
    multiple=True,
    default=(1, 3),
    show_default=True,
    help="Also score steps that are at most K from the label.",
)
@click.option("--substring", is_flag=True, help="Add the Who&When reference's looser substring score.")
@click.option(
    "--output",
    "out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write cases.jsonl, results.md and results.svg here, and resume from what is there.",
)
@click.option(
    "--folds",
    type=click.IntRange(min=2),
    metavar="K",
    help="Cross-validate embedding, ensemble and auto by question, in place of using a saved model.",
)
@encoder_option
@trained_option
@voters_option("The methods that ensemble asks; `recorded` stands for all in --replies.")
@click.option(
    "--replies",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Recorded judge replies, as further voters: JSON lines with case, method, model and reply.",
)
@judge_options
@db_option
@json_option
def bench(
    paths: tuple[Path, ...],
    methods: tuple[str, ...],
    expected_answer: str,
    within: tuple[int, ...],
    substring: bool,
    out: Path | None,
    folds: int | None,
    encoder: str | None,
    trained: Path | None,
    voters: tuple[str, ...],
    replies: Path | None,
    judge: JudgeSettings | None,
    db: str,
    as_json: bool,
) -> None:
    """Score methods on labelled runs, beside the baselines.

    PATH is a labelled log in the Who&When shape, an OTLP file with NAME.expected.json beside it, or a
    folder of them. Each folder is scored as a set. With no PATH, the labelled runs in the database are
    scored. A judge's replies are cached, so a stopped benchmark resumes. The day's budget applies only if
    you set it.
    """
    from failtrace.app.labelled import file_sets, stored_cases
    from failtrace.app.training import choose_encoder
    from failtrace_attributor.scoring.bench import Bench, BenchPlan
    from failtrace_attributor.scoring.tables import markdown
    from failtrace_collector.client.connect import connect

    judge = without_default_day_budget(judge)
    learner = ("ensemble",) if replies else ("embedding",) if folds else ()
    methods = methods or learner or (("backtrack", "llm") if judge else ("backtrack",))
    encoder = choose_encoder(encoder, warn) if folds else None
    modes = ("shown", "hidden") if expected_answer == "both" else (expected_answer,)
    plan = BenchPlan(methods, judge, modes, within, substring, out, voters, replies, trained, folds, encoder)
    with ExitStack() as stack:
        store = stack.enter_context(connect(db)) if plan.needs_store or not paths else None
        sets = {"labelled runs": stored_cases(store)} if store and not paths else file_sets(paths, warn)
        if not any(sets.values()):
            raise NotFound(
                "the database holds no labelled run; add some with `failtrace label`, or give a PATH"
            )
        scored = Bench(plan, store, show_progress, warn).run(sets)
    if as_json:
        print_json({"scorer": "exact match", "sets": scored})
    else:
        click.echo(markdown(scored), nl=False)
    if out:
        note(f"Wrote cases.jsonl, results.md and results.svg to {out}")


def without_default_day_budget(judge: JudgeSettings | None) -> JudgeSettings | None:
    """That default guards a daemon against a storm of failures; here the user chose the runs."""
    unset = click.get_current_context().get_parameter_source("day_budget") is ParameterSource.DEFAULT
    return replace(judge, day_budget=None) if judge and unset else judge


def show_progress(title: str, done: int, total: int) -> None:
    """One line that is redrawn in a terminal, and a line for each quarter in a log."""
    line = f"{title} {done}/{total}"
    if sys.stderr.isatty():
        click.echo(f"\r{printable(line)}", err=True, nl=done == total)
    elif 4 * done // total > 4 * (done - 1) // total:
        note(line)
