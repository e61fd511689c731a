"""The data-flow graph of a run: which step first produced each value, and which steps used it."""

from collections import defaultdict, deque
from collections.abc import Iterator
from enum import StrEnum
from functools import cached_property
from typing import Any

from failtrace.core.run import Run, Step, StepKind
from failtrace.core.tool_calls import read_arguments
from failtrace_attributor.evidence.conclusion import conclusions
from failtrace_attributor.evidence.fields import Field, fields_in, parse
from failtrace_attributor.evidence.values import Key, Value, keys_in, scan, values_in
from failtrace_attributor.evidence.wording import stem, stems, vocabulary, words

GIVEN = -1
"""The origin of what the task or an agent's instructions supplied."""

READ_LIMIT = 200_000
"""Characters of a step that are searched for values."""
BRIEF = 1200
"""Up to this length a step is read closely. A longer one is a document, and only its values are followed."""

TERSE = 500
"""Up to this length a step is about one thing, so two values of a kind in two such steps can be compared."""

_PEOPLE = frozenset({"user", "human", "customer", "system"})
_WRITES = vocabulary(
    "add apply approve archive assign book buy cancel charge close commit create delete deploy drop edit "
    "exchange grant insert issue merge modify move notify pay place post publish purchase refund release "
    "remove reserve restart return revoke rollback save schedule send set ship submit transfer update write "
    "disable enable invite renew reschedule reset sell unlock upload withdraw"
)
_READS = stems("get find search list look lookup check read fetch query show view status details retrieve kb")


class Role(StrEnum):
    GIVEN = "given"
    """The task, and whatever a person says later."""
    CLAIM = "claim"
    CALL = "call"
    HANDOFF = "handoff"
    RESULT = "result"
    ECHO = "echo"
    """The result of a tool that only hands back what it was given, as one for a final answer does."""


class Node:
    """A step with what the rules ask of it, each part worked out on first use."""

    def __init__(self, position: int, step: Step) -> None:
        self.position = position
        self.step = step
        self.role = _role(step)
        self.text = step.content[:READ_LIMIT]
        common, self.marks = scan(self.text)
        """The keys that are more than common words: those of numbers, dates, identifiers and names."""
        self.keys = common | self.marks
        self.fresh: set[Key] = set()
        """The keys that no earlier step held."""
        self.caller: Node | None = None
        self.result: Node | None = None
        self.heard: list[Node] = []
        """The results that came since this agent last acted: what this step is a reaction to."""
        self.parents: set[int] = set()
        """Positions of the steps whose values or results this one uses."""

    @property
    def authored(self) -> bool:
        return self.role in (Role.CLAIM, Role.CALL, Role.HANDOFF)

    @property
    def brief(self) -> bool:
        return len(self.text) <= BRIEF

    @property
    def author(self) -> "Node":
        """Who answers for this step: a wrong result is its caller's."""
        return self.caller or self

    @cached_property
    def tool(self) -> str:
        return self.step.tool or (self.caller.step.tool if self.caller else None) or self.step.agent

    @cached_property
    def has_numbers(self) -> bool:
        return float in map(type, self.marks)

    @cached_property
    def changes_the_world(self) -> bool:
        """Going by the verb that the tool's name begins with."""
        if self.role is not Role.CALL or self.only_reads:
            return False
        return not _WRITES.isdisjoint(words(self.tool[:60])[:1])

    @property
    def only_reads(self) -> bool:
        name = words(self.tool[:60])
        return bool(name) and (stem(name[0]) in _READS or name[-1] in ("search", "lookup", "policy", "info"))

    @property
    def terse(self) -> bool:
        return len(self.text) <= TERSE

    @cached_property
    def values(self) -> list[Value]:
        """Those near the start. A tool's name is none."""
        skip = self._call_start + len(self.step.tool or "") if self._call_start >= 0 else 0
        return [value for value in values_in(self.text[:BRIEF]) if value.start >= skip]

    @cached_property
    def _call_start(self) -> int:
        """A log may put words before the call."""
        return self.text.find(f"{self.step.tool}(") if self.step.tool and self.authored else -1

    @cached_property
    def stems(self) -> frozenset[str]:
        return stems(self.text[:BRIEF])

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return (read_arguments(self.text[self._call_start :]) if self._call_start >= 0 else None) or {}

    @cached_property
    def data(self) -> Any:
        """The content as JSON-like data, or None if it is prose."""
        return self.arguments or parse(self.text)

    @cached_property
    def fields(self) -> list[Field]:
        return fields_in(self.text, self.values, self.data) if self.has_numbers else []


def _role(step: Step) -> Role:
    if step.kind is StepKind.TASK or (step.kind is StepKind.MESSAGE and step.agent.lower() in _PEOPLE):
        return Role.GIVEN
    roles = {StepKind.TOOL_CALL: Role.CALL, StepKind.TOOL_RESULT: Role.RESULT, StepKind.HANDOFF: Role.HANDOFF}
    return roles.get(step.kind, Role.CLAIM)


