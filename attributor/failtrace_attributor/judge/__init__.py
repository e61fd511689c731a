"""A language model as judge, on any OpenAI-compatible server. `openai` loads with the first call."""

from failtrace_attributor.judge import circuit_breaker as gate
from failtrace_attributor.judge.client import Judge
from failtrace_attributor.judge.settings import JudgeSettings

__all__ = ["Judge", "JudgeSettings", "gate"]
