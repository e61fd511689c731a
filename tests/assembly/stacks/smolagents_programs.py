import harness
import smolagents
from harness import MODEL, TASK, app_span, price, prompt, provider
from openinference.instrumentation.smolagents import SmolagentsInstrumentor

SmolagentsInstrumentor().instrument(tracer_provider=provider)


def agent(name, kind=smolagents.ToolCallingAgent, **options):
    options.update(name=name, description=name, instructions=prompt(name), verbosity_level=-1)
    return kind([smolagents.tool(price)], smolagents.OpenAIModel(MODEL), **options)


def pipeline(*names, **options):
    text = TASK
    with app_span("quote"):
        for name in names:
            text = agent(name, **options).run(text)


def relay():
    pipeline("finder", "writer")


def streamed():
    pipeline("finder", "writer", stream_outputs=True)


def delegation():
    agent("boss", managed_agents=[agent("finder")]).run(TASK)


def crash():
    pipeline("finder", "broken")


def recovered():
    pipeline("clumsy", "writer")


def invented_tool():
    pipeline("inventor")


def loop():
    pipeline("looper", max_steps=4)


def limit():
    pipeline("finder", max_steps=1)


def code():
    agent("coder", smolagents.CodeAgent).run(TASK)


harness.run(relay, streamed, delegation, crash, recovered, invented_tool, loop, limit, code)
