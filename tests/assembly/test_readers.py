"""Traces that are doubled, cut, split, headless or odd. Links lead to the reports that a test stands for."""

import json
from dataclasses import replace
from itertools import permutations

import pytest

from failtrace.core import attributes
from failtrace.core.run import GapKind, Outcome, StepKind, SymptomKind
from failtrace.core.span import STATUS_ERROR, Batch, Link, LogRecord, Origin
from failtrace_collector.assembly import assemble, is_complete
from tests.support.captures import capture
from tests.support.genai import TASK, Tracer, call, gaps, history, raised, text

INTERRUPT = raised("langgraph.errors.GraphInterrupt", "(Interrupt(value='Go on?'),)")
THREAD = {"gen_ai.conversation.id": "7"}


@pytest.fixture
def tracer():
    return Tracer()


def test_a_trace_with_no_agent_work_is_no_run(tracer):
    with tracer.span("GET /cart", status=STATUS_ERROR), tracer.operation("embeddings small"):
        pass
    assert tracer.runs() == []


@pytest.mark.parametrize(
    ("ending", "outcome"),
    [
        (INTERRUPT, Outcome.UNKNOWN),
        ({"status": STATUS_ERROR, "status_message": "(Interrupt(value='Go on?'),)"}, Outcome.UNKNOWN),
        (raised("asyncio.exceptions.CancelledError", ""), Outcome.UNKNOWN),
        (raised("ValueError", "GraphInterrupt is no product"), Outcome.FAILED),
    ],
)
def test_a_pause_is_no_failure_but_an_error_that_mentions_one_is(tracer, ending, outcome):
    """https://github.com/langfuse/langfuse/issues/14034"""
    with tracer.workflow(**ending), tracer.agent("clerk", **ending):
        tracer.chat("May I pay?")
    assert tracer.run().outcome is outcome


def test_a_hand_off_to_the_parent_graph_is_no_error(tracer):
    """https://github.com/langfuse/langfuse/issues/5035"""
    bubbling = raised("langgraph.errors.ParentCommand", "Command(graph='__parent__', goto='b')")
    with tracer.workflow():
        with tracer.agent("a", **bubbling):
            tracer.uses("transfer_to_b", None, bubbling)
        tracer.turn("b", "40 EUR.")
    run = tracer.run()
    assert [(step.agent, step.kind, step.recipient, step.error) for step in run.steps[1:]] == [
        ("a", "handoff", "b", None),
        ("b", "message", None, None),
    ]
    assert run.outcome is Outcome.UNKNOWN


def test_a_transfer_to_something_that_is_no_agent_is_a_tool_call(tracer):
    with tracer.agent("teller"):
        tracer.uses("transfer_to_savings", "done", amount=40)
    assert [step.kind for step in tracer.run().steps[1:]] == ["tool_call", "tool_result"]


def paused_and_resumed(tracer):
    with tracer.workflow(THREAD, **INTERRUPT):
        tracer.turn("a", "A lamp costs 400 EUR.")
    crash = raised("ValueError", "over budget")
    resumes = {attributes.RESUMES: True, **THREAD}
    with tracer.operation("invoke_workflow quote", resumes, **crash) as second, tracer.agent("b", **crash):
        return second.trace_id


def test_a_resume_continues_its_run(tracer):
    """https://github.com/langfuse/langfuse/issues/6704"""
    paused_and_resumed(tracer)
    run = tracer.run()
    assert (run.agents, len(run.trace_ids), run.symptom.kind, run.gaps) == (("a", "b"), 2, "error", ())
    assert run.steps[-1].depends_on == (1,)


def test_a_resume_whose_beginning_is_missing_says_that_its_history_is_partial(tracer):
    second = paused_and_resumed(tracer)
    (run,) = assemble(Batch([span for span in tracer.spans if span.trace_id == second]))
    assert gaps(run) == [GapKind.SPLIT]


def test_a_shared_conversation_id_alone_joins_nothing(tracer):
    for task in (TASK, "And a desk?"):
        with tracer.workflow(THREAD, task):
            tracer.turn("clerk", "40 EUR.")
    assert [run.task for run in tracer.runs()] == [TASK, "And a desk?"]


