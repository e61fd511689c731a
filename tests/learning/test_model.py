import json
from dataclasses import replace
from pathlib import Path
from random import Random

import pytest

from failtrace.core.errors import BadInput, FailtraceError
from failtrace.core.label import Cause, Label, LabelledRun
from failtrace.core.run import Outcome, Run, Step, StepKind
from failtrace.core.verdict import Status
from failtrace_attributor.judge.client import Judge
from failtrace_attributor.judge.settings import JudgeSettings
from failtrace_attributor.learning import Example, TrainedModel, Trainer
from failtrace_attributor.learning.run_features import RunFeatures
from failtrace_attributor.learning.training import questions
from failtrace_attributor.method import Context
from failtrace_attributor.methods import auto, backtrack, embedding
from tests.support.judges import blame
from tests.support.labelled import example, log
from tests.support.model_server import ModelServer, Reply

NEW = [example(log(number)) for number in range(100, 108)]


@pytest.fixture(scope="module")
def model():
    return TrainedModel.from_document(Trainer([example(log(n)) for n in range(24)]).fit().to_document())


def right(method, examples, **context):
    return sum(method.attribute(e.run, Context(**context)).when == e.label.causes[0].when for e in examples)


def test_it_learns_what_no_rule_sees(model):
    assert right(backtrack, NEW) <= 4
    assert right(auto, NEW, model=model) == 8
    verdict = auto.attribute(NEW[1].run, Context(model=model))
    assert (verdict.method, verdict.who, verdict.confidence > 0.8) == ("embedding", "editor", True)
    assert all(item.quote in NEW[1].run.step(item.when).content for item in verdict.suspects[0].evidence)


def test_shuffled_labels_score_at_chance_and_get_no_confidence():
    random = Random(0)
    examples = [example(log(n) | {"mistake_step": str(random.randrange(4))}) for n in range(60)]
    verdicts = {e: held.verdict(e.run, ()) for e, held in Trainer(examples).held_out(5).items()}
    assert sum(verdict.when in e.right for e, verdict in verdicts.items()) <= 24
    assert max(verdict.confidence for verdict in verdicts.values()) < 0.6


def test_two_runs_of_one_step_are_enough_to_train():
    examples = [example(log(number, agents=("scout",))) for number in range(2)]
    assert [held.verdict(e.run, ()).when for e, held in Trainer(examples).held_out(5).items()] == [0, 0]


def test_a_question_is_never_on_both_sides_of_a_fold():
    examples = [example(log(n) | {"question_ID": f"q{n % 6}"}) for n in range(18)]
    models = Trainer(examples).held_out(5)
    assert all(models[one] is models[two] for one, two in zip(examples, examples[6:], strict=False))
    assert {held.runs for held in models.values()} == {12, 15}


def test_runs_are_of_one_question_by_id_by_task_or_by_original():
    plain = [example(log(n)) for n in range(6)]
    same_task = replace(plain[1], run=replace(plain[1].run, task=plain[0].run.task))
    replays = [replace(e, run=replace(e.run, replay_of="original")) for e in plain[2:4]]
    names = questions([plain[0], same_task, *replays, *plain[4:]])
    assert (names[0], names[2], len(set(names))) == (names[1], names[3], 4)


def test_nothing_that_betrays_an_injection_is_a_feature():
    run = NEW[0].run
    steps = tuple(replace(step, time_ns=7 * step.index, end_ns=99, span_id="ab" * 8) for step in run.steps)
    replay = replace(run, trace_id="cd" * 16, steps=steps, replay_of=NEW[1].run.trace_id, tokens=5)
    assert RunFeatures(replay, (), None).candidates == RunFeatures(run, (), None).candidates
    kept = Example.of(LabelledRun(replay, NEW[0].label), [NEW[1].run, NEW[2].run]).similar_runs
    assert kept == [NEW[2].run]


