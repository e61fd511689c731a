import harness
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import SourceMatchTermination
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, RoundRobinGroupChat, Swarm
from autogen_agentchat.tools import AgentTool
from autogen_ext.models.openai import OpenAIChatCompletionClient
from harness import INSTRUMENTOR, MODEL, TASK, price, prompt, provider

if INSTRUMENTOR == "openinference":
    from openinference.instrumentation.autogen_agentchat import AutogenAgentChatInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor

    AutogenAgentChatInstrumentor().instrument(tracer_provider=provider)
    OpenAIInstrumentor().instrument(tracer_provider=provider)


def agent(name, tools=(price,), **options):
    client = OpenAIChatCompletionClient(model=MODEL)
    options.setdefault("max_tool_iterations", 2)
    return AssistantAgent(name, client, tools=list(tools), system_message=prompt(name), **options)


def team(*members, last="writer", kind=RoundRobinGroupChat, **options):
    return kind(list(members), termination_condition=SourceMatchTermination([last]), **options)


async def relay():
    await team(agent("finder"), agent("writer")).run(task=TASK)


async def streamed():
    await team(*(agent(name, model_client_stream=True) for name in ("finder", "writer"))).run(task=TASK)


async def parallel():
    finder, checker, writer = members = [agent(name) for name in ("finder", "checker", "writer")]
    graph = DiGraphBuilder().add_node(finder).add_node(checker).add_node(writer)
    await GraphFlow(members, graph.add_edge(finder, writer).add_edge(checker, writer).build()).run(task=TASK)


async def nested():
    await team(team(agent("finder"), agent("checker"), last="checker", name="buying"), agent("writer")).run(
        task=TASK
    )


async def delegation():
    finder = AgentTool(agent("finder"), return_value_as_last_message=True)
    await team(agent("boss", [finder]), last="boss").run(task=TASK)


async def handoff():
    await team(agent("router", [], handoffs=["writer"]), agent("writer"), kind=Swarm).run(task=TASK)


async def crash():
    await team(agent("finder"), agent("broken"), agent("writer")).run(task=TASK)


async def recovered():
    await team(agent("clumsy"), agent("writer")).run(task=TASK)


async def loop():
    await team(agent("looper", max_tool_iterations=1), max_turns=4).run(task=TASK)


async def twice():
    reused = team(agent("finder"), agent("writer"))
    await reused.run(task=TASK)
    await reused.reset()
    await reused.run(task=TASK)


harness.run(relay, streamed, parallel, nested, delegation, handoff, crash, recovered, loop, twice)
