"""Replies that judges gave elsewhere, as voters: JSON lines with `case`, `method`, `model` and `reply`."""

import json
from dataclasses import dataclass
from pathlib import Path

from failtrace.core.errors import BadInput
from failtrace.core.records import from_json
from failtrace.core.run import Run
from failtrace.core.verdict import Suspect, Verdict
from failtrace_attributor.judge.answers import read_opinion, step_number
from failtrace_attributor.judge.reply_parser import ParsedReply


@dataclass(frozen=True, slots=True)
class _Row:
    case: str
    """`FOLDER/FILE`."""
    method: str
    model: str
    reply: str


class RecordedReplies:
    def __init__(self, path: Path) -> None:
        try:
            lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
        except OSError as error:
            raise BadInput(f"cannot read {path}: {error.strerror}") from None
        self._replies: dict[tuple[str, str], str] = {}
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    row = from_json(_Row, json.loads(line))
                    self._replies[row.case.replace("\\", "/"), f"{row.method}@{row.model}"] = row.reply
            except (ValueError, RecursionError):
                problem = "a line must be JSON with the strings case, method, model and reply"
                raise BadInput(f"{path}, line {number}: {problem}") from None
        self.voters = tuple(sorted({voter for _, voter in self._replies}))
        self.cases = frozenset(case for case, _ in self._replies)

    def votes(self, case: str, run: Run) -> dict[str, Verdict]:
        """A voter abstains if it has no reply, or names no step of the run."""
        return {voter: _verdict(run, voter, self._replies.get((case, voter), "")) for voter in self.voters}


def _verdict(run: Run, voter: str, reply: str) -> Verdict:
    fields = ParsedReply(reply)
    when = step_number(fields.get("step"))
    if when is None or when not in run.positions:
        return Verdict.inconclusive(run, (), method=voter, why="The reply names no step of the run.")
    step, opinion = run.step(when), read_opinion(fields)
    # The agent is kept as the judge named it, even if another one took that step.
    said = fields.words("agent").casefold()
    who = max((name for name in run.agents if said.startswith(name.casefold())), key=len, default=step.agent)
    suspect = Suspect(who, when, step.span_id, opinion.confidence, cause=True)
    return Verdict.blaming(run, [suspect], method=voter, why=opinion.reason, category=opinion.category)
