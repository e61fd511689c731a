"""A scripted OpenAI-compatible server on a free loopback port.

    def script(request):
        if request.last["role"] == "tool":
            return f"It costs {request.last_text}."
        return Call("price", {"item": "lamp"})

    with ModelServer(script) as server:
        OpenAI(base_url=server.url, api_key="none")  # or pass `server.env` to a program

A script returns text, a `Call`, a list of calls, a `Reply` or a `Raw` response. It needs only the
standard library, so that it also runs in the other test environments.
"""

import itertools
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    """A tool call. Arguments given as text are sent as they are, valid JSON or not."""

    name: str
    arguments: dict | str = field(default_factory=dict)
    id: str | None = None


@dataclass
class Reply:
    text: str | None = None
    calls: list[Call] = field(default_factory=list)
    finish_reason: str | None = None
    usage: tuple[int, int] = (10, 5)
    """Input and output tokens."""


@dataclass
class Raw:
    """Any HTTP response. A body that is neither text nor bytes is sent as JSON."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


@dataclass
class Request:
    path: str
    headers: dict
    """Names are in lower case."""
    body: dict

    @property
    def messages(self):
        return self.body.get("messages", [])

    @property
    def last(self):
        return self.messages[-1]

    @property
    def last_text(self):
        return text_of(self.last)

    @property
    def system(self):
        return "\n".join(text_of(m) for m in self.messages if m["role"] in ("system", "developer"))

    @property
    def text(self):
        return "\n".join(map(text_of, self.messages))

    @property
    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools") or ()]


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def in_order(*replies):
    """A script that gives these replies one by one, and fails if it is asked for more."""
    remaining = list(replies)
    return lambda request: remaining.pop(0)


class ModelServer:
    """`requests` holds every request. A script that raises answers 400, and raises again on exit."""

    def __init__(self, script):
        self.script = script
        self.requests = []
        self._errors = []
        self._ids = itertools.count(1)
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.answer = self._answer
        self.url = f"http://127.0.0.1:{self._http.server_port}/v1"
        self.env = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": "scripted"}

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._http.shutdown()
        self._http.server_close()
        if self._errors:
            raise self._errors[0]

    def _answer(self, request):
        self.requests.append(request)
        try:
            reply = self.script(request)
        except Exception as error:
            self._errors.append(error)
            return Raw(400, {"error": {"message": f"the script raised {error!r}"}})
        if isinstance(reply, Raw):
            return reply
        if isinstance(reply, str):
            reply = Reply(reply)
        elif not isinstance(reply, Reply):
            reply = Reply(calls=[reply] if isinstance(reply, Call) else reply)
        completion = _completion(reply, request.body.get("model", "scripted"), next(self._ids))
        if not request.body.get("stream"):
            return Raw(200, completion)
        with_usage = (request.body.get("stream_options") or {}).get("include_usage")
        events = [*map(json.dumps, _chunks(completion, with_usage)), "[DONE]"]
        return Raw(200, "".join(f"data: {e}\n\n" for e in events), {"Content-Type": "text/event-stream"})


def _completion(reply, model, number):
    message = {"role": "assistant", "content": reply.text}
    if reply.calls:
        message["tool_calls"] = [
            {
                "id": call.id or f"call_{number}_{position}",
                "type": "function",
                "function": {
                    "name": call.name,
                    "arguments": (
                        call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
                    ),
                },
            }
            for position, call in enumerate(reply.calls)
        ]
    finish_reason = reply.finish_reason or ("tool_calls" if reply.calls else "stop")
    prompt, output = reply.usage
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output},
    }


def _chunks(completion, with_usage):
    """The completion as a real server streams it: a word at a time, and arguments in two halves."""
    choice = completion["choices"][0]
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"content": word} for word in re.findall(r"\s*\S+|\s+", choice["message"]["content"] or "")]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        name, arguments = call["function"]["name"], call["function"]["arguments"]
        half = len(arguments) // 2
        first = {**call, "index": index, "function": {"name": name, "arguments": arguments[:half]}}
        second = {"index": index, "function": {"arguments": arguments[half:]}}
        deltas += [{"tool_calls": [first]}, {"tool_calls": [second]}]
    head = {**completion, "object": "chat.completion.chunk", "usage": None}
    for delta in deltas:
        yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if with_usage:
        yield {**head, "choices": [], "usage": completion["usage"]}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # Clients may abandon a stream.
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        response = self.server.answer(Request(self.path, headers, body))
        payload = response.body if isinstance(response.body, str | bytes) else json.dumps(response.body)
        payload = payload.encode() if isinstance(payload, str) else payload
        self.send_response(response.status)
        for name, value in {"Content-Type": "application/json", **response.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *arguments):
        pass
