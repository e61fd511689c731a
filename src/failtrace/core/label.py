"""What really went wrong in a run. Kept apart from the run, so that no method sees it."""

from dataclasses import dataclass
from enum import StrEnum

from failtrace.core.run import Run

LABEL_METHOD = "label"
"""The `method` of a verdict that is a person's label."""


class LabelSource(StrEnum):
    USER = "user"
    IMPORTED = "imported"
    INJECTED = "injected"


@dataclass(frozen=True, slots=True)
class Cause:
    who: str
    when: int
    why: str = ""
    span_id: str | None = None
    category: str | None = None


@dataclass(frozen=True, slots=True)
class Label:
    causes: tuple[Cause, ...]
    """The decisive cause comes first."""
    source: LabelSource = LabelSource.USER
    question_id: str | None = None
    """Runs of one question share it, and stay in one fold when a model is cross-validated."""


@dataclass(frozen=True, slots=True)
class LabelledRun:
    run: Run
    label: Label


Cases = dict[str, LabelledRun]
"""By file name or trace id."""
