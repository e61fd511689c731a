"""Blame from what the run itself shows, with no model and no key. See docs/blame.md."""

from failtrace.attributor.evidence.analysis import Analysis, analyse
from failtrace.attributor.evidence.finding import Finding

__all__ = ["Analysis", "Finding", "analyse"]