class Graph:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.nodes = [Node(position, step) for position, step in enumerate(run.steps)]
        opening = next((step.content for step in run.steps if step.kind is StepKind.TASK), "")
        self.task = Node(GIVEN, Step(GIVEN, "user", StepKind.TASK, run.task or opening))
        self.expected = Node(GIVEN, Step(GIVEN, "user", StepKind.TASK, run.expected or ""))
        self.origins: dict[Key, int] = dict.fromkeys(self.task.keys, GIVEN)
        self.last_use: dict[Key, int] = {}
        self._pair_calls()
        self._follow_values()

    def _pair_calls(self) -> None:
        by_id: dict[str, Node] = {}
        waiting: dict[str | None, deque[Node]] = defaultdict(deque)
        unheard: dict[str, list[Node]] = defaultdict(list)
        latest: Node | None = None
        for node in self.nodes:
            step = node.step
            if node.authored:
                node.heard = unheard.pop(step.agent, [])
                if not node.heard and latest and latest.role is Role.CLAIM and latest.result:
                    node.heard = [latest.result]  # Code that was run for the whole group.
                latest = node
                if step.call_id:
                    by_id[step.call_id] = node
                if step.tool:
                    waiting[step.tool].append(node)
            elif node.role is Role.RESULT:
                queue = waiting[step.tool or step.agent]
                while queue and queue[0].result:
                    queue.popleft()
                caller = by_id.pop(step.call_id or "", None) or (queue.popleft() if queue else None)
                if caller is None and latest and not latest.result and not latest.step.tool:
                    caller = latest if step.agent != latest.step.agent or "```" in latest.text else None
                if (
                    caller
                    and len(node.text) > 1
                    and [str(a) for a in caller.arguments.values()] == [node.text]
                ):
                    caller.role, node.role = Role.CLAIM, Role.ECHO
                    continue
                if caller:
                    node.caller, caller.result = caller, node
                    if caller.role is Role.CALL and latest and latest.step.agent != caller.step.agent:
                        caller.role = Role.HANDOFF if self._delegates(caller, latest) else Role.CALL
                unheard[node.author.step.agent].append(node)

    @staticmethod
    def _delegates(call: Node, latest: Node) -> bool:
        """Whether the tool was another agent, and no mere neighbour in a parallel branch."""
        reply = latest.text.strip()[:80]
        echoed = bool(reply and call.result and reply in call.result.text)
        return echoed or latest.step.agent.lower() in call.tool.lower()

    def _follow_values(self) -> None:
        origins, instructions = self.origins, dict(self.run.instructions)
        for node in self.nodes:
            # Instructions may be built from earlier output, so they are a source only once their agent acts.
            if text := instructions.pop(node.step.agent, None):
                origins.update(dict.fromkeys(keys_in(text[:READ_LIMIT]).difference(origins), GIVEN))
            node.fresh = node.keys.difference(origins)
            if node.authored:
                node.parents.update(map(origins.__getitem__, node.marks - node.fresh))
                node.parents.update(result.position for result in node.heard)
            elif node.caller:
                node.parents.add(node.caller.position)
                if node.caller.role is Role.HANDOFF:
                    node.parents.add(node.position - 1)
            node.parents.discard(GIVEN)
            origins.update(dict.fromkeys(node.fresh, node.position))
            self.last_use.update(dict.fromkeys(node.keys, node.position))

    def node(self, index: int) -> Node:
        return self.nodes[self.run.positions[index]]

    def origin(self, key: Key) -> Node | None:
        """The step that first held the value; None if it was given, or never came up."""
        position = self.origins.get(key, GIVEN)
        return None if position == GIVEN or self.nodes[position].role is Role.GIVEN else self.nodes[position]

    def known_before(self, key: Key, node: Node) -> bool:
        return self.origins.get(key, node.position) < node.position

    def used_after(self, key: Key, node: Node) -> bool:
        return self.last_use.get(key, GIVEN) > node.position

    def before(self, node: Node, reach: int = 8) -> list[Node]:
        """The steps that `node` most likely drew on, nearest first, and then the task."""
        near = self.nodes[max(0, node.position - reach) : node.position][::-1]
        return near if any(other.text == self.task.text for other in near) else [*near, self.task]

    def after(self, node: Node, reach: int = 8) -> list[Node]:
        return self.nodes[node.position + 1 : node.position + 1 + reach]

    def authored(self) -> Iterator[Node]:
        return (node for node in self.nodes if node.authored)

    @cached_property
    def conclusions(self) -> list[Node]:
        """What the last few messages concluded, last first. They stand after every step, and are none."""
        said = [node.text for node in reversed(self.nodes) if node.role is Role.CLAIM]
        texts = conclusions([self.run.answer, *said] if self.run.answer else said)
        return [Node(len(self.nodes), Step(GIVEN, "", StepKind.MESSAGE, text)) for text in texts]

    @property
    def answer(self) -> Node:
        return self.conclusions[0]

    @cached_property
    def end(self) -> Node | None:
        """Where the failure showed."""
        symptom = self.run.symptom
        if symptom and symptom.when in self.run.positions:
            return self.nodes[self.run.positions[symptom.when]]
        return self.nodes[-1] if self.nodes else None

    @cached_property
    def feeds_failure(self) -> set[int]:
        """Positions of the steps whose values reach the answer or the step where the failure showed."""
        reached = {self.origins.get(value.key, GIVEN) for value in self.answer.values}
        reached.update([self.end.position] if self.end else [])
        for node in reversed(self.nodes):
            if node.position in reached:
                reached |= node.parents
        return reached - {GIVEN}

    def path(self, start: Node) -> list[Node]:
        """From a step to the failure: along values where they show the way, else along declared inputs."""
        end = self.end
        if end is None or end.position <= start.position:
            return [start]
        by_value: dict[int, int] = {start.position: GIVEN}
        by_input = dict(by_value)
        for node in self.nodes[start.position + 1 : end.position + 1]:
            inputs = {self.run.positions.get(index, GIVEN) for index in node.step.depends_on}
            for reached, links in ((by_value, node.parents), (by_input, node.parents | inputs)):
                if sources := [link for link in links if link in reached]:
                    reached[node.position] = max(sources)
        came_from = by_value if end.position in by_value else by_input
        came_from.setdefault(end.position, max(came_from))
        chain = [end.position]
        while chain[-1] != start.position:
            chain.append(came_from[chain[-1]])
        return [self.nodes[position] for position in reversed(chain)]
