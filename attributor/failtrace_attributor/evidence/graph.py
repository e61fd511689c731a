"""The data-flow graph of a run: which step first produced each value, and which steps used whose work."""

import re
from collections import Counter, defaultdict, deque
from enum import StrEnum
from functools import cached_property
from typing import Any

from failtrace.core.run import Run, Step, StepKind
from failtrace.core.tool_calls import read_arguments
from failtrace.core.values import Key, Kind, Value, find_values, keys_in
from failtrace_attributor.evidence.conclusion import conclusions
from failtrace_attributor.evidence.fields import Field, fields_in, parse
from failtrace_attributor.evidence.units import UNITS, Unit
from failtrace_attributor.evidence.wording import STOP_WORDS, normalised, share, stems, vocabulary, words

GIVEN = -1
"""The origin of what the task or an agent's instructions supplied."""
INHERITED = -2
"""The origin of what was said in earlier turns that are not part of the run."""

READ_LIMIT = 200_000
"""Characters of a step that are searched for the source of a value."""
PARSE_LIMIT = 3000
"""Characters of a step whose values are parsed one by one, with their units and labels."""

_FEW_FIGURES = 20
_WORDS_BORROWED = 4
"""A step that takes this many words from another has used it."""
_PEOPLE = frozenset({"user", "human", "customer", "system"})
_WRITES = vocabulary("""
    add apply approve archive assign book buy cancel change charge close commit create delete deploy disable
    drop edit enable exchange grant insert invite issue lower merge modify move notify patch pay place post
    publish purchase raise refund release remove renew replace reschedule reserve reset restart return revoke
    rollback save schedule sell send set ship submit transfer unlock update upload withdraw write
""")
_READS = vocabulary("""
    cat check details fetch find get info list look lookup open policy query read retrieve search show status
    view
""")
_PROGRAM_OUTPUT = re.compile(r"exit ?code|traceback \(most|the script ran|code output", re.I)


class Role(StrEnum):
    GIVEN = "given"
    """The task, and whatever a person says later."""
    CLAIM = "claim"
    CALL = "call"
    HANDOFF = "handoff"
    RESULT = "result"
    ECHO = "echo"
    """It adds nothing: a tool that hands back what it was given, or a call that runs another agent's code."""


class Node:
    """A step in the graph. What is costly is computed on first use."""

    def __init__(self, position: int, step: Step) -> None:
        self.position = position
        self.step = step
        self.role = _role(step)
        self.text = normalised(step.content)[:READ_LIMIT]
        self.error = normalised(step.error or "")
        self.keys = keys_in(self.text)
        self.fresh: set[Key] = set()
        """The keys that no earlier step held."""
        self.caller: Node | None = None
        self.result: Node | None = None
        self.heard: list[Node] = []
        """The results that this step reacts to."""
        self.parents: set[int] = set()
        """Positions of the steps whose work this one uses."""

    @property
    def authored(self) -> bool:
        return self.role in (Role.CLAIM, Role.CALL, Role.HANDOFF)

    @property
    def author(self) -> "Node":
        """The step that is responsible for this one: for a result, its call."""
        return self.caller or self

    @property
    def tool(self) -> str:
        return self.step.tool or (self.caller.step.tool if self.caller else None) or self.step.agent

    @property
    def only_routes(self) -> bool:
        """A hand-off that carries no brief."""
        return bool(self.step.recipient) and not self.figures and len(self.terms) <= 4

    @property
    def has_code(self) -> bool:
        """In a fenced block, or in an argument of several lines."""
        return "```" in self.text or (bool(self.step.tool) and self.authored and "\\n" in self.text)

    @cached_property
    def figures(self) -> set[Key]:
        """The keys that are no words: those of numbers, dates, times and identifiers."""
        return {key for key in self.terms if isinstance(key, float) or not key.isalpha()}

    @property
    def has_few_figures(self) -> bool:
        """Among many figures, any given one turns up by chance."""
        return 0 < len(self.figures) <= _FEW_FIGURES

    @cached_property
    def terms(self) -> set[Key]:
        """The keys that carry meaning."""
        return self.keys - STOP_WORDS

    @cached_property
    def units(self) -> set[Unit]:
        """Those that the text names anywhere."""
        signs = (sign for sign in "$€£¥₹" if sign in self.text)
        return {UNITS[str(name)] for name in (*(UNITS.keys() & self.keys), *signs)}

    @cached_property
    def _verbs(self) -> list[str]:
        """The words of the tool's name, after the first word of an argument that selects the action."""
        action = str(self.arguments.get("command") or self.arguments.get("action") or "")
        return [*words(action[:30])[:1], *words((self.step.tool or "")[:60])]

    @property
    def only_reads(self) -> bool:
        return not _READS.isdisjoint(self._verbs)

    @cached_property
    def is_lasting(self) -> bool:
        """Whether it is a call that changes something outside the run, going by its verb."""
        verb = next((word for word in self._verbs if word in _READS or word in _WRITES), None)
        is_noun = len(self._verbs) > 1 and verb == self._verbs[-1] and self._verbs[0] not in _WRITES
        return self.role is Role.CALL and verb in _WRITES and not is_noun

    @cached_property
    def values(self) -> list[Value]:
        """A call's values are those of its arguments."""
        skip = self._call_start + len(self.step.tool or "") if self._call_start >= 0 else 0
        return [value for value in find_values(self.text[:PARSE_LIMIT]) if value.start >= skip]

    @cached_property
    def numbers(self) -> list[Value]:
        return [value for value in self.values if value.kind is Kind.NUMBER] if self.figures else []

    @cached_property
    def _call_start(self) -> int:
        """A log may put words before the call."""
        return self.text.find(f"{self.step.tool}(") if self.step.tool and self.authored else -1

    @cached_property
    def stems(self) -> frozenset[str]:
        return stems(self.text[:PARSE_LIMIT])

    @cached_property
    def arguments(self) -> dict[str, Any]:
        return (read_arguments(self.text[self._call_start :]) if self._call_start >= 0 else None) or {}

    @cached_property
    def data(self) -> Any:
        """The content as JSON-like data, or None if it is prose."""
        return self.arguments or parse(self.text)

    @cached_property
    def fields(self) -> list[Field]:
        return fields_in(self.text, self.numbers, self.data) if self.figures else []

    def holds(self, value: Value) -> bool:
        return not self.keys.isdisjoint(value.keys)


