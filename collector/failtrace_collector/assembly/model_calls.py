"""The steps that a model call makes, and what its input tells about steps that have no span."""

from failtrace.core.attributes import HOSTED_TOOL, TOOL_TYPE
from failtrace.core.run import StepKind
from failtrace.core.tool_calls import write_call
from failtrace_collector.assembly.lineage import Sources
from failtrace_collector.assembly.naming import ANONYMOUS
from failtrace_collector.assembly.timeline import Frame
from failtrace_collector.assembly.trace import request_in
from failtrace_collector.assembly.transcript import Transcript, clean
from failtrace_collector.dialects.base import Base, Role, SpanReader
from failtrace_collector.dialects.messages import ASSISTANT, SYSTEM, USER, Message

_PROMPT_KINDS = (StepKind.TASK, StepKind.TOOL_CALL, StepKind.HANDOFF)


def open_model_call(transcript: Transcript, node: SpanReader, frame: Frame) -> None:
    duplicate = node.duplicate
    given = node.inputs()
    if duplicate and not given and not node.base:
        given = duplicate.inputs()
    if not transcript.steps and (request := request_in(given) or node.task()):
        transcript.add_request(request, node.span, frame)
    sources = frame.before
    if given or node.base:
        base = node.base or transcript.repeated_in(frame.agent or "", node.span.span_id, given)
        added = given[base.keep :] if base and not node.base else given
        _read_input(transcript, node, frame, given, added)
        sources = _sources(transcript, node, frame, base, added)
    transcript.tokens += node.tokens() or (duplicate.tokens() if duplicate else 0)
    if _runs_tools(node):
        frame.before = sources
    else:
        _add_reply(transcript, node, frame, sources)


def close_model_call(transcript: Transcript, node: SpanReader, frame: Frame) -> None:
    if _runs_tools(node):
        _add_reply(transcript, node, frame, frame.before)


def _runs_tools(node: SpanReader) -> bool:
    """The provider ran tools inside the call, so the reply comes after their results."""
    return any(child.attributes.get(TOOL_TYPE) == HOSTED_TOOL for child in node.children)


def _add_reply(transcript: Transcript, node: SpanReader, frame: Frame, sources: Sources) -> None:
    agent = frame.agent or ""
    steps = transcript.add_reply(agent, _reply(node), node.span, sources)
    if node.fault:
        steps = steps or [transcript.add(agent, StepKind.MESSAGE, str(node.fault), node.span, sources)]
        steps[-1].error = clean(str(node.fault))
    elif not steps and not node.ended_by and not node.is_echo:
        transcript.silent_calls.append(node)
        steps = [transcript.add(agent, StepKind.MESSAGE, "", node.span, sources)]
    if steps:
        transcript.latest[agent] = steps[-1]
        frame.ended_with(steps)


def _sources(
    transcript: Transcript, node: SpanReader, frame: Frame, base: Base | None, added: list[Message]
) -> Sources:
    """A request, a delegation or a hand-off sets work going even if its words are not passed on."""
    read = transcript.lineage.of_input(node.span.span_id, base, added, frame.before)
    is_partial = node.damaged or node.span.dropped_attributes
    prompts = [
        i
        for i in frame.before
        if i not in read
        and (is_partial or transcript.steps[i].kind in _PROMPT_KINDS or i in transcript.retrieved)
    ]
    return transcript.lineage.nearest((*read, *prompts)) if prompts else read


def _reply(node: SpanReader) -> list[Message]:
    """From the span, or else from its double, or else from the span around it."""
    said = node.outputs()
    if said and (said[0].text or said[0].calls):
        return said
    if node.duplicate is not None and (copy := node.duplicate.outputs()):
        return copy
    parent = node.parent
    if parent is None or node.own or node.fault or node.is_echo:
        return said
    if (
        parent.role is Role.TURN
        or parent.superstep is not None
        or node.span.dropped_attributes
        or node.damaged
    ):
        calls = (child for child in reversed(parent.children) if child.role in (Role.MODEL, Role.TOOL))
        if next(calls, None) is node:
            return [message for message in parent.outputs() if message.role == ASSISTANT][-1:]
    return said


