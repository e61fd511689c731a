"""The spans of failtrace's own instrumentation: the GenAI conventions, and `failtrace.core.attributes`."""

from typing import Any

from failtrace.core import attributes as keys
from failtrace_collector.dialects.base import LIMIT, Base, Role
from failtrace_collector.dialects.genai import INPUT_MESSAGES, GenAI
from failtrace_collector.dialects.messages import USER, Message
from failtrace_collector.dialects.values import count_of, is_true, mapping, name_of, text_of

MARKERS = frozenset({keys.INPUT, keys.TASK, keys.ENDED_BY, keys.RESUMES, keys.PLUMBING, keys.HANDOFF_TO})


class FailtraceSpan(GenAI):
    own = True

    def classify(self) -> None:
        super().classify()
        get = self.attributes.get
        self.ended_by = name_of(get(keys.ENDED_BY)) or self.ended_by
        self.recipient = name_of(get(keys.HANDOFF_TO))
        if self.fault and self.ended_by == LIMIT:
            self.fault = self.fault._replace(is_limit=True)
        if is_true(get(keys.PLUMBING)):
            self.chooses_speaker |= self.role is Role.MODEL
            # A shared tool node is no agent, but the tools that it runs are steps.
            self.role, self.agent = Role.PART if self.role is Role.TURN else Role.PLUMBING, None
        elif self.role is Role.HANDOFF:
            self.call_id = name_of(get("gen_ai.tool.call.id"))

    def implied_operation(self) -> str:
        return ""

    def inputs(self) -> list[Message]:
        whole = super().inputs()
        if keys.INPUT not in self.attributes or INPUT_MESSAGES in self.attributes:
            return whole
        compact = mapping(self.attributes[keys.INPUT])
        if compact.get("v") != 1:
            self.damaged = True
            return whole
        if (base := name_of(compact.get("base"))) and (keep := count_of(compact.get("keep"))):
            self.base = Base(base, keep)
        return self.messages_in(compact.get("messages"), USER) + whole

    def task(self) -> str | None:
        return text_of(self.attributes.get(keys.TASK)) or None

    def all_metadata(self) -> dict[str, Any]:
        return mapping(self.attributes.get(keys.METADATA))

    def resumption(self) -> str | None:
        return (self.task() or "") if is_true(self.attributes.get(keys.RESUMES)) else None

    def limit_reached(self) -> str | None:
        if self.ended_by != LIMIT or self.fault:
            return None
        return self.span.status_message or f"{self.agent or 'the run'} stopped at its step or time limit"
