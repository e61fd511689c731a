"""Entries of a log become steps, by conventions that hold across logs.

One entry is one step, so that a step's number finds its entry in the file.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from failtrace.core.run import Step, StepKind
from failtrace.core.text import one_line, well_formed
from failtrace.core.tool_calls import write_call
from failtrace_collector.dialects.messages import Call
from failtrace_collector.files.fields import plain

_HUMANS = frozenset({"human", "user"})
_SYSTEM = frozenset({"system", "developer"})
_TOOL_ROLES = frozenset({"tool", "function", "observation", "ipython"})
_ASIDE = re.compile(r"([^()]*[^()\s]) \(([^()]*)\)")
_ADDRESSEE = re.compile(r"(?:->|→|to )\s*(\S.*)")
_ACTIVITY = re.compile("thought|thinking|reasoning|reflection|termination", re.IGNORECASE)
_TERMINAL = re.compile(r"(?:terminal|code[ _]?executor|code[ _]?interpreter)$", re.IGNORECASE)
_WRITTEN_CALL = re.compile(r"^\[tool[ _]call\] *([\w.-]+)\((.*)\) *$", re.IGNORECASE | re.MULTILINE)
_CALL_START = re.compile(r"([\w.-]+)\(")
_EXIT_CODE = re.compile(r"exit ?code(?: was)?:? *(-?\d+)", re.IGNORECASE)
_ERROR_START = re.compile(r'\s*(?:[\w.]*(?:error|exception) *:|\{\s*"error"\s*:\s*["{](?!"))', re.IGNORECASE)
_EXCEPTION_LINE = re.compile(r"^[\w.]*(?:Error|Exception)\b.*", re.MULTILINE)
_FINAL_ANSWER = re.compile(r"^FINAL ANSWER: *(\S.*)", re.MULTILINE)


@dataclass(slots=True)
class Entry:
    """What a log says of one step. All that it leaves out is inferred."""

    index: int
    content: str
    name: str = ""
    role: str = ""
    kind: StepKind | None = None
    action: str = ""
    """What was done, in the log's own words. The content is then its output."""
    context: str = ""
    """The entry's own task, where that is not the run's."""
    calls: tuple[Call, ...] = ()
    tool: str | None = None
    call_id: str | None = None
    recipient: str | None = None
    error: str | None = None
    time_ns: int | None = None
    depends_on: tuple[int, ...] | None = None

    @property
    def is_system(self) -> bool:
        return plain(self.role) in _SYSTEM

    @property
    def is_human(self) -> bool:
        # In a group chat every other agent has the role `user`, so a name outranks the role.
        return plain(self.name or self.role) in _HUMANS or plain(self.role) == "human"

    @property
    def is_tool(self) -> bool:
        return plain(self.role) in _TOOL_ROLES


def build_steps(entries: Sequence[Entry]) -> tuple[Step, ...]:
    steps: list[Step] = []
    callers: dict[str | None, tuple[Step, str | None]] = {}
    results: list[int] = []
    spellings: dict[str, str] = {}
    begun = False
    for entry in entries:
        step = _step(entry, begun)
        step.agent = spellings.setdefault(step.agent.casefold(), step.agent)
        inputs = tuple(results) or tuple(previous.index for previous in steps[-1:])
        if step.kind is StepKind.TOOL_RESULT:
            caller, tool = callers.get(step.call_id) or callers.get(None) or (None, None)
            if caller:
                inputs = (caller.index,)
                step.tool = step.tool or tool
                if entry.is_tool and not entry.name:
                    step.agent = caller.agent
            results.append(step.index)
        else:
            results = []
            callers[None] = (step, step.tool)
            callers.update({call.id: (step, call.tool) for call in entry.calls if call.id})
            if step.call_id and not entry.calls:
                callers[step.call_id] = (step, step.tool)
        step.depends_on = inputs if entry.depends_on is None else entry.depends_on
        begun = begun or step.kind is not StepKind.TASK
        steps.append(step)
    return tuple(steps)