def _read_input(
    transcript: Transcript, node: SpanReader, frame: Frame, given: list[Message], added: list[Message]
) -> None:
    """An input may hold what no span does: the instructions, a tool's result, the user's next turn."""
    agent = frame.agent or ""
    _note_instructions(transcript, node, agent, given)
    if agent not in transcript.latest and not node.base:
        _note_inherited(transcript, given)
    for lookup in (transcript.steps[index] for index in transcript.retrieved.intersection(frame.before)):
        if not lookup.content:  # Its span holds only the documents' ids, but this prompt holds their text.
            unknown = (said.text for said in given if not transcript.lineage.is_known(said.text))
            lookup.content = clean("\n".join(unknown))
    if node.misses_turns and transcript.steps:
        _add_untraced(transcript, node, frame, given)

    # Where ids repeat, the last result is the one that belongs to the last call.
    results = {result.call_id: result for message in added for result in message.results}
    latest = transcript.latest.get(agent)
    for call_id, result in results.items():
        unanswered = latest if not call_id and latest and transcript.is_waiting(latest) else None
        if step := transcript.add_result_from_input(agent, result, node.span, unanswered):
            frame.before, frame.last = transcript.lineage.nearest((*frame.before, step.index)), step

    is_first_of_turn = frame.turn is None or frame.turn.last is None
    if len(given) > 1 and is_first_of_turn and transcript.steps and not frame.in_tool:
        answered, asked = given[-2:]
        follows_reply = answered.role == ASSISTANT and answered.text.strip() == transcript.steps[-1].content
        is_person = asked.role == USER and asked.name not in transcript.agents
        if follows_reply and is_person and asked.text and transcript.lineage.is_new(asked.text):
            transcript.add_request(asked.text, node.span, frame)


def _note_instructions(transcript: Transcript, node: SpanReader, agent: str, given: list[Message]) -> None:
    if agent in transcript.instructions and not node.own:
        return
    prompt = "\n".join(
        dict.fromkeys(message.text for message in given if message.role == SYSTEM and message.text)
    )
    if not prompt and node.base:
        prompt = transcript.prompts.get(node.base.span_id, "")
    if prompt:
        transcript.prompts[node.span.span_id] = prompt
        if agent not in transcript.instructions:
            transcript.instructions[clean(agent)] = clean(prompt)


def _note_inherited(transcript: Transcript, given: list[Message]) -> None:
    """In a chat, a model's first input holds the earlier turns before this run's request."""
    request = transcript.steps[0].content if transcript.steps else ""
    asked = [at for at, said in enumerate(given) if said.role == USER and request and request in said.text]
    earlier = [said for said in given[: asked[-1] if asked else 0] if said.role != SYSTEM]
    if any(said.role == ASSISTANT for said in earlier):
        for said in earlier:
            calls = (write_call(call.tool, call.arguments) for call in said.calls)
            texts = (said.text, *calls, *(result.text for result in said.results))
            transcript.inherited.update(dict.fromkeys(clean(text) for text in texts if text))


def _add_untraced(transcript: Transcript, node: SpanReader, frame: Frame, given: list[Message]) -> None:
    """What a node with no span said shows only in the next input, after the last thing that we know."""
    unseen = []
    for message in reversed(given):
        if message.calls or message.results or transcript.lineage.is_known(message.text):
            break
        if message.text and (message.name or message.role == ASSISTANT) and message.role != SYSTEM:
            unseen.append(message)
    else:
        return
    graph = node
    while graph.parent is not None and graph.role is not Role.WORKFLOW:
        graph = graph.parent
    for message in reversed(unseen):
        if graph.role is Role.WORKFLOW and message.text.strip() not in transcript.steps[-1].content:
            step = transcript.add(
                message.name or ANONYMOUS, StepKind.MESSAGE, message.text, graph.span, frame.before
            )
            if not message.name and ANONYMOUS not in transcript.unnamed:
                transcript.unnamed.append(ANONYMOUS)
            step.time_ns = step.end_ns = node.span.start_ns
            frame.before = (step.index,)
