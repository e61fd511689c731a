"""A LangGraph team: a buyer looks up a price, and an accountant works out the total.

    failtrace run -- python examples/langgraph_team.py

It asks the model that OPENAI_BASE_URL, OPENAI_API_KEY and OPENAI_MODEL name.
"""

import os

from langchain_core.messages import SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

MODEL = os.environ.get("OPENAI_MODEL", "gpt-4o-mini")
TASK = "What do 4 office chairs cost?"
PRICES = {"office chair": 150, "office desk": 420}


def unit_price(item: str) -> str:
    """Look up the price of one item, such as "office desk"."""
    return f"{PRICES[item]} USD"


model = ChatOpenAI(model=MODEL)


def buyer(state: MessagesState):
    instructions = SystemMessage("You are the buyer. Look up the unit price and report it.")
    return {"messages": [model.bind_tools([unit_price]).invoke([instructions, *state["messages"]])]}


def accountant(state: MessagesState):
    instructions = SystemMessage("You are the accountant. State the total.")
    return {"messages": [model.invoke([instructions, *state["messages"]])]}


graph = StateGraph(MessagesState)
graph.add_node(buyer)
graph.add_node(accountant)
graph.add_node("tools", ToolNode([unit_price]))
graph.add_edge(START, "buyer")
graph.add_conditional_edges("buyer", tools_condition, {"tools": "tools", "__end__": "accountant"})
graph.add_edge("tools", "buyer")

result = graph.compile(name="quote").invoke({"messages": [("user", TASK)]})
print(result["messages"][-1].content)
