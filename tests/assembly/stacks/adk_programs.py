import os

import harness
from harness import INSTRUMENTOR, MODEL, TASK, price, prompt, scenario

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "true"
if INSTRUMENTOR == "span_only":
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"

from google.adk.agents import LlmAgent, SequentialAgent
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import InMemoryRunner


def agent(name, tools=(price,)):
    return LlmAgent(name=name, model=LiteLlm(f"openai/{MODEL}"), instruction=prompt(name), tools=list(tools))


async def run(*agents):
    team = SequentialAgent(name="team", sub_agents=list(agents))
    await InMemoryRunner(team).run_debug(TASK, quiet=True)


@scenario
async def relay():
    await run(agent("finder"), agent("writer"))


@scenario
async def crash():
    await run(agent("finder"), agent("broken"))


@scenario
async def tool_crash():
    await run(agent("clumsy"))


harness.run()
