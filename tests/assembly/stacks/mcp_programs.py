"""An agent whose tool passes each call on to an MCP tool of another name."""

import os

import harness
from harness import MODEL, TASK, prompt, provider, scenario

os.environ.update(
    OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT="span_only", FASTMCP_CHECK_FOR_UPDATES="off"
)

from fastmcp import Client, FastMCP
from pydantic_ai import Agent

Agent.instrument_all()
shop = FastMCP("shop")
shop.tool(harness.price, name="look_up")


async def price(item: str) -> str:
    async with Client(shop) as client:
        return (await client.call_tool("look_up", {"item": item})).data


async def ask(name, text):
    agent = Agent(f"openai-chat:{MODEL}", name=name, instructions=prompt(name), tools=[price])
    return (await agent.run(text)).output


@scenario
async def relay():
    with provider.get_tracer("app").start_as_current_span("quote"):
        await ask("writer", await ask("finder", TASK))


harness.run()
