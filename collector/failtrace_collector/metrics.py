"""`GET /healthz`, and `GET /metrics` in Prometheus's text format.

Every value is read from the database. So a restart resets nothing, the work of `failtrace worker` is
counted, and all collectors of one database say the same. Counts of runs are gauges, because a mark, a new
verdict or retention can lower them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from failtrace.core.run import Outcome
from failtrace.core.store import Stats
from failtrace.core.verdict import Status
from failtrace_collector.server.access import Right
from failtrace_collector.server.routes import Route, get
from failtrace_collector.store import Database, gauges

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
_LONGEST_LABEL = 200

_Sample = tuple[Sequence[str], float]


def health_route(database: Database) -> Route:
    def health(_: Request) -> Response:
        database.check_health()
        return PlainTextResponse("ok\n")

    return get("/healthz", health, Right.NONE)


def metrics_route(database: Database, destinations: list[str]) -> Route:
    return get("/metrics", lambda _: Response(exposition(database, destinations), media_type=_CONTENT_TYPE))


def exposition(database: Database, destinations: list[str]) -> str:
    now = database.gauges(destinations)
    lines = [*_runs(now), *_work(now, database.stats()), *_forwarding(now.forwarding)]
    return "".join(f"{line}\n" for line in lines)


def _runs(now: gauges.Gauges) -> Iterator[str]:
    # A series that is missing is not zero: ratios and alerts would have nothing to work on.
    outcomes = now.outcomes + [
        gauges.Count((name, outcome), 0, 0) for name in now.services for outcome in Outcome
    ]
    failures = [one._replace(labels=one.labels[:1]) for one in outcomes if one.labels[1] == Outcome.FAILED]
    statuses = now.statuses + [gauges.Count((status,), 0, 0) for status in Status]
    for name, what, labels, counts in (
        ("runs", "Runs", ("service", "outcome"), outcomes),
        ("failed_runs", "Failed runs", ("service",), failures),
        ("blamed_runs", "Runs with a blamed step", ("service", "agent", "category"), now.blame),
        ("verdicts", "Current verdicts on runs", ("status",), statuses),
    ):
        yield from _family(
            name, f"{what} that are stored.", labels, ((one.labels, one.stored) for one in counts)
        )
        recent = ((one.labels, one.recent) for one in counts)
        yield from _family(f"recent_{name}", f"{what} that began within the last hour.", labels, recent)


def _work(now: gauges.Gauges, stats: Stats) -> Iterator[str]:
    forwarding = now.forwarding
    queues = (["settling"], ["attribution"], ["forwarding"])
    depths = (stats.pending_traces, stats.queued_jobs, max((row.waiting for row in forwarding), default=0))
    slowest = max((row.lag_seconds for row in forwarding), default=0)
    lags = (now.quiet_seconds, stats.oldest_job_seconds, slowest)
    for name, text, values in (
        ("queue_depth", "Traces or runs that wait in that queue.", depths),
        ("queue_lag_seconds", "The longest wait in that queue.", lags),
    ):
        yield from _family(name, text, ["queue"], zip(queues, values, strict=True))
    for name, text, value in (
        ("judge_tokens", "Tokens that judges have used.", now.judge_tokens),
        (
            "judge_tokens_today",
            "The same since midnight UTC, as --day-budget counts them.",
            now.judge_tokens_today,
        ),
        ("spans", "Spans of the stored traces that have settled.", stats.spans),
        ("refused_traces", "Traces that lost spans to a limit on their size.", stats.refused_traces),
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