def instructions_of(entries: Sequence[Entry], steps: Sequence[Step]) -> dict[str, str]:
    """System messages instruct whoever speaks as the assistant, if that is one agent."""
    prompt = "\n\n".join(entry.content for entry in entries if entry.is_system)
    pairs = zip(entries, steps, strict=True)
    assistants = {step.agent for entry, step in pairs if plain(entry.role) in ("assistant", "ai")}
    return dict.fromkeys(assistants, prompt) if prompt and len(assistants) == 1 else {}


def task_of(entries: Sequence[Entry], steps: Sequence[Step]) -> str:
    pairs = zip(entries, steps, strict=True)
    task = "\n\n".join(s.content for e, s in pairs if s.kind is StepKind.TASK and not e.is_system)
    # An agent that stands in for the user has a name of its own, and opens with the task.
    opening = next((entry for entry in entries if not entry.is_system), None)
    return task or (opening.content if opening and plain(opening.role) in _HUMANS else "")


def answer_of(entries: Sequence[Entry], steps: Sequence[Step]) -> str | None:
    """The last thing that an agent said, unless the run went on working after it."""
    for entry, step in zip(reversed(entries), reversed(steps), strict=True):
        text = entry.content.strip().removesuffix("TERMINATE").strip()
        if entry.is_human or not (text or entry.calls):
            continue
        if declared := _FINAL_ANSWER.findall(text):
            return str(declared[-1]).strip()
        return text if step.kind is StepKind.MESSAGE and not step.error else None
    return None


def _step(entry: Entry, begun: bool) -> Step:
    agent, recipient = speaker(entry.name or entry.role)
    content, tool = entry.content, entry.tool
    if written := _WRITTEN_CALL.search(content):
        tool = tool or written[1]
        content = _WRITTEN_CALL.sub(lambda call: write_call(call[1], call[2]), content)
    if entry.calls:
        tool = well_formed(entry.calls[0].tool)
        calls = (well_formed(write_call(call.tool, call.arguments)) for call in entry.calls)
        content = "\n".join(filter(None, (content, *calls)))

    if entry.kind:
        kind = entry.kind
    elif entry.is_system or (entry.is_human and not begun):
        kind = StepKind.TASK
    elif entry.is_tool or _TERMINAL.search(agent):
        kind, tool = StepKind.TOOL_RESULT, tool or (agent if entry.name or not entry.is_tool else None)
    elif entry.calls or written:
        kind = StepKind.TOOL_CALL
    else:
        kind = StepKind.HANDOFF if recipient else StepKind.MESSAGE
    if kind is StepKind.TOOL_CALL and not tool and (call := _CALL_START.match(content)):
        tool = call[1]

    told = ": ".join(filter(None, (entry.action, content)))
    return Step(
        entry.index,
        agent,
        kind,
        f"{told}\n(context: {entry.context})" if entry.context else told,
        error=entry.error or reported_error(content, kind is StepKind.TOOL_RESULT or bool(entry.action)),
        time_ns=entry.time_ns,
        tool=tool,
        call_id=well_formed(entry.calls[0].id or "") or None if entry.calls else entry.call_id,
        recipient=entry.recipient or recipient,
    )


def speaker(name: str) -> tuple[str, str | None]:
    """`A (thought)` is A, and `A (-> B)` is A handing off to B."""
    if not (aside := _ASIDE.fullmatch(name)):
        return name, None
    if addressee := _ADDRESSEE.fullmatch(aside[2]):
        return aside[1], addressee[1]
    # Any other aside is part of a name, as in `Coder (senior)`.
    return (aside[1] if _ACTIVITY.match(aside[2]) else name), None


def reported_error(content: str, is_output: bool) -> str | None:
    """Only output that plainly is an error counts: agents often merely talk about one."""
    crashed = content.lstrip().startswith("Traceback (most recent call last)")
    if not (is_output or crashed):
        return None
    first_line = content.lstrip().partition("\n")[0][:1000]
    exit_code = _EXIT_CODE.search(first_line)
    if crashed or (exit_code and exit_code[1].strip("-0")):
        return one_line((_EXCEPTION_LINE.findall(content) or [first_line])[-1], 300)
    return one_line(first_line, 300) if _ERROR_START.match(first_line) else None
