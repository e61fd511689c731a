"""`label` and `train`: a model of the user's own system."""

from dataclasses import asdict
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from failtrace.cli.bench import show_progress, without_default_day_budget
from failtrace.cli.options import db_option, encoder_option, json_option, judge_options, voters_option
from failtrace.cli.output import note, print_json, warn
from failtrace.core.errors import NotFound
from failtrace.core.text import one_line, printable
from failtrace.core.verdict import Category
from failtrace_attributor.judge.settings import JudgeSettings
from failtrace_attributor.registry import JUDGE_METHODS

if TYPE_CHECKING:
    from failtrace.app.training import Trained
    from failtrace_attributor.risk.training import Validation

_FOLDS = 5


@click.command()
@click.argument("trace_id")
@click.option(
    "--step",
    "--when",
    "steps",
    type=int,
    metavar="N",
    multiple=True,
    help="The step that caused the failure. Repeat it for further causes, the decisive one first.",
)
@click.option("--who", metavar="AGENT", multiple=True, help="Who is to blame. By default, the step's agent.")
@click.option("--why", metavar="TEXT", multiple=True, help="What the agent did wrong.")
@click.option(
    "--category",
    type=click.Choice([category.value for category in Category]),
    metavar="NAME",
    multiple=True,
    help=f"The kind of fault: {', '.join(Category)}.",
)
@click.option("--confirm", is_flag=True, help="Take the run's current verdict as its label.")
@db_option
@json_option
def label(
    trace_id: str,
    steps: tuple[int, ...],
    who: tuple[str, ...],
    why: tuple[str, ...],
    category: tuple[str, ...],
    confirm: bool,
    db: str,
    as_json: bool,
) -> None:
    """Record who really made a run fail, when and why.

    TRACE_ID may be a unique prefix, or `last`. The label replaces any earlier one, and marks the run as
    failed. With several --step, give --who, --why and --category once for each or not at all. With no
    option, the run's label is printed.
    """
    from failtrace.core import labelling
    from failtrace.core.label import Label
    from failtrace_collector.client.connect import connect

    if confirm and steps:
        raise click.UsageError("give either --step or --confirm")
    for flag, values in (("--who", who), ("--why", why), ("--category", category)):
        if values and len(values) != len(steps):
            raise click.UsageError(f"give {flag} once for each --step")
    if len(set(steps)) < len(steps):
        raise click.UsageError("give each --step once")
    with connect(db) as store:
        review = store.review(store.resolve(trace_id))
        run = review.run
        causes = [labelling.cause_at(run, *given) for given in zip_longest(steps, who, why, category)]
        if confirm:
            causes = list(labelling.standing_causes(review))
        if causes:
            store.save_label(run.trace_id, Label(tuple(causes)))
        current = store.label(run.trace_id)
    if current is None:
        raise NotFound(f"the run has no label; give one with: failtrace label {run.trace_id[:12]} --step N")
    for cause in causes:
        if (speaker := run.step(cause.when).agent) != cause.who:
            warn(f"step {cause.when} is {speaker}'s, not {cause.who}'s; the label is stored as given")
    if as_json:
        print_json({"trace_id": run.trace_id, "source": current.source, "causes": current.causes})
        return
    for cause in current.causes:
        reason = f": {one_line(cause.why, 400)}" if cause.why else ""
        click.echo(printable(f"{run.trace_id[:12]}  {one_line(cause.who, 60)}, step {cause.when}{reason}"))
    if causes:
        note("Learn from your labels with: failtrace train")


