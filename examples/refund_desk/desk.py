"""A refund desk of three LangGraph agents. docs/tutorial.md follows one of its failures.

    failtrace run -- python desk.py "Order 7731: the espresso machine leaks. I want my money back."

It asks the model that OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL name.
"""

import json
import os
import sys
import uuid
from datetime import date

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph

ORDERS = {
    "7731": {"item": "espresso machine", "paid": "$240.00", "opened": True},
    "7732": {"item": "milk frother", "paid": "$60.00", "opened": False},
}
POLICY = """# Returns
Sealed items are refunded in full. Opened items carry a restocking fee of 15%.

## Exceptions
There is no fee if the item is faulty, or is not what was ordered."""


def find_order(number: str) -> str:
    """Look up an order by its number."""
    return json.dumps(ORDERS.get(number, "no such order"))


def read_policy() -> str:
    """Read the returns policy."""
    return POLICY


def issue_refund(number: str, dollars: float) -> str:
    """Pay money back to the customer."""
    with open("refunds.log", "a") as ledger:
        print(f"order {number}: ${dollars:.2f}", file=ledger)
    return f"Refund re_{uuid.uuid4().hex[:16]} is on its way."


TEAM = {
    "orders": ("Look up the order and summarise it.", find_order),
    "policy": ("Say which fee applies.", read_policy),
    "billing": ("Issue the refund, and tell the customer the amount.", issue_refund),
}


def answer(request: str) -> str:
    model = ChatOpenAI(model=os.environ.get("OPENAI_MODEL", "gpt-4o-mini"))
    agents = []
    for name, (job, tool) in TEAM.items():
        prompt = f"You are the {name} agent of a refund desk. Today is {date.today():%A, %B %d, %Y}. {job}"
        agents.append((name, create_agent(model, [tool], name=name, system_prompt=prompt)))
    desk = StateGraph(MessagesState).add_sequence(agents).add_edge(START, "orders").compile(name="refund")
    return desk.invoke({"messages": [("user", request)]})["messages"][-1].content


if __name__ == "__main__":
    print(answer(sys.argv[1]))
