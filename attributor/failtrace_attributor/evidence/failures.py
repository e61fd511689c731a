"""Failed calls and crashes, and whether the run recovered from each."""

import re
from collections import defaultdict
from dataclasses import dataclass
from enum import StrEnum

from failtrace.core.values import Key, keys_in
from failtrace_attributor.evidence.fields import leaves
from failtrace_attributor.evidence.graph import Graph, Node, Role
from failtrace_attributor.evidence.wording import STOP_WORDS, is_negated, share, stems

_ERROR_OPENING = re.compile(
    r"\W{0,3}(?:(?:tool |an? )?(?:error|exception|failed|failure|fatal)\b"
    r"(?! (?:rate|count)|\W{1,3}(?:0|null|none|false))"
    r"|[\w.]{1,60}(?:Error|Exception)\b|traceback \(most|exit ?(?:code|status)\W{1,3}[1-9])",
    re.I,
)
_ERROR_PHRASE = re.compile(
    r"\b(?:no such|invalid|not a valid|unsupported|unrecogni[sz]ed|forbidden|unauthori[sz]ed|timed out"
    r"|timeout|could not|couldn't|unable to|does not exist|(?:service|temporarily) unavailable|rate limit"
    r"|too many requests|server error|bad gateway|(?:permission|access) denied|connection (?:refused|reset)"
    r"|(?:http|status) [45]\d\d|^unknown)\b(?! ?[:=] ?\d)",
    re.I,
)
# From a tool that only reads, these words are about the thing that was read.
_REFUSAL = re.compile(
    r"\b(?:not allowed|not permitted|denied|declined|rejected|refused|cannot|failed|must be|insufficient)\b",
    re.I,
)
_OWN_ERROR = re.compile(r"Error(?::| (?:executing|calling|running|invoking))|An error")
_TEST_COUNT = re.compile(r"\b\d{1,9} (?:tests? )?passed\b")
_INSPECTS = stems("log grep tail test pytest lint scan audit diagnostics alerts ci health monitor validate")
_NOTHING = re.compile(
    r"\W*(?:null|none)?\W*$|.{0,60}\b(?:not found|nothing found|0 results"
    r"|no (?:\w+ )?(?:match|matches|results?|records?|rows|data|entries|hits|found))\b",
    re.I | re.S,
)
_OUTAGE = re.compile(
    r"time[d ]{0,2}out|connection|unavailable|unreachable|rate.?limit|too many requests|overloaded|quota"
    r"|internal (?:server )?error|server.?error|bad gateway|\b(?:50[0234]|429)\b(?![.,]\d)|out of memory"
    r"|disk full|no space|is down|offline|maintenance|deadlock|is locked|try again later|outage"
    r"|permission ?(?:denied|error)|unauthori[sz]ed|authentication"
    r"|(?:key|token|certificate) (?:has )?expired",
    re.I,
)
_EXCEPTION = re.compile(r"[\w.]{1,80}(?:Error|Exception)\b")
_BAD_STATUS = frozenset({"failed", "failure", "declined", "rejected", "denied", "timeout"})
_LOOK_AHEAD = 40


class FailureKind(StrEnum):
    REFUSED = "refused"
    """The tool works, and would not take the call."""
    OUTAGE = "outage"
    EMPTY = "empty"


@dataclass(slots=True)
class Failure:
    node: Node
    text: str
    """The step's error, or the content that reports one."""
    kind: FailureKind
    recovered: bool = False

    @property
    def message(self) -> str:
        """The line that says what went wrong; a traceback has it last."""
        named = [line for line in self.text[-2000:].splitlines() if _EXCEPTION.match(line)]
        return (named[-1] if named else self.text)[:200]


