"""`failtrace.predict_failure`: a verdict from a log, with no collector and no database."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from failtrace.app.environment import database_location, judge_from_environment, settings_from_environment
from failtrace.app.models import model_at
from failtrace.core.errors import BadInput
from failtrace.core.outcome import expecting
from failtrace.core.run import Run
from failtrace_attributor.attribution import Attributor
from failtrace_collector.files import read


def predict_failure(
    log: Run | list[dict[str, Any]] | dict[str, Any] | str | os.PathLike[str],
    method: str = "auto",
    *,
    model: str | None = None,
    expected: str | None = None,
    judge_url: str | None = None,
    api_key: str | None = None,
    judge_command: str | None = None,
) -> dict[str, Any]:
    """Say who made a run fail, when and why.

    `log` is a list of steps or messages, a Who&When record, the path of any file that
    `failtrace import` reads, or a `Run`. No judge is asked unless `model`, `judge_command` or the
    FAILTRACE_* variable of either names one.
    The trained model is the file FAILTRACE_TRAINED; only "embedding" looks for one in the database.

    Returns the verdict that `failtrace attribute --json` prints. If the method cannot do its work,
    as when the judge is out of reach, its `status` is "error". Raises `FailtraceError` if the log
    cannot be read or the method does not exist.

        >>> verdict = predict_failure("run.json", expected="600 USD")  # doctest: +SKIP
        >>> verdict["who"], verdict["when"]  # doctest: +SKIP
        ('researcher', 3)
    """
    judge = judge_from_environment(model=model, url=judge_url, api_key=api_key, command=judge_command)
    settings = replace(settings_from_environment(), method=method, judge=judge)
    find_model = partial(model_at, database_location()) if method == "embedding" else None
    attributor = Attributor(settings, find_model=find_model)
    run, warnings = _only_run(log)
    verdict = attributor.verdict(expecting(run, expected)).public()
    verdict["warnings"] += warnings
    return verdict


def _only_run(log: Any) -> tuple[Run, list[str]]:
    if isinstance(log, Run):
        return log, []
    if not isinstance(log, str | os.PathLike | list | dict):
        raise BadInput(f"the log must be a list of dicts, a path or a Run, not {type(log).__name__}")
    loaded = read(log if isinstance(log, list | dict) else Path(log))
    runs = loaded.runs
    if not runs:
        raise BadInput("the log holds no agent work")
    if len(runs) > 1:
        raise BadInput(
            f"the log holds {len(runs)} runs; pass one at a time, or use: failtrace attribute FILE"
        )
    return runs[0], list(loaded.warnings)