def test_a_link_joins_two_traces_under_the_first_ones_id(tracer):
    with tracer.workflow() as first:
        tracer.turn("clerk", "40 EUR.")
    with tracer.agent("writer", links=(Link(first.trace_id, first.span_id),)):
        tracer.chat("It costs 40 EUR.")
    assert (tracer.run().trace_id, tracer.run().agents) == (first.trace_id, ("clerk", "writer"))


@pytest.mark.parametrize(
    ("prompt", "seconds_later", "process", "runs"),
    [
        ("{}", 0, "one", 1),
        ("Notes:\n{}\n\nWrite a reply", 0, "one", 1),
        ('We found "{}" Be brief. Be kind.', 0, "one", 1),
        ("{}", 60, "one", 2),
        ("{}", 0, "another", 2),
        ("A desk costs 40 EUR.", 0, "one", 2),
    ],
)
def test_an_agent_that_is_given_anothers_answer_continues_its_run(prompt, seconds_later, process, runs):
    tracer, answer = Tracer(**{"service.instance.id": "one"}), "A lamp costs 40 EUR."
    tracer.turn("clerk", answer)
    tracer.clock += seconds_later * 10**9
    tracer.origin = Origin({"service.instance.id": process})
    tracer.turn("writer", "Dear customer, hello.", [text("user", prompt.format(answer))])
    assert len(tracer.runs()) == runs


def test_an_answer_that_every_prompt_offers_joins_nothing():
    tracer = Tracer(**{"service.instance.id": "one"})
    for review in ("Too dim.", "It flickers."):
        tracer.turn("rater", "negative", [text("user", f"{review} Say positive or negative.")])
    assert len(tracer.runs()) == 2


def test_pipelines_side_by_side_that_give_the_same_answer_stay_two_runs():
    tracer, answer = Tracer(**{"service.instance.id": "one"}), "A lamp costs 40 EUR."
    for _ in range(2):
        tracer.turn("clerk", answer)
    for _ in range(2):
        tracer.turn("writer", "Dear customer, hello.", [text("user", answer)])
    assert [run.agents for run in tracer.runs()] == [("clerk", "writer")] * 2


@pytest.mark.parametrize("nested", [True, False])
def test_a_call_traced_twice_is_one_step_and_two_identical_calls_stay_two(tracer, nested):
    """https://github.com/DataDog/dd-trace-js/issues/8936"""
    with tracer.agent("clerk"):
        calls = [tracer.chat("40 EUR."), tracer.chat("40 EUR.")]
    for number, span in enumerate(calls):
        parent = span.span_id if nested else span.parent_id
        times = {"start_ns": span.start_ns + 1, "end_ns": span.end_ns - 1}
        tracer.spans.append(
            replace(span, span_id=f"{number:f>16}", parent_id=parent, origin=Origin(scope="other"), **times)
        )
    assert [step.span_id for step in tracer.run().steps[1:]] == [span.span_id for span in calls]


def test_a_team_has_the_same_history_with_and_without_autogens_own_spans():
    """https://github.com/Arize-ai/openinference/issues/2167"""
    spans = capture("autogen-openinference-a").spans
    native = {span.span_id for span in spans if "openinference" not in span.origin.scope}
    selections = (native, {span.span_id for span in spans} - native)
    runs = [run for kept in selections for run in assemble(Batch(list(adopting(spans, kept))))]
    assert list(map(history, runs)) == list(map(history, assemble(Batch(spans)))) * 2


def adopting(spans, kept):
    """Only the spans in `kept`, each under its nearest ancestor among them."""
    parents = {span.span_id: span.parent_id for span in spans}
    for span in spans:
        if span.span_id in kept:
            while span.parent_id and span.parent_id not in kept:
                span = replace(span, parent_id=parents[span.parent_id])
            yield span


def test_results_find_their_calls_by_id_under_another_agents_span(tracer):
    with tracer.workflow():
        for agent, item in (("a", "lamp"), ("b", "desk")):
            with tracer.agent(agent):
                tracer.chat(call("price", item, item=item))
        with tracer.agent("executor"):
            tracer.tool("price", "200 EUR", "desk")
            tracer.tool("price", "40 EUR", "lamp")
    assert history(tracer.run())[3:] == [("b", "200 EUR"), ("a", "40 EUR")]


def test_a_reply_that_is_missing_survives_in_the_errors_text(tracer):
    error = raised("ValidationError", "Invalid JSON [input_value='Sure, lots.']")
    with tracer.workflow(**error), tracer.agent("clerk", **error):
        pass
    step = tracer.run().steps[-1]
    assert (step.agent, "Sure, lots." in step.content) == ("clerk", True)


