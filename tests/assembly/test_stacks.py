"""Programs of many shapes under each real instrumentor. The same program gives the same run in every stack.

The programs are in stacks/, and only their model is scripted.
"""

import os
import random
import subprocess
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from failtrace.core.run import GapKind, StepKind
from failtrace.core.span import Batch
from failtrace_collector.assembly import assemble
from failtrace_collector.otlp.decode import decode_logs, decode_spans
from tests.support.needs import python_of

pytestmark = pytest.mark.slow

TASK, TOTAL = "What do a lamp and a desk cost together?", "The total is 240 EUR."
FOUND, TYPED = "Lamp 40 EUR, desk 200 EUR.", '{"total": 240}'


@dataclass(frozen=True)
class Story:
    steps: list
    """After the task. Steps that run side by side may come in another order."""
    answer: str | None = None
    symptom: str | None = None
    runs: int = 1


def pricing(agent):
    return [f"{agent} calls price"] * 2 + [f"{agent} gets 40 EUR", f"{agent} gets 200 EUR"]


def review(turns):
    return [f"drafter: Draft {turn + 2}." if turn % 2 == 0 else "critic: Try again." for turn in range(turns)]


FINDER = [*pricing("finder"), f"finder: {FOUND}"]
CHECKER, WRITER, PLANNER = "checker: The prices are current.", f"writer: {TOTAL}", "planner: Ask the pricer."
RELAY, CHECKED = Story([*FINDER, WRITER], TOTAL), Story([*FINDER, CHECKER, WRITER], TOTAL)
CLUMSY = ["clumsy calls price", "clumsy gets an error"]
LOOP = ["looper calls price", "looper gets no match"] * 4
DELEGATION = Story(["boss calls finder", *FINDER, f"boss gets {FOUND}", f"boss: {TOTAL}"], TOTAL)
LIMIT = Story(pricing("finder"), symptom="limit")
MANGLED = ["mangler calls price", "mangler gets an error"]
STORIES = {
    **dict.fromkeys(("relay", "streamed", "long_chat", "shared_tools", "wrapped", "supervised"), RELAY),
    **dict.fromkeys(("in_a_row", "doubled", "selected", "reflected", "quoted", "auto_pattern"), RELAY),
    **dict.fromkeys(("flat", "named"), RELAY),
    **dict.fromkeys(("parallel", "nested"), CHECKED),
    **dict.fromkeys(("delegation", "prebuilt_delegation"), DELEGATION),
    **dict.fromkeys(("alone", "two_agents"), Story(FINDER, FOUND)),
    "twice": replace(RELAY, runs=2),
    "handoff": Story(["router hands off to writer", WRITER], TOTAL),
    "crash": Story([*FINDER, "broken fails"], symptom="error"),
    "paused": Story([*FINDER, "user: yes", "broken fails"], symptom="error"),
    "garbled": Story([*FINDER, "garbler fails"], symptom="error"),
    "late_crash": Story([PLANNER, CHECKER, "dispatcher fails"], symptom="error"),
    "plain_nodes": Story([CHECKER, 'taxer: {"tax": 0}', "divider fails"], symptom="error"),
    "bad_route": Story(["planner fails"], symptom="error"),
    "guarded": Story(["writer fails"], symptom="error"),
    "tool_crash": Story(CLUMSY, symptom="error"),
    "recovered": Story([*CLUMSY, "clumsy: No price was found.", WRITER], TOTAL),
    "retried": Story(["finder fails", f"finder: {FOUND}", WRITER], TOTAL),
    "invented_tool": Story(
        ["inventor calls guess_price", "inventor gets an error", f"inventor: {TOTAL}"], TOTAL
    ),
    "mangled_call": Story([*MANGLED, f"mangler: {TOTAL}"], TOTAL),
    "loop": Story(LOOP, symptom="loop"),
    "ping_pong": Story(["ping hands off to pong", "pong hands off to ping"] * 4, symptom="loop"),
    "limit": LIMIT,
    "prebuilt_limit": replace(LIMIT, steps=pricing("finder")[:2]),
    "typed": Story([f"typist: {TYPED}"], TYPED),
    "typed_relay": Story([f"typist: {TYPED}", WRITER], TOTAL),
    "fanned_out": Story([*pricing("pricer"), WRITER], TOTAL),
    "retrieved": Story(["writer calls Catalogue", "writer gets Lamp: 40 EUR", WRITER], TOTAL),
    "no_graph": Story([CHECKER, WRITER], TOTAL),
    "sequential": Story([PLANNER, WRITER], TOTAL),
    "summarised": Story([*pricing("finder"), WRITER], TOTAL),
    "approved": Story([*FINDER, "customer: Go on.", WRITER], TOTAL),
    "society": Story([*FINDER, CHECKER, "buying: Ask the pricer.", WRITER], TOTAL),
    "responses": Story(["router hands off to finder", f"finder: {FOUND}", *FINDER], FOUND),
    "planned": Story([f"finder: {TOTAL}", *FINDER], FOUND),
}

