import os

import harness
from harness import INSTRUMENTOR, MODEL, TASK, price, provider, scenario

os.environ.update(
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_TRACKING="true",
    CREWAI_TRACING_ENABLED="false",
    CREWAI_DISABLE_VERSION_CHECK="true",
)

from crewai import Agent, Crew, Task
from crewai.tools import tool

if INSTRUMENTOR == "openinference":
    from openinference.instrumentation.crewai import CrewAIInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument(tracer_provider=provider)
else:
    from opentelemetry.instrumentation.crewai import CrewAIInstrumentor
CrewAIInstrumentor().instrument(tracer_provider=provider)


def crew(*names):
    agents = [
        Agent(role=name, goal="Help.", backstory="Play that part.", llm=MODEL, tools=[tool("price")(price)])
        for name in names
    ]
    requests = [TASK.replace("lamp", "{item}"), "Write to the customer."]
    tasks = [
        Task(description=request, expected_output="One line.", agent=agent)
        for request, agent in zip(requests, agents, strict=False)
    ]
    Crew(agents=agents, tasks=tasks).kickoff({"item": "lamp"})


@scenario
def relay():
    crew("finder", "writer")


@scenario
def alone():
    crew("finder")


harness.run()