@click.command()
@click.argument("paths", nargs=-1, metavar="[PATH]...", type=click.Path(path_type=Path))
@click.option(
    "--service", metavar="NAME", help="Only this service. Logs that name none are taken for its own."
)
@click.option(
    "--output",
    metavar="FILE",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the model to this file, for --trained, and not to the database.",
)
@encoder_option
@voters_option("Also fit ensemble's vote to these methods, with commas between.")
@judge_options
@db_option
@json_option
def train(
    paths: tuple[Path, ...],
    service: str | None,
    output: Path | None,
    encoder: str | None,
    voters: tuple[str, ...],
    judge: JudgeSettings | None,
    db: str,
    as_json: bool,
) -> None:
    """Learn your own system from its labelled runs and from its outcomes.

    With no PATH, each service gets a model of its labelled runs in the database, injected faults included.
    From its failed and passed runs it also gets a risk for each run of unknown outcome, if that works.
    PATH is what `bench` takes, such as Who&When files or `export --labelled`; all of them make one model.
    Its accuracy is cross-validated by question, beside the untrained default. From then on, the default
    method uses the model. A judge is asked only if --voters names one of its methods.
    """
    from failtrace.app import training
    from failtrace.app.labelled import file_sets, stored_cases
    from failtrace_attributor.scoring.bench import BenchPlan
    from failtrace_attributor.scoring.examples import FEWEST_LABELS
    from failtrace_attributor.scoring.tables import brief_markdown
    from failtrace_collector.client.connect import connect

    results, risks = [], {}
    with connect(db) as store:
        sets = file_sets(paths, warn) if paths else {"": stored_cases(store)}
        if service is not None:
            sets = training.of_service(sets, service, adopt=bool(paths))
        if not paths and not output:
            risks = training.train_risk(store, service)
        if not any(sets.values()) and not risks:
            whose = "" if service is None else f" of the service {service}"
            raise NotFound(
                f"found no labelled run{whose}; add some with `failtrace label` or "
                "`failtrace replay --inject`, or give a PATH. Risk needs 10 runs marked as failed and 10 as "
                "passed, of 5 or more tasks"
            )
        systems = [sets] if paths else training.by_service(sets[""], warn)
        if risks and not paths:  # Too few labels are no error where there are outcomes to learn from.
            systems = [system for system in systems if sum(map(len, system.values())) >= FEWEST_LABELS]
        if output and len(systems) > 1:
            raise click.UsageError("--output holds one model; choose its service with --service")
        plan = BenchPlan(
            ("embedding", "ensemble") if voters else ("embedding",),
            without_default_day_budget(judge) if set(voters) & set(JUDGE_METHODS) else None,
            voters=voters,
            folds=_FOLDS,
            encoder=training.choose_encoder(encoder, warn) if systems else None,
        )
        for system in systems:
            results.append(training.train(system, plan, store, show_progress, warn))
            training.save(results[-1], store, output)
    if as_json:
        models = [_summary(trained, output) for trained in results]
        rows = [{"service": name, **asdict(each), "used": each.is_useful} for name, each in risks.items()]
        print_json({"scorer": "exact match", "models": models, "risk": rows})
        return
    if results:
        click.echo(brief_markdown([scored for trained in results for scored in trained.sets]))
    for trained in results:
        click.echo(printable(_saved(trained, output)))
    for name, validation in risks.items():
        click.echo(printable(_risk_line(name, validation)))


def _risk_line(service: str, found: "Validation") -> str:
    measured = (
        f"Risk for {service or 'runs that name no service'}: AUROC {found.auroc:.2f} ({found.low:.2f} to "
        f"{found.high:.2f}) on {found.failed} failed and {found.passed} passed runs, held out by task."
    )
    use = (
        "See: failtrace list --by-risk" if found.is_useful else "That is too near chance, so it is not used."
    )
    return f"{measured} {use}"


def _summary(trained: "Trained", output: Path | None) -> dict[str, Any]:
    return {
        "services": trained.services,
        "runs": trained.model.runs,
        "questions": trained.questions,
        "encoder": trained.model.encoder,
        "trusted": trained.model.trusted,
        "file": output and str(output),
        "sets": trained.sets,
    }


def _saved(trained: "Trained", output: Path | None) -> str:
    model = trained.model
    whose = ", ".join(name or "runs that name no service" for name in trained.services)
    place = f"Wrote it to {output}; use it with --trained." if output else f"Saved it for {whose}."
    embeddings = f"embeddings from {model.encoder}" if model.encoder else "no embeddings"
    return f"Trained a model on {model.runs} runs, with {embeddings}. {place}"
