"""OpenLLMetry: GenAI model calls inside `traceloop.*` workflows, tasks and tools."""

from typing import Any

from failtrace_collector.dialects import langgraph
from failtrace_collector.dialects.base import Role
from failtrace_collector.dialects.genai import OPERATION, GenAI
from failtrace_collector.dialects.messages import Message, Result
from failtrace_collector.dialects.values import mapping, name_of, parsed, prefixed, text_of, texts_in

_PROPERTY = "traceloop.association.properties."
_METADATA = (
    "lc_agent_name",
    "langgraph_node",
    "langgraph_step",
    "langgraph_checkpoint_ns",
    "lc_tool_call_id",
)
_ROLES = {"workflow": Role.WORKFLOW, "task": Role.PART, "agent": Role.TURN, "tool": Role.TOOL}
MARKERS = frozenset(
    {"traceloop.span.kind", "traceloop.workflow.name", "gen_ai.workflow.nodes", "llm.request.type"}
)


class OpenLLMetry(GenAI):
    def classify(self) -> None:
        get = self.attributes.get
        name = name_of(get("traceloop.entity.name")) or self.span.name
        kind = name_of(get("traceloop.span.kind"))
        if "gen_ai.workflow.nodes" in self.attributes:
            # A second span for a graph, beside or above the one that holds its work.
            self.role = Role.WORKFLOW if not self.span.parent_id else Role.TRANSPORT
        elif get(OPERATION) == "vector_db_retrieve":
            self.role, self.tool, self.retrieves = Role.TOOL, name, True
        elif kind in _ROLES:
            self.role = _ROLES[kind]
            if self.role is Role.TURN:
                self.agent = name
            elif self.role is Role.TOOL:
                self.tool = name_of(get("gen_ai.tool.name")) or name
                self.call_id = name_of(get("gen_ai.tool.call.id"))
                self.recipient = langgraph.recipient(self._output())
        else:
            super().classify()
        metadata = {key: value for key in _METADATA if (value := get(_PROPERTY + key)) is not None}
        if metadata or get("gen_ai.provider.name") == "langgraph":
            langgraph.classify(self, name, metadata)

    def implied_operation(self) -> str:
        return name_of(self.attributes.get("llm.request.type")) or ""

    def inputs(self) -> list[Message]:
        return super().inputs() if self.role is Role.MODEL else langgraph.state_inputs(self._input())

    def outputs(self) -> list[Message]:
        if self.role is Role.MODEL:
            return super().outputs()
        return langgraph.state_outputs(self._output(), whole=self.role is Role.WORKFLOW)

    def task(self) -> str | None:
        return langgraph.state_task(self._input())

    def resumption(self) -> str | None:
        return langgraph.resumption(self._input())

    def all_metadata(self) -> dict[str, Any]:
        return prefixed(self.attributes, _PROPERTY)

    def arguments(self) -> Any:
        return self._input()

    def result(self) -> Result | None:
        output = self._output() if self.role is Role.TOOL else None
        if output is None:
            return super().result()
        passages = self.retrieves and texts_in(mapping(output).get("documents"))
        return langgraph.tool_result(output) or Result(None, passages or text_of(output))

    def limit_reached(self) -> str | None:
        return langgraph.limit_reached(self, self.attributes.get("traceloop.entity.output"))

    def _input(self) -> Any:
        given = self._entity("traceloop.entity.input")
        if not isinstance(given, dict):
            return given
        if "inputs" in given and given["inputs"] is not None:
            return given["inputs"]
        if "args" in given:
            positional = given["args"]
            only = positional[0] if isinstance(positional, list) and len(positional) == 1 else positional
            return mapping(given.get("kwargs")) or only
        return given.get("query" if self.retrieves else "input_str")

    def _output(self) -> Any:
        output = self._entity("traceloop.entity.output")
        if isinstance(output, dict) and "kwargs" in output and len(output) == 2:
            return output.get("outputs", output.get("output"))
        return output

    def _entity(self, key: str) -> Any:
        value = parsed(self.attributes.get(key))
        if isinstance(value, str) and value.startswith('{"'):
            self.damaged = True
            return None
        if value == "null":
            return None
        return value.strip('"') if isinstance(value, str) else value
