"""Learning from the labelled runs of one system. See docs/learning.md."""

from failtrace.attributor.learning.model import TrainedModel
from failtrace.attributor.learning.training import Example, Trainer

__all__ = ["Example", "TrainedModel", "Trainer"]
