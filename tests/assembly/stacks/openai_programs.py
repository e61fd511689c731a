import json
import os

import harness
from harness import INSTRUMENTOR, MODEL, TASK, app_span, price, prompt, provider
from openai import OpenAI
from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor

CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
if INSTRUMENTOR == "logs":
    os.environ[CAPTURE] = "true"
elif INSTRUMENTOR in ("span_only", "event_only"):
    os.environ.update({CAPTURE: INSTRUMENTOR, "OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental"})
OpenAIInstrumentor().instrument(tracer_provider=provider)


def ask(name, text):
    messages = [{"role": "system", "content": prompt(name)}, {"role": "user", "content": text}]
    tools = [{"type": "function", "function": {"name": "price", "parameters": {}}}]
    for _ in range(4):
        reply = (
            OpenAI().chat.completions.create(model=MODEL, messages=messages, tools=tools).choices[0].message
        )
        if not reply.tool_calls:
            return reply.content
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            result = price(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
    return None


def pipeline(*names):
    text = TASK
    with app_span("quote"):
        for name in names:
            with app_span(name):
                text = ask(name, text)


def relay():
    pipeline("finder", "writer")


def crash():
    pipeline("finder", "broken")


def loop():
    pipeline("looper")


harness.run(relay, crash, loop)
