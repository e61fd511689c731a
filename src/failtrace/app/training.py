"""`failtrace train`: measure a model on held-out runs, then fit it to all and keep it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from failtrace.core.errors import FailtraceError
from failtrace.core.label import Cases
from failtrace.core.run import Outcome
from failtrace.core.store import RunQuery, Store
from failtrace_attributor.learning import TrainedModel
from failtrace_attributor.learning.encoder import DEFAULT_ENCODER, INSTALL_HINT, can_embed, load_encoder
from failtrace_attributor.learning.training import Progress
from failtrace_attributor.risk import training as risk
from failtrace_attributor.scoring.bench import Bench, BenchPlan
from failtrace_attributor.scoring.examples import FEWEST_LABELS
from failtrace_attributor.scoring.tables import SetScores

Warn = Callable[[str], None]
_FEW_LABELS = 20


@dataclass(frozen=True)
class Trained:
    model: TrainedModel
    services: tuple[str, ...]
    questions: int
    sets: list[SetScores]


def choose_encoder(name: str | None, warn: Warn) -> str | None:
    """One that the user names must load. The default gives way to the other features."""
    if name is not None:
        return None if name.lower() == "none" else load_encoder(name).name
    if not can_embed():
        warn(f"training without embeddings; for them, {INSTALL_HINT}")
        return None
    try:
        return load_encoder(DEFAULT_ENCODER).name
    except FailtraceError as error:
        warn(f"training without embeddings: {error}")
        return None


def by_service(cases: Cases, warn: Warn) -> list[dict[str, Cases]]:
    """What each model is trained on. A service with too few labels is left out, unless all have too few."""
    services: dict[str, Cases] = {}
    for key, case in cases.items():
        services.setdefault(case.run.service, {})[key] = case
    enough = {name: own for name, own in sorted(services.items()) if len(own) >= FEWEST_LABELS}
    for name in sorted(services.keys() - enough.keys()) if enough else ():
        warn(f"left out {name or 'the unnamed service'}, which has only one labelled run")
    return [{name or "labelled runs": own} for name, own in (enough or services).items()]


def of_service(sets: dict[str, Cases], service: str, *, adopt: bool) -> dict[str, Cases]:
    """With `adopt`, a run that names no service, as a plain log does not, is taken for this one's."""
    wanted = (service, "") if adopt else (service,)
    chosen = {
        name: {
            key: replace(case, run=replace(case.run, service=service))
            for key, case in cases.items()
            if case.run.service in wanted
        }
        for name, cases in sets.items()
    }
    return {name: cases for name, cases in chosen.items() if cases}


def train(sets: dict[str, Cases], plan: BenchPlan, store: Store, progress: Progress, warn: Warn) -> Trained:
    bench = Bench(plan, store, progress, warn)
    scored = bench.run(sets)
    assert bench.validation
    trainer = bench.validation.trainer
    model = trainer.fit()
    if model.runs < _FEW_LABELS:
        warn(f"{model.runs} labelled runs are few: mind the intervals, and expect little gain as yet")
    if not model.trusted:
        warn("the model did worse than the default on held-out runs, so auto will not use it")
    services = {case.run.service for cases in sets.values() for case in cases.values()}
    return Trained(model, tuple(sorted(services)), trainer.question_count, scored)


def train_risk(store: Store, service: str | None) -> dict[str, risk.Validation]:
    """For that service, or each one, that has enough runs of both outcomes."""
    failed = store.summaries(RunQuery(Outcome.FAILED, service, replays=False))
    found = {name: risk.train(store, name) for name in sorted({row.service for row in failed})}
    return {name: validation for name, validation in found.items() if validation}


def save(trained: Trained, store: Store, file: Path | None) -> None:
    document = trained.model.to_document()
    if file is None:
        for service in trained.services:
            store.save_model(service, document)
        return
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(document + "\n", encoding="utf-8")
    except OSError as error:
        raise FailtraceError(f"cannot write {file}: {error.strerror}") from None
