"""Langfuse, LangSmith and MLflow each keep a tree of typed inputs and outputs. This turns one into spans."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Self

from failtrace.core import attributes as keys
from failtrace.core.run import Outcome
from failtrace.core.span import STATUS_ERROR, STATUS_UNSET, Attributes, Batch, LogRecord, Origin, Span
from failtrace.core.text import well_formed
from failtrace_collector.assembly.gaps import LEFT_OUT
from failtrace_collector.dialects.base import Role
from failtrace_collector.dialects.genai import OUTPUT_MESSAGES
from failtrace_collector.dialects.langgraph import is_command, state_outputs
from failtrace_collector.dialects.messages import ASSISTANT, USER, read_messages, read_reply, read_request
from failtrace_collector.dialects.openinference import KIND
from failtrace_collector.dialects.values import mapping, parsed, sequence, text_of
from failtrace_collector.files import dates, left_out
from failtrace_collector.files.json_values import Json
from failtrace_collector.files.scores import OWN_SCORE, Score
from failtrace_collector.files.spans import restoring
from failtrace_collector.files.spans.ids import span_id_of, trace_id_of

SOURCE_ID = "failtrace.source.id"
"""The platform's own id of the span, under which a verdict is written back."""
_LANGCHAIN_PART = re.compile(r"Runnable|ChannelWrite|__|.*(?:Parser|PromptTemplate)$")
_LANGCHAIN_KEYS = (
    "langgraph_node",
    "langgraph_step",
    "langgraph_checkpoint_ns",
    "lc_agent_name",
    "ls_integration",
)


class Kind(StrEnum):
    """OpenInference's span kinds, as far as they matter here."""

    MODEL = "LLM"
    TOOL = "TOOL"
    AGENT = "AGENT"
    CHAIN = "CHAIN"
    """A framework's own step. What it returns came from the calls inside it."""
    FUNCTION = "FUNCTION"
    """The program's own code, of no stated kind."""
    OTHER = "OTHER"


_KINDS = {
    **dict.fromkeys(("llm", "chat_model", "generation"), Kind.MODEL),
    **dict.fromkeys(("tool", "retriever", "memory"), Kind.TOOL),
    **dict.fromkeys(("chain", "workflow", "prompt", "parser", "embedding"), Kind.CHAIN),
    **dict.fromkeys(("span", "unknown", "task", "function", ""), Kind.FUNCTION),
    "agent": Kind.AGENT,
}


def kind_of(name: Any) -> Kind:
    return _KINDS.get(text_of(name).lower(), Kind.OTHER)


@dataclass
class Observation:
    id: str
    parent_id: str
    name: str
    kind: Kind
    start: Any
    end: Any
    input: Any = None
    output: Any = None
    error: str | None = None
    metadata: Json = field(default_factory=dict)
    attributes: Attributes = field(default_factory=dict)
    """In the GenAI conventions: token counts, the model, a call's id."""
    original: Span | None = None
    """What is left of the span, if it reached the platform by OTLP in a convention that we read."""

    def came_as(self, span: Span) -> Self:
        role = restoring.role_by_convention(span)
        if role is not None and not (role is Role.PART and self.kind in (Kind.MODEL, Kind.TOOL)):
            self.original = span
            self.kind = {Role.MODEL: Kind.MODEL, Role.TOOL: Kind.TOOL}.get(role, Kind.CHAIN)
        return self


@dataclass
class PlatformTrace:
    id: str
    service: str
    observations: list[Observation] = field(default_factory=list)
    name: str = ""
    input: Any = None
    output: Any = None
    start: Any = None
    session: str | None = None
    expected: str | None = None
    metadata: Json = field(default_factory=dict)
    missing: Counter[str] = field(default_factory=Counter)
    """What the trace has that is in no span."""
    scores: list[tuple[str | None, Score]] = field(default_factory=list)
    """Each with the id of the observation that it is about, or None for the whole trace."""


