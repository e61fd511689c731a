"""The state of tracing in this process: its settings, its exporter and its open spans."""

import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from failtrace.core.attributes import CONTENT_MODE, PROCESS, REPLAY_OF, SCOPE
from failtrace.core.errors import BadInput
from failtrace.core.masking import Masker
from failtrace.core.span import Attributes, Origin
from failtrace_instrumentation.content import as_text, conversation_id
from failtrace_instrumentation.export.exporter import Exporter
from failtrace_instrumentation.export.transport import key_values, transport_from
from failtrace_instrumentation.guard import guarded, warn_once
from failtrace_instrumentation.patching import Patches
from failtrace_instrumentation.provider import Bridge
from failtrace_instrumentation.sampling import Sampler
from failtrace_instrumentation.trace_links import Sequels

if TYPE_CHECKING:
    from failtrace_instrumentation.replaying import Session
    from failtrace_instrumentation.spans import OpenSpan

CONTENT_MODES = ("compact", "full", "none")
SPAN_FORMAT = "1"
"""Our scope's version: it rises when the shape of our spans changes."""
_FLUSH_SECONDS = 3.0


class Tracer:
    def __init__(self, env: Mapping[str, str], endpoint: str | None, replay: "Session | None") -> None:
        self.replay = replay
        self.replay_patches: list[Callable[[], object]] = []
        self.masker = Masker()
        self.content = env.get("FAILTRACE_CONTENT", "").strip().lower() or "compact"
        # A bad variable must not stop the program, nor leak what the user meant to hide.
        try:
            self.masker = Masker.from_environment(env)
            self.configure(self.content, ())
        except BadInput as error:
            warn_once(str(error), f"{error}; no content is recorded until the variable is fixed")
            self.content = "none"
        transport = transport_from(env, endpoint)
        # A replay is of no use unless all of it arrives.
        self.sampler = None if replay else Sampler.from_environment(env)
        self.exporter = Exporter(transport, _flush_seconds(env), None if replay else _length_limit(env))
        self.bridge = Bridge(Origin(self._resource(env), SCOPE, SPAN_FORMAT), self.exporter, self.masker)
        if not (endpoint or env.get("FAILTRACE_ENDPOINT")):
            # The standard variables may name a backend that the program feeds, and that shows doubles.
            self.exporter.other_route = lambda: self.bridge.processor_for(transport.url)
        self.patches = Patches()
        self.sequels = Sequels()
        self.open: dict[str, OpenSpan] = {}
        self.signalled = False
        self._variables = 0

    def configure(self, content: str | None, masks: Iterable[str | re.Pattern[str]]) -> None:
        if content is not None and content not in CONTENT_MODES:
            raise BadInput(f"the content mode {content!r} is none of {', '.join(CONTENT_MODES)}")
        self.masker.add(masks)
        self.content = content or self.content
        if hasattr(self, "bridge"):
            self.bridge.origin.resource[CONTENT_MODE] = self.content

    def set_replay(self, session: "Session | None") -> None:
        """Begin or end a replay in a process that is being traced already."""
        self.replay = session
        while session and self.replay_patches:
            self.replay_patches.pop()()

    def learn_secrets(self) -> None:
        """Programs load their .env file after tracing has begun, so this is asked before each run."""
        if len(os.environ) != self._variables:
            self._variables = len(os.environ)
            self.masker.learn(os.environ)

    @guarded
    def sampled_before(self, conversation: object, request: object = None) -> bool | None:
        """The sampler's decision on the conversation, or on the run whose answer `request` holds, if any."""
        if self.sampler is None:
            return None
        if chat := conversation_id(conversation, self.masker):
            return self.sampler.keeps_conversation(chat)
        given = self.sequels.answers_in(as_text(request, self.masker), time.time_ns())
        return given[-1].sampled if given else None

    def end_open_spans(self, reason: str) -> None:
        for span in reversed(list(self.open.values())):
            span.end(reason)

    def _resource(self, env: Mapping[str, str]) -> Attributes:
        resource = {"service.name": _program_name(), **key_values(env.get("OTEL_RESOURCE_ATTRIBUTES", ""))}
        if name := env.get("OTEL_SERVICE_NAME"):
            resource["service.name"] = name
        resource |= {CONTENT_MODE: self.content, PROCESS: os.urandom(8).hex()}
        if self.replay:
            resource[REPLAY_OF] = self.replay.plan.trace_id
        return resource


active: Tracer | None = None
"""None while tracing is off. `api.instrument` sets it."""


def _flush_seconds(env: Mapping[str, str]) -> float:
    text = env.get("FAILTRACE_FLUSH_SECONDS", "")
    if re.fullmatch(r"\d{1,6}(\.\d+)?", text):
        return float(text)
    if text:
        warn_once(
            text, f"FAILTRACE_FLUSH_SECONDS={text!r} is not a number of seconds; using {_FLUSH_SECONDS:g}"
        )
    return _FLUSH_SECONDS


def _length_limit(env: Mapping[str, str]) -> int | None:
    for name in ("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"):
        if (text := env.get(name, "").strip()).isdecimal():
            return int(text)
        if text:
            warn_once(name, f"{name}={text!r} is not a number of characters, and is ignored")
    return None


def _program_name() -> str:
    first = sys.argv[0] if sys.argv else ""
    if first == "-m":  # At start-up, before Python has found the module.
        return sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    if first in ("", "-", "-c"):
        return "python"
    script = Path(os.path.abspath(first))
    return script.parent.name if script.stem == "__main__" else script.stem
