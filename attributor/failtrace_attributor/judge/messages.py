from failtrace_attributor.judge.exchange import Prompt

__all__ = ["Prompt"]
