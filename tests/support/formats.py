"""One run in each format that is known by its shape: a seller asks for two fares, and misquotes one."""

import json

TASK, ANSWER = "Fares to Oslo and Bergen?", "Oslo is 93 EUR, Bergen 52 EUR."
FARES = {"Oslo": "39 EUR", "Bergen": "52 EUR"}
STEPS = [
    ("task", TASK),
    *(("tool_call", f'fare({{"to": "{city}"}})') for city in FARES),
    *(("tool_result", fare) for fare in FARES.values()),
    ("message", ANSWER),
]
TRACE_ID = "5e" * 16
UUID = "5e5e5e5e-5e5e-5e5e-5e5e-5e5e5e5e5e5e"


def each(make):
    return [make(city, {"to": city}, fare) for city, fare in FARES.items()]


def at(second):
    return f"2026-02-03T09:00:{second:02}Z"


CALLS = each(
    lambda id, to, _: {
        "id": id,
        "type": "function",
        "function": {"name": "fare", "arguments": json.dumps(to)},
    }
)
CHAT = [
    {"role": "user", "content": TASK},
    {"role": "assistant", "content": None, "tool_calls": CALLS},
    *each(lambda id, _, fare: {"role": "tool", "tool_call_id": id, "content": fare}),
    {"role": "assistant", "content": ANSWER},
]
GEMINI = [
    {"role": "user", "parts": [{"text": TASK}]},
    {
        "role": "model",
        "parts": each(lambda _, to, __: {"functionCall": {"name": "fare", "args": to}, "text": None}),
    },
    {
        "role": "user",
        "parts": each(
            lambda _, __, fare: {"functionResponse": {"name": "fare", "response": {"result": fare}}}
        ),
    },
    {"role": "model", "parts": [{"text": ANSWER, "thoughtSignature": "AAAA"}]},
]


def with_blocks(call, result, text=lambda said: {"type": "text", "text": said}):
    turns = [[text(TASK)], each(call), each(result), [text(ANSWER)]]
    return [
        {"role": role, "content": blocks}
        for role, blocks in zip(["user", "assistant"] * 2, turns, strict=True)
    ]


ANTHROPIC = with_blocks(
    lambda id, to, _: {"type": "tool_use", "id": id, "name": "fare", "input": to},
    lambda id, _, fare: {
        "type": "tool_result",
        "tool_use_id": id,
        "content": [{"type": "text", "text": fare}],
    },
)
RESPONSES = [
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": TASK}]},
    {"type": "reasoning", "summary": [], "encrypted_content": "AAAA"},
    *each(
        lambda id, to, _: {
            "type": "function_call",
            "call_id": id,
            "name": "fare",
            "arguments": json.dumps(to),
        }
    ),
    *each(lambda id, _, fare: {"type": "function_call_output", "call_id": id, "output": fare}),
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
]
# Number, parent, name, kind, input and output.
TREE = [
    (1, None, "seller", "agent", TASK, ANSWER),
    (2, 1, "model", "model", CHAT[:1], {"choices": [{"message": CHAT[1]}]}),
    (3, 1, "fare", "tool", {"to": "Oslo"}, FARES["Oslo"]),
    (4, 1, "fare", "tool", {"to": "Bergen"}, FARES["Bergen"]),
    (5, 1, "model", "model", CHAT[:-1], {"choices": [{"message": CHAT[-1]}]}),
]


def tree(make, **kinds):
    return [
        make(n, parent, name, kinds[kind], given, made, at(n), at(n + 1 if parent else 9))
        for n, parent, name, kind, given, made in TREE
    ]


def observation(n, parent, name, kind, given, made, start, end):
    ids = {"id": f"obs-{n}", "traceId": TRACE_ID, "parentObservationId": parent and f"obs-{parent}"}
    return {
        **ids,
        "type": kind,
        "name": name,
        "input": given,
        "output": made,
        "startTime": start,
        "endTime": end,
    }


def run_id(n):
    return UUID if n == 1 else f"{UUID[:-1]}{n}"


def langsmith_run(n, parent, name, kind, given, made, start, end):
    inputs = {"messages": given} if kind == "llm" else given if kind == "tool" else {"question": given}
    ids = {"id": run_id(n), "trace_id": UUID, "parent_run_id": parent and run_id(parent), "session_id": "p1"}
    content = {"inputs": inputs, "outputs": made if kind == "llm" else {"output": made}}
    extra = {"metadata": {"ls_method": "traceable", "thread_id": "visit-7"}}
    return {
        **ids,
        **content,
        "name": name,
        "run_type": kind,
        "start_time": start,
        "end_time": end,
        "extra": extra,
    }


