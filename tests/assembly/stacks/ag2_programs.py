import asyncio

import harness
from ag2 import Agent
from ag2.config import OpenAIConfig
from ag2.middleware.builtin.telemetry import TelemetryMiddleware
from harness import MODEL, TASK, Total, app_span, price, prompt, scenario


def agent(name, tools=(price,), content=True, streaming=False, **options):
    telemetry = TelemetryMiddleware(agent_name=name, capture_content=content)
    config = OpenAIConfig(MODEL, streaming=streaming)
    return Agent(name, prompt(name), config=config, tools=list(tools), middleware=[telemetry], **options)


async def ask(name, text=TASK, **options):
    return (await agent(name, **options).ask(text)).body


async def pipeline(first, second, **options):
    with app_span("quote"):
        await ask(second, await ask(first, **options), **options)


@scenario
async def relay():
    await pipeline("finder", "writer")


@scenario
async def streamed():
    await pipeline("finder", "writer", streaming=True)


@scenario
async def parallel():
    with app_span("quote"):
        await ask("writer", " ".join(await asyncio.gather(ask("finder"), ask("checker"))))


@scenario
async def delegation():
    await ask("boss", tools=[agent("finder").as_tool(name="ask_finder", description="Ask the finder.")])


@scenario
async def crash():
    await pipeline("finder", "broken")


@scenario
async def recovered():
    await pipeline("clumsy", "writer")


@scenario
async def silent():
    await pipeline("finder", "writer", content=False)


@scenario
async def in_a_row():
    await ask("writer", await ask("finder"))


@scenario
async def invented_tool():
    await ask("inventor")


@scenario
async def mangled_call():
    await ask("mangler")


@scenario
async def garbled():
    with app_span("quote"):
        reply = await agent("garbler", [], response_schema=Total).ask(await ask("finder"))
        await reply.content()


@scenario
async def endless_review():
    with app_span("quote"):
        draft = await agent("drafter").ask(TASK)
        for _ in range(4):
            draft = await draft.ask(await ask("critic", draft.body))
        raise RuntimeError("no draft was approved")


@scenario
async def late_crash():
    with app_span("quote"):
        await ask("checker", await ask("planner"))
        raise KeyError("pricer")


harness.run()
