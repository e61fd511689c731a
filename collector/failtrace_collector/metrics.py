"""`GET /metrics`, in Prometheus's text format.

Every value is read from the database. So a restart resets nothing, the work of `failtrace worker` is
counted, and all collectors of one database say the same. Counts of runs are gauges, because a mark, a new
verdict or retention can lower them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from failtrace.core.run import Outcome
from failtrace.core.store import Stats
from failtrace.core.verdict import Status
from failtrace_collector.server.routing import Request, Response, Router
from failtrace_collector.store import Database, gauges
from failtrace_collector.store.engine import Session

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
_LONGEST_LABEL = 200

_Sample = tuple[Sequence[str], float]


def add_metrics_route(router: Router, database: Database, destinations: list[str]) -> None:
    def metrics(_: Request) -> Response:
        stats = database.stats()

        def gather(session: Session) -> list[str]:
            forwarding = gauges.forwarding(session, destinations) if destinations else []
            return [*_runs(session), *_work(session, stats, forwarding), *_forwarding(forwarding)]

        lines = database.engine.snapshot(gather)
        return Response("".join(f"{line}\n" for line in lines).encode(), _CONTENT_TYPE)

    router.add("GET", "/metrics", metrics)


def _runs(session: Session) -> Iterator[str]:
    services = gauges.commonest_services(session)
    # A series that is missing is not zero: ratios and alerts would have nothing to work on.
    outcomes = gauges.outcomes(session, services)
    outcomes += [gauges.Count((name, outcome), 0, 0) for name in services for outcome in Outcome]
    failures = [one._replace(labels=one.labels[:1]) for one in outcomes if one.labels[1] == Outcome.FAILED]
    statuses = gauges.statuses(session) + [gauges.Count((status,), 0, 0) for status in Status]
    for name, what, labels, counts in (
        ("runs", "Runs", ("service", "outcome"), outcomes),
        ("failed_runs", "Failed runs", ("service",), failures),
        (
            "blamed_runs",
            "Runs with a blamed step",
            ("service", "agent", "category"),
            gauges.blame(session, services),
        ),
        ("verdicts", "Current verdicts on runs", ("status",), statuses),
    ):
        yield from _family(
            name, f"{what} that are stored.", labels, ((one.labels, one.stored) for one in counts)
        )
        recent = ((one.labels, one.recent) for one in counts)
        yield from _family(f"recent_{name}", f"{what} that began within the last hour.", labels, recent)


def _work(session: Session, stats: Stats, forwarding: list[gauges.Forwarding]) -> Iterator[str]:
    queues = (["settling"], ["attribution"], ["forwarding"])
    depths = (stats.pending_traces, stats.queued_jobs, max((row.waiting for row in forwarding), default=0))
    slowest = max((row.lag_seconds for row in forwarding), default=0)
    lags = (gauges.quiet_seconds(session), stats.oldest_job_seconds, slowest)
    for name, text, values in (
        ("queue_depth", "Traces or runs that wait in that queue.", depths),
        ("queue_lag_seconds", "The longest wait in that queue.", lags),
    ):
        yield from _family(name, text, ["queue"], zip(queues, values, strict=True))
    tokens, today = gauges.judge_tokens(session, datetime.now(UTC).date().isoformat())
    for name, text, value in (
        ("judge_tokens", "Tokens that judges have used.", tokens),
        ("judge_tokens_today", "The same since midnight UTC, as --day-budget counts them.", today),
        ("spans", "Spans of the stored traces that have settled.", stats.spans),
        ("set_aside_traces", "Traces that crashed the converter.", stats.set_aside),
        ("database_bytes", "The size of the database.", stats.disk_bytes),
    ):
        yield from _family(name, text, (), [((), value)])


def _forwarding(rows: list[gauges.Forwarding]) -> Iterator[str]:
    for name, text, field in (
        ("queue_depth", "Traces that are held or wait their turn.", "waiting"),
        ("lag_seconds", "How long the oldest trace has waited since its hold ended.", "lag_seconds"),
        ("failing", "1 if the last attempt failed.", "failing"),
        ("sent_total", "Spans that the destination took.", "sent"),
        ("rejected_total", "Spans that it refused for good.", "rejected"),
        ("retries_total", "Attempts that failed and were repeated.", "retries"),
    ):
        samples = (([row.destination], getattr(row, field)) for row in rows)
        yield from _family(f"forward_{name}", text, ["destination"], samples)


def _family(name: str, text: str, labels: Sequence[str], samples: Iterable[_Sample]) -> Iterator[str]:
    yield f"# HELP failtrace_{name} {text}"
    yield f"# TYPE failtrace_{name} {'counter' if name.endswith('_total') else 'gauge'}"
    series: dict[str, float] = defaultdict(int)
    for values, number in samples:
        pairs = zip(labels, (value[:_LONGEST_LABEL].translate(_ESCAPES) for value in values), strict=True)
        series[",".join(f'{label}="{value}"' for label, value in pairs)] += number
    for selector, number in series.items():
        yield f"failtrace_{name}{selector and '{' + selector + '}'} {round(number, 3)}"
