"""A language model as judge, on an OpenAI-compatible server or a local command."""

from failtrace_attributor.judge import circuit_breaker as gate
from failtrace_attributor.judge.client import Judge
from failtrace_attributor.judge.settings import JudgeSettings

__all__ = ["Judge", "JudgeSettings", "gate"]