def mlflow_2_span(n, parent, name, kind, given, made, start, end):
    values = {"mlflow.spanType": kind, "mlflow.spanInputs": given, "mlflow.spanOutputs": made}
    return {
        "name": f"{name}_{n}" if parent else name,
        "context": {"span_id": f"0x{n:016x}", "trace_id": f"0x{TRACE_ID}"},
        "parent_id": parent and f"0x{parent:016x}",
        "start_time": start,
        "end_time": end,
        "attributes": {key: json.dumps(value) for key, value in values.items()},
    }


def javascript_span(n, parent, name, kind, given, made, *_):
    texts = [value if isinstance(value, str) else json.dumps(value) for value in (given, made)]
    content = {"input": {"value": texts[0]}, "output": {"value": texts[1]}}
    return {
        "name": name,
        "traceId": TRACE_ID,
        "id": f"{n:016x}",
        "parentSpanContext": parent and {"spanId": f"{parent:016x}"},
        "startTime": [1770000000 + n, 5],
        "endTime": [1770000001 + (n if parent else 9), 0],
        "attributes": {"openinference": {"span": {"kind": kind}}, **content},
    }


def dumpd(kind, **fields):
    return {"lc": 1, "type": "constructor", "id": ["langchain_core", "messages", kind], "kwargs": fields}


def part(kind, call_id=None, **fields):
    return {
        "part_kind": kind,
        **({"tool_name": "fare", "tool_call_id": call_id} if call_id else {}),
        **fields,
    }


OBSERVATIONS = tree(observation, agent="AGENT", model="GENERATION", tool="TOOL")
LANGSMITH = tree(langsmith_run, agent="chain", model="llm", tool="tool")
AUTOGEN = [
    {"type": "TextMessage", "source": "user", "content": TASK},
    {
        "type": "ToolCallRequestEvent",
        "source": "seller",
        "content": each(lambda id, to, _: {"id": id, "name": "fare", "arguments": json.dumps(to)}),
    },
    {
        "type": "ToolCallExecutionEvent",
        "source": "seller",
        "content": each(lambda id, _, fare: {"call_id": id, "content": fare}),
    },
    {"type": "ToolCallSummaryMessage", "source": "seller", "content": "\n".join(FARES.values())},
    {"type": "TextMessage", "source": "seller", "content": ANSWER},
]

