import json
import os

import harness
from harness import INSTRUMENTOR, MODEL, TASK, app_span, price, prompt, provider, scenario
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


@scenario
def relay():
    pipeline("finder", "writer")


@scenario
def crash():
    pipeline("finder", "broken")


@scenario
def loop():
    pipeline("looper")


@scenario
def late_crash():
    with app_span("quote"):
        with app_span("planner"):
            plan = ask("planner", TASK)
        with app_span("checker"):
            ask("checker", plan)
        with app_span("dispatcher"):
            raise KeyError("pricer")


@scenario
def garbled():
    with app_span("quote"):
        with app_span("finder"):
            found = ask("finder", TASK)
        with app_span("garbler"):
            json.loads(ask("garbler", found))


@scenario
def flat():
    with app_span("quote"):
        ask("writer", ask("finder", TASK))


@scenario
def in_a_row():
    ask("writer", ask("finder", TASK))


@scenario
def named():
    text = TASK
    with app_span("quote"):
        for name in ("finder", "writer"):
            with app_span("step", attributes={"gen_ai.agent.name": name}):
                text = ask(name, text)


@scenario
def streamed():
    messages = [{"role": "system", "content": prompt("writer")}, {"role": "user", "content": TASK}]
    with app_span("writer"):
        list(OpenAI().chat.completions.create(model=MODEL, messages=messages, stream=True))


harness.run()
