"""A language model as judge, on any OpenAI-compatible server. `openai` loads with the first call."""

from failtrace.attributor.judge.client import Judge
from failtrace.attributor.judge.settings import JudgeSettings

__all__ = ["Judge", "JudgeSettings"]