FORMATS = {
    "Langfuse": {"id": TRACE_ID, "observations": OBSERVATIONS},
    "Langfuse, untyped and listed": {
        "data": tree(observation, agent="SPAN", model="GENERATION", tool="SPAN")
    },
    "LangSmith": {"runs": LANGSMITH},
    "LangSmith, nested": {**LANGSMITH[0], "child_runs": LANGSMITH[1:]},
    "MLflow 2": {
        "info": {"request_id": TRACE_ID},
        "data": {"spans": tree(mlflow_2_span, agent="AGENT", model="CHAT_MODEL", tool="TOOL")},
    },
    "spans from JavaScript": {"spans": tree(javascript_span, agent="AGENT", model="LLM", tool="TOOL")},
    "Gemini": {"contents": GEMINI},
    "ADK": {
        "events": [{"author": "seller" if n else "user", "content": one} for n, one in enumerate(GEMINI)]
    },
    "Bedrock": with_blocks(
        lambda id, to, _: {"toolUse": {"toolUseId": id, "name": "fare", "input": to}},
        lambda id, _, fare: {"toolResult": {"toolUseId": id, "content": [{"text": fare}]}},
        lambda said: {"text": said},
    ),
    "Vercel": with_blocks(
        lambda id, to, _: {"type": "tool-call", "toolCallId": id, "toolName": "fare", "input": to},
        lambda id, _, fare: {
            "type": "tool-result",
            "toolCallId": id,
            "output": {"type": "text", "value": fare},
        },
    ),
    "dumpd": [
        dumpd("HumanMessage", content=TASK),
        dumpd("AIMessage", content="", additional_kwargs={"tool_calls": CALLS}),
        *each(lambda id, _, fare: dumpd("ToolMessage", content=fare, tool_call_id=id)),
        dumpd("AIMessage", content=ANSWER),
    ],
    "AutoGen": {"messages": AUTOGEN, "stop_reason": None},
    "AutoGen, state": {"agent_states": {"seller": {}, "manager": {"message_thread": AUTOGEN}}},
    "ATIF": {
        "schema_version": "ATIF-v1.7",
        "agent": {"name": "seller"},
        "steps": [
            {"source": "user", "message": [{"type": "text", "text": TASK}]},
            {
                "source": "agent",
                "message": "",
                "tool_calls": each(
                    lambda id, to, _: {"tool_call_id": id, "function_name": "fare", "arguments": to}
                ),
                "observation": {"results": each(lambda id, _, fare: {"source_call_id": id, "content": fare})},
            },
            {"source": "agent", "message": ANSWER},
        ],
    },
    "mini-swe-agent": {"trajectory_format": "mini-swe-agent-1.1", "messages": [*CHAT, {"role": "exit"}]},
    "OpenHands": [
        {"kind": "MessageEvent", "timestamp": at(0), "llm_message": CHAT[0]},
        {"kind": "ConversationStateUpdateEvent", "key": "status", "value": "running"},
        *each(lambda id, to, _: {"kind": "ActionEvent", "id": id, "tool_name": "fare", "action": to}),
        *each(
            lambda id, _, fare: {"kind": "ObservationEvent", "action_id": id, "observation": {"output": fare}}
        ),
        {"kind": "MessageEvent", "llm_message": CHAT[-1]},
    ],
    "OpenHands before 1.0": {
        "history": [
            {"source": "user", "action": "message", "args": {"content": TASK}},
            {"source": "environment", "observation": "agent_state_changed", "extras": {}},
            *each(lambda id, to, _: {"id": id, "source": "agent", "action": "fare", "args": to}),
            *each(
                lambda id, _, fare: {"cause": id, "source": "agent", "observation": "fare", "content": fare}
            ),
            {"source": "agent", "action": "message", "args": {"content": ANSWER}},
        ]
    },
    "tau-bench": [{"traj": CHAT, "reward": 0.0}],
    "tau2-bench": {"simulations": [{"messages": CHAT, "reward_info": {"reward": 0.0}}]},
    "inspect_ai": {
        "samples": [
            {
                "id": 1,
                "input": TASK,
                "target": "39",
                "scores": {"match": {"value": "I"}},
                "messages": [
                    {"role": "user", "content": "attachment://a1"},
                    {
                        "role": "assistant",
                        "tool_calls": each(lambda id, to, _: {"id": id, "function": "fare", "arguments": to}),
                    },
                    *CHAT[2:],
                ],
                "attachments": {"a1": TASK},
            }
        ]
    },
    "Claude Code": [
        {"type": "file-history-snapshot", "snapshot": {}},
        {
            "type": "user",
            "uuid": "a",
            "message": {"role": "user", "content": "<command-name>/clear</command-name>"},
        },
        *({"type": one["role"], "uuid": str(n), "message": one} for n, one in enumerate(ANTHROPIC)),
    ],
    "Codex": [
        {"type": "event_msg", "payload": {"type": "user_message", "message": TASK}},
        *({"type": "response_item", "payload": item} for item in RESPONSES),
    ],
    "pydantic-ai": [
        {
            "kind": "request",
            "parts": [part("system-prompt", content="Sell."), part("user-prompt", content=TASK)],
        },
        {"kind": "response", "parts": each(lambda id, to, _: part("tool-call", id, args=to))},
        {"kind": "request", "parts": each(lambda id, _, fare: part("tool-return", id, content=fare))},
        {"kind": "response", "parts": [part("text", content=ANSWER)]},
    ],
    "Vercel, UI messages": [
        CHAT[0],
        {
            "role": "assistant",
            "parts": [
                {"type": "step-start"},
                *each(
                    lambda id, to, fare: (
                        {"type": "tool-fare", "toolCallId": id, "state": "output-available"}
                        | {"input": to, "output": fare}
                    )
                ),
                {"type": "text", "text": ANSWER},
            ],
        },
    ],
    "Gemini, response": {
        "automatic_function_calling_history": GEMINI[:-1],
        "candidates": [{"content": GEMINI[-1]}],
    },
    "Bedrock, invocation log": {
        "input": {"inputBodyJson": {"messages": ANTHROPIC[:-1]}},
        "output": {"outputBodyJson": ANTHROPIC[-1]},
    },
    "LangSmith, top run alone": {**LANGSMITH[0], "outputs": {"messages": CHAT}},
    "LangSmith, last call alone": {**LANGSMITH[-1], "parent_run_id": None, "name": "seller"},
    "MLflow, AutoGen's result": {
        "spans": [
            mlflow_2_span(
                1,
                None,
                "run",
                "AGENT",
                TASK,
                {"messages": [{**m, "models_usage": None} for m in AUTOGEN if "Summary" not in m["type"]]},
                at(0),
                at(9),
            )
        ]
    },
    "requests and responses": [
        {"request": {"messages": given}, "response": made}
        for *_, kind, given, made in TREE
        if kind == "model"
    ],
}
