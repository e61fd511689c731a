"""The measurements as Markdown."""

from statistics import median, quantiles

from benchmarks.ingest.ours import READS

_MB = 10**6


def receivers(trials):
    lines = [
        "| Receiver | Spans | Spans/s (range) | CPU µs/span | Disk B/span | Start | Idle RSS |",
        "|---|--:|--:|--:|--:|--:|--:|",
    ]
    for name, some in trials.items():
        rates = [trial.rate for trial in some]
        spread = f" ({min(rates):,.0f} to {max(rates):,.0f})" if len(some) > 1 else ""
        lines.append(
            f"| {name} | {some[0].spans:,} | {median(rates):,.0f}{spread} "
            f"| {_typical(some, 'cpu_per_span') * 1e6:,.0f} | {_typical(some, 'disk_per_span'):,.0f} "
            f"| {_typical(some, 'start_seconds'):.1f} s | {_typical(some, 'idle_bytes') / _MB:.0f} MB |"
        )
    return "\n".join(lines)


def long_run(growth):
    third = max(len(growth.backlogs) // 3, 1)
    early, late = median(growth.backlogs[:third]), median(growth.backlogs[-third:])
    first, last, delays = growth.small.sent, growth.large.sent, growth.verdict_delays
    p95 = quantiles(delays, n=20, method="inclusive")[-1]
    rows = {
        "Rate": f"{first.rate:,.0f} to {last.rate:,.0f} spans/s, {growth.sustained_rate:,.0f} between",
        "Backlog": f"{early:,.0f} traces early, {late:,.0f} late",
        "Longest request": f"{growth.longest_request:.2f} s",
        "Peak RSS, all processes": f"{growth.peak_bytes / _MB:,.0f} MB",
        "Settled to verdict": f"median {median(delays):.2f} s, p95 {p95:.2f} s, {len(delays):,} runs",
    }
    for when, field in (("at rest", "reads_at_rest"), ("during ingest", "reads_during_ingest")):
        for read in READS:
            small, large = (getattr(stage, field)[read] * 1000 for stage in (growth.small, growth.large))
            rows[f"{read.capitalize()}, {when}"] = f"{small:.0f} to {large:.0f} ms"
    heading = [f"| From {first.spans:,} to {10 * first.spans:,} spans | |", "|---|---|"]
    return "\n".join([*heading, *(f"| {what} | {measured} |" for what, measured in rows.items())])


def _typical(trials, field):
    return median(getattr(trial, field) for trial in trials)
