"""What a run's traces lack, each with the fix for the stack that wrote them."""

from collections.abc import Iterator, Sequence

from failtrace.core.run import Gap, GapKind, StepKind
from failtrace.core.text import one_line
from failtrace_collector.assembly.trace import Trace
from failtrace_collector.assembly.transcript import Transcript
from failtrace_collector.dialects import autogen
from failtrace_collector.dialects.base import Role, SpanReader
from failtrace_collector.dialects.openllmetry import OpenLLMetry
from failtrace_collector.dialects.values import is_withheld, text_of

LEFT_OUT = "failtrace.left_out"
"""From a file reader: what the file held that is in no span."""

_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
# By a part of the instrumentation scope's name; the first that matches holds.
_CONTENT_FIXES = {
    "failtrace": "unset FAILTRACE_CONTENT, or set it to compact",
    "openai_agents": "pass RunConfig(trace_include_sensitive_data=True), and unset the OPENINFERENCE_HIDE_* "
    "variables",
    "openinference": "unset the OPENINFERENCE_HIDE_* variables, and the hide_* options of TraceConfig",
    "openai_v2": f"set {_CAPTURE}=true and export logs to /v1/logs too; or set {_CAPTURE}=span_only "
    "with OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental",
    "instrumentation.genai": f"set {_CAPTURE}=span_only",
    **dict.fromkeys(("instrumentation.langchain", "traceloop"), "set TRACELOOP_TRACE_CONTENT=true"),
    "instrumentation.ag2": "pass capture_messages=True to instrument_llm_wrapper() in classic AutoGen, or "
    "capture_content=True to TelemetryMiddleware in ag2",
    "gcp.vertex.agent": f"set {_CAPTURE}=SPAN_ONLY and "
    "OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental",
    "langsmith": "unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS",
    "langfuse": "unset LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED, and pass no mask that drops content",
    "instrumentation.crewai": "set TRACELOOP_TRACE_CONTENT=true",
    "pydantic-ai": "use InstrumentationSettings(include_content=True)",
    "strands": "remove gen_ai_unredacted_attributes from OTEL_SEMCONV_STABILITY_OPT_IN",
    "autogen": "pass your tracer_provider to the runtime and run the agents in a team, or call "
    "failtrace.instrument()",
}
_NAME_FIXES = {
    "langchain": "pass name= to create_agent(), or run each agent as a named node of a graph",
    "": 'put each agent\'s work in @failtrace.agent("name"), or in a span with gen_ai.agent.name',
}
_FLUSH = "call force_flush() on the TracerProvider before the process exits; late spans are still added"


def find_gaps(
    traces: Sequence[Trace], nodes: Sequence[SpanReader], transcript: Transcript
) -> tuple[Gap, ...]:
    return (
        *_content(nodes, transcript),
        *_cuts(nodes, transcript),
        *_holes(traces, nodes),
        *_names(nodes, transcript),
    )


def _content(nodes: Sequence[SpanReader], transcript: Transcript) -> Iterator[Gap]:
    spoken = [step for step in transcript.steps if step.kind is not StepKind.TASK and not step.error]
    silent = [
        node for node in transcript.silent_calls if not node.span.dropped_attributes and not node.damaged
    ]
    is_blank = bool(spoken) and all(step.content in ("", f"{step.tool}()") for step in spoken)
    # Beside a task that can be read, calls with no arguments and one empty reply may be real.
    has_task = transcript.steps[0].kind is StepKind.TASK
    is_mute = is_blank and (not has_task or sum(not step.content for step in spoken) > 1)
    if is_mute or any(map(_is_hidden, silent)):
        lacking = silent or [node for node in nodes if node.role in (Role.TURN, Role.TOOL)]
        scope = lacking[0].span.origin.scope if lacking else ""
        if lacking and isinstance(lacking[0], OpenLLMetry):
            scope = "traceloop"  # It has an instrumentor, and so a scope, for each library.
        default = f"switch on content capture in the instrumentor, usually with {_CAPTURE}=true"
        if scope in ("ai", "gen_ai"):  # The Vercel AI SDK's two integrations.
            default = "leave recordInputs and recordOutputs on in the call's telemetry settings"
        text = (
            "the trace holds no message content" if is_mute else f"{len(silent)} model calls have no content"
        )
        yield Gap(GapKind.NO_CONTENT, text, _fix(_CONTENT_FIXES, scope) or default)


def _is_hidden(call: SpanReader) -> bool:
    return any(map(is_withheld, call.attributes.values())) or not any(said.text for said in call.inputs())


def _cuts(nodes: Sequence[SpanReader], transcript: Transcript) -> Iterator[Gap]:
    if dropped := sum(node.span.dropped_attributes + node.span.dropped_events for node in nodes):
        yield Gap(
            GapKind.TRUNCATED,
            f"the history is partial: the sender dropped {dropped} attributes or events at its limit",
            "set OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT=10000 and OTEL_SPAN_EVENT_COUNT_LIMIT=10000",
        )
    if cut := sum(node.damaged for node in nodes):
        yield Gap(
            GapKind.TRUNCATED,
            f"the history is partial: content was cut short in {cut} of {len(nodes)} spans",
            "unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT; in Tempo, "
            "raise max_attribute_bytes",
        )
    for node in nodes:
        if LEFT_OUT in node.attributes:
            yield Gap(GapKind.LEFT_OUT, one_line(text_of(node.attributes[LEFT_OUT]), 500))
    if transcript.lineage.lost_bases:
        text = "the history is partial: a model's input builds on a span that is missing"
        yield Gap(GapKind.INCOMPLETE, text, "send every span of a trace, or set FAILTRACE_CONTENT=full")


def _holes(traces: Sequence[Trace], nodes: Sequence[SpanReader]) -> Iterator[Gap]:
    runtime = [node.span for node in nodes if isinstance(node, autogen.Delivery)]
    started = any(map(autogen.starts_team, runtime))
    if any(trace.is_headless for trace in traces):
        yield Gap(GapKind.INCOMPLETE, "the trace is incomplete: its top span never arrived", _FLUSH)
    elif orphans := sum(len(trace.orphans) for trace in traces):
        yield Gap(GapKind.INCOMPLETE, f"the trace is incomplete: {orphans} spans lack their parent", _FLUSH)
    elif started and not any(map(autogen.ends_team, runtime)):
        yield Gap(GapKind.INCOMPLETE, "the trace is incomplete: the team's run has no end", _FLUSH)

    if traces[0].resumption is not None:
        yield Gap(
            GapKind.SPLIT,
            "the history is partial: the run resumes a pause, and the trace before it is missing",
            "send both traces to one collector, with the same thread_id and service.name",
        )
    elif not started and any(map(autogen.team_of, runtime)):
        yield Gap(
            GapKind.SPLIT,
            "the history is partial: the team's run is split over many traces, and its first is missing",
            "open one span around team.run(), so that the run is a single trace",
        )


def _names(nodes: Sequence[SpanReader], transcript: Transcript) -> Iterator[Gap]:
    if transcript.unnamed:
        scope = next(node.span.origin.scope for node in nodes if node.role is Role.MODEL)
        names = one_line(", ".join(transcript.unnamed), 120)
        text = f"the trace does not name its agents, so they go by a span's name or their prompt's: {names}"
        yield Gap(GapKind.UNNAMED_AGENTS, text, _fix(_NAME_FIXES, scope))


def _fix(fixes: dict[str, str], scope: str) -> str:
    return next((fix for part, fix in fixes.items() if part in scope), "")
