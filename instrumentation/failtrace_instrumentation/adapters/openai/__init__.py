"""Plain `openai` calls: chat completions and responses.

The hook is the client's one request method, so `create`, `parse`, `stream`, raw responses and Azure
all pass through it. Replies are read from the HTTP body, and the program gets the client's own objects.
"""

import sys
import time
import weakref
from collections.abc import AsyncIterator, Iterator
from typing import Any

from failtrace_instrumentation.adapters.openai import completions, responses
from failtrace_instrumentation.calls import ModelCall, inside_model_call, stop_replay
from failtrace_instrumentation.content import parsed
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.messages import Reply
from failtrace_instrumentation.patching import Function, Patches
from failtrace_instrumentation.spans import current

_FORMATS = {"/chat/completions": completions, "/responses": responses}


def install(patches: Patches) -> None:
    clients = sys.modules["openai._base_client"]
    patches.wrap(clients.SyncAPIClient, "request", _request)
    patches.wrap(clients.AsyncAPIClient, "request", _request_async)
    for client in (clients.SyncAPIClient, clients.AsyncAPIClient):
        patches.wrap(client, "_process_response", _process_response)


class _Request(ModelCall):
    """Reads the reply as the program does, and ends when the reply does."""

    def __init__(self, api: Any, body: dict[str, Any], provider: str) -> None:
        super().__init__(body.get("model"), api.input_messages(body), provider=provider)
        self.api, self.body = api, body
        self._received = bytearray()
        self._read_until = 0

    def watch(self, response: Any) -> None:
        if response.is_closed:
            self.receive(response.content)
            self.end()
            return
        read, read_async, close, close_async = (
            response.iter_bytes,
            response.aiter_bytes,
            response.close,
            response.aclose,
        )

        def iter_bytes(*args: Any, **kwargs: Any) -> Iterator[bytes]:
            try:
                for data in read(*args, **kwargs):
                    self.receive(data)
                    yield data
            except BaseException as error:
                self.fail(error)
                raise
            self.end()

        async def aiter_bytes(*args: Any, **kwargs: Any) -> AsyncIterator[bytes]:
            try:
                async for data in read_async(*args, **kwargs):
                    self.receive(data)
                    yield data
            except BaseException as error:
                self.fail(error)
                raise
            self.end()

        def on_close() -> None:
            self._closed()
            close()

        async def on_close_async() -> None:
            self._closed()
            await close_async()

        vars(response).update(
            iter_bytes=iter_bytes, aiter_bytes=aiter_bytes, close=on_close, aclose=on_close_async
        )
        weakref.finalize(response, self.end, "cancel").atexit = False

    def receive(self, data: bytes) -> None:
        if not self.ended:
            self._received += data
            self._read_until = time.time_ns()
            if self._received[-16:].rstrip().endswith(b"data: [DONE]"):
                self.end()

    def end(self, ended_by: str | None = None) -> None:
        received, self._received = self._received, bytearray()
        if received and not self.ended:
            # An abandoned stream may be collected much later than it was last read.
            self.data.end_ns = self._read_until
            if (reply := self._read_reply(received)) and reply.finish_reason:
                ended_by = None
            if reply:
                self._write_reply(reply)
        super().end(ended_by)

    def _closed(self) -> None:
        # The response also closes itself while the error that broke it is on its way to `iter_bytes`.
        error = sys.exception()
        if isinstance(error, Exception) and type(error).__module__.startswith("http"):
            self.set_error(error)
        self.end("cancel" if self.body.get("stream") and not self.data.status else None)

    @guarded
    def _read_reply(self, received: bytearray) -> Reply | None:
        text = received.decode(errors="replace")
        if text.lstrip().startswith("{"):
            documents = [parsed(text)]
        else:
            documents = [parsed(line[5:]) for line in text.split("\n") if line.startswith("data:")]
        documents = [document for document in documents if isinstance(document, dict)]
        for document in documents:
            inner = document.get("response")
            if error := (inner if isinstance(inner, dict) else document).get("error"):
                self.set_error(
                    str(error.get("message", error) if isinstance(error, dict) else error), "APIError"
                )
                return None
        try:
            reply: Reply | None = self.api.read_reply(documents)
        except (AttributeError, TypeError):
            return None  # The server's reply is malformed, which the program will find out for itself.
        return reply


def _request(original: Function, client: Any, cast_to: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
    if (call := _start(client, options)) is None:
        return original(client, cast_to, options, *args, **kwargs)
    try:
        with call.active():
            if reply := _recorded(call):
                return client._process_response(**_made_up(call, reply, client, cast_to, options, kwargs))
            return original(client, cast_to, options, *args, **kwargs)
    except BaseException as error:
        call.fail(error)
        raise


async def _request_async(
    original: Function, client: Any, cast_to: Any, options: Any, *args: Any, **kwargs: Any
) -> Any:
    if (call := _start(client, options)) is None:
        return await original(client, cast_to, options, *args, **kwargs)
    try:
        with call.active():
            if reply := _recorded(call):
                return await client._process_response(
                    **_made_up(call, reply, client, cast_to, options, kwargs)
                )
            return await original(client, cast_to, options, *args, **kwargs)
    except BaseException as error:
        call.fail(error)
        raise


def _process_response(original: Function, client: Any, **kwargs: Any) -> Any:
    if isinstance(call := current(), _Request):
        guarded(call.watch)(kwargs.get("response"))
    return original(client, **kwargs)


@guarded
def _start(client: Any, options: Any) -> _Request | None:
    api = _FORMATS.get(options.url)
    if (
        api is None
        or options.method != "post"
        or not isinstance(options.json_data, dict)
        or inside_model_call()
    ):
        return None
    return _Request(
        api, options.json_data, "azure.ai.openai" if "Azure" in type(client).__name__ else "openai"
    )


def _recorded(call: _Request) -> Reply | None:
    reply = call.recorded()
    if reply is None and call.body.get("previous_response_id") == responses.REPLAYED_ID:
        stop_replay("a live call continues a changed one by previous_response_id, which no server knows")
    return reply


def _made_up(
    call: _Request, reply: Reply, client: Any, cast_to: Any, options: Any, how: dict[str, Any]
) -> dict[str, Any]:
    """The HTTP response that would have brought this reply, for the client to parse as usual."""
    request = client._build_request(options)
    http = sys.modules[type(request).__module__.partition(".")[0]]
    if call.body.get("stream"):
        events = "".join(call.api.write_events(reply, call.body))
        response = http.Response(
            200, request=request, text=events, headers={"content-type": "text/event-stream"}
        )
    else:
        response = http.Response(200, request=request, json=call.api.write_reply(reply, call.body))
    stream = {"stream": how.get("stream", False), "stream_cls": how.get("stream_cls")}
    return {"cast_to": cast_to, "options": options, "response": response, **stream}
