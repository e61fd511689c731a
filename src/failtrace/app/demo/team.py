"""Three LangGraph agents price a hotel stay. The first misreads a price, and the last gives a wrong total."""

import sys
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.tools import BaseTool, tool
from langgraph.graph import START, MessagesState, StateGraph

import failtrace
from failtrace.app.demo.model import ScriptedModel

TASK = "What do 4 nights at the Hotel Aurora in Lisbon cost?"
EXPECTED = "600 USD"
PROMPT_FIX = "Copy the figure exactly."


@tool
def room_rate(hotel: str) -> str:
    """Look up a hotel's price for one night."""
    return f"{hotel}: 150 USD per night, breakfast included"


@tool
def multiply(a: int, b: int) -> int:
    """Multiply two numbers."""
    return a * b


def agent(name: str, instructions: str, *tools: BaseTool) -> Any:
    model, by_name = ScriptedModel(), {each.name: each for each in tools}

    def take_turn(state: MessagesState) -> dict[str, list[BaseMessage]]:
        seen: list[BaseMessage] = [SystemMessage(f"You are the {name}. {instructions}"), *state["messages"]]
        while (reply := model.invoke(seen)).tool_calls:
            seen += [reply, *(by_name[call["name"]].invoke(call) for call in reply.tool_calls)]
        return {"messages": [reply]}

    return name, take_turn


def main(prompt_fix: str = "") -> None:
    graph = StateGraph(MessagesState).add_sequence(
        [
            agent("researcher", f"Find the price of one night. {prompt_fix}".strip(), room_rate),
            agent("accountant", "Work out the total.", multiply),
            agent("writer", "Answer the customer."),
        ]
    )
    team = graph.add_edge(START, "researcher").compile()
    with failtrace.run("hotel quote", task=TASK, expected=EXPECTED) as run:
        run.answer(team.invoke({"messages": [HumanMessage(TASK)]})["messages"][-1].text)


if __name__ == "__main__":
    main(PROMPT_FIX if "--fixed" in sys.argv else "")
