import itertools

import pytest

from tests.support.collector import Collector, failed_run

_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def collector(tmp_path_factory):
    """One server for all tests that need no special one. Whatever they send it, it must end cleanly."""
    with Collector(tmp_path_factory.mktemp("collector") / "db", "--max-body", "8MiB") as running:
        yield running
        assert running.stop() == 0
        assert "Traceback" not in running.log


@pytest.fixture
def new_run():
    return lambda **options: failed_run(next(_numbers), **options)


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "traces.duckdb")
