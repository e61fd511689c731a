"""Questions about a run that `investigate` and the MCP server both answer. All answers are escaped."""

import re
from functools import cached_property

from failtrace.core.run import Run
from failtrace.core.text import one_line
from failtrace_attributor.evidence import Analysis, analyse
from failtrace_attributor.judge.transcript import body, escape, heading

MATCHES_PER_PAGE = 10
_CONTEXT_CHARACTERS = 70


class RunExplorer:
    def __init__(self, run: Run) -> None:
        self.run = run

    @cached_property
    def analysis(self) -> Analysis:
        return analyse(self.run)

    def search(self, text: str, offset: int = 0) -> str:
        """The steps that hold this text, whatever its case and spacing, each with the words around it."""
        pattern = re.compile(r"\s+".join(map(re.escape, text.split())), re.IGNORECASE)
        matches = [(step, match) for step in self.run.steps if (match := pattern.search(body(step)))]
        lines = [f"{_quoted(text)} is in {len(matches)} of the {len(self.run.steps)} steps."]
        for step, match in matches[offset : offset + MATCHES_PER_PAGE]:
            around = match.string[
                max(match.start() - _CONTEXT_CHARACTERS, 0) : match.end() + _CONTEXT_CHARACTERS
            ]
            lines.append(f"{heading(step)}: {one_line(around, 300)}")
        if later := [step.index for step, _ in matches[offset + MATCHES_PER_PAGE :]]:
            lines.append(f"And in {_steps(later)}.")
        return escape("\n".join(lines))

    def source_of(self, value: str) -> str:
        """Whether the run was given this value, which step first held it, and which repeated it."""
        given = [self.run.task, *self.run.instructions.values(), *self.run.inherited]
        pattern = re.compile(rf"(?<!\w){re.escape(value.strip())}(?!\w)", re.IGNORECASE)
        steps = [step.index for step in self.run.steps if pattern.search(step.content)]
        if any(map(pattern.search, given)):
            return escape(f"{_quoted(value)} was given to the run. It is in {_steps(steps)}.")
        if not steps:
            return escape(f"{_quoted(value)} is in no step.")
        return escape(
            f"{_quoted(value)} first appears in {heading(self.run.step(steps[0]))}. It is in {_steps(steps)}."
        )

    def inputs(self, index: int) -> str:
        """The edges of the graph that lead into this step."""
        return f"Step {index} used the work of {_steps(list(self.run.step(index).depends_on))}."


def _quoted(text: str) -> str:
    return f'"{one_line(text, 80)}"'


def _steps(indexes: list[int]) -> str:
    more = f" and {len(indexes) - 30} more" if len(indexes) > 30 else ""
    listed = ", ".join(map(str, indexes[:30]))
    return f"step{'s' * (len(indexes) > 1)} {listed}{more}" if indexes else "no step"
