"""A `Store` whose calls go to a collector's API, or to a database file that other processes share."""

from pathlib import Path
from types import NoneType
from typing import Any, Protocol, Self, TypeVar

from failtrace.core.label import Label
from failtrace.core.run import Mark, Run
from failtrace.core.span import Batch
from failtrace.core.store import HistoryEntry, Job, Retention, Review, RunQuery, RunSummary, Stats
from failtrace.core.tally import Tally
from failtrace.core.verdict import Verdict

T = TypeVar("T")


class Transport(Protocol):
    def call(self, name: str, result: Any, arguments: dict[str, Any]) -> Any:
        """Make one of `server.calls.store_calls`. `result` is the type of what it returns."""

    def add(self, batch: Batch) -> int: ...

    def add_otlp(self, traces: bytes, logs: bytes) -> None: ...

    def backup(self, target: Path) -> None: ...

    def close(self) -> None: ...


class StoreClient:
    """`core.store.Store` documents each method. Threads may share a client."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._transport.close()

    def add(self, batch: Batch) -> int:
        return self._transport.add(batch)

    def add_otlp(self, traces: bytes, logs: bytes) -> None:
        self._transport.add_otlp(traces, logs)

    def backup(self, target: Path) -> None:
        self._transport.backup(target)

    def assemble(self, trace_ids: tuple[str, ...]) -> list[str]:
        return self._call("assemble", list[str], trace_ids=trace_ids)

    def resolve(self, reference: str) -> str:
        return self._call("resolve", str, reference=reference)

    def batch(self, trace_id: str) -> Batch:
        return self._call("batch", Batch, trace_id=trace_id)

    def run(self, trace_id: str) -> Run:
        return self._call("run", Run, trace_id=trace_id)

    def review(self, trace_id: str) -> Review:
        return self._call("review", Review, trace_id=trace_id)

    def summary(self, trace_id: str) -> RunSummary:
        return self._call("summary", RunSummary, trace_id=trace_id)

    def summaries(self, query: RunQuery) -> list[RunSummary]:
        return self._call("summaries", list[RunSummary], query=query)

    def tally(self, query: RunQuery) -> Tally:
        return self._call("tally", Tally, query=query)

    def similar_runs(self, service: str, name: str, limit: int) -> list[Run]:
        return self._call("similar_runs", list[Run], service=service, name=name, limit=limit)

    def mark(self, trace_id: str, mark: Mark) -> None:
        self._call("mark", NoneType, trace_id=trace_id, mark=mark)

    def undo(self, trace_id: str, created_at: float | None = None) -> None:
        self._call("undo", NoneType, trace_id=trace_id, created_at=created_at)

    def history(self, trace_id: str) -> list[HistoryEntry]:
        return self._call("history", list[HistoryEntry], trace_id=trace_id)

    def save_verdict(self, verdict: Verdict) -> None:
        self._call("save_verdict", NoneType, verdict=verdict)

    def verdict(self, trace_id: str) -> Verdict | None:
        return self._call_optional("verdict", Verdict, trace_id=trace_id)

    def verdicts(self, trace_id: str) -> list[Verdict]:
        return self._call("verdicts", list[Verdict], trace_id=trace_id)

    def save_label(self, trace_id: str, label: Label) -> None:
        self._call("save_label", NoneType, trace_id=trace_id, label=label)

    def label(self, trace_id: str) -> Label | None:
        return self._call_optional("label", Label, trace_id=trace_id)

    def save_model(self, service: str, document: str) -> None:
        self._call("save_model", NoneType, service=service, document=document)

    def risk_model(self, service: str) -> str | None:
        return self._call_optional("risk_model", str, service=service)

    def save_risk_model(self, service: str, document: str) -> None:
        self._call("save_risk_model", NoneType, service=service, document=document)

    def save_risks(self, risks: dict[str, float]) -> None:
        self._call("save_risks", NoneType, risks=risks)

    def model(self, service: str) -> str | None:
        return self._call_optional("model", str, service=service)

    def delete(self, trace_id: str) -> None:
        self._call("delete", NoneType, trace_id=trace_id)

    def prune(self, retention: Retention) -> int:
        return self._call("prune", int, retention=retention)

    def stats(self) -> Stats:
        return self._call("stats", Stats)

    def set_aside(self, limit: int) -> dict[str, str]:
        return self._call("set_aside", dict[str, str], limit=limit)

    def claim(self, lease_seconds: float, among: tuple[str, ...] | None = None) -> Job | None:
        return self._call_optional("claim", Job, lease_seconds=lease_seconds, among=among)

    def claim_many(self, lease_seconds: float, most: int) -> list[Job]:
        return self._call("claim_many", list[Job], lease_seconds=lease_seconds, most=most)

    def renew(self, job: Job, lease_seconds: float) -> bool:
        return self._call("renew", bool, job=job, lease_seconds=lease_seconds)

    def finish(self, job: Job, verdict: Verdict | None) -> bool:
        return self._call("finish", bool, job=job, verdict=verdict)

    def defer(self, job: Job, seconds: float, reason: str) -> None:
        self._call("defer", NoneType, job=job, seconds=seconds, reason=reason)

    def enqueue(self, trace_id: str) -> None:
        self._call("enqueue", NoneType, trace_id=trace_id)

    def cached_reply(self, key: str) -> str | None:
        return self._call_optional("cached_reply", str, key=key)

    def cache_reply(self, key: str, reply: str) -> None:
        self._call("cache_reply", NoneType, key=key, reply=reply)

    def spend(self, day: str, tokens: int) -> int:
        return self._call("spend", int, day=day, tokens=tokens)

    def _call(self, call: str, result: type[T], /, **arguments: Any) -> T:
        value: T = self._transport.call(call, result, arguments)
        return value

    def _call_optional(self, call: str, result: type[T], /, **arguments: Any) -> T | None:
        value: T | None = self._transport.call(call, result | None, arguments)
        return value