# Where a framework behaves in its own way, or its instrumentor records less.
LANGGRAPH = {
    "endless_review": Story(review(70), symptom="limit"),
    "mangled_call": Story(["mangler calls price"], symptom="error"),
    "typed": Story(["typist calls Total"], TYPED),
}
NO_FUNCTION_NODES = {
    "paused": STORIES["crash"],
    "plain_nodes": Story([CHECKER], symptom="error"),
    "late_crash": Story([PLANNER, CHECKER], symptom="error"),
    "bad_route": Story([PLANNER], symptom="error"),
    "retried": Story([f"agent: {FOUND}", WRITER], TOTAL),
    "fanned_out": Story([*pricing("LangGraph"), WRITER], TOTAL),
    "retrieved": Story(
        [
            "writer calls retrieval",
            "writer gets You are writer. Play that part. Lamp: 40 EUR / Desk: 200 EUR",
            WRITER,
        ],
        TOTAL,
    ),
    "mangled_call": Story(["mangler: "]),
    "typed": Story(["typist calls Total"]),
}
ORDERS = ("We are working to address the following user request:", "Price both items.", TOTAL)
AGENTCHAT = {
    "orchestrated": Story([*(f"MagenticOneOrchestrator: {order}" for order in ORDERS), *FINDER], TOTAL),
    "loop": Story(LOOP, "no match", "loop"),
    "failed_selection": Story([*FINDER, "SelectorGroupChatManager fails"], symptom="error"),
    "endless_review": Story(review(69), "Draft 70.", "limit"),
}
CLASSIC = {
    "loop": AGENTCHAT["loop"],
    "endless_review": Story(review(11), "Draft 12."),
    "nested": STORIES["sequential"],
}
STRANDS = {
    "handoff": Story(["router hands off to writer", "router: Handed over.", WRITER], TOTAL),
    "endless_review": Story(review(8), "Try again."),
    "typed": Story(
        ["typist calls Total", "typist gets Successfully validated Total structured output"], TYPED
    ),
    "ping_pong": Story(
        [*STORIES["ping_pong"].steps, *[f"ping: {TOTAL}", f"pong: {TOTAL}"] * 4], TOTAL, "loop"
    ),
}
OPENAI = {"loop": Story(LOOP[:-1], symptom="loop"), "streamed": Story([WRITER], TOTAL)}
AG2 = {
    "garbled": Story([*FINDER, "garbler: Sure, the total is lots."], symptom="error"),
    "late_crash": NO_FUNCTION_NODES["late_crash"],
    "endless_review": Story(review(9), symptom="error"),
    "mangled_call": Story([*MANGLED, "mangler fails"], symptom="error"),
}
PYDANTIC_AI = {"garbled": Story([*AG2["garbled"].steps, "garbler fails"], symptom="error")}
SMOLAGENTS = {
    # The instrumentor never ends the span of an agent that raises, and so loses its name.
    "crash": Story([*FINDER, "expert assistant fails"], symptom="error"),
    "loop": Story([*LOOP, f"looper: {TOTAL}"], TOTAL, "loop"),
    "limit": Story([*pricing("finder"), f"finder: {TOTAL}"], TOTAL, "limit"),
    "garbled": Story(["garbler fails", "garbler fails", f"garbler: {TOTAL}"], TOTAL, "limit"),
    "invented_tool": Story(["inventor fails", "inventor gets Error:", f"inventor: {TOTAL}"], TOTAL),
    "code": Story(
        [
            *(
                "coder: Thought: compute.",
                "coder calls price",
                "coder gets 40 EUR",
                "coder gets Execution logs:",
            ),
            *("coder: Thought: compute.", "coder: 240 EUR"),
        ],
        "240 EUR",
    ),
    "code_delegation": Story(
        [
            "lead: Thought: delegate.",
            *FINDER,
            "lead gets Execution logs:",
            "lead: Thought: delegate.",
            "lead: 240 EUR",
        ],
        "240 EUR",
    ),
}
NO_MODEL_CALLS = {"relay": Story([FINDER[-1], WRITER], TOTAL), "alone": Story([FINDER[-1]], FOUND)}
# By program and instrumentor: how its runs differ, and a part of the fix for content that is off.
STACKS = {
    "langgraph openinference": (LANGGRAPH, "OPENINFERENCE_HIDE_"),
    "langgraph openllmetry": (LANGGRAPH, "TRACELOOP_TRACE_CONTENT=true"),
    "langgraph genai": (LANGGRAPH | NO_FUNCTION_NODES, "CAPTURE_MESSAGE_CONTENT=span_only"),
    "agentchat": (AGENTCHAT | {"endless_review": Story(review(69), "Draft 70."), "alone": None}, "in a team"),
    "agentchat openinference": (AGENTCHAT, None),
    "openai_agents": ({}, "trace_include_sensitive_data=True"),
    "pydantic_ai": (PYDANTIC_AI, "include_content=True"),
    "smolagents": (SMOLAGENTS, None),
    "ag2": (AG2, "capture_content=True"),
    "classic": (CLASSIC, None),
    "classic default": (CLASSIC, None),
    "strands": (STRANDS, None),
    "strands latest": (STRANDS, None),
    "openai logs": (OPENAI, None),
    "openai span_only": (OPENAI, None),
    "openai event_only": (OPENAI, None),
    "langgraph langfuse": (LANGGRAPH, None),
    "langgraph langsmith": (LANGGRAPH, None),
    "adk span_only": ({}, None),
    "crewai openinference": ({}, None),
    "crewai openllmetry": (NO_MODEL_CALLS, None),
    "mcp": ({}, None),
    "vercel legacy": ({}, "recordInputs"),
    "vercel genai": ({}, "recordInputs"),
}
HIDDEN = {"OPENINFERENCE_HIDE_INPUTS": "true", "OPENINFERENCE_HIDE_OUTPUTS": "true"}
ENVIRONMENTS = {
    **dict.fromkeys(("classic", "strands", "openai"), "stacks-older"),
    **dict.fromkeys(("adk", "crewai"), "stacks-platforms"),
}


