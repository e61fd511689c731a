"""Six programs on five APIs. Each takes a task and returns its answer; the model is the OpenAI API's."""

import asyncio
import inspect
import json
import os
import sys
from functools import cache

import failtrace
from benchmarks.replay import tools


def role(name):
    return f"You are the {name}."


@cache
def graph_agent(name, *functions):
    """A LangGraph node that works with its tools in private, and adds its last word to the shared chat."""
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="scripted")
    agent = create_agent(model, functions, name=name, system_prompt=role(name))

    def node(state):
        return {"messages": agent.invoke(state)["messages"][-1:]}

    async def async_node(state):
        return {"messages": (await agent.ainvoke(state))["messages"][-1:]}

    return node, async_node


def hotel(task):
    """LangGraph, in a row."""
    from langgraph.graph import START, MessagesState, StateGraph

    team = {
        "researcher": (tools.room_rates, tools.past_rates),
        "accountant": (tools.multiply,),
        "taxer": (tools.city_tax,),
        "writer": (),
    }
    nodes = [(name, graph_agent(name, *functions)[0]) for name, functions in team.items()]
    graph = StateGraph(MessagesState).add_sequence(nodes).add_edge(START, "researcher")
    return graph.compile().invoke({"messages": [("user", task)]})["messages"][-1].text


async def trip(task):
    """LangGraph, async, with parallel branches."""
    from langgraph.graph import START, MessagesState, StateGraph

    team = {"flights": (tools.fares,), "cars": (tools.car_rate, tools.van_rate), "budgeter": (), "writer": ()}
    graph = StateGraph(MessagesState)
    for name, functions in team.items():
        graph.add_node(name, graph_agent(name, *functions)[1])
    graph.add_edge(START, "flights").add_edge(START, "cars")
    graph.add_edge(["flights", "cars"], "budgeter").add_edge("budgeter", "writer")
    return (await graph.compile().ainvoke({"messages": [("user", task)]}))["messages"][-1].text


def ask(name, question, *functions):
    return graph_agent(name, *functions)[0]({"messages": [("user", question)]})["messages"][0].text


def ask_clerk(question: str) -> str:
    """Ask about an order."""
    return ask("clerk", question, tools.find_order)


def refund(task):
    """LangChain, with one agent as another's tool."""
    return ask("supervisor", task, ask_clerk, tools.handling_fee)


async def shipping(task):
    """AutoGen AgentChat, streamed."""
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.teams import RoundRobinGroupChat
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    abilities = dict.fromkeys(("json_output", "structured_output", "vision"), False)
    model = OpenAIChatCompletionClient(
        model="scripted", model_info={"family": "unknown", "function_calling": True, **abilities}
    )
    team = {
        "weigher": [tools.parcel],
        "router": [tools.road_distance, tools.air_distance],
        "pricer": [tools.freight],
        "writer": [],
    }
    options = {"reflect_on_tool_use": True, "model_client_stream": True}
    agents = [
        AssistantAgent(name, model, system_message=role(name), tools=functions, **options)
        for name, functions in team.items()
    ]
    result = await RoundRobinGroupChat(agents, max_turns=len(agents)).run(task=task)
    await model.close()
    return result.messages[-1].to_text()


async def salary(task):
    """ag2. Each agent hears only the one before it."""
    from ag2 import Agent
    from ag2.config import OpenAIConfig

    team = {"intake": [], "payroll": [tools.contract], "treasurer": [tools.withholding], "writer": []}
    said = task
    for name, functions in team.items():
        said = (
            await Agent(name, role(name), config=OpenAIConfig("scripted"), tools=functions).ask(said)
        ).body
    return said


def restock(task):
    """The decorators and the plain OpenAI client. Each agent hears only the one before it."""
    from openai import OpenAI

    client = OpenAI()

    def work(name, said):
        messages = [{"role": "system", "content": role(name)}, {"role": "user", "content": said}]
        while True:
            reply = client.chat.completions.create(model="scripted", messages=messages).choices[0].message
            if not reply.tool_calls:
                return reply.content
            messages.append(reply)
            for call in reply.tool_calls:
                result = failtrace.tool(getattr(tools, call.function.name))(
                    **json.loads(call.function.arguments)
                )
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    said = task
    for name in ("planner", "stockist", "buyer", "writer"):
        said = failtrace.agent(name)(work)(name, said)
    return said


PROGRAMS = {program.__name__: program for program in (hotel, trip, refund, shipping, salary, restock)}


def answer(name, task):
    result = PROGRAMS[name](task)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


if __name__ == "__main__":
    # From the environment, so that one warm process serves every task.
    with failtrace.run(
        sys.argv[1], task=os.environ["TASK"], expected=os.environ.get("EXPECTED") or None
    ) as run:
        run.answer(answer(sys.argv[1], os.environ["TASK"]))
