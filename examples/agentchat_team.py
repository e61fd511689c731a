"""An autogen-agentchat team: a buyer looks up a price, and an accountant works out the total.

    failtrace run -- python examples/agentchat_team.py

It asks the model that OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL name.
"""

import asyncio
import os

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import MaxMessageTermination, SourceMatchTermination
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core.models import ModelInfo
from autogen_ext.models.openai import OpenAIChatCompletionClient

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
TASK = "What do 4 office chairs cost?"
PRICES = {"office chair": 150, "office desk": 420}


def unit_price(item: str) -> str:
    """Look up the price of one item, such as "office desk"."""
    return f"{PRICES[item]} USD"


async def main() -> None:
    # AutoGen knows the abilities of a few hosted models only.
    abilities = ModelInfo(
        family="unknown", function_calling=True, json_output=False, structured_output=False, vision=False
    )
    model = OpenAIChatCompletionClient(model=MODEL, model_info=abilities)
    buyer = AssistantAgent(
        "buyer",
        model,
        system_message="You are the buyer. Look up the unit price and report it.",
        tools=[unit_price],
        reflect_on_tool_use=True,
    )
    accountant = AssistantAgent(
        "accountant", model, system_message="You are the accountant. State the total."
    )
    done = SourceMatchTermination(["accountant"]) | MaxMessageTermination(10)
    team = RoundRobinGroupChat([buyer, accountant], name="quote", termination_condition=done)

    result = await team.run(task=TASK)
    print(result.messages[-1].to_text())
    await model.close()


asyncio.run(main())
