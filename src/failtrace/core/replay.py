"""What the `replay` command and the replayed program tell each other.

The command writes a `Plan` to a file, and starts the program in `traced_environment(env, endpoint,
plan_path)`. The program keeps a `Result` up to date beside that file, so it survives a kill:

    plan = Plan(run.trace_id, recording(batch), Change(step.span_id, Part.TEXT, Action.REPLACE, "600 USD"))
    plan.write(path)
    ...                                        # run the program
    result = Result.read(path)

How the program's calls are answered:

- A call matches a recorded one by the hash of its input, in whatever order parallel branches run.
  Failing that, it matches one whose input differs only in volatile text (`core/volatile.py`) or,
  in a run with parallel calls, in the order of its messages and lines.
- Until the changed step, and throughout a plan with no change, every call must match. It is answered
  from the recording and not made; a recorded error is raised again. A call with no match stops the replay,
  unless the plan `allows_edits`: then that call, or one with other settings, counts as the changed step.
- After the changed step, model calls are live, except those of parallel branches that had begun before
  that step ended. Tools in `live_tools` run; any other must match a recorded call or be in
  `stub_tools`, or the replay stops.
- Agent functions and graph nodes always run: they are the program. Only their output can be changed.
- A tool that is answered from the recording does not run; the spans inside it are copied into the replay.
  To change a step inside a tool, that tool must be in `live_tools`.

A stopped program exits with `STOPPED_EXIT_CODE`. A program that makes several runs needs the calls of all
of them in the plan, or it stops at the first call of another run.
"""

import json
import os
from collections import defaultdict
from collections.abc import Collection
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, Self

from failtrace.core import attributes as names
from failtrace.core.errors import BadInput
from failtrace.core.history import WHOLE_INPUT, Input, base_of, to_json, whole_inputs
from failtrace.core.replay_limits import ALL_TOOLS
from failtrace.core.span import STATUS_ERROR, Attributes, Batch, Span

PLAN_VARIABLE = "FAILTRACE_REPLAY_PLAN"
STOPPED_EXIT_CODE = 75
TOOLS_SETTING = "tools"
_REQUEST = "gen_ai.request."


class CallKind(StrEnum):
    MODEL = "chat"
    TOOL = "execute_tool"
    TURN = "invoke_agent"


class Part(StrEnum):
    """Which part of a span's output a step is."""

    TEXT = "text"
    """What a model said, or the output of an agent function or graph node."""
    TOOL_CALL = "tool_call"
    """The `position`th tool call that a model asked for. On a tool's own span: the arguments that it got.

    One position past the last adds a call, in place of the reply's text."""
    TOOL_RESULT = "tool_result"


class Action(StrEnum):
    REPLACE = "replace"
    """A tool call's text is `name({"argument": 1})`, or the JSON arguments alone. Text in place of a value
    that was no text is read as JSON; in place of a dict or an object, it may give only some fields."""
    DROP = "drop"
    """Text and results become empty; a tool call is left out of its reply."""
    LIVE = "live"
    """Nothing is replaced, and the step itself is made again: a fresh sample."""
    KEEP = "keep"
    """The step is as recorded, an error too, and only what follows is live: a control."""
    CUT = "cut"
    """This call and all that began after it are made again, those of parallel branches too."""


class Stop(StrEnum):
    """Why a replay could not go on."""

    DRIFT = "drift"
    BLOCKED_TOOL = "blocked_tool"
    CALL_LIMIT = "call_limit"
    LATER_TURN = "later_turn"
    UNUSABLE = "unusable"
    """The recording lacks what the program needs, or the change does not fit its step."""


@dataclass(frozen=True, slots=True)
class Change:
    span_id: str
    part: Part = Part.TEXT
    action: Action = Action.LIVE
    text: str = ""
    position: int = 0


