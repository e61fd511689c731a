import asyncio
import os

os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "0"

import agents
import harness
from harness import MODEL, TASK, app_span, price, prompt, provider
from openai import AsyncOpenAI
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

agents.set_trace_processors([])  # The SDK's own exporter would send traces away.
OpenAIAgentsInstrumentor().instrument(tracer_provider=provider)


def agent(name, tools=None, **options):
    model = agents.OpenAIChatCompletionsModel(MODEL, AsyncOpenAI())
    tools = [agents.function_tool(price)] if tools is None else tools
    return agents.Agent(name, instructions=prompt(name), model=model, tools=tools, **options)


async def ask(name, text=TASK, **options):
    return (await agents.Runner.run(agent(name), text, **options)).final_output


async def relay():
    await ask("writer", await ask("finder"))


async def streamed():
    text = TASK
    with agents.trace("quote"):
        for name in ("finder", "writer"):
            result = agents.Runner.run_streamed(agent(name), text)
            async for _ in result.stream_events():
                pass
            text = result.final_output


async def parallel():
    with app_span("quote"):
        await ask("writer", " ".join(await asyncio.gather(ask("finder"), ask("checker"))))


async def delegation():
    await agents.Runner.run(agent("boss", [agent("finder").as_tool("ask_finder", "Ask the finder.")]), TASK)


async def handoff():
    await agents.Runner.run(agent("router", [], handoffs=[agent("writer")]), TASK)


async def crash():
    with agents.trace("quote"):
        await ask("broken", await ask("finder"))


async def recovered():
    with agents.trace("quote"):
        await ask("writer", await ask("clumsy"))


async def loop():
    await ask("looper", max_turns=4)


async def limit():
    await ask("finder", max_turns=1)


harness.run(relay, streamed, parallel, delegation, handoff, crash, recovered, loop, limit)