def find_failures(graph: Graph) -> dict[int, Failure]:
    """By position."""
    failures = {node.position: failure for node in graph.nodes if (failure := _failure(node))}
    successes: dict[str, list[Node]] = defaultdict(list)
    acts_later: set[str] = set()
    for node in reversed(graph.nodes):
        failure = failures.get(node.position)
        if failure and node.role is Role.RESULT:
            retries = successes[node.tool][-_LOOK_AHEAD:]
            failure.recovered = any(_retries(graph, node, other) for other in retries) or _fell_back(
                graph, node, failures
            )
        elif failure:
            failure.recovered = node.step.agent in acts_later and node is not graph.end
        elif node.role is Role.RESULT:
            successes[node.tool].append(node)
        elif node.authored:
            acts_later.add(node.step.agent)
    return failures


def kind_of(error: str) -> FailureKind:
    gist = error[-500:].strip().rpartition("\n")[2] if "Traceback" in error else error[:500]
    return FailureKind.OUTAGE if _OUTAGE.search(gist) else FailureKind.REFUSED


def _failure(node: Node) -> Failure | None:
    text = node.error or (_reported_error(node) if node.role is Role.RESULT else None)
    if text:
        return Failure(node, text, kind_of(text))
    # An empty result means nothing when the trace holds no content at all.
    asked = node.caller and node.caller.role is not Role.HANDOFF and node.caller.arguments
    if asked and node.text.strip() and len(node.text) < 200 and _NOTHING.match(node.text):
        return Failure(node, node.text, FailureKind.EMPTY)
    return None


def _reported_error(node: Node) -> str | None:
    """Many frameworks hand an exception to the model as an ordinary result."""
    text = node.text.strip()
    if node.caller and node.caller.role is Role.HANDOFF:
        return text if _ERROR_OPENING.match(text) else None
    if is_check(node):
        return text if _OWN_ERROR.match(text) else None
    reads = node.author.only_reads
    if isinstance(node.data, dict):
        data, status = node.data, str(node.data.get("status")).lower()
        failed = data.get("error") or data.get("success") is False or data.get("ok") is False
        return text if failed or status == "error" or (status in _BAD_STATUS and not reads) else None
    if node.data is not None:
        return None
    if _ERROR_OPENING.match(text) or "Traceback (most recent call last)" in text:
        return text
    if len(text) > 200:
        return None
    phrase = _ERROR_PHRASE.search(text) or (None if reads else _REFUSAL.search(text))
    return text if phrase and not is_negated(text, phrase.start()) else None


def is_check(result: Node) -> bool:
    """Tests, scans and log searches exist to report trouble, and have worked when they do."""
    named = result.author.role is Role.CALL and not _INSPECTS.isdisjoint(stems(result.tool))
    return named or bool(_TEST_COUNT.search(result.text[-300:]))


def _subject(result: Node) -> set[Key]:
    """What the call was about."""
    arguments = result.caller.arguments if result.caller else {}
    return keys_in(" ".join(str(item)[:200] for _, item in leaves(arguments))) - STOP_WORDS


def _retries(graph: Graph, failed: Node, success: Node) -> bool:
    """Whether a later good result of the same tool stands in for the failed one."""
    if success.author.position < failed.position:
        return False
    before, after = _subject(failed), _subject(success)
    # Asking about Porto after Lisbon failed is the next errand, when the task names both.
    dropped, added = before - after, after - before
    return not (dropped and added and dropped | added <= graph.task.keys and not before & after)


def _fell_back(graph: Graph, failed: Node, failures: dict[int, Failure]) -> bool:
    """Whether the same agent soon got the same thing from another tool."""
    call, subject, name = failed.author, _subject(failed), stems(failed.tool)
    for node in graph.after(failed):
        result = node.result
        if not result or result.position in failures or result.tool == failed.tool:
            continue
        if node.step.agent == call.step.agent and node.role is Role.CALL:
            sibling = share(name, stems(result.tool)) >= 0.5 and not call.is_lasting
            same_question = bool(subject) and subject <= _subject(result) and not node.is_lasting
            if sibling or same_question:
                return True
    return False
