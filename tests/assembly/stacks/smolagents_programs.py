import harness
import smolagents
from harness import MODEL, TASK, app_span, price, prompt, provider, scenario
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


@scenario
def relay():
    pipeline("finder", "writer")


@scenario
def streamed():
    pipeline("finder", "writer", stream_outputs=True)


@scenario
def delegation():
    agent("boss", managed_agents=[agent("finder")]).run(TASK)


@scenario
def crash():
    pipeline("finder", "broken")


@scenario
def recovered():
    pipeline("clumsy", "writer")


@scenario
def invented_tool():
    pipeline("inventor")


@scenario
def loop():
    pipeline("looper", max_steps=4)


@scenario
def limit():
    pipeline("finder", max_steps=1)


@scenario
def code():
    agent("coder", smolagents.CodeAgent).run(TASK)


@scenario
def code_delegation():
    agent("lead", smolagents.CodeAgent, managed_agents=[agent("finder")]).run(TASK)


@scenario
def planned():
    agent("finder", planning_interval=5).run(TASK)


@scenario
def garbled():
    agent("garbler", smolagents.CodeAgent, max_steps=2).run(TASK)


@scenario
def in_a_row():
    agent("writer").run(agent("finder").run(TASK))


harness.run()
