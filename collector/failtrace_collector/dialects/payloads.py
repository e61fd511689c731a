"""Conventions that record each call as one input value and one output value: Langfuse and LangSmith."""

from typing import Any, ClassVar

from failtrace_collector.dialects import langgraph
from failtrace_collector.dialects.base import Role, SpanError
from failtrace_collector.dialects.genai import GenAI
from failtrace_collector.dialects.messages import ASSISTANT, Message, Result, read_reply, read_request
from failtrace_collector.dialects.values import (
    count_of,
    decoded,
    is_true,
    mapping,
    name_of,
    prefixed,
    text_of,
    texts_in,
)

LANGFUSE_KIND = "langfuse.observation.type"
LANGSMITH_KIND = "langsmith.span.kind"
_ROLES = {
    **dict.fromkeys(("llm", "generation"), Role.MODEL),
    **dict.fromkeys(("tool", "retriever"), Role.TOOL),
    **dict.fromkeys(("embedding", "evaluator"), Role.PLUMBING),
    "agent": Role.TURN,
}


class _Payloads(GenAI):
    KIND: ClassVar[str]
    INPUT: ClassVar[str]
    OUTPUT: ClassVar[str]

    def classify(self) -> None:
        kind, name, metadata = text_of(self.attributes[self.KIND]), self.span.name, self.all_metadata()
        is_root = not self.span.parent_id or "langfuse.internal.is_app_root" in self.attributes
        self.role, self.is_chain = _ROLES.get(kind, Role.WORKFLOW if is_root else Role.PART), True
        if self.role is Role.TOOL:
            self.tool, self.retrieves = name, kind == "retriever"
            self.call_id = name_of(self.attributes.get("gen_ai.tool.call.id"))
            self.recipient = langgraph.recipient(self._output())
        elif self.role is Role.TURN:
            self.agent = name
        if self.role is not Role.PLUMBING:
            langgraph.classify_if_traced(self, metadata)

    def inputs(self) -> list[Message]:
        if self.role is Role.MODEL:
            return read_request(self._input())
        return langgraph.state_inputs(self._input())

    def outputs(self) -> list[Message]:
        output = self._output()
        if self.role is Role.MODEL:
            return read_reply(output)
        if isinstance(output, str):
            return [Message(ASSISTANT, output)]
        return langgraph.state_outputs(output, whole=self.role is Role.WORKFLOW)

    def task(self) -> str | None:
        return None if self.role is Role.MODEL else langgraph.state_task(self._input())

    def resumption(self) -> str | None:
        return langgraph.resumption(self._input())

    def arguments(self) -> Any:
        return self._input()

    def result(self) -> Result | None:
        output = self._output()
        if self.role is not Role.TOOL or output is None:
            return None
        passages = self.retrieves and texts_in(mapping(output).get("documents", output))
        return langgraph.tool_result(output) or Result(None, passages or text_of(output))

    def limit_reached(self) -> str | None:
        return langgraph.limit_reached(self, self.attributes.get(self.OUTPUT))

    def _input(self) -> Any:
        return self._value(self.INPUT)

    def _output(self) -> Any:
        return self._value(self.OUTPUT)

    def _value(self, key: str) -> Any:
        raw = self.attributes.get(key)
        value = decoded(raw)
        if value is raw and isinstance(raw, str) and raw.startswith(('{"', '[{"')):
            self.damaged = True
        return value


class Langfuse(_Payloads):
    KIND = LANGFUSE_KIND
    INPUT, OUTPUT = "langfuse.observation.input", "langfuse.observation.output"

    def classify(self) -> None:
        super().classify()
        if self.attributes.get("langfuse.observation.level") == "ERROR" and not (self.fault or self.ended_by):
            self.fault = SpanError("", text_of(self.attributes.get("langfuse.observation.status_message")))

    def all_metadata(self) -> dict[str, Any]:
        fields = {
            **prefixed(self.attributes, "langfuse.trace.metadata."),
            **prefixed(self.attributes, "langfuse.observation.metadata."),
        }
        tags = {"tags": self.attributes.get("langfuse.trace.tags") or fields.get("tags")}
        return {key: decoded(value) for key, value in (fields | tags).items()}

    def model(self) -> tuple[str, str] | None:
        name = name_of(self.attributes.get("langfuse.observation.model.name"))
        return (text_of(self.all_metadata().get("ls_provider")), name) if name else None

    def tokens(self) -> int:
        usage = mapping(self.attributes.get("langfuse.observation.usage_details"))
        keys = ("input", "output", "prompt_tokens", "completion_tokens")
        return sum(count_of(usage.get(key)) for key in keys)

    def _input(self) -> Any:
        given = super()._input()
        if isinstance(given, dict) and given.keys() == {"args", "kwargs"}:  # From the `observe` decorator.
            positional = given["args"]
            only = positional[0] if isinstance(positional, list) and len(positional) == 1 else positional
            return given["kwargs"] or only
        return given


class LangSmith(_Payloads):
    KIND = LANGSMITH_KIND
    INPUT, OUTPUT = "gen_ai.prompt", "gen_ai.completion"
    errs_by_event = True

    def all_metadata(self) -> dict[str, Any]:
        tags = self.attributes.get("langsmith.span.tags")
        return {**prefixed(self.attributes, "langsmith.metadata."), "tags": tags}

    def model(self) -> tuple[str, str] | None:
        # Its `gen_ai.system` is only a guess from the model's name.
        name = name_of(self.attributes.get("gen_ai.request.model"))
        return (text_of(self.attributes.get("langsmith.metadata.ls_provider")), name) if name else None

    def _input(self) -> Any:
        return self._unwrapped(super()._input(), "input")

    def _output(self) -> Any:
        return self._unwrapped(super()._output(), "output")

    def _unwrapped(self, value: Any, key: str) -> Any:
        """LangSmith puts any value that is not an object under one key, and hides one as an empty object."""
        if value == {} and is_true(self.attributes.get(f"langsmith.metadata.LANGSMITH_HIDE_{key.upper()}S")):
            return None
        return value[key] if isinstance(value, dict) and value.keys() == {key} else value
