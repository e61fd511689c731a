"""How a verdict's certainty and origin are worded in pytest's reports."""

from failtrace.app.pytest_plugin.summary import FailedTest, markdown, terminal_lines
from failtrace.core.verdict import BlameOrigin, Certainty, Status, Verdict


def failure(**details):
    verdict = Verdict("a" * 32, Status.BLAMED, "clerk", 2, "Wrong rate.", **details)
    return FailedTest("test_rate", "a" * 32, verdict)


def test_a_lead_does_not_read_as_blame():
    lead, firm = failure(), failure(certainty=Certainty.FIRM)
    assert "step 2 (lead: no firm evidence" in "\n".join(terminal_lines(lead))
    assert "  when  step 2 (firm)" in terminal_lines(firm)
    assert "| `lead` |" in markdown([lead])


def test_a_mistake_from_an_earlier_turn_comes_first():
    inherited = failure(origin=BlameOrigin("b" * 32, "finder", 5))
    assert next(terminal_lines(inherited)) == f"  began finder, step 5 of the earlier turn {'b' * 32}"
