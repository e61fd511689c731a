"""Two ag2 agents: an accountant asks a buyer for a price, and works out the total.

    failtrace run -- python examples/ag2_agents.py

It asks the model that OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL name.
"""

import asyncio
import os

from ag2 import Agent
from ag2.config import OpenAIConfig

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
TASK = "What do 4 office chairs cost?"
PRICES = {"office chair": 150, "office desk": 420}


def unit_price(item: str) -> str:
    """Look up the price of one item, such as "office desk"."""
    return f"{PRICES[item]} USD"


async def main() -> None:
    model = OpenAIConfig(MODEL)
    buyer = Agent(
        "buyer", "You are the buyer. Look up the unit price and report it.", config=model, tools=[unit_price]
    )
    accountant = Agent(
        "accountant",
        "You are the accountant. Ask the buyer for the unit price, then state the total.",
        config=model,
        tools=[buyer.as_tool(name="ask_buyer", description="Ask the buyer what one item costs.")],
    )

    reply = await accountant.ask(TASK)
    print(reply.body)


asyncio.run(main())
