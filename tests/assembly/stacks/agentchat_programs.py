import harness
from autogen_agentchat.agents import AssistantAgent, BaseChatAgent, SocietyOfMindAgent, UserProxyAgent
from autogen_agentchat.conditions import MaxMessageTermination, SourceMatchTermination, TextMentionTermination
from autogen_agentchat.messages import StructuredMessage, TextMessage
from autogen_agentchat.teams import (
    DiGraphBuilder,
    GraphFlow,
    MagenticOneGroupChat,
    RoundRobinGroupChat,
    SelectorGroupChat,
    Swarm,
)
from autogen_agentchat.tools import AgentTool
from autogen_ext.models.openai import OpenAIChatCompletionClient
from harness import INSTRUMENTOR, MODEL, TASK, Total, app_span, price, prompt, provider, scenario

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


@scenario
async def relay():
    await team(agent("finder"), agent("writer")).run(task=TASK)


@scenario
async def streamed():
    await team(*(agent(name, model_client_stream=True) for name in ("finder", "writer"))).run(task=TASK)


@scenario
async def parallel():
    finder, checker, writer = members = [agent(name) for name in ("finder", "checker", "writer")]
    graph = DiGraphBuilder().add_node(finder).add_node(checker).add_node(writer)
    await GraphFlow(members, graph.add_edge(finder, writer).add_edge(checker, writer).build()).run(task=TASK)


@scenario
async def nested():
    await team(team(agent("finder"), agent("checker"), last="checker", name="buying"), agent("writer")).run(
        task=TASK
    )


@scenario
async def delegation():
    finder = AgentTool(agent("finder"), return_value_as_last_message=True)
    await team(agent("boss", [finder]), last="boss").run(task=TASK)


@scenario
async def handoff():
    await team(agent("router", [], handoffs=["writer"]), agent("writer"), kind=Swarm).run(task=TASK)


@scenario
async def crash():
    await team(agent("finder"), agent("broken"), agent("writer")).run(task=TASK)


@scenario
async def recovered():
    await team(agent("clumsy"), agent("writer")).run(task=TASK)


@scenario
async def loop():
    await team(agent("looper", max_tool_iterations=1), max_turns=4).run(task=TASK)


@scenario
async def twice():
    reused = team(agent("finder"), agent("writer"))
    await reused.run(task=TASK)
    await reused.reset()
    await reused.run(task=TASK)


@scenario
async def selected():
    client = OpenAIChatCompletionClient(model=MODEL)
    options = {"kind": SelectorGroupChat, "model_client": client, "allow_repeated_speaker": True}
    await team(agent("writer"), agent("finder"), **options).run(task=TASK)


@scenario
async def failed_selection():
    client = OpenAIChatCompletionClient(model=MODEL)
    options = {"kind": SelectorGroupChat, "model_client": client, "allow_repeated_speaker": True}
    await team(agent("broken"), agent("finder"), **options).run(task=TASK)


@scenario
async def garbled():
    garbler = agent("garbler", [], output_content_type=Total)
    members = agent("finder"), garbler, agent("writer")
    await team(*members, custom_message_types=[StructuredMessage[Total]]).run(task=TASK)


@scenario
async def typed():
    typist = agent("typist", [], output_content_type=Total)
    await team(typist, last="typist", custom_message_types=[StructuredMessage[Total]]).run(task=TASK)


@scenario
async def invented_tool():
    await team(agent("inventor"), last="inventor").run(task=TASK)


@scenario
async def mangled_call():
    await team(agent("mangler"), last="mangler").run(task=TASK)


@scenario
async def reflected():
    with app_span("quote"):
        await team(agent("finder", max_tool_iterations=1, reflect_on_tool_use=True), agent("writer")).run(
            task=TASK
        )


@scenario
async def summarised():
    await team(agent("finder", max_tool_iterations=1), agent("writer")).run(task=TASK)


@scenario
async def ping_pong():
    members = [agent("ping", [], handoffs=["pong"]), agent("pong", [], handoffs=["ping"])]
    await Swarm(members, termination_condition=MaxMessageTermination(9)).run(task=TASK)


@scenario
async def endless_review():
    stop = TextMentionTermination("APPROVE") | MaxMessageTermination(70)
    await RoundRobinGroupChat([agent("drafter"), agent("critic")], termination_condition=stop).run(task=TASK)


@scenario
async def late_crash():
    class Dispatcher(BaseChatAgent):
        produced_message_types = (TextMessage,)

        async def on_messages(self, messages, cancellation_token):
            raise KeyError("pricer")

        async def on_reset(self, cancellation_token):
            pass

    await team(agent("planner"), agent("checker"), Dispatcher("dispatcher", "Dispatches.")).run(task=TASK)


@scenario
async def alone():
    await agent("finder").run(task=TASK)


@scenario
async def approved():
    person = UserProxyAgent("customer", input_func=lambda question: "Go on.")
    await team(agent("finder"), person, agent("writer")).run(task=TASK)


@scenario
async def society():
    inner = team(agent("finder"), agent("checker"), last="checker")
    buying = SocietyOfMindAgent(
        "buying", inner, OpenAIChatCompletionClient(model=MODEL), instruction=prompt("planner")
    )
    await team(buying, agent("writer")).run(task=TASK)


@scenario
async def orchestrated():
    await MagenticOneGroupChat(
        [agent("writer"), agent("finder")], OpenAIChatCompletionClient(model=MODEL)
    ).run(task=TASK)


harness.run()
