"""How well verdicts agree with labels, by exact match."""

from failtrace_attributor.scoring.metrics import Rate, Scores, score
from failtrace_attributor.scoring.results import Result, constant_step, grade

__all__ = ["Rate", "Result", "Scores", "constant_step", "grade", "score"]