def as_batch(traces: Iterable[PlatformTrace]) -> Batch:
    batch = Batch()
    for trace in traces:
        missing = trace.missing
        root = _root(trace, missing)
        if not any(one.kind in (Kind.MODEL, Kind.TOOL) for one in trace.observations if one is not root):
            _unfold_history(trace, root)
        _settle_kinds(trace, root, missing)
        origin = Origin({"service.name": well_formed(trace.service)}, "imported")
        spans = [_span(trace, observation, origin, missing) for observation in trace.observations]
        top = spans[trace.observations.index(root)]
        top.attributes |= _texts({keys.EXPECTED: trace.expected, LEFT_OUT: left_out.describe(missing)})
        scores = [(span_id_of(about), score) for about, score in trace.scores]
        batch.logs += apply_scores(top, scores, trace.metadata)
        batch.spans += spans
    return batch


def apply_scores(root: Span, scores: list[tuple[str, Score]], metadata: Json) -> Iterator[LogRecord]:
    """Scores become metadata, and outcomes log records, which a later import can add to a stored trace."""
    metadata = {**mapping(root.attributes.get(keys.METADATA)), **metadata}
    metadata |= {f"score.{score.name}": score.value for _, score in scores if score.name != OWN_SCORE}
    if scalars := _texts(
        {key: value for key, value in metadata.items() if not isinstance(value, dict | list)}
    ):
        root.attributes[keys.METADATA] = text_of(scalars)
    for span_id, score in scores:
        # A good step does not make a good run.
        passes = score.outcome is Outcome.PASSED and span_id in ("", root.span_id)
        if passes or score.outcome is Outcome.FAILED:
            fields = {
                "name": score.name,
                "score.label": "pass" if passes else "fail",
                "explanation": str(score),
            }
            attributes = _texts({f"gen_ai.evaluation.{key}": value for key, value in fields.items()})
            yield LogRecord(
                root.trace_id,
                root.span_id,
                "gen_ai.evaluation.result",
                root.end_ns,
                None,
                attributes,
                root.origin,
            )


def _root(trace: PlatformTrace, missing: Counter[str]) -> Observation:
    """The one top observation, made from the trace itself where there is none."""
    ids = {observation.id for observation in trace.observations}
    tops = [observation for observation in trace.observations if observation.parent_id not in ids]
    if len(tops) == 1 and (tops[0].kind not in (Kind.MODEL, Kind.TOOL) or trace.input is None):
        root = tops[0]
    else:
        if absent := {top.parent_id for top in tops if top.parent_id}:
            missing["parent spans that the export lacks"] = len(absent)
        times = [dates.nanoseconds(time) for one in trace.observations for time in (one.start, one.end)]
        start, end = (extreme(filter(None, times), default=trace.start) for extreme in (min, max))
        kind = Kind.CHAIN if tops else Kind.FUNCTION
        root = Observation(f"root of {trace.id}", "", trace.name or "trace", kind, start, end)
        trace.observations.insert(0, root)
        for top in tops:
            top.parent_id = root.id
    root.parent_id = ""
    root.input = trace.input if root.input is None else root.input
    root.output = trace.output if root.output is None else root.output
    return root


def _unfold_history(trace: PlatformTrace, root: Observation) -> None:
    """With no calls below it, the top observation may hold the run as messages. Each reply is a call."""
    if root.kind is Kind.MODEL:
        history = [*read_request(root.input), *read_reply(root.output)]
    else:
        history = read_messages(mapping(root.output).get("messages"), USER)
    asked = max((at for at, said in enumerate(history) if said.role == USER and said.text), default=0)
    replies = [
        at for at, said in enumerate(history) if at > asked and said.role == ASSISTANT and not said.results
    ]
    is_alone = root.kind is not Kind.MODEL and len(trace.observations) == 1
    if not replies or not (is_alone or any(history[at].calls for at in replies[:-1])):
        return
    trace.observations[:] = [root]
    root.kind, root.original, root.input = Kind.CHAIN, None, history[asked].text
    root.output = history[replies[-1]].text or None
    start, parts = dates.nanoseconds(root.start) or 0, list(map(restoring.as_parts, history))
    for since, at in zip([0, *replies], replies, strict=False):
        call = Observation(f"{root.id} {at}", root.id, "model", Kind.MODEL, start + at, start + at)
        call.input, call.output = parts[since:at], parts[at]
        call.attributes = {"agent.name": history[at].name or ""}
        trace.observations.append(call)


