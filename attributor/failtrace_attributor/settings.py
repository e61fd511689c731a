"""Which method gives verdicts, and with what. Every command imports this, so it stays light."""

from dataclasses import dataclass
from pathlib import Path

from failtrace_attributor.judge.settings import JudgeSettings


@dataclass(frozen=True)
class AttributionSettings:
    method: str = "auto"
    judge: JudgeSettings | None = None
    """None until the user names a model: a key in the environment alone sends no trace anywhere."""
    voters: tuple[str, ...] = ()
    trained: Path | None = None
    """A model's file, which comes before the stored model."""
