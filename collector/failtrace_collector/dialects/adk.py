"""Google ADK: the GenAI conventions, with content in attributes of its own unless that is switched off."""

from typing import Any

from failtrace_collector.dialects.base import Role
from failtrace_collector.dialects.genai import GenAI
from failtrace_collector.dialects.messages import Message, Result, read_reply, read_request
from failtrace_collector.dialects.values import mapping, name_of, text_of

SCOPE = "gcp.vertex.agent"
MODEL_CALL = "call_llm"
_REQUEST, _REPLY = f"{SCOPE}.llm_request", f"{SCOPE}.llm_response"
_ARGUMENTS, _RESULT = f"{SCOPE}.tool_call_args", f"{SCOPE}.tool_response"
MARKERS = frozenset({_REQUEST, _ARGUMENTS})


class Adk(GenAI):
    def classify(self) -> None:
        super().classify()
        if self.tool and self.tool.startswith("(merged"):  # It repeats the results of parallel calls.
            self.role = Role.PLUMBING

    def implied_operation(self) -> str:
        return "chat" if self.span.name == MODEL_CALL else ""

    def inputs(self) -> list[Message]:
        request = mapping(self.attributes.get(_REQUEST))
        return read_request(request) if request else super().inputs()

    def outputs(self) -> list[Message]:
        reply = mapping(self.attributes.get(_REPLY))
        return read_reply(reply) if reply.get("content") else super().outputs()

    def arguments(self) -> Any:
        return mapping(self.attributes.get(_ARGUMENTS)) or super().arguments()

    def result(self) -> Result | None:
        recorded = mapping(self.attributes.get(_RESULT))
        result = Result(self.call_id, text_of(recorded)) if recorded else super().result()
        if result and (response := mapping(result.text)).keys() == {"result"}:
            return result._replace(text=text_of(response["result"]))  # ADK wraps whatever is not an object.
        return result

    def conversation(self) -> str | None:
        return super().conversation() or name_of(self.attributes.get(f"{SCOPE}.session_id"))
