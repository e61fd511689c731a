"""What Langfuse stores of spans that reach it by OTLP, modelled on its `OtelIngestionProcessor`."""

import json

_PAIRS = (
    ("langfuse.observation.input", "langfuse.observation.output"),
    ("ai.prompt.messages", "ai.response.text"),
    ("ai.prompt", "ai.response.text"),
    ("ai.toolCall.args", "ai.toolCall.result"),
    ("gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response"),
    ("gcp.vertex.agent.tool_call_args", "gcp.vertex.agent.tool_response"),
    ("traceloop.entity.input", "traceloop.entity.output"),
    ("input.value", "output.value"),
    ("pydantic_ai.all_messages", "final_result"),
    ("gen_ai.input.messages", "gen_ai.output.messages"),
    ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result"),
)
_TAKEN_OUT = (
    *(key for pair in _PAIRS for key in pair),
    *("ai.response.toolCalls", "gen_ai.prompt", "gen_ai.completion"),
    *("llm.input_messages", "llm.output_messages"),
)
_TYPES = {
    **dict.fromkeys(("LLM", "chat", "text_completion", "generate_content"), "GENERATION"),
    **dict.fromkeys(("TOOL", "execute_tool", "ai.toolCall"), "TOOL"),
    **dict.fromkeys(("AGENT", "invoke_agent", "create_agent"), "AGENT"),
    "CHAIN": "CHAIN",
    "RETRIEVER": "RETRIEVER",
}


def observations_of(spans):
    return [_observation(span) for span in spans]


def _observation(span):
    get, (given, made) = span.attributes.get, _content(span)
    kind = get("openinference.span.kind") or get("gen_ai.operation.name") or get("ai.operationId")
    is_model = get("gen_ai.request.model") or get("ai.model.id")
    kept = {key: value for key, value in span.attributes.items() if not key.startswith(_TAKEN_OUT)}
    return {
        "id": span.span_id,
        "traceId": span.trace_id,
        "parentObservationId": span.parent_id or None,
        "type": _TYPES.get(kind, "GENERATION" if is_model else "SPAN"),
        "name": get("gen_ai.tool.name") or get("logfire.msg") or span.name,
        "startTime": span.start_ns,
        "endTime": span.end_ns,
        "input": given,
        "output": made,
        "level": "ERROR" if span.status == 2 else "DEFAULT",
        "statusMessage": span.status_message,
        "metadata": {
            "attributes": {key: v if isinstance(v, str) else json.dumps(v) for key, v in kept.items()},
            "resourceAttributes": span.origin.resource,
            "scope": {"name": span.origin.scope},
        },
    }


def _content(span):
    get = span.attributes.get
    events = [event for event in span.events if event.name.startswith("gen_ai.")]
    said = [{"role": e.name.split(".")[1], **e.attributes} for e in events if e.name.endswith(".message")]
    choice = next((event.attributes for event in events if event.name == "gen_ai.choice"), None)
    if said or choice:
        return said or None, choice
    if calls := get("ai.response.toolCalls"):
        reply = {"role": "assistant", "content": get("ai.response.text"), "tool_calls": calls}
        return get("ai.prompt.messages") or get("ai.prompt"), json.dumps(reply)
    if "llm.input_messages.0.message.role" in span.attributes and not get("input.value"):
        return _nested(span.attributes, "llm.input_messages."), _nested(
            span.attributes, "llm.output_messages."
        )
    if "gen_ai.prompt.0.role" in span.attributes:
        return _nested(span.attributes, "gen_ai.prompt."), _nested(span.attributes, "gen_ai.completion.")
    pairs = [(get(given), get(made)) for given, made in _PAIRS]
    return next((pair for pair in pairs if pair[0] not in (None, "{}")), None) or next(
        (pair for pair in pairs if pair[1] not in (None, "{}")), (None, None)
    )


def _nested(attributes, prefix):
    if prefix[:-1] in attributes:
        return attributes[prefix[:-1]]
    names = dict.fromkeys(key[len(prefix) :].split(".")[0] for key in attributes if key.startswith(prefix))
    fields = {name: _nested(attributes, f"{prefix}{name}.") for name in names}
    return list(fields.values()) if "0" in fields else fields or None
