"""Two LangChain agents: an accountant asks a buyer for a price, and works out the total.

    failtrace run -- python examples/langchain_agents.py

It asks the model that OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL name.
"""

import os

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
TASK = "What do 4 office chairs cost?"
PRICES = {"office chair": 150, "office desk": 420}


def unit_price(item: str) -> str:
    """Look up the price of one item, such as "office desk"."""
    return f"{PRICES[item]} USD"


model = ChatOpenAI(model=MODEL)
buyer = create_agent(
    model,
    name="buyer",
    system_prompt="You are the buyer. Look up the unit price and report it.",
    tools=[unit_price],
)


def ask_buyer(question: str) -> str:
    """Ask the buyer what one item costs."""
    return buyer.invoke({"messages": [("user", question)]})["messages"][-1].content


accountant = create_agent(
    model,
    name="accountant",
    system_prompt="You are the accountant. Ask the buyer for the unit price, then state the total.",
    tools=[ask_buyer],
)

result = accountant.invoke({"messages": [("user", TASK)]})
print(result["messages"][-1].content)
