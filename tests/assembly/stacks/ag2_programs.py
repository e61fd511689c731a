import asyncio

import harness
from ag2 import Agent
from ag2.config import OpenAIConfig
from ag2.middleware.builtin.telemetry import TelemetryMiddleware
from harness import MODEL, TASK, app_span, price, prompt


def agent(name, tools=(price,), content=True, streaming=False):
    telemetry = TelemetryMiddleware(agent_name=name, capture_content=content)
    config = OpenAIConfig(MODEL, streaming=streaming)
    return Agent(name, prompt(name), config=config, tools=list(tools), middleware=[telemetry])


async def ask(name, text=TASK, **options):
    return (await agent(name, **options).ask(text)).body


async def pipeline(first, second, **options):
    with app_span("quote"):
        await ask(second, await ask(first, **options), **options)


async def relay():
    await pipeline("finder", "writer")


async def streamed():
    await pipeline("finder", "writer", streaming=True)


async def parallel():
    with app_span("quote"):
        await ask("writer", " ".join(await asyncio.gather(ask("finder"), ask("checker"))))


async def delegation():
    await ask("boss", tools=[agent("finder").as_tool(name="ask_finder", description="Ask the finder.")])


async def crash():
    await pipeline("finder", "broken")


async def recovered():
    await pipeline("clumsy", "writer")


async def silent():
    await pipeline("finder", "writer", content=False)


harness.run(relay, streamed, parallel, delegation, crash, recovered, silent)
