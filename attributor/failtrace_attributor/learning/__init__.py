"""Learning from the labelled runs of one system. See docs/learning.md."""

from failtrace_attributor.learning.model import TrainedModel
from failtrace_attributor.learning.training import Example, Trainer

__all__ = ["Example", "TrainedModel", "Trainer"]