def traced(stack, folder, **variables):
    """What each scenario of the stack's program exports."""
    program, *instrumentor = stack.split()
    python = python_of(ENVIRONMENTS.get(program, "stacks"))
    command = [python, Path(__file__).parent / "stacks" / f"{program}_programs.py", folder, *instrumentor]
    environment = os.environ | {"DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1", **variables}
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900, env=environment
    )
    assert result.returncode == 0, result.stderr
    batches = {
        path.stem: Batch(
            decode_spans(ExportTraceServiceRequest.FromString(path.read_bytes())),
            decode_logs(ExportLogsServiceRequest.FromString(path.with_suffix(".logs").read_bytes())),
        )
        for path in folder.glob("*.traces")
    }
    assert "relay" in batches
    return batches


def told(step):
    line = step.content.partition("\n")[0]
    if step.kind is StepKind.TOOL_RESULT:
        return f"{step.agent} gets {'an error' if step.error else line}"
    if step.error:
        return f"{step.agent} fails"
    if step.kind is StepKind.HANDOFF:
        return f"{step.agent} hands off to {step.recipient}"
    if step.kind is StepKind.TOOL_CALL:
        return f"{step.agent} calls {step.tool.removeprefix('ask_')}"
    return f"{step.agent}: {line}"


def speakers(lines):
    """In order of first action, except the checker, who may work beside the finder."""
    names = dict.fromkeys(line.split()[0].rstrip(":") for line in lines)
    return [name for name in names if name != "checker"]


