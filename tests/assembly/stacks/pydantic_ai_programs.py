import asyncio

import harness
from harness import MODEL, TASK, Total, app_span, price, prompt, scenario
from pydantic_ai import Agent, InstrumentationSettings, ModelRetry, Tool, UsageLimits

Agent.instrument_all()


def agent(name, tools=(price,), **options):
    return Agent(f"openai-chat:{MODEL}", name=name, instructions=prompt(name), tools=tools, **options)


async def ask(name, text=TASK, **options):
    return (await agent(name).run(text, **options)).output


@scenario
async def relay():
    await ask("writer", f"Add these up: {await ask('finder')}")


@scenario
async def streamed():
    async with agent("writer").run_stream(await ask("finder")) as stream:
        await stream.get_output()


@scenario
async def parallel():
    with app_span("quote"):
        await ask("writer", " ".join(await asyncio.gather(ask("finder"), ask("checker"))))


@scenario
async def delegation():
    async def ask_finder(request: str) -> str:
        return await ask("finder", request)

    await agent("boss", [ask_finder]).run(TASK)


@scenario
async def crash():
    await ask("broken", await ask("finder"))


@scenario
async def loop():
    await ask("looper", usage_limits=UsageLimits(request_limit=4))


@scenario
async def limit():
    await ask("finder", usage_limits=UsageLimits(request_limit=1))


@scenario
async def twice():
    await relay()
    await relay()


@scenario
async def typed():
    await agent("typist", [], output_type=Total).run(TASK)


@scenario
async def typed_relay():
    with app_span("quote"):
        found = await agent("typist", [], output_type=Total).run(TASK)
        await ask("writer", f"Write up {found.output.total}.")


@scenario
async def garbled():
    await agent("garbler", [], output_type=Total).run(await ask("finder"))


@scenario
async def tool_crash():
    await ask("clumsy")


@scenario
async def recovered():
    def asking_again(item: str) -> str:
        raise ModelRetry("no item was named")

    await ask("writer", (await agent("clumsy", [Tool(asking_again, name="price")]).run(TASK)).output)


@scenario
async def invented_tool():
    await ask("inventor")


@scenario
async def mangled_call():
    await ask("mangler")


@scenario
async def with_history():
    found = await agent("finder").run(TASK)
    await ask("writer", "Now add them up.", message_history=found.all_messages())


@scenario
async def quoted():
    await ask("writer", f"The customer asks: {TASK} We know that {await ask('finder')} Answer briefly.")


@scenario
async def silent():
    Agent.instrument_all(InstrumentationSettings(include_content=False))
    with app_span("quote"):
        await relay()


harness.run()
