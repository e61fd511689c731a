"""Whatever a file holds, reading it gives runs that can be stored and exported, or a one-line refusal."""

import copy
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from failtrace.core.errors import BadInput
from failtrace_collector.files import fields, read, who_and_when
from failtrace_collector.otlp.decode import decode_spans
from failtrace_collector.otlp.encode import encode_spans
from tests.files.test_logs import ANTHROPIC, OPENAI, RESPONSES, events
from tests.files.test_trace_files import FORMS, jaeger_download
from tests.support.formats import FORMATS
from tests.support.logs import ROWS, SPANS, WHO_AND_WHEN, lines, only_run, otlp, table

NAMES = sorted({n for names in vars(fields).values() if isinstance(names, tuple) for n in names})
WORDS = ["", "1", "-1", "1e9", "tool", "tool_call", "system", "31/02/2025 25:61", "9999-12-31", "01/02/03"]
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(),
    st.text(max_size=12),
    st.sampled_from([*WORDS, "\ud83e", "\x00", "²", 2**64, -(2**64)]),
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=3),
    max_leaves=5,
)
TIMED = [{**row, "timestamp": f"2025-03-14T10:00:0{n}Z"} for n, row in enumerate(events([], [0], [1]))]


def documents():
    loaded = read(WHO_AND_WHEN)
    exported = who_and_when.write(loaded.runs[0], *loaded.labels.values())
    logs = [ROWS, TIMED, OPENAI, RESPONSES, ANTHROPIC, WHO_AND_WHEN, exported]
    return [*logs, otlp(SPANS), otlp(read(TIMED).batch.spans), jaeger_download()]


def check(data):
    try:
        loaded = read(data, "upload")
    except BadInput as error:
        refusal = str(error)
    else:
        stored = decode_spans(encode_spans(loaded.batch.spans))
        assert len(stored) == len(loaded.batch.spans)
        assert stored or loaded.batch.logs
        for run in loaded.runs:
            json.dumps(who_and_when.write(run, loaded.labels.get(run.trace_id)), allow_nan=False)
        return
    assert re.fullmatch(r"upload: .{10,600}", refusal), "one short line, with the file and a cause"


def slots(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from slots(value[key])


@given(st.data())
def test_json_with_values_replaced_or_added(data):
    for document in copy.deepcopy(documents()):
        places = list(slots(document))
        container, key = places[data.draw(st.integers(0, len(places) - 1))]
        if isinstance(container, dict) and data.draw(st.booleans()):
            key = data.draw(st.sampled_from(NAMES))
        container[key] = data.draw(VALUES)
        check(json.dumps(document).encode())


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=20)
@given(st.data())
def test_known_formats_with_a_value_replaced(name, data):
    document = json.loads(json.dumps(FORMATS[name]))
    container, key = data.draw(st.sampled_from(list(slots(document))))
    container[key] = data.draw(VALUES)
    check(json.dumps(document).encode())


@given(
    st.floats(0, 1), st.integers(0, 40), st.binary(max_size=4) | st.sampled_from([b'"', b"\r", b",", b"\n"])
)
def test_bytes_cut_out_and_put_in(where, cut, insert):
    texts = [table().encode(), table(TIMED, delimiter="\t").encode("utf-16"), lines(ROWS).encode()]
    for data in (*texts, *FORMS.values()):
        position = int(where * len(data))
        check(data[:position] + insert + data[position + cut :])


@given(
    st.lists(st.text(st.characters(exclude_characters="\r", codec="utf-8")), min_size=1),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_a_table_and_an_export(texts, delimiter):
    rows = [
        {"agent": "an agent with a name that is long enough to fill the start of a file", "content": f"<{t}>"}
        for t in texts
    ]
    run = only_run(table(rows, delimiter=delimiter))
    assert [step.content for step in run.steps] == [row["content"] for row in rows]
    assert only_run(json.dumps(who_and_when.write(run))) == run