def _role(step: Step) -> Role:
    if step.kind is StepKind.TASK or (step.kind is StepKind.MESSAGE and step.agent.lower() in _PEOPLE):
        return Role.GIVEN
    roles = {StepKind.TOOL_CALL: Role.CALL, StepKind.TOOL_RESULT: Role.RESULT, StepKind.HANDOFF: Role.HANDOFF}
    return roles.get(step.kind, Role.CLAIM)


def _outside(text: str, position: int = GIVEN) -> Node:
    """A node for text that is no step of the run."""
    return Node(position, Step(GIVEN, "user", StepKind.TASK, text))


class Graph:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.nodes = [Node(position, step) for position, step in enumerate(run.steps)]
        opening = next((step.content for step in run.steps if step.kind is StepKind.TASK), "")
        self.task = _outside(run.task or opening)
        self.expected = _outside(run.expected or "")
        self.origins: dict[Key, int] = {}
        """For each key, the position of the step that first held it, or `GIVEN` or `INHERITED`."""
        self.last_use: dict[Key, int] = {}
        self._pair_calls()
        self._link_readers()
        self._follow_values()
        self.authored = [node for node in self.nodes if node.authored]

    def _pair_calls(self) -> None:
        by_id: dict[str, Node] = {}
        waiting: dict[str | None, deque[Node]] = defaultdict(deque)
        latest: Node | None = None
        for node in self.nodes:
            step = node.step
            previous = self.nodes[node.position - 1]
            if latest and _runs_code_of(latest, node):
                node.role = Role.ECHO
            elif latest and (_is_output_of(latest, node) or _repacks(previous, node)):
                node.role = Role.RESULT
            if node.authored:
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
                if caller is None and latest and (latest.step.tool or latest.has_code):
                    caller = latest
                if caller:
                    _pair(caller, node, latest)

    def _link_readers(self) -> None:
        unheard: dict[str, list[Node]] = defaultdict(list)
        briefs: dict[str, Node] = {}
        previous: Node | None = None
        for node in self.nodes:
            agent = node.step.agent
            if node.role is Role.RESULT:
                unheard[node.author.step.agent].append(node)
            elif node.authored:
                node.heard = unheard.pop(agent, [])
                # Code that was run for the whole group, or passages that another stage retrieved.
                if not node.heard and previous and previous.role is Role.RESULT and saw(node, previous):
                    node.heard = unheard.pop(previous.author.step.agent, [])
                if brief := briefs.pop(agent, None):
                    node.parents.add(brief.position)
                if node.step.recipient:
                    briefs[node.step.recipient] = node
                elif previous and previous.role is Role.HANDOFF and previous.step.agent != agent:
                    node.parents.add(previous.position)
            previous = node

    def _follow_values(self) -> None:
        origins, instructions = self.origins, dict(self.run.instructions)

        def supply(keys: set[Key], origin: int) -> None:
            origins.update(dict.fromkeys(keys.difference(origins), origin))

        # The task of a later turn is a source only from its own step on.
        if not any(node.role is Role.GIVEN and node.text == self.task.text for node in self.nodes[1:]):
            supply(self.task.keys, GIVEN)
        supply(_outside("\n".join(self.run.inherited)).keys, INHERITED)
        for node in self.nodes:
            # Instructions may be built from earlier output, so they are a source only once their agent acts.
            if text := instructions.pop(node.step.agent, None):
                supply(_outside(text).keys, GIVEN)
            node.fresh = node.keys.difference(origins)
            if node.authored:
                borrowed = Counter(map(origins.__getitem__, node.terms - node.fresh))
                enough = min(_WORDS_BORROWED, len(node.terms) / 2)
                node.parents.update(source for source, count in borrowed.items() if count >= enough)
                node.parents.update(map(origins.__getitem__, node.figures - node.fresh))
                node.parents.update(result.position for result in node.heard)
            elif node.caller:
                node.parents.add(node.caller.position)
                if node.caller.role is Role.HANDOFF:
                    node.parents.add(node.position - 1)
            node.parents -= {GIVEN, INHERITED}
            origins.update(dict.fromkeys(node.fresh, node.position))
            self.last_use.update(dict.fromkeys(node.keys, node.position))

    def node(self, index: int) -> Node:
        return self.nodes[self.run.positions[index]]

    def origin(self, key: Key) -> Node | None:
        """The step of an agent or a tool that first held the key; None if it was given or never came up."""
        position = self.origins.get(key, GIVEN)
        return None if position < 0 or self.nodes[position].role is Role.GIVEN else self.nodes[position]

    def is_given(self, key: Key) -> bool:
        return key in self.origins and self.origin(key) is None

    def is_new(self, value: Value, node: Node) -> bool:
        """Whether no reading of the value came up before this step."""
        keys = (*value.keys, abs(value.number)) if value.kind is Kind.NUMBER else value.keys
        return all(self.origins.get(key, node.position) >= node.position for key in keys)

    def used_after(self, key: Key, node: Node) -> bool:
        return self.last_use.get(key, GIVEN) > node.position

    def before(self, node: Node, reach: int = 8) -> list[Node]:
        """The steps that `node` most likely drew on, nearest first, and then the task."""
        near = self.nodes[max(0, node.position - reach) : node.position][::-1]
        return near if any(other.text == self.task.text for other in near) else [*near, self.task]

    def after(self, node: Node, reach: int = 8) -> list[Node]:
        return self.nodes[node.position + 1 : node.position + 1 + reach]

    @cached_property
    def conclusions(self) -> list[Node]:
        """What the last few messages concluded, last first. They are not steps of the run."""
        said = [node.text for node in reversed(self.nodes) if node.role is Role.CLAIM]
        texts = conclusions([normalised(self.run.answer), *said] if self.run.answer else said)
        return [_outside(text, len(self.nodes)) for text in texts]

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
        """Positions of the steps whose work reaches the answer or the step where the failure showed."""
        reached = {self.origins.get(value.key, GIVEN) for value in self.answer.values}
        reached.update([self.end.position] if self.end else [])
        for node in reversed(self.nodes):
            if node.position in reached:
                reached |= node.parents
        return reached - {GIVEN, INHERITED}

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


