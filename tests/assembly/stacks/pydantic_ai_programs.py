import asyncio

import harness
from harness import MODEL, TASK, app_span, price, prompt
from pydantic_ai import Agent, InstrumentationSettings, UsageLimits

Agent.instrument_all()


def agent(name, tools=(price,)):
    return Agent(f"openai-chat:{MODEL}", name=name, instructions=prompt(name), tools=tools)


async def ask(name, text=TASK, **options):
    return (await agent(name).run(text, **options)).output


async def relay():
    await ask("writer", f"Add these up: {await ask('finder')}")


async def streamed():
    async with agent("writer").run_stream(await ask("finder")) as stream:
        await stream.get_output()


async def parallel():
    with app_span("quote"):
        await ask("writer", " ".join(await asyncio.gather(ask("finder"), ask("checker"))))


async def delegation():
    async def ask_finder(request: str) -> str:
        return await ask("finder", request)

    await agent("boss", [ask_finder]).run(TASK)


async def crash():
    await ask("broken", await ask("finder"))


async def loop():
    await ask("looper", usage_limits=UsageLimits(request_limit=4))


async def limit():
    await ask("finder", usage_limits=UsageLimits(request_limit=1))


async def twice():
    await relay()
    await relay()


async def silent():
    Agent.instrument_all(InstrumentationSettings(include_content=False))
    with app_span("quote"):
        await relay()


harness.run(relay, streamed, parallel, delegation, crash, loop, limit, twice, silent)
