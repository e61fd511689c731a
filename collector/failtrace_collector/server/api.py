"""The HTTP API: `POST /api/v1/NAME` with a JSON object of arguments, answered with the result."""

import inspect
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, get_type_hints

from starlette.requests import Request
from starlette.responses import Response, StreamingResponse

from failtrace.core.errors import BadInput
from failtrace.core.store import Store
from failtrace.core.verdict import Verdict
from failtrace_collector.drafts import draft_folder
from failtrace_collector.otlp.wire import parse_json
from failtrace_collector.server.calls import API, read_value, store_calls, write_value
from failtrace_collector.server.routes import Route, get, json_response, post

Attribute = Callable[[str, str | None], Verdict]
"""From a run's id and a method's name to a stored verdict. Only the server chooses the judge."""


def api_routes(store: Store, attribute: Attribute, scratch: Path | None) -> list[Route]:
    """A backup is made in `scratch`, or else in the temporary directory."""

    def attribute_again(trace_id: str, method: str | None = None) -> Verdict:
        return attribute(trace_id, method)

    calls = {**store_calls(store), "attribute": attribute_again}
    return [
        *(post(f"{API}/{name}", partial(_call, function)) for name, function in calls.items()),
        get(f"{API}/backup", lambda _: _backup(store, scratch)),
    ]


def _call(function: Callable[..., Any], _: Request, body: bytes) -> Response:
    signature, types, document = (
        inspect.signature(function),
        get_type_hints(function),
        parse_json(body or b"{}"),
    )
    try:
        given = signature.bind(**document).arguments
    except TypeError:
        raise BadInput(f"expected a JSON object with: {', '.join(signature.parameters)}") from None
    arguments = {name: read_value(types[name], value) for name, value in given.items()}
    return json_response(write_value(function(**arguments)))


def _backup(store: Store, scratch: Path | None) -> Response:
    # The file is unlinked before it is sent, so a download that breaks off leaves nothing.
    with draft_folder(scratch or Path(tempfile.gettempdir())) as folder:
        copy = folder / "backup.duckdb"
        store.backup(copy)
        pieces = _read_and_close(copy.open("rb"))
    headers = {"Content-Disposition": 'attachment; filename="failtrace-backup.duckdb"'}
    return StreamingResponse(pieces, headers=headers, media_type="application/octet-stream")


def _read_and_close(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while piece := file.read(2**20):
            yield piece