@pytest.mark.parametrize("shape", ["part", "text"])
def test_an_image_becomes_a_placeholder(tracer, shape):
    """https://github.com/Arize-ai/phoenix/issues/6964"""
    image = "data:image/png;base64," + "A" * 6_000_000
    part = (
        {"type": "image_url", "image_url": {"url": image}}
        if shape == "part"
        else {"type": "text", "content": image}
    )
    given = json.dumps([{"role": "user", "parts": [{"type": "text", "content": TASK}, part]}])
    with tracer.agent("clerk"):
        for number in range(20):
            tracer.chat(f"Look {number}.", attributes={"gen_ai.input.messages": given})
        tracer.tool("screenshot", image)
    run = tracer.run()
    assert len(run.steps) == 23
    assert run.task.startswith(f"{TASK}\n[image")
    assert run.steps[-1].content == "[image/png]"


def test_a_chat_of_200_messages_keeps_every_turn(tracer):
    """https://github.com/Arize-ai/openinference/issues/3527"""
    given = [text("user", TASK)]
    with tracer.workflow():
        for number in range(200):
            tracer.turn("ab"[number % 2], f"Message {number}.", given)
            given.append(text("assistant", f"Message {number}."))
    run = tracer.run()
    assert [step.depends_on for step in run.steps[1:]] == [(number,) for number in range(200)]
    assert not run.gaps


def test_messages_cut_in_the_middle_keep_what_is_legible_and_are_flagged(tracer):
    """https://github.com/grafana/grafana/issues/103685"""
    span = tracer.turn("clerk", "A lamp costs 40 EUR, and a desk 200 EUR.")
    span.attributes["gen_ai.output.messages"] = span.attributes["gen_ai.output.messages"].partition(", and")[
        0
    ]
    run = tracer.run()
    assert (run.steps[-1].content, gaps(run)) == ("A lamp costs 40 EUR", [GapKind.TRUNCATED])


def test_a_reply_lost_to_the_attribute_limit_is_taken_from_its_node():
    spans = capture("langgraph-openinference-a").spans
    (whole,) = assemble(Batch(spans))
    for span in spans:
        if span.attributes.get("openinference.span.kind") == "LLM":
            span.attributes = {
                k: v for k, v in span.attributes.items() if not k.startswith(("llm.output", "output."))
            }
            span.dropped_attributes = 5
    (run,) = assemble(Batch(spans))
    assert (history(run), gaps(run)) == (history(whole), [GapKind.TRUNCATED])


def test_a_compact_input_whose_base_is_missing_is_a_gap():
    tracer = Tracer(attributes.SCOPE)
    form = {"v": 1, "base": "f" * 16, "keep": 2, "messages": [text("user", TASK)]}
    with tracer.agent("clerk"):
        span = tracer.chat("40 EUR.", attributes={attributes.INPUT: json.dumps(form)})
    del span.attributes["gen_ai.input.messages"]
    assert gaps(tracer.run()) == [GapKind.INCOMPLETE]


def three_turns(tracer, **fields):
    with tracer.workflow(**fields):
        for agent in "abc":
            tracer.turn(agent, f"This is {agent}.")


def test_a_run_whose_process_died_is_incomplete(tracer):
    """https://github.com/mlflow/mlflow/issues/26046"""
    three_turns(tracer)
    tracer.spans.pop()
    run = tracer.run()
    assert not is_complete(tracer.spans)
    assert (run.agents, run.symptom.kind, gaps(run)) == (
        ("a", "b", "c"),
        SymptomKind.DIED,
        [GapKind.INCOMPLETE],
    )


@pytest.mark.parametrize("flags", [0, 0x300])
def test_a_run_under_a_remote_parent_is_whole(tracer, flags):
    three_turns(tracer, parent_id="f" * 16, flags=flags)
    assert (tracer.run().outcome, tracer.run().gaps) == (Outcome.UNKNOWN, ())