def relay(number, garbled=None):
    """Each agent passes a colour on, and the guilty one passes on none."""
    colour = ["red", "green", "blue", "amber", "grey"][number % 5]
    texts = [f"paint it {colour if garbled is None or turn < garbled else 'plain'}" for turn in range(5)]
    steps = tuple(Step(turn, f"painter{turn}", StepKind.MESSAGE, text) for turn, text in enumerate(texts))
    outcome = Outcome.PASSED if garbled is None else Outcome.FAILED
    return Run(f"{number}-{garbled}", steps, f"Job {number}: {colour}", outcome=outcome)


def test_passing_runs_let_it_blame_an_agent_that_no_label_names():
    passing = [relay(number) for number in range(10)]
    examples = [Example(relay(n, n % 3), Label((Cause("", n % 3),)), passing) for n in range(20, 38)]
    assert Trainer(examples).fit().verdict(relay(50, 3), passing).when == 3


def test_another_system_gets_the_default_or_a_warning(model):
    stranger = example(log(1, agents=("north", "east", "south", "west"))).run
    assert auto.attribute(stranger, Context(model=model)).method == "backtrack"
    verdict = embedding.attribute(stranger, Context(model=model))
    assert "another system" in verdict.warnings[0]
    assert verdict.confidence <= 0.5


def test_auto_leaves_out_a_model_that_lost_to_the_default_or_cannot_run(model):
    assert auto.attribute(NEW[0].run, Context(model=replace(model, trusted=False))).method == "backtrack"
    verdict = auto.attribute(NEW[0].run, Context(model=replace(model, encoder="./gone")))
    assert (verdict.method, "no folder ./gone" in verdict.warnings[0]) == ("backtrack", True)


def test_the_judge_gets_the_models_shortlist(model):
    agents = ("scout", "editor", "archivist", "writer") * 8
    run = example(log(1, guilty=21, agents=agents)).run
    with ModelServer(lambda request: Reply(blame(agent="editor", step=21))) as server:
        judge = Judge(JudgeSettings("scripted", server.url), None)
        verdicts = [auto.attribute(run, Context(judge, model=given)) for given in (model, None)]
    others = [[suspect.when for suspect in verdict.suspects[1:4]] for verdict in verdicts]
    assert (
        others[0] == [suspect.when for suspect in model.verdict(run, ()).suspects if suspect.when != 21][:3]
    )
    assert others[0] != others[1]
    assert verdicts[0].when == 21


def test_a_model_that_release_1_trained_still_ranks():
    """The file is what 0.1.0's `train --encoder none` made of logs 0 to 23."""
    old = TrainedModel.from_file(Path(__file__).with_name("release_1_model.json"))
    assert right(auto, NEW, model=old) == 8


@pytest.mark.parametrize("change", [{"steps": ()}, {"outcome": Outcome.PASSED, "symptom": None}])
def test_it_blames_nobody_where_nothing_failed(model, change):
    assert model.verdict(replace(NEW[0].run, **change), ()).status is Status.INCONCLUSIVE


def test_with_no_model_it_says_how_to_get_one():
    with pytest.raises(FailtraceError, match="failtrace train"):
        embedding.attribute(NEW[0].run, Context())


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"version": 2}, "version 2"),
        ({"format": "other"}, "not written by"),
        ({"steps": []}, "damaged"),
        ({"steps": {"ranker": {"weights": {"a": float("nan")}}, "calibration": {}}}, "damaged"),
        ({"steps": {"ranker": {"weights": {"a": 10**400}}, "calibration": {}}}, "damaged"),
        ({"steps": {"ranker": {"embedding_weights": [0.1]}, "calibration": {}}}, "does not fit"),
    ],
)
def test_a_damaged_or_newer_model_is_refused(model, change, complaint):
    with pytest.raises(BadInput, match=complaint):
        TrainedModel.from_document(json.dumps(json.loads(model.to_document()) | change)).verdict(
            NEW[0].run, ()
        )