@dataclass(frozen=True, slots=True)
class RecordedCall:
    span_id: str
    kind: CallKind
    name: str
    """Of the tool or the agent; for a model call, of its agent."""
    start_ns: int
    end_ns: int
    input_hash: str = ""
    input: tuple[str, ...] = ()
    """As JSON, masked: each message of a model call, or a tool's arguments."""
    output: str | None = None
    """A model's message as JSON, a tool's result, or a turn's text. None if the call gave none."""
    output_type: str = "text"
    typed: str | None = None
    error_type: str | None = None
    error: str = ""
    ended_by: str | None = None
    inside: tuple[str, ...] = ()
    """Span ids of the tool calls within which this call was made."""
    enclosed: str = "[]"
    """Of a tool call: the spans within it, as JSON."""
    input_tokens: int | None = None
    output_tokens: int | None = None
    other_run: bool = False
    """It belongs to another run of the same process. It need not come. After the change it still answers
    a call of any trace but the changed step's."""
    trace_id: str = ""
    task: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    """Of a model call; see `settings_of`."""


@dataclass(frozen=True, slots=True)
class Plan:
    trace_id: str
    calls: tuple[RecordedCall, ...]
    change: Change | None = None
    """None for a pure replay, which makes no call at all."""
    live_tools: tuple[str, ...] = ()
    """Names, or `ALL_TOOLS`."""
    max_model_calls: int | None = None
    """Live ones; the replay stops at the next."""
    stub_tools: tuple[str, ...] = ()
    """These answer a call that is not in the recording with the result of their most similar one."""
    ignore: tuple[str, ...] = ()
    """Regular expressions for more volatile text."""
    allows_edits: bool = False
    """The program may have been edited. Each trace goes live at its first call that is not as recorded."""
    later_tasks: tuple[str, ...] = ()
    """Of the conversation's later turns. The replay stops before it pays for one of those."""

    def __post_init__(self) -> None:
        if self.change is None:
            return
        call, part = self.changed_call, self.change.part
        if call is None:
            raise BadInput(
                "this step is no model call, tool call or agent's output, so replay cannot change it"
            )
        if part is Part.TOOL_RESULT and call.kind is CallKind.MODEL:
            raise BadInput("this tool was not traced, so replay cannot change it; add @failtrace.tool to it")
        if part not in _PARTS[call.kind]:
            raise BadInput(f"span {call.span_id} has no {part.replace('_', ' ')} to change")
        for outer in self.calls:
            if outer.span_id in call.inside and not self.runs_live(outer.name):
                raise BadInput(
                    f"this step lies inside the tool {outer.name}, which must run; add --live-tools"
                )

    @property
    def changed_call(self) -> RecordedCall | None:
        return next(
            (call for call in self.calls if self.change and call.span_id == self.change.span_id), None
        )

    def runs_live(self, tool: str) -> bool:
        """A name counts before `ALL_TOOLS`, and between equals the stub wins."""
        if tool in self.live_tools:
            return tool not in self.stub_tools
        return ALL_TOOLS in self.live_tools and not self.stubs(tool)

    def stubs(self, tool: str) -> bool:
        return ALL_TOOLS in self.stub_tools or tool in self.stub_tools

    def write(self, path: Path) -> None:
        """Also clears the result of an earlier replay at this path."""
        document = asdict(self)
        # Each message is stored once, or the file would grow with the square of the chat's length.
        texts: dict[str, int] = {}
        for call in document["calls"]:
            call["input"] = [texts.setdefault(text, len(texts)) for text in call["input"]]
        path.write_text(json.dumps({**document, "texts": list(texts)}))
        _result_path(path).unlink(missing_ok=True)

    @classmethod
    def read(cls, path: Path) -> Self:
        document = json.loads(path.read_text())
        calls = []
        for call in document["calls"]:
            messages = tuple(document["texts"][number] for number in call["input"])
            typed = {"kind": CallKind(call["kind"]), "input": messages, "inside": tuple(call["inside"])}
            calls.append(RecordedCall(**call | typed))
        if change := document["change"]:
            change = Change(**change | {"part": Part(change["part"]), "action": Action(change["action"])})
        del document["texts"]
        lists = {name: tuple(value) for name, value in document.items() if isinstance(value, list)}
        return cls(**document | lists | {"calls": tuple(calls), "change": change})


