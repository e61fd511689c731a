"""Traces the HTTP client that both SDKs are generated with.

The hook is the client's one request method, so `create`, `parse`, `stream`, raw responses and the cloud
variants all pass through it. Replies are read from the HTTP body, and the program gets the SDK's own objects.
"""

import copy
import sys
import time
import weakref
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import replace
from functools import partial
from types import ModuleType
from typing import Any, Protocol

from failtrace_instrumentation.calls import ModelCall, hosted_call, inside_model_call, stop_replay
from failtrace_instrumentation.content import parsed, plain
from failtrace_instrumentation.guard import guarded
from failtrace_instrumentation.messages import REPLAYED_ID, HostedCall, Message, Reply
from failtrace_instrumentation.patching import Function, Patches
from failtrace_instrumentation.spans import current

Document = dict[str, Any]

_CLOUDS = {"AzureOpenAI": "azure.ai.openai", "Bedrock": "aws.bedrock", "Vertex": "gcp.vertex_ai"}
_HEADERS = "http_headers"
"""The key in `Reply.native` for the headers of a response that the program asked to have raw."""
_UNRECORDED_HEADERS = ("content-", "transfer-encoding", "connection", "set-cookie")


class WireFormat(Protocol):
    """A module that reads one API's requests and replies, and writes replies for replay."""

    def input_messages(self, body: Document) -> Iterator[Message]: ...
    def read_reply(self, documents: list[Document]) -> Reply | None: ...
    def hosted_calls(self, reply: Reply) -> Iterator[HostedCall]: ...
    def write_reply(self, reply: Reply, body: Document) -> Document: ...
    def write_events(self, reply: Reply, body: Document) -> Iterator[str]: ...


def install(patches: Patches, clients: ModuleType, formats: Mapping[str, WireFormat], provider: str) -> None:
    """`clients` is an SDK's `_base_client`, and `formats` are by the path of the request."""
    start = partial(_start, formats, provider)
    patches.wrap(clients.SyncAPIClient, "request", partial(_request, start))
    patches.wrap(clients.AsyncAPIClient, "request", partial(_request_async, start))
    for client in (clients.SyncAPIClient, clients.AsyncAPIClient):
        patches.wrap(client, "_process_response", _process_response)


class _Request(ModelCall):
    """Reads the reply as the program does, and ends when the reply does."""

    def __init__(self, api: WireFormat, body: Document, provider: str, is_raw: bool) -> None:
        super().__init__(body.get("model"), api.input_messages(body), provider=provider, settings=body)
        self.api, self.body = api, body
        self._is_raw = is_raw
        self._headers: dict[str, str] = {}
        self._received = bytearray()
        self._read_until = 0

    def finish(self, reply: Reply | None, ended_by: str | None = None) -> None:
        if reply and not self.ended:
            self._write_hosted_calls(reply)
        super().finish(reply, ended_by)

    def watch(self, response: Any) -> None:
        if self._is_raw:
            headers = response.headers.items()
            self._headers = {name: text for name, text in headers if not name.startswith(_UNRECORDED_HEADERS)}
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
            if self._received[-16:].rstrip().endswith((b"data: [DONE]", b'"message_stop"}')):
                self.end()

    def end(self, ended_by: str | None = None) -> None:
        received, self._received = self._received, bytearray()
        if received and not self.ended:
            reply = self._read_reply(received)
            if reply and reply.finish_reason:
                ended_by = None
            if ended_by:  # An abandoned stream may be collected much later than it was last read.
                self.data.end_ns = self._read_until
            if reply and self._headers:
                reply.native = {**(reply.native or {}), _HEADERS: self._headers}
            self.finish(reply, ended_by)
        super().end(ended_by)

    @guarded
    def _write_hosted_calls(self, reply: Reply) -> None:
        for call in self.api.hosted_calls(reply):
            hosted_call(call, self)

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
            return self.api.read_reply(documents)
        except (AttributeError, LookupError, TypeError):
            return None  # The server's reply is malformed, which the program will find out for itself.


def _request(
    start: Function, original: Function, client: Any, cast_to: Any, options: Any, *args: Any, **kwargs: Any
) -> Any:
    if (call := start(client, options)) is None:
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
    start: Function, original: Function, client: Any, cast_to: Any, options: Any, *args: Any, **kwargs: Any
) -> Any:
    if (call := start(client, options)) is None:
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
def _start(formats: Mapping[str, WireFormat], provider: str, client: Any, options: Any) -> _Request | None:
    api, body = formats.get(options.url.partition("?")[0]), options.json_data
    if api is None or options.method != "post" or not isinstance(body, dict) or inside_model_call():
        return None
    if isinstance(body.get("messages"), Iterator):  # The SDK would read it to its end too.
        body["messages"] = list(body["messages"])
    cloud = next((name for word, name in _CLOUDS.items() if word in type(client).__name__), None)
    return _Request(api, body, cloud or provider, "X-Stainless-Raw-Response" in (options.headers or ()))


def _recorded(call: _Request) -> Reply | None:
    reply = call.recorded()
    thread = call.body.get("thread")
    earlier = [call.body.get("previous_response_id"), *(thread.values() if isinstance(thread, dict) else ())]
    if reply is None and REPLAYED_ID in earlier:
        stop_replay("a live call continues a changed reply by its id, which no server knows")
    return reply


def _made_up(
    call: _Request, reply: Reply, client: Any, cast_to: Any, options: Any, how: dict[str, Any]
) -> dict[str, Any]:
    """The HTTP response that would have brought this reply, for the client to parse as usual."""
    options = copy.copy(options)
    options.json_data = plain(call.body)  # Some SDKs turn the body's objects into JSON only as they send it.
    request = client._build_request(options)
    native = dict(reply.native or {})
    headers, reply = native.pop(_HEADERS, {}), replace(reply, native=native)
    http = sys.modules[type(request).__module__.partition(".")[0]]
    if call.body.get("stream"):
        events = "".join(call.api.write_events(reply, call.body))
        headers = {**headers, "content-type": "text/event-stream"}
        response = http.Response(200, request=request, text=events, headers=headers)
    else:
        response = http.Response(
            200, request=request, json=call.api.write_reply(reply, call.body), headers=headers
        )
    stream = {"stream": how.get("stream", False), "stream_cls": how.get("stream_cls")}
    return {"cast_to": cast_to, "options": options, "response": response, **stream}
