import harness
from autogen import ConversableAgent, GroupChat, GroupChatManager, LLMConfig, UserProxyAgent
from autogen.agentchat import initiate_group_chat
from autogen.agentchat.group import AgentTarget, OnCondition, StringLLMCondition, TerminateTarget
from autogen.agentchat.group.patterns import AutoPattern, DefaultPattern
from autogen.opentelemetry import instrument_agent, instrument_llm_wrapper, instrument_pattern
from harness import INSTRUMENTOR, MODEL, TASK, price, prompt, provider, scenario

instrument_llm_wrapper(tracer_provider=provider, capture_messages=INSTRUMENTOR != "default")


def agent(name, tools=(price,)):
    return ConversableAgent(name, prompt(name), llm_config=LLMConfig({"model": MODEL}), functions=list(tools))


def chat(*members, rounds=12):
    for member, target in zip(members, [*map(AgentTarget, members[1:]), TerminateTarget()], strict=True):
        member.handoffs.set_after_work(target)
    pattern = instrument_pattern(DefaultPattern(members[0], list(members)), tracer_provider=provider)
    initiate_group_chat(pattern, TASK, max_rounds=rounds)


@scenario
def relay():
    chat(agent("finder"), agent("writer"))


@scenario
def handoff():
    router, writer = agent("router", []), agent("writer")
    router.handoffs.add_llm_condition(
        OnCondition(target=AgentTarget(writer), condition=StringLLMCondition("Always."))
    )
    chat(router, writer)


@scenario
def crash():
    chat(agent("finder"), agent("broken"))


@scenario
def recovered():
    chat(agent("clumsy"), agent("writer"))


@scenario
def loop():
    chat(agent("looper"), rounds=9)


@scenario
def two_agents():
    customer, finder = ConversableAgent("customer", human_input_mode="NEVER"), agent("finder")
    customer.register_for_execution()(price)
    for member in (customer, finder):
        instrument_agent(member, tracer_provider=provider)
    customer.initiate_chat(finder, message=TASK, max_turns=2)


def managed(*members, **options):
    customer = UserProxyAgent("customer", human_input_mode="NEVER", code_execution_config=False)
    group = GroupChat([*members], messages=[], **options)
    manager = GroupChatManager(group, name="moderator", llm_config=LLMConfig({"model": MODEL}))
    for member in (customer, manager, *members):
        instrument_agent(member, tracer_provider=provider)
    customer.initiate_chat(manager, message=TASK)


@scenario
def selected():
    finder = agent("finder")
    finder.register_for_execution()(price)
    managed(agent("writer", []), finder, agent("checker", []), max_round=5)


@scenario
def auto_pattern():
    finder, writer = agent("finder"), agent("writer")
    writer.handoffs.set_after_work(TerminateTarget())
    options = {"group_manager_args": {"llm_config": LLMConfig({"model": MODEL})}}
    pattern = AutoPattern(finder, [finder, writer, agent("checker")], **options)
    initiate_group_chat(instrument_pattern(pattern, tracer_provider=provider), TASK, max_rounds=9)


@scenario
def endless_review():
    managed(agent("drafter", []), agent("critic", []), speaker_selection_method="round_robin", max_round=12)


@scenario
def invented_tool():
    chat(agent("inventor"))


@scenario
def nested():
    customer, buying = (ConversableAgent(name, human_input_mode="NEVER") for name in ("customer", "buying"))
    members = [agent("planner", []), agent("writer", [])]
    for member in (customer, buying, *members):
        instrument_agent(member, tracer_provider=provider)
    buying.register_nested_chats(
        [{"recipient": member, "message": TASK, "max_turns": 1} for member in members], trigger=customer
    )
    customer.initiate_chat(buying, message=TASK, max_turns=1)


@scenario
def sequential():
    customer = ConversableAgent("customer", human_input_mode="NEVER")
    members = [agent("planner", []), agent("writer", [])]
    for member in (customer, *members):
        instrument_agent(member, tracer_provider=provider)
    customer.initiate_chats([{"recipient": member, "message": TASK, "max_turns": 1} for member in members])


harness.run()
