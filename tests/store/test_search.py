from failtrace.core.run import Mark, Outcome
from failtrace.core.span import Batch
from tests.support.stored import SECOND, START, origin, settle, team, top, trace_id, turn, work_off


def test_traces_are_found_as_jaeger_finds_them(database):
    settle(database, team(1))
    settle(database, team(2, "passed", origin("desk", region="eu"), name="triage"))
    late = turn(3, 99, "planner", "", error="boom", tokens=7, cached=True, heat=0.5)
    settle(database, Batch([top(3, "passed"), late]))
    work_off(database)

    assert database.services() == ["desk", "shop"]
    assert database.operations("desk") == ["chat scripted", "invoke_workflow triage"]
    for query, numbers in [
        ({}, [3, 2, 1]),
        ({"limit": 1}, [3]),
        ({"service": "shop"}, [3, 1]),
        ({"service": "shop", "operation": "invoke_workflow triage"}, []),
        ({"tags": {"error": "true"}}, [3]),
        ({"tags": {"region": "eu"}}, [2]),
        ({"tags": {"tokens": "7", "cached": "true", "heat": "0.5"}}, [3]),
        ({"tags": {"gen_ai.agent.name": "writer", "failtrace.outcome": "passed"}}, [2]),
        ({"tags": {"failtrace.blamed": "true", "failtrace.blame.step": "2"}}, [1]),
        ({"tags": {"failtrace.blame.agent": "accountant", "failtrace.blame.verified": "false"}}, [1]),
        ({"tags": {"failtrace.blame.agent": "' OR ''='"}}, []),
        ({"min_duration_ns": 95 * SECOND}, [3]),
        ({"max_duration_ns": 95 * SECOND, "start_ns": START + 150 * SECOND, "end_ns": 2**70}, [2]),
    ]:
        assert database.search_traces(**query) == [trace_id(number) for number in numbers], query

    database.mark(trace_id(1), Mark(Outcome.PASSED))
    assert database.search_traces(tags={"failtrace.blamed": "true"}) == []


def test_traces_with_so_many_values_that_they_pass_any_filter_are_no_false_matches(database):
    for number in range(1, 6):
        values = {f"key{key}": number for key in range(2000)}
        settle(database, Batch([top(number), turn(number, 10, "planner", "hi", **values)]))
    assert database.search_traces(tags={"key7": "1"}, limit=2) == [trace_id(1)]
