"""Where a run begins and ends, when teams and agents can stand alone or inside each other."""

from collections.abc import Iterator
from contextlib import contextmanager

from failtrace_instrumentation.calls import ImpliedRun, Turn
from failtrace_instrumentation.final_answer import STOP_WORD
from failtrace_instrumentation.spans import OpenSpan, current


class Conversation(ImpliedRun):
    """A team's or a lone agent's work. Only the outermost gives the run its task, answer and ending."""

    def __init__(
        self, name: str, task: str | None = None, *, thread: str | None = None, resumes: bool = False
    ) -> None:
        self.nested = agents_at_work()
        if self.nested:
            super().__init__(name)
        else:
            super().__init__(name, task, conversation=thread, resumes=resumes)
        self._answer: str | None = None

    def hear(self, text: str | None) -> None:
        """The answer is the last thing said, apart from a bare sign-off."""
        if text and text.strip(" \n.") not in ("", STOP_WORD):
            self._answer = text

    def conclude(self, ended_by: str | None = None) -> None:
        if self.nested:
            self.end()
        else:
            self.finish(None if ended_by == "pause" else self._answer, ended_by)


def enclosing() -> Iterator[OpenSpan]:
    """The spans around the running code, innermost first."""
    span = current()
    while span:
        yield span
        span = span.parent


def agents_at_work() -> bool:
    return any(isinstance(span, Conversation | Turn) for span in enclosing())


@contextmanager
def run_of_its_own(agent: str, task: str | None) -> Iterator[Conversation | None]:
    """For an agent that the program asks directly. Inside a team or another agent it gives None."""
    if agents_at_work():
        yield None
        return
    with Conversation(agent, task) as conversation:
        yield conversation
        conversation.conclude()
