"""CrewAI under OpenInference and under OpenLLMetry. A crew's request is its first task's description."""

from typing import Any

from failtrace_collector.dialects.base import Role, SpanReader
from failtrace_collector.dialects.messages import ASSISTANT, Message
from failtrace_collector.dialects.openinference import OpenInference
from failtrace_collector.dialects.values import mapping, name_of, sequence, text_of

OPENINFERENCE_MARKER = "crew_id"
OPENLLMETRY_MARKERS = frozenset({"crewai.crew.id", "crewai.task.id", "crewai.agent.id"})


class CrewAIOpenInference(OpenInference):
    def classify(self) -> None:
        super().classify()
        if "crew_tasks" in self.attributes:
            self.role = Role.WORKFLOW

    def task(self) -> str | None:
        return _first_task(self.attributes.get("crew_tasks"), self.attributes.get("crew_inputs"))

    def outputs(self) -> list[Message]:
        output = mapping(self.attributes.get("output.value"))
        return _said(output["raw"]) if "raw" in output else super().outputs()


class CrewAIOpenLLMetry(SpanReader):
    """A task's span holds its agent's output. The agent's span, inside it, holds only settings."""

    def classify(self) -> None:
        if "crewai.crew.id" in self.attributes:
            self.role = Role.WORKFLOW
        elif "crewai.task.id" in self.attributes:
            self.role, self.agent = Role.TURN, name_of(self.attributes.get("crewai.task.agent"))
        else:
            self.role, self.agent = Role.PART, name_of(self.attributes.get("crewai.agent.role"))

    def task(self) -> str | None:
        described = name_of(self.attributes.get("crewai.task.description"))
        # The crew lists its tasks before their inputs are filled in, and a task's own span after.
        first = next(filter(None, (child.task() for child in self.children)), None)
        return described or first or _first_task(self.attributes.get("crewai.crew.tasks"))

    def outputs(self) -> list[Message]:
        return _said(
            self.attributes.get("traceloop.entity.output") or self.attributes.get("crewai.crew.result")
        )


def _first_task(tasks: Any, inputs: Any = None) -> str | None:
    description = text_of(mapping(next(iter(sequence(tasks)), None)).get("description"))
    for name, value in mapping(inputs).items():
        description = description.replace(f"{{{name}}}", text_of(value))
    return description or None


def _said(output: Any) -> list[Message]:
    return [Message(ASSISTANT, text_of(output))] if output else []