@dataclass(slots=True)
class Result:
    replayed_calls: int = 0
    """Model and tool calls that were not made, the replaced one among them."""
    live_calls: int = 0
    live_model_calls: int = 0
    stopped: str | None = None
    """Why the replay could not go on, naming the first difference. Holds trace text: print it with care."""
    stop: Stop | None = None
    stopped_in: str | None = None
    """The replay's trace in which it stopped."""
    changed: bool = False
    """Whether the program came to the changed step."""
    changed_span: str | None = None
    """The replay's own span for the changed step."""
    matched: dict[str, str] = field(default_factory=dict)
    """For each recorded call that came again, in that order, the replay's trace that made it."""
    edits: list[tuple[str, str]] = field(default_factory=list)
    """Calls that differ from the recording: the nearest recorded span, if any, and the difference."""
    stubbed: list[str] = field(default_factory=list)
    """Tools that answered a changed call with a recorded result."""
    trace_ids: list[str] = field(default_factory=list)
    """The replay's own traces, in order."""
    missed: str | None = None
    """The first recorded call that should have come and has not. Once the program has ended, it drifted."""

    @property
    def problem(self) -> str | None:
        """For a program that has ended: why this is no faithful replay, if it is none."""
        return self.stopped or (self.missed and f"the program ended without making {self.missed}")

    def write(self, plan_path: Path) -> None:
        draft = plan_path.with_name(f"{plan_path.name}.{os.getpid()}")
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(_result_path(plan_path))

    @classmethod
    def read(cls, plan_path: Path) -> Self:
        try:
            result = cls(**json.loads(_result_path(plan_path).read_text()))
        except FileNotFoundError:
            return cls(stopped="the program made no traced call; is this the command that made the trace?")
        return replace(result, stop=result.stop and Stop(result.stop))


_PARTS = {
    CallKind.MODEL: (Part.TEXT, Part.TOOL_CALL),
    CallKind.TOOL: (Part.TOOL_CALL, Part.TOOL_RESULT),
    CallKind.TURN: (Part.TEXT,),
}
_COPIED_FIELDS = ("span_id", "parent_id", "name", "kind", "start_ns", "end_ns", "status", "status_message")


def recording(batch: Batch) -> tuple[RecordedCall, ...]:
    """The calls in a run's spans, in the order in which they began. BadInput if they cannot be replayed."""
    # A tool that the provider ran comes back with the recorded reply, and is no call of the program's.
    ours = [
        span
        for span in batch.spans
        if span.origin.scope == names.SCOPE and span.attributes.get(names.TOOL_TYPE) != names.HOSTED_TOOL
    ]
    spans = [span for span in ours if span.attributes.get("gen_ai.operation.name") in _PARTS]
    if not spans:
        scopes = ", ".join(sorted({span.origin.scope for span in batch.spans} - {"", names.SCOPE}))
        source = f" (it comes from {scopes})" if scopes else ""
        raise BadInput(
            f"this trace holds no call that failtrace recorded{source}; record it with `failtrace run`,"
            " and for a file export it with `--format otlp`"
        )
    if any(span.origin.resource.get(names.CONTENT_MODE) == "none" for span in spans):
        raise BadInput("this trace was recorded with no content; record it with FAILTRACE_CONTENT=compact")
    by_id = {span.span_id: span for span in batch.spans}
    inputs = whole_inputs(spans)
    texts: dict[int, str] = {}
    around = {span.span_id: _tools_around(span, by_id) for span in ours}
    enclosed: dict[str, list[Span]] = defaultdict(list)
    for span_id, tools in around.items():
        for tool in tools:
            enclosed[tool].append(by_id[span_id])
    calls = []
    for span in sorted({span.span_id: span for span in spans}.values(), key=lambda span: span.start_ns):
        messages = inputs[span.span_id].messages if span.span_id in inputs else []
        texts.update({id(item): to_json(item) for item in messages if id(item) not in texts})
        call = _call(span, tuple(texts[id(item)] for item in messages), around[span.span_id])
        task = next(
            filter(None, (outer.attributes.get(names.TASK) for outer in _above(span, by_id)[::-1])), ""
        )
        calls.append(replace(call, enclosed=_as_json(enclosed[span.span_id], inputs), task=task))
    return tuple(calls)


