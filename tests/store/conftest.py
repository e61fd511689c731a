"""Every test that asks for `database` or `location` runs on both engines."""

import pytest

from failtrace_collector.database import open_database
from failtrace_collector.settling.settler import Settler
from tests.support.postgres import Postgres


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["duckdb", pytest.param("postgres", marks=pytest.mark.slow)])
def location(request, tmp_path):
    if request.param == "duckdb":
        return str(tmp_path / "store.duckdb")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def database(location):
    with open_database(location) as opened:
        yield opened


@pytest.fixture
def start_settler(database):
    started = []

    def start(seconds, **options):
        started.append(Settler(database, seconds, **options))
        started[-1].start()
        return started[-1]

    yield start
    for settler in started:
        settler.stop()