def test_every_order_of_five_spans_gives_one_history_even_with_equal_times(tracer):
    """https://github.com/Arize-ai/phoenix/pull/2632"""
    with tracer.workflow():
        tracer.turn("a", "40 EUR.")
        tracer.turn("b", "It costs 40 EUR.")
    for spans in (tracer.spans, [replace(span, start_ns=1, end_ns=1) for span in tracer.spans]):
        first, *others = (assemble(Batch(list(order))) for order in permutations(spans))
        assert first[0].agents == ("a", "b")
        assert others == [first] * 119


def test_a_late_span_moves_the_numbers_but_not_the_span_ids(tracer):
    three_turns(tracer)
    (early,), late = assemble(Batch(tracer.spans[2:])), tracer.run()
    assert (early.steps[1].agent, early.steps[1].span_id) == (late.steps[2].agent, late.steps[2].span_id)


def test_content_in_log_records(tracer):
    with tracer.agent("clerk"), tracer.operation("chat model") as span:
        pass
    bodies = {"gen_ai.user.message": {"content": TASK}, "gen_ai.choice": {"message": {"content": "40 EUR."}}}
    logs = [LogRecord(span.trace_id, span.span_id, name, body=body) for name, body in bodies.items()]
    assert gaps(tracer.run()) == [GapKind.NO_CONTENT]
    (run,) = assemble(Batch(tracer.spans, logs))
    assert (history(run), run.gaps) == ([("user", TASK), ("clerk", "40 EUR.")], ())


def test_an_agent_with_no_name_goes_by_its_nearest_named_span(tracer):
    with tracer.span("quote"), tracer.span("look up"):
        tracer.chat("40 EUR.")
    assert (tracer.run().agents, gaps(tracer.run())) == (("look up",), [GapKind.UNNAMED_AGENTS])


def test_unnamed_agents_under_one_span_go_by_how_their_replies_are_signed(tracer):
    with tracer.span("quote"):
        tracer.chat("40 EUR.", [text("system", "Find prices."), text("user", TASK)])
        tracer.chat(
            "It costs 40 EUR.", [text("system", "You are the writer."), text("user", "40 EUR.", name="clerk")]
        )
    assert tracer.run().agents == ("clerk", "writer")


def test_a_persons_next_message_inside_one_trace_is_a_step(tracer):
    with tracer.workflow():
        tracer.turn("clerk", "Which lamp?")
        given = [text("user", TASK), text("assistant", "Which lamp?"), text("user", "The red one.")]
        tracer.turn("clerk", "40 EUR.", given)
    assert [step.content for step in tracer.run().steps if step.kind is StepKind.TASK] == [
        TASK,
        "The red one.",
    ]


def test_a_span_that_is_its_own_ancestor_loses_no_step(tracer):
    three_turns(tracer)
    tracer.spans[-1].parent_id = tracer.spans[0].span_id
    assert set(tracer.run().agents) == {"a", "b", "c"}


def test_nesting_deeper_than_pythons_stack(tracer):
    opened = [tracer.agent(f"agent{number % 3}") for number in range(3000)]
    for turn in opened:
        turn.__enter__()
    tracer.chat("40 EUR.")
    for turn in reversed(opened):
        turn.__exit__(None, None, None)
    assert history(tracer.run())[-1] == ("agent2", "40 EUR.")


def test_a_batch_that_links_to_several_runs_joins_none_of_them(tracer):
    turns = [tracer.turn("clerk", f"It costs {price} EUR.") for price in (40, 45)]
    links = tuple(Link(turn.trace_id, turn.span_id) for turn in turns)
    with tracer.span("flush audit log", links=links[:1]), tracer.span("insert"):
        pass
    with tracer.agent("auditor", links=links):
        tracer.chat("Two quotes were given.")
    assert [run.agents for run in tracer.runs()] == [("clerk",), ("clerk",), ("auditor",)]


def test_runs_that_link_to_one_dispatcher_stay_apart(tracer):
    with tracer.span("publish") as sent:
        pass
    for price in (40, 45):
        with tracer.agent("clerk", links=(Link(sent.trace_id, sent.span_id),)):
            tracer.chat(f"It costs {price} EUR.")
    assert [len(run.trace_ids) for run in tracer.runs()] == [1, 1]


def test_whole_runs_under_a_parent_that_was_never_sent_did_not_die(tracer):
    with tracer.span("request"):
        for name in ("finder", "writer"):
            with tracer.workflow():
                tracer.turn(name, f"The {name} says 40 EUR.")
    tracer.spans.pop()
    assert (tracer.run().symptom, tracer.run().gaps) == (None, ())