def stubs_used(tools: Collection[str]) -> str:
    return f"Stubbed: {', '.join(tools)} did not run, and changed calls got the recorded result."


def settings_of(attributes: Attributes) -> dict[str, str]:
    """What decides a model's reply besides its messages: the model, its parameters and each tool's hash."""
    settings = {
        key.removeprefix(_REQUEST): to_json(float(value) if isinstance(value, int) else value)
        for key, value in attributes.items()
        if key.startswith(_REQUEST)
    }
    if (tools := attributes.get(names.REQUEST_TOOLS)) is not None:
        settings[TOOLS_SETTING] = str(tools)
    return settings


def _as_json(spans: list[Span], inputs: dict[str, Input]) -> str:
    """Complete in themselves, and without tokens, of which a replay spends none."""
    ids, documents = {span.span_id for span in spans}, []
    for span in spans:
        attributes = {key: value for key, value in span.attributes.items() if ".usage." not in key}
        if names.INPUT in attributes and base_of(span) not in ids:
            del attributes[names.INPUT]
            attributes[WHOLE_INPUT] = to_json(inputs[span.span_id].messages)
        events = [event.attributes for event in span.events if event.name == "exception"]
        document = {name: getattr(span, name) for name in _COPIED_FIELDS}
        documents.append(document | {"attributes": attributes, "events": events})
    return json.dumps(documents, default=str)


def _call(span: Span, messages: tuple[str, ...], inside: tuple[str, ...]) -> RecordedCall:
    attributes = span.attributes
    kind = CallKind(attributes["gen_ai.operation.name"])
    name = attributes.get("gen_ai.agent.name", "")
    if kind is CallKind.TOOL:
        name, output = attributes.get("gen_ai.tool.name", ""), attributes.get("gen_ai.tool.call.result")
        messages = (attributes.get("gen_ai.tool.call.arguments", "null"),)
    else:
        output = _output(span, kind)
    raised: dict[str, Any] = next(
        (event.attributes for event in span.events if event.name == "exception"), {}
    )
    failed = span.status == STATUS_ERROR
    return RecordedCall(
        span.span_id,
        kind,
        name,
        span.start_ns,
        span.end_ns,
        input_hash=attributes.get(names.INPUT_HASH, ""),
        input=messages,
        output=output,
        output_type=attributes.get(names.OUTPUT_TYPE, "text"),
        typed=attributes.get(names.OUTPUT_TYPED),
        error_type=raised.get("exception.type", "Exception") if failed else None,
        error=span.status_message,
        ended_by=attributes.get(names.ENDED_BY),
        inside=inside,
        input_tokens=attributes.get("gen_ai.usage.input_tokens"),
        output_tokens=attributes.get("gen_ai.usage.output_tokens"),
        trace_id=span.trace_id,
        settings=settings_of(attributes),
    )


def _output(span: Span, kind: CallKind) -> str | None:
    if "gen_ai.output.messages" not in span.attributes:
        return None
    try:
        message = json.loads(span.attributes["gen_ai.output.messages"])[0]
        return to_json(message) if kind is CallKind.MODEL else str(message["parts"][0]["content"])
    except (ValueError, LookupError, TypeError, RecursionError):
        raise BadInput(f"the output of span {span.span_id} ({span.name}) is cut or damaged") from None


def _above(span: Span, by_id: dict[str, Span]) -> list[Span]:
    """Its ancestors, nearest first."""
    above: dict[str, Span] = {}
    while span.parent_id in by_id and span.parent_id not in above:
        span = by_id[span.parent_id]
        above[span.span_id] = span
    return list(above.values())


def _tools_around(span: Span, by_id: dict[str, Span]) -> tuple[str, ...]:
    above = _above(span, by_id)
    return tuple(
        each.span_id for each in above if each.attributes.get("gen_ai.operation.name") == CallKind.TOOL
    )


def _result_path(plan_path: Path) -> Path:
    return plan_path.with_name(f"{plan_path.name}.result")