def check(story, runs):
    assert len(runs) == story.runs
    for run in runs:
        lines = [told(step) for step in run.steps[1:]]
        assert (run.task, Counter(lines), speakers(lines)) == (
            TASK,
            Counter(story.steps),
            speakers(story.steps),
        )
        assert (run.answer and run.answer.replace('":2', '": 2'), run.symptom and run.symptom.kind) == (
            story.answer,
            story.symptom,
        )
        assert GapKind.NO_CONTENT not in [gap.kind for gap in run.gaps]
        assert all(step.depends_on and max(step.depends_on) < step.index for step in run.steps[1:])


def check_silent(run, fix):
    assert run.agents[0] == "finder"
    assert run.symptom is None
    assert fix in next(gap.fix for gap in run.gaps if gap.kind is GapKind.NO_CONTENT)


@pytest.mark.parametrize("stack", STACKS)
def test_each_shape_of_program_gives_its_run(stack, tmp_path, subtests):
    differences, fix = STACKS[stack]
    stories = {**STORIES, "silent": None, **differences}
    for scenario, batch in traced(stack, tmp_path).items():
        with subtests.test(scenario):
            runs = assemble(batch)
            if scenario == "with_history":  # A shared conversation id alone joins nothing.
                assert [run.agents for run in runs] == [("finder",), ("writer",)]
            elif stories[scenario] is None:
                check_silent(*runs, fix)
            else:
                check(stories[scenario], runs)
            if scenario == "parallel":
                check_branches(*runs)
            random.Random(0).shuffle(batch.spans)
            assert assemble(batch) == runs


def check_branches(run):
    """Neither branch depends on the other, and the writer depends on both."""
    last = {step.agent: step for step in run.steps}
    assert last["checker"].depends_on == (0,)
    assert not any(last["checker"].index in step.depends_on for step in run.steps if step.agent == "finder")
    assert set(last["writer"].depends_on) == {last["checker"].index, last["finder"].index}


@pytest.mark.parametrize(
    ("stack", "fix"),
    [
        ("openai", "export logs to /v1/logs"),
        ("adk", "SPAN_ONLY and OTEL_SEMCONV_STABILITY_OPT_IN"),
        ("strands redacted", "gen_ai_unredacted_attributes"),
    ],
)
def test_with_content_off_the_turns_and_errors_remain(stack, fix, tmp_path):
    batches = traced(stack, tmp_path, SCENARIOS="relay crash")
    check_silent(*assemble(batches["relay"]), fix)
    (crash,) = assemble(batches["crash"])
    assert (crash.agents, crash.symptom.when) == (("finder", "broken"), crash.steps[-1].index)


@pytest.mark.parametrize(
    ("stack", "variables", "fix"),
    [
        (
            "langgraph langsmith",
            {"LANGSMITH_HIDE_INPUTS": "true", "LANGSMITH_HIDE_OUTPUTS": "true"},
            "LANGSMITH_HIDE",
        ),
        ("crewai openinference", HIDDEN, "OPENINFERENCE_HIDE_"),
        ("smolagents", HIDDEN, "OPENINFERENCE_HIDE_"),
    ],
)
def test_the_advice_names_the_variables_that_hid_the_content(stack, variables, fix, tmp_path):
    runs = assemble(traced(stack, tmp_path, SCENARIOS="relay", **variables)["relay"])
    assert fix in next(gap.fix for gap in runs[0].gaps if gap.kind is GapKind.NO_CONTENT)
