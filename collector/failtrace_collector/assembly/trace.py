"""The spans of one trace as a tree, with a reader for each."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from failtrace.core.span import LogRecord, Span
from failtrace_collector.dialects.autogen import Delivery
from failtrace_collector.dialects.base import Role, SpanReader
from failtrace_collector.dialects.detect import read_span
from failtrace_collector.dialects.histories import Histories
from failtrace_collector.dialects.messages import ASSISTANT, USER, Message
from failtrace_collector.dialects.values import name_of

# OTLP span flags: whether the sender knew where the parent was, and whether it was in another process.
_KNOWS_PARENT, _REMOTE_PARENT = 0x100, 0x200
_ENTRY_KINDS = (2, 5)  # Server and consumer.
_EVENT_ORDER = {"gen_ai.system.message": 0, "gen_ai.user.message": 1, "gen_ai.assistant.message": 2}
_WORK = (Role.MODEL, Role.TOOL, Role.TURN, Role.HANDOFF)
_OPENING_ROLES = (Role.WORKFLOW, Role.TURN, Role.MODEL)


def has_top(spans: Sequence[Span]) -> bool:
    if any(not span.parent_id for span in spans):
        return True
    # With several processes in a trace, one's top may arrive long before another's.
    ids = {span.span_id for span in spans}
    orphans = [span for span in spans if span.parent_id not in ids]
    return bool(orphans) and all(map(_has_remote_parent, orphans))


def _has_remote_parent(span: Span) -> bool:
    return bool(span.flags & _REMOTE_PARENT) or span.kind in _ENTRY_KINDS


def _is_outermost(node: SpanReader) -> bool:
    above = node.parent
    while above is not None and above.role is Role.OTHER:
        above = above.parent
    return above is None and node.parent is not None


def _show_failed_selection(node: SpanReader) -> None:
    """Choosing a speaker is no step unless it fails. Else the error would be laid on whoever spoke last."""
    name = node.attributes.get("gen_ai.agent.name") or node.attributes.get("recipient_agent_class")
    node.role, node.agent = Role.TURN, name_of(name) or "speaker_selection"
    for child in node.children:
        child.role, child.chooses_speaker = Role.PLUMBING, False


def request_in(messages: Sequence[Message]) -> str | None:
    """What was asked: the first of the user's messages since an agent last answered."""
    request = None
    for message in reversed(messages):
        if message.role == USER and message.text:
            request = message.text
        elif request and message.role == ASSISTANT:
            break
    return request


class Trace:
    def __init__(self, spans: Sequence[Span], logs: Sequence[LogRecord] = ()) -> None:
        self.id = spans[0].trace_id
        histories = Histories()
        self.by_id = {span.span_id: read_span(span, histories) for span in _in_order(spans)}
        self.tops: list[SpanReader] = []
        """The root, and each span whose parent is missing."""
        self.nodes: list[SpanReader] = []
        """Parents before their children, and siblings by start time."""
        self._link()
        self._attach(logs)
        self.origin = self.tops[0].span.origin
        self.start_ns = self.tops[0].span.start_ns
        self.end_ns = max(top.span.end_ns for top in self.tops)

    @cached_property
    def opening(self) -> list[SpanReader]:
        """The way down to the first model call: the spans that may say what was asked."""
        first = next((node for node in self.nodes if node.role in _OPENING_ROLES), None)
        found: list[SpanReader] = []
        while first is not None and len(found) < 8:
            found.append(first)
            below = (node for node in first.children if node.role in _OPENING_ROLES or node.children)
            first = None if first.role is Role.MODEL else next(below, None)
        return found

    @cached_property
    def has_agent_work(self) -> bool:
        return any(node.role in _WORK or node.own or isinstance(node, Delivery) for node in self.nodes)

    @cached_property
    def resumption(self) -> str | None:
        for node in self.opening:
            if node.role is not Role.MODEL and (answer := node.resumption()) is not None:
                return answer
        return None

    @cached_property
    def exchange(self) -> tuple[str, str]:
        """What the top span was asked and what it answered, or else its first and last model call."""
        top, models = self.tops[0], [node for node in self.nodes if node.role is Role.MODEL]
        if not models:
            return "", ""
        request = request_in(top.inputs()) or top.task() or request_in(models[0].inputs())
        said = top.outputs() or models[-1].outputs()
        return request or "", said[-1].text.strip() if said else ""

    @cached_property
    def orphans(self) -> list[SpanReader]:
        """Spans whose parent should be here and is not."""
        tops = [top for top in self.tops if top.span.parent_id and not _has_remote_parent(top.span)]
        # Not every sender sets the flags. Spans that hold whole runs had a remote or an unsampled parent.
        if len(self.tops) == len(tops) and all(top.role is Role.WORKFLOW for top in tops):
            return []
        if len(self.tops) == len(tops) == 1:
            (top,) = tops
            if top.children and (top.role is Role.OTHER or not top.span.flags & _KNOWS_PARENT):
                return []
        return tops

    @property
    def is_headless(self) -> bool:
        return len(self.orphans) == len(self.tops)

    def _link(self) -> None:
        children: dict[SpanReader, list[SpanReader]] = defaultdict(list)
        for node in self.by_id.values():
            if (parent := self.by_id.get(node.span.parent_id)) is None:
                self.tops.append(node)
            else:
                node.parent = parent
                if node.named_by_graph:
                    node.agent = parent.graph_name
                elif parent.picks_speakers and node.role is Role.MODEL:
                    node.role, node.chooses_speaker = Role.PLUMBING, True
                children[parent].append(node)
        for parent, below in children.items():
            parent.children = below
        for node in self.by_id.values():
            # With no span for the model call, only the manager's handling of a message shows the error.
            is_manager = node.picks_speakers and isinstance(node, Delivery)
            if node.fault and (node.chooses_speaker or is_manager):
                _show_failed_selection(node)
        for top in self.tops:
            self._walk(top)
        if len(self.nodes) < len(self.by_id):
            self._break_cycles(children)

    def _walk(self, top: SpanReader) -> None:
        stack = [top]
        while stack:
            node = stack.pop()
            self.nodes.append(node)
            if node.is_chain and node.role is Role.PART and _is_outermost(node):
                node.role = Role.WORKFLOW
            if node.children:
                stack += reversed(node.children)

    def _break_cycles(self, children: dict[SpanReader, list[SpanReader]]) -> None:
        reached = set(self.nodes)
        for node in self.by_id.values():
            if node not in reached and node.parent is not None:
                children[node.parent].remove(node)
                node.parent = None
                self.tops.append(node)
                known = len(self.nodes)
                self._walk(node)
                reached.update(self.nodes[known:])

    def _attach(self, logs: Sequence[LogRecord]) -> None:
        unique = {
            (record.time_ns, _EVENT_ORDER.get(record.event_name, 3), repr(record)): record for record in logs
        }
        by_span: dict[SpanReader, list[LogRecord]] = defaultdict(list)
        for _, record in sorted(unique.items()):
            by_span[self.by_id.get(record.span_id, self.tops[0])].append(record)
        for node, records in by_span.items():
            node.logs = records


def _in_order(spans: Sequence[Span]) -> list[Span]:
    unique: dict[str, Span] = {}
    for span in spans:
        first = unique.setdefault(span.span_id, span)
        if first is not span and first != span:
            unique[span.span_id] = max(first, span, key=repr)
    return sorted(unique.values(), key=lambda span: (span.start_ns, span.end_ns, span.span_id))
