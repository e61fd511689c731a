import pytest

from failtrace.core.span import Batch
from failtrace_collector.client.connect import connect
from tests.support.collector import failed_run


@pytest.fixture
def db(tmp_path, monkeypatch):
    location = str(tmp_path / "runs.duckdb")
    monkeypatch.setenv("FAILTRACE_DB", location)
    return location


@pytest.fixture
def stored(db):
    def store_run(number=1, **details):
        batch = Batch(failed_run(number, **details))
        with connect(db) as store:
            store.add(batch)
            return store.assemble(tuple(batch.trace_ids))[0]

    return store_run
