import harness
from autogen import ConversableAgent, LLMConfig
from autogen.agentchat import initiate_group_chat
from autogen.agentchat.group import AgentTarget, OnCondition, StringLLMCondition, TerminateTarget
from autogen.agentchat.group.patterns import DefaultPattern
from autogen.opentelemetry import instrument_agent, instrument_llm_wrapper, instrument_pattern
from harness import INSTRUMENTOR, MODEL, TASK, price, prompt, provider

instrument_llm_wrapper(tracer_provider=provider, capture_messages=INSTRUMENTOR != "default")


def agent(name, tools=(price,)):
    return ConversableAgent(name, prompt(name), llm_config=LLMConfig({"model": MODEL}), functions=list(tools))


def chat(*members, rounds=12):
    for member, target in zip(members, [*map(AgentTarget, members[1:]), TerminateTarget()], strict=True):
        member.handoffs.set_after_work(target)
    pattern = instrument_pattern(DefaultPattern(members[0], list(members)), tracer_provider=provider)
    initiate_group_chat(pattern, TASK, max_rounds=rounds)


def relay():
    chat(agent("finder"), agent("writer"))


def handoff():
    router, writer = agent("router", []), agent("writer")
    router.handoffs.add_llm_condition(
        OnCondition(target=AgentTarget(writer), condition=StringLLMCondition("Always."))
    )
    chat(router, writer)


def crash():
    chat(agent("finder"), agent("broken"))


def recovered():
    chat(agent("clumsy"), agent("writer"))


def loop():
    chat(agent("looper"), rounds=9)


def two_agents():
    customer, finder = ConversableAgent("customer", human_input_mode="NEVER"), agent("finder")
    customer.register_for_execution()(price)
    for member in (customer, finder):
        instrument_agent(member, tracer_provider=provider)
    customer.initiate_chat(finder, message=TASK, max_turns=2)


harness.run(relay, handoff, crash, recovered, loop, two_agents)
