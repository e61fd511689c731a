import asyncio
import os

os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "0"

import agents
import harness
from harness import MODEL, TASK, Total, app_span, price, prompt, provider, scenario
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


@scenario
async def relay():
    await ask("writer", await ask("finder"))


@scenario
async def streamed():
    text = TASK
    with agents.trace("quote"):
        for name in ("finder", "writer"):
            result = agents.Runner.run_streamed(agent(name), text)
            async for _ in result.stream_events():
                pass
            text = result.final_output


@scenario
async def parallel():
    with app_span("quote"):
        await ask("writer", " ".join(await asyncio.gather(ask("finder"), ask("checker"))))


@scenario
async def delegation():
    await agents.Runner.run(agent("boss", [agent("finder").as_tool("ask_finder", "Ask the finder.")]), TASK)


@scenario
async def handoff():
    await agents.Runner.run(agent("router", [], handoffs=[agent("writer")]), TASK)


@scenario
async def crash():
    with agents.trace("quote"):
        await ask("broken", await ask("finder"))


@scenario
async def recovered():
    with agents.trace("quote"):
        await ask("writer", await ask("clumsy"))


@scenario
async def loop():
    await ask("looper", max_turns=4)


@scenario
async def limit():
    await ask("finder", max_turns=1)


@scenario
async def responses():
    def responder(name, **options):
        model = agents.OpenAIResponsesModel(MODEL, AsyncOpenAI())
        return agent(name, **options).clone(model=model)

    with agents.trace("quote"):
        found = await agents.Runner.run(responder("router", tools=[], handoffs=[responder("finder")]), TASK)
        await agents.Runner.run(responder("finder"), found.final_output)


@scenario
async def ping_pong():
    ping = agent("ping", [])
    ping.handoffs = [agent("pong", [], handoffs=[ping])]
    await agents.Runner.run(ping, TASK, max_turns=8)


@scenario
async def garbled():
    with agents.trace("quote"):
        await agents.Runner.run(agent("garbler", [], output_type=Total), await ask("finder"))


@scenario
async def typed():
    await agents.Runner.run(agent("typist", [], output_type=Total), TASK)


@scenario
async def tool_crash():
    await agents.Runner.run(agent("clumsy", [agents.function_tool(price, failure_error_function=None)]), TASK)


@scenario
async def mangled_call():
    await ask("mangler")


@scenario
async def guarded():
    @agents.output_guardrail
    def no_prices(context, agent, output):
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=True)

    await agents.Runner.run(agent("writer", output_guardrails=[no_prices]), TASK)


@scenario
async def silent():
    with agents.trace("quote"):
        for name in ("finder", "writer"):
            await ask(name, run_config=agents.RunConfig(trace_include_sensitive_data=False))


harness.run()