def saw(node: Node, earlier: Node) -> bool:
    """False for a step in a parallel branch."""
    return max(node.step.depends_on, default=earlier.step.index) >= earlier.step.index


def _is_output_of(code: Node, reply: Node) -> bool:
    """Whether the reply comes from an agent that only ran the code: it has no words but the code's own."""
    is_next = reply.role is Role.CLAIM and reply.position == code.position + 1
    if not is_next or "```" not in code.text or reply.has_code or reply.step.agent == code.step.agent:
        return False
    said, program = reply.keys - reply.figures, keys_in(" ".join(code.text.split("```")[1::2]))
    return bool(_PROGRAM_OUTPUT.match(reply.text)) or (bool(reply.keys) and said <= program)


def _runs_code_of(author: Node, call: Node) -> bool:
    """Whether the call only executes the code that another agent has just written."""
    if call.role is not Role.CALL or "```" not in author.text or call.step.agent == author.step.agent:
        return False
    program = keys_in(" ".join(author.text.split("```")[1::2]))
    passed = keys_in(max((str(item) for item in call.arguments.values()), key=len, default=""))
    return len(passed) > 2 and passed <= program


def _repacks(result: Node, message: Node) -> bool:
    """Whether the message is a long result in another data structure, as a graph's node passes it on."""
    is_own = result.role is Role.RESULT and result.step.agent == message.step.agent
    is_whole = (
        is_own and message.role is Role.CLAIM and len(result.terms) > 10 and result.terms <= message.keys
    )
    return is_whole and message.data is not None


def _pair(call: Node, result: Node, latest: Node | None) -> None:
    if len(result.text) > 1 and [normalised(str(item)) for item in call.arguments.values()] == [result.text]:
        call.role, result.role = Role.CLAIM, Role.ECHO
        return
    result.caller, call.result = call, call.result or result
    # The tool was another agent if the result repeats what that agent has just said.
    if call.role is Role.CALL and latest and latest.step.agent != call.step.agent:
        repeats = latest.role is Role.CLAIM and share(latest.keys, result.keys) >= 0.9
        call.role = Role.HANDOFF if repeats or (result.error and not latest.result) else Role.CALL
