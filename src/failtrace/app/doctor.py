"""What is missing from the set-up or from one trace, what that costs, and the fix."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from importlib import metadata
from urllib.parse import urlsplit

from failtrace.core.errors import FailtraceError, NotFound
from failtrace.core.run import GapKind, Run
from failtrace.core.store import Store
from failtrace_attributor.judge.client import Judge
from failtrace_attributor.judge.settings import JudgeSettings

# Distributions, each with the oldest release that has the hooks which our adapter uses.
_FRAMEWORKS = {
    "langchain-core": (1, 0),
    "langgraph": (1, 0),
    "autogen-agentchat": (0, 4),
    "ag2": (0,),
    "autogen": (0,),
    "openai": (1,),
    "anthropic": (0,),
}
_SELF_TRACING = ("pydantic-ai-slim", "openai-agents", "strands-agents", "smolagents", "google-adk", "crewai")
_COSTS = {
    GapKind.NO_CONTENT: "only errors can be blamed: no rule or judge can see a wrong value or answer",
    GapKind.TRUNCATED: "a mistake in what was cut cannot be found, and a later step may take the blame",
    GapKind.INCOMPLETE: "the faulty step may be missing, and the outcome may be wrong",
    GapKind.UNNAMED_AGENTS: "the step can be found, but `who` may merge or misname agents",
    GapKind.LEFT_OUT: "a mistake in what was left out cannot be found",
    GapKind.REFUSED: "a mistake in the refused spans cannot be found, and the outcome may be wrong",
    GapKind.SPLIT: "a mistake in the missing part cannot be found, and a later step may take the blame",
}


class Level(StrEnum):
    OK = "ok"
    NOTE = "note"
    """It works, and could do more."""
    PROBLEM = "problem"


@dataclass(frozen=True, slots=True)
class Check:
    name: str
    status: Level
    text: str
    cost: str | None = None
    fix: str | None = None


def check_setup(db: str, judge: JudgeSettings | None) -> list[Check]:
    return [_collector(), _database(db), *_frameworks(), *_environment(), _judge(judge)]


def check_run(run: Run) -> list[Check]:
    spans = f"{run.span_count} spans in {len(run.trace_ids) or 1} trace{'s' * (len(run.trace_ids) > 1)}"
    agents = ", ".join(run.agents) or "no agent"
    summary = f"{run.trace_id}: {len(run.steps)} steps by {agents}, from {spans}; outcome {run.outcome}"
    gaps = [Check(gap.kind, Level.PROBLEM, gap.text, _COSTS[gap.kind], gap.fix or None) for gap in run.gaps]
    return [Check("run", Level.OK, summary), *gaps]


def check_stored(store: Store, reference: str) -> list[Check]:
    trace_id = store.resolve(reference)
    try:
        return check_run(store.run(trace_id))
    except NotFound:
        from failtrace_collector.assembly import assemble

        # It may only be waiting to settle.
        batch = store.batch(trace_id)
        return check_runs(assemble(batch), len(batch.spans))


def check_runs(runs: list[Run], spans: int) -> list[Check]:
    nothing = Check(
        "no_agent_work",
        Level.PROBLEM,
        f"none of the {spans} spans is a model call, a tool call or an agent's turn",
        "there is no run to attribute",
        "start the program with `failtrace run`, or use an instrumentor that follows the GenAI, "
        "OpenInference, OpenLLMetry, Langfuse or LangSmith conventions",
    )
    return [check for run in runs for check in check_run(run)] or [nothing]


def _collector() -> Check:
    """An export of no spans takes the very path that a traced program would, token included."""
    from failtrace_instrumentation.export.transport import transport_from

    transport = transport_from(os.environ)
    address = _without_secrets(transport.url)
    cost = "spans from failtrace.instrument() are lost; `failtrace run` collects by itself"
    try:
        transport.send(b"")
    except (OSError, ValueError, FailtraceError) as error:
        if isinstance(error, FailtraceError):
            text, fix = (
                f"{address} refuses spans: {error}",
                "check FAILTRACE_ENDPOINT and FAILTRACE_INGEST_TOKEN",
            )
        else:
            text = f"nothing answers at {address}"
            fix = "start `failtrace serve`, or set FAILTRACE_ENDPOINT to your collector's URL"
        return Check("collector", Level.PROBLEM, text, cost, fix)
    return Check("collector", Level.OK, f"{address} accepts spans")


def _database(db: str) -> Check:
    from failtrace_collector.client.connect import connect
    from failtrace_collector.client.location import database_file

    try:
        if (path := database_file(db)) and not path.exists():
            return Check("database", Level.OK, f"{path} is made when the first trace arrives")
        with connect(db) as store:
            stats = store.stats()
    except FailtraceError as error:
        fix = "correct --db or FAILTRACE_DB"
        return Check("database", Level.PROBLEM, str(error), "no run can be stored or read", fix)
    text = f"{_without_secrets(db)} holds {stats.runs} runs, of which {stats.failed_runs} failed"
    if stats.set_aside:
        text += f"; {stats.set_aside} traces could not be read"
        return Check(
            "database", Level.PROBLEM, text, "they get no verdict", "`failtrace db status` gives each reason"
        )
    if stats.refused_traces:
        text += f"; {stats.refused_traces} traces passed the size limit and lost spans"
        fix = "`failtrace doctor TRACE_ID` says which limit"
        return Check("database", Level.PROBLEM, text, _COSTS[GapKind.REFUSED], fix)
    return Check("database", Level.OK, text)


def _frameworks() -> Iterator[Check]:
    found = {name: version for name in _FRAMEWORKS if (version := _version(name))}
    for name, version in found.items():
        oldest = _FRAMEWORKS[name]
        if tuple(int(part) for part in version.split(".")[:2] if part.isdecimal()) < oldest:
            needed = ".".join(map(str, oldest))
            text = f"{name} {version} is older than {needed}"
            yield Check(
                "frameworks", Level.PROBLEM, text, "its runs may lack steps", f"upgrade to {name}>={needed}"
            )
    listed = ", ".join(f"{name} {version}" for name, version in found.items())
    yield Check("frameworks", Level.OK, f"traced by failtrace: {listed or 'only decorated functions'}")
    if others := [name for name in _SELF_TRACING if _version(name)]:
        yield Check(
            "frameworks",
            Level.NOTE,
            f"read from their own instrumentors: {', '.join(others)}",
            "without those, their agents have no names and their tools no spans",
            "switch on their OpenTelemetry tracing, and export it to the collector",
        )


def _environment() -> Iterator[Check]:
    def setting(name: str) -> str:
        return os.environ.get(name, "").strip().lower()

    if setting("OTEL_SDK_DISABLED") == "true":
        text = "OTEL_SDK_DISABLED is true"
        yield Check("environment", Level.PROBLEM, text, "nothing is traced", "unset OTEL_SDK_DISABLED")
    if (sampler := setting("OTEL_TRACES_SAMPLER")) and not sampler.endswith("always_on"):
        text = f"OTEL_TRACES_SAMPLER is {sampler}"
        yield Check("environment", Level.NOTE, text, "runs that are not sampled get no verdict", "unset it")
    if setting("FAILTRACE_CONTENT") == "none":
        text, cost = "FAILTRACE_CONTENT is none", _COSTS[GapKind.NO_CONTENT]
        yield Check("environment", Level.NOTE, text, cost, "unset FAILTRACE_CONTENT")
    for name in ("OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT"):
        if limit := setting(name):
            text = f"{name} cuts content at {limit} characters"
            yield Check("environment", Level.PROBLEM, text, _COSTS[GapKind.TRUNCATED], f"unset {name}")


def _judge(settings: JudgeSettings | None) -> Check:
    if settings is None:
        return Check(
            "judge",
            Level.NOTE,
            "no judge is named, so no trace text leaves this machine",
            "most verdicts on real runs are only leads",
            "name one with --model, which may be `traced`, or with --judge-command",
        )
    try:
        text = Judge(settings).probe()
    except FailtraceError as error:
        fix = "correct --model, --judge-url, --api-key or --judge-command"
        return Check("judge", Level.PROBLEM, str(error), "no method that needs a judge can run", fix)
    return Check("judge", Level.OK, text)


def _version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _without_secrets(location: str) -> str:
    if "://" not in location:
        return location
    parts = urlsplit(location)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
