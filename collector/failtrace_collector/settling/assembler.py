"""The one way from stored traces to saved runs: load them, summarise them, save the summaries."""

import logging
from collections.abc import Callable, Collection, Iterator

from failtrace.core.run import Run
from failtrace_collector.settling.summarise import runs_of, summarise_traces
from failtrace_collector.store.settlement import Policy, Settlement
from failtrace_collector.store.summaries import GroupSummary, Members, TraceGroup

_log = logging.getLogger("failtrace.collector")

PORTION_BYTES = 4 * 2**20
_TRACES_LINKED_AHEAD = 1024

Summariser = Callable[[list[TraceGroup]], list[GroupSummary]]


class Assembler:
    def __init__(self, settlement: Settlement, summarise: Summariser = summarise_traces) -> None:
        self._settlement, self._summarise = settlement, summarise
        self._linked: dict[str, int] = {}
        """Pending traces whose links are saved, with the number of chunks that each had."""

    def settle(self, trace_ids: Collection[str]) -> None:
        for groups in self._read_each(trace_ids):
            self.save(groups, set(trace_ids), Policy())

    def preview(self, trace_ids: Collection[str], *, only_complete: bool = False) -> None:
        for groups in self._read_each(trace_ids):
            self.save(groups, set(trace_ids), Policy(settle=False), only_complete=only_complete)

    def runs_of(self, members: Members) -> list[Run]:
        return [run for group in self._settlement.load([members]) for run in runs_of(group)]

    def read(self, portion: list[Members]) -> list[GroupSummary]:
        return self._summarise(self._settlement.load(portion))

    def save(
        self, groups: list[GroupSummary], due: set[str], policy: Policy, *, only_complete: bool = False
    ) -> None:
        """Groups that have changed, or that turn out to be joined to other traces, are read again."""
        portions: Iterator[list[GroupSummary]] = iter([groups])
        while True:
            again: set[Members] = set()
            for portion in portions:
                wanted = [one for one in portion if not only_complete or _is_complete(one)]
                again |= self._save_once(wanted, due, policy) if wanted else set()
            if not again:
                return
            portions = map(self.read, self._settlement.portions(again, PORTION_BYTES))

    def _save_once(self, groups: list[GroupSummary], due: set[str], policy: Policy) -> set[Members]:
        traces = (trace for group in groups for trace in group.traces)
        if any(trace.seeks or (trace.offers and not policy.settle) for trace in traces):
            self._link_pending(due)
        saved = self._settlement.save(groups, due, policy)
        for group in saved.set_aside:
            _log.warning("trace %s is set aside: %r", group.traces[0].trace_id, group.error)
        return saved.read_again

    def _link_pending(self, due: set[str]) -> None:
        """Save the links of traces that are not due yet, for they may belong to a run that is."""
        waiting = self._settlement.oldest_pending(_TRACES_LINKED_AHEAD)
        unread = [key for key in waiting.keys() - due if self._linked.get(key) != waiting[key]]
        for groups in self._read_each(unread):
            self._settlement.save_links(groups)
        self._linked = waiting

    def _read_each(self, trace_ids: Collection[str]) -> Iterator[list[GroupSummary]]:
        return map(self.read, self._settlement.portions(singly(trace_ids), PORTION_BYTES))


def singly(trace_ids: Collection[str]) -> list[Members]:
    return [frozenset([trace_id]) for trace_id in trace_ids]


def _is_complete(group: GroupSummary) -> bool:
    return all(trace.complete for trace in group.traces)