def test_content_passes_up_through_three_spans_of_one_model_call(tracer):
    with (
        tracer.agent("clerk"),
        tracer.operation("chat outer"),
        tracer.operation("chat middle"),
        tracer.span("POST"),
    ):
        tracer.chat("It costs 40 EUR.")
    assert history(tracer.run()) == [("user", TASK), ("clerk", "It costs 40 EUR.")]


def test_a_memory_search_is_a_tool_call(tracer):
    found = {"gen_ai.memory.query.text": "budget", "gen_ai.memory.records": '[{"content": "Under 30 EUR."}]'}
    with tracer.agent("clerk"):
        with tracer.operation("search_memory", found):
            pass
        tracer.chat("It costs 40 EUR.")
    run = tracer.run()
    assert [step.content for step in run.steps[:3]] == [
        TASK,
        'search_memory({"query": "budget"})',
        "Under 30 EUR.",
    ]
    assert 2 in run.steps[3].depends_on


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "session.id": "7",
            "metadata": '{"plan": "pro", "ls_provider": "x"}',
            "tag.tags": ["beta"],
            "openinference.span.kind": "CHAIN",
        },
        {
            "langsmith.metadata.thread_id": 7,
            "langsmith.metadata.plan": "pro",
            "langsmith.span.tags": "seq:step:1, beta",
            "langsmith.span.kind": "chain",
        },
        {
            "session.id": "7",
            "langfuse.trace.metadata.plan": '"pro"',
            "langfuse.trace.tags": ["beta"],
            "langfuse.observation.type": "span",
        },
    ],
)
def test_a_turn_knows_its_conversation_metadata_model_and_what_came_before(tracer, attributes):
    earlier = [text("user", "Is the desk in stock?"), text("assistant", "Yes, at 200 EUR.")]
    with tracer.span("turn", attributes), tracer.agent("clerk"):
        used = {"gen_ai.provider.name": "openai", "gen_ai.request.model": "gpt-4o"}
        tracer.chat("It costs 40 EUR.", [text("system", "Sell."), *earlier, text("user", TASK)], used)
    run = tracer.run()
    assert (run.conversation, run.models) == ("7", (("openai", "gpt-4o"),))
    assert {key: run.metadata[key] for key in run.metadata if key != "thread_id"} == {
        "plan": "pro",
        "tags": "beta",
    }
    assert run.inherited == ("Is the desk in stock?", "Yes, at 200 EUR.")


@pytest.mark.parametrize("attributes", [{"gen_ai.agent.name": "chooser"}, {}])
@pytest.mark.parametrize("fails", [True, False])
def test_choosing_a_speaker_is_a_step_only_if_it_fails(tracer, attributes, fails):
    ending = raised("APIError", "the model is down") if fails else {}
    with tracer.workflow(**ending):
        tracer.turn("clerk", "40 EUR.")
        with tracer.operation("speaker_selection", attributes, **ending):
            tracer.chat("writer", **ending)
    chooser = attributes.get("gen_ai.agent.name", "speaker_selection")
    failure = [(chooser, "APIError: the model is down")] * fails
    assert [(step.agent, step.error) for step in tracer.run().steps[1:]] == [("clerk", None), *failure]


def test_an_error_right_after_a_persons_reply_is_not_theirs(tracer):
    with tracer.workflow(), tracer.agent("clerk"):
        tracer.chat("Which lamp?")
        with tracer.operation("execute_event_loop_cycle", **raised("KeyError", "brass")):
            tracer.turn("user", "The brass one.")
    assert [(step.agent, step.error) for step in tracer.run().steps[2:]] == [
        ("user", None),
        ("clerk", "KeyError: brass"),
    ]


def test_tools_that_a_provider_ran_come_before_the_reply_that_uses_them(tracer):
    said = {"gen_ai.output.messages": json.dumps([text("assistant", "40 EUR.")])}
    with tracer.workflow(), tracer.agent("clerk"), tracer.operation("chat model", said):
        tracer.tool("file_search", "Lamp: 40 EUR").attributes[attributes.TOOL_TYPE] = attributes.HOSTED_TOOL
    steps = tracer.run().steps[1:]
    assert [(step.kind, step.depends_on) for step in steps] == [
        ("tool_call", (0,)),
        ("tool_result", (1,)),
        ("message", (2,)),
    ]
