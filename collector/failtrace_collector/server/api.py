"""The HTTP API: `POST /api/v1/NAME` with a JSON object of arguments, answered with the result."""

import tempfile
from collections.abc import Callable, Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from failtrace.core.store import Store
from failtrace.core.verdict import Verdict
from failtrace_collector.server.calls import API, STORE_METHODS, Call, store_call, write_value
from failtrace_collector.server.routing import Request, Response, Router

Attribute = Callable[[str, str | None], Verdict]
"""From a run's id and a method's name to a stored verdict. Only the server chooses the judge."""


def add_api_routes(router: Router, store: Store, attribute: Attribute, scratch: Path | None) -> None:
    """A backup is made in `scratch`, or else in the temporary directory."""

    def attribute_again(trace_id: str, method: str | None = None) -> Verdict:
        return attribute(trace_id, method)

    def expose(name: str, function: Callable[..., Any], call: Call) -> None:
        def answer(request: Request) -> Response:
            return Response.json(write_value(function(**call.read_arguments(request.json()))))

        router.add("POST", f"{API}/{name}", answer)

    for name in STORE_METHODS:
        expose(name, getattr(store, name), store_call(name))
    expose("attribute", attribute_again, Call.of(attribute_again))
    download = {"Content-Disposition": 'attachment; filename="failtrace-backup.duckdb"'}
    router.add(
        "GET",
        f"{API}/backup",
        lambda _: Response(_backup(store, scratch), "application/octet-stream", headers=download),
    )


def _backup(store: Store, scratch: Path | None) -> Generator[bytes, None, None]:
    with ExitStack() as sending:
        # The file loses its name before it is sent, so a download that breaks off leaves nothing.
        with tempfile.TemporaryDirectory(dir=scratch, prefix=".backup-") as folder:
            copy = Path(folder, "backup.duckdb")
            store.backup(copy)
            file = sending.enter_context(copy.open("rb"))
        while piece := file.read(2**20):
            yield piece
