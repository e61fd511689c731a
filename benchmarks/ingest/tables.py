"""The measurements as Markdown, each target marked met or missed."""

from statistics import median, quantiles

from benchmarks.ingest.ours import READS

HTTP, GRPC, BARE, JAEGER, MLFLOW = (
    "failtrace, HTTP",
    "failtrace, gRPC",
    "Bare DuckDB receiver",
    "Jaeger, Badger",
    "MLflow, SQLite",
)
_MB = 10**6


def receivers(trials):
    lines = [
        "| Receiver | Spans | Spans/s (range) | CPU µs/span | Start | Idle RSS |",
        "|---|--:|--:|--:|--:|--:|",
    ]
    for name, some in trials.items():
        rates = [trial.rate for trial in some]
        spread = f" ({min(rates):,.0f} to {max(rates):,.0f})" if len(some) > 1 else ""
        lines.append(
            f"| {name} | {some[0].spans:,} | {median(rates):,.0f}{spread} "
            f"| {_typical(some, 'cpu_per_span') * 1e6:,.0f} | {_typical(some, 'start_seconds'):.2f} s "
            f"| {_typical(some, 'idle_bytes') / _MB:.0f} MB |"
        )
    return "\n".join(lines)


def targets(trials, growth):
    rows = [*_rates(trials), *_holding_up(growth), *_reads(growth), *_footprint(trials)]
    marks = {True: "met", False: "**missed**", None: "not measured"}
    lines = [f"| {what} | {target} | {measured} | {marks[met]} |" for what, target, measured, met in rows]
    return "\n".join(["| | Target | Measured | |", "|---|---|---|---|", *lines])


def _typical(trials, field):
    return median(getattr(trial, field) for trial in trials)


def _beside(trials, ours, peer, field, holds):
    if peer not in trials:
        return "", None
    ratio = _typical(trials[ours], field) / _typical(trials[peer], field)
    return f"{ratio:.2f} times", holds(ratio)


def _rates(trials):
    for ours, transport in ((HTTP, "HTTP"), (GRPC, "gRPC")):
        for peer, least, target in (
            (BARE, 0.5, "half the bare receiver's rate"),
            (MLFLOW, 12, "12 times MLflow's"),
            (JAEGER, 1, "Jaeger's (an aim)"),
        ):
            result = _beside(trials, ours, peer, "rate", lambda ratio, least=least: ratio >= least)
            yield f"Ingest, {transport}", target, *result


def _holding_up(growth):
    third = max(len(growth.backlogs) // 3, 1)
    early, late = median(growth.backlogs[:third]), median(growth.backlogs[-third:])
    measured = f"{early:,.0f} traces early, {late:,.0f} late, at {growth.sustained_rate:,.0f} spans/s"
    yield "Backlog", "does not grow (within 25%)", measured, late <= 1.25 * early
    first, last = growth.small.sent, growth.large.sent
    measured = f"{first.rate:,.0f} to {last.rate:,.0f} spans/s ({last.rate / first.rate - 1:+.0%})"
    what = f"Rate from {first.spans:,} to {10 * first.spans:,} spans"
    yield what, "falls by under 20%", measured, last.rate > 0.8 * first.rate
    yield "Longest request", "under 2 s", f"{growth.longest_request:.2f} s", growth.longest_request < 2
    peak = growth.peak_bytes / _MB
    yield "Peak RSS, all processes", "under 1,000 MB", f"{peak:,.0f} MB", peak < 1000
    delays = growth.verdict_delays
    p95 = quantiles(delays, n=20, method="inclusive")[-1]
    measured = f"{p95:.2f} s (median {median(delays):.2f} s, {len(delays):,} runs)"
    yield "Settled to verdict, at full rate", "under 1 s at p95", measured, p95 < 1


def _reads(growth):
    for when, field in (("at rest", "reads_at_rest"), ("during ingest", "reads_during_ingest")):
        for read in READS:
            small, large = (getattr(stage, field)[read] * 1000 for stage in (growth.small, growth.large))
            measured = f"{small:.1f} to {large:.1f} ms"
            yield f"{read.capitalize()}, {when}", "at most doubles", measured, large <= 2 * small


def _footprint(trials):
    yield (
        "Start",
        "a fifth of MLflow's",
        *_beside(trials, HTTP, MLFLOW, "start_seconds", lambda r: r <= 1 / 5),
    )
    yield (
        "Idle RSS",
        "a third of MLflow's",
        *_beside(trials, HTTP, MLFLOW, "idle_bytes", lambda r: r <= 1 / 3),
    )
