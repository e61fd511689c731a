import copy

from failtrace.app.exporting import with_blame
from failtrace.core.verdict import Category, Suspect, Verdict
from failtrace_collector.files import read
from tests.support.logs import WHO_AND_WHEN


def blaming(run, index):
    suspects = [Suspect.at(run.step(index), 0.7)]
    return Verdict.blaming(run, suspects, method="backtrack", why="wrong sum", category=Category.OTHER)


def added(before, after):
    pairs = zip(before, after, strict=True)
    new = {b.span_id: {k: v for k, v in a.attributes.items() if k not in b.attributes} for b, a in pairs}
    return {span_id: attributes for span_id, attributes in new.items() if attributes}


def test_the_guilty_span_and_the_root_carry_the_verdict():
    loaded = read(WHO_AND_WHEN)
    (run,), spans = loaded.runs, loaded.batch.spans
    untouched, guilty = copy.deepcopy(spans), run.step(3).span_id
    assert added(untouched, with_blame(spans, run, blaming(run, 3))) == {
        run.root_span_id: {
            "failtrace.outcome": "failed",
            "failtrace.blame.agent": "PriceFinder",
            "failtrace.blame.step": 3,
            "failtrace.blame.span_id": guilty,
        },
        guilty: {
            "failtrace.blamed": True,
            "failtrace.blame.agent": "PriceFinder",
            "failtrace.blame.step": 3,
            "failtrace.blame.reason": "wrong sum",
            "failtrace.blame.category": "other",
            "failtrace.blame.confidence": 0.7,
            "failtrace.blame.certainty": "lead",
            "failtrace.blame.method": "backtrack",
            "failtrace.blame.verified": False,
        },
    }
    assert spans == untouched


def test_an_earlier_verdict_is_replaced_or_withdrawn():
    loaded = read(WHO_AND_WHEN)
    (run,), spans = loaded.runs, loaded.batch.spans
    stale = with_blame(spans, run, blaming(run, 1))
    assert with_blame(stale, run, blaming(run, 3)) == with_blame(spans, run, blaming(run, 3))
    for verdict in (None, Verdict.inconclusive(run, [], method="", why="")):
        assert added(spans, with_blame(stale, run, verdict)) == {
            run.root_span_id: {"failtrace.outcome": "failed"}
        }
