"""Blame from what the run itself shows, with no model and no key. See docs/blame.md."""

from failtrace_attributor.evidence.analysis import Analysis, analyse
from failtrace_attributor.evidence.finding import Finding

__all__ = ["Analysis", "Finding", "analyse"]