def _settle_kinds(trace: PlatformTrace, root: Observation, missing: Counter[str]) -> None:
    """Older SDKs and hand-made spans state no kind, or call a whole agent a model call."""
    children = defaultdict(list)
    for observation in trace.observations:
        children[observation.parent_id].append(observation.kind)
    models = [observation for observation in trace.observations if observation.kind is Kind.MODEL]
    requested = {call.tool for model in models for said in read_reply(model.output) for call in said.calls}
    for observation in (one for one in trace.observations if one.original is None):
        below, name = children[observation.id], observation.name
        if observation.kind is Kind.MODEL and Kind.MODEL in below:
            observation.kind = Kind.FUNCTION
        if observation.kind is Kind.FUNCTION:
            if (
                name in requested
                and Kind.TOOL not in below
                and observation.metadata.get("langgraph_node") != name
            ):
                observation.kind = Kind.TOOL
            elif (
                _langchain_metadata(observation)
                or _LANGCHAIN_PART.match(name)
                or (observation is root and below)
            ):
                observation.kind = Kind.CHAIN
            elif not below and observation.output is not None:
                observation.kind = Kind.TOOL if models else Kind.AGENT
        elif observation.kind is Kind.OTHER and not below and observation.output is not None:
            missing[f"the output of {name}"] += 1


def _langchain_metadata(observation: Observation) -> Json:
    return {key: observation.metadata[key] for key in _LANGCHAIN_KEYS if key in observation.metadata}


def _span(trace: PlatformTrace, observation: Observation, origin: Origin, missing: Counter[str]) -> Span:
    if observation.original is None:
        span = Span("", "", name=well_formed(observation.name), origin=origin)
        span.attributes = _texts(_in_openinference(observation))
    else:
        span = restoring.with_content(observation.original, observation.input, observation.output)
        span.origin = Origin(span.origin.resource | origin.resource, span.origin.scope)
    said = read_reply(span.attributes.get(OUTPUT_MESSAGES)) if observation.kind is Kind.MODEL else []
    if any(left_out.holds_messages(parsed(message.text)) for message in said):
        missing[f"the messages in a reply of {observation.name}, which is kept as raw JSON"] += 1
    start = dates.nanoseconds(observation.start) or 0
    return replace(
        span,
        trace_id=trace_id_of(trace.id),
        span_id=span_id_of(observation.id),
        parent_id=span_id_of(observation.parent_id),
        start_ns=start,
        end_ns=dates.nanoseconds(observation.end) or start,
        attributes=span.attributes | _texts({SOURCE_ID: observation.id, keys.CONVERSATION: trace.session}),
        status=STATUS_UNSET if observation.error is None else STATUS_ERROR,
        status_message=well_formed(observation.error or ""),
    )


def _in_openinference(observation: Observation) -> Json:
    kind = observation.kind
    attributes = {
        KIND: None if kind in (Kind.FUNCTION, Kind.OTHER) else kind.value,
        "metadata": _langchain_metadata(observation) or None,
        **observation.attributes,
    }
    if kind is Kind.MODEL:
        return attributes | restoring.as_messages(observation.input, observation.output)
    is_agent = kind is Kind.AGENT or not observation.parent_id
    return attributes | {
        "input.value": _arguments(observation.input, is_agent),
        "output.value": _last_words(observation.output) if is_agent else observation.output,
    }


def _arguments(given: Any, is_agent: bool) -> Any:
    """Without the wrappers that decorators and servers put around them."""
    if isinstance(given, dict) and given.keys() == {"args", "kwargs"}:
        positional, named = sequence(given["args"]), mapping(given["kwargs"])
        given = (
            given
            if positional and named
            else named or (positional[0] if len(positional) == 1 else positional)
        )
    while is_agent and isinstance(given, dict) and "messages" not in given and "role" not in given:
        if not (inner := [value for value in given.values() if left_out.holds_messages(value)]):
            break
        given = inner[0] if isinstance(inner[0], dict) else {"messages": inner[0]}
    return given


def _last_words(output: Any) -> Any:
    """What an agent answered, where it returned a whole reply or its state."""
    if isinstance(output, str) or is_command(output):
        return output
    said = state_outputs(output, whole=True) if isinstance(output, dict) else []
    text = said[-1].text if said else text_of(output)
    # Where it is still a structure of messages, the last model call has the answer.
    return None if left_out.holds_messages(parsed(text)) else text


def _texts(values: Json) -> Attributes:
    return {well_formed(key): text for key, value in values.items() if (text := well_formed(text_of(value)))}
