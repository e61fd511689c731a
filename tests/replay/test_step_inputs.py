"""The second test of `--verify`: a correction must follow from what its step could see."""

from types import SimpleNamespace

import pytest

from failtrace.core.run import Run, Step, StepKind
from failtrace_attributor.replay.step_inputs import StepInputs


@pytest.mark.parametrize(
    ("latest", "total", "follows"),
    [
        ("Carriage is 1412 EUR.", 1817, True),  # It added, and slipped.
        ("Carriage is 1412 EUR.", 1412, False),  # It passed on what it was told.
        ("Carriage is 1412 EUR.", 1, False),  # It made do without the total that it was owed.
        ("Add carriage of 1412 EUR to the 459 EUR.", 1, True),
    ],
)
def test_a_step_could_have_known_the_answer_only_by_a_sum_that_it_tried_or_was_set(latest, total, follows):
    steps = (
        Step(0, "user", StepKind.TASK, "Price the freight, with 459 EUR of insurance."),
        Step(1, "pricer", StepKind.MESSAGE, latest, depends_on=(0,)),
        Step(2, "writer", StepKind.MESSAGE, f"It comes to {total} EUR.", depends_on=(1,)),
    )
    run = Run("a" * 32, steps, task=steps[0].content, expected="1871 EUR")
    inputs = StepInputs(SimpleNamespace(run=run, calls={}), steps[2])
    assert (inputs.unknowable("It comes to 1871 EUR.") is None) == follows
