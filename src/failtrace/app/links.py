"""Where a browser finds the guilty span."""

from failtrace.core.run import Run
from failtrace.core.store import Store
from failtrace.core.verdict import Verdict
from failtrace_collector.client.location import database_file, is_collector, without_secrets
from failtrace_collector.client.owner import owner_of


def link_to_span(viewer: str, trace_id: str, span_id: str | None) -> str | None:
    """`viewer` is the address of Jaeger's page, or a template with `{trace_id}` and `{span_id}`."""
    if span_id is None:
        return None
    if "{trace_id}" not in viewer:
        viewer = viewer.rstrip("/").removesuffix("/search") + "/trace/{trace_id}?uiFind={span_id}"
    return viewer.replace("{trace_id}", trace_id).replace("{span_id}", span_id)


def link_to_stored(viewer: str | None, db: str, store: Store, run: Run, verdict: Verdict) -> str | None:
    """With no viewer, the step on our own page, if a collector is serving it."""
    if viewer:
        spans = store.batch(run.trace_id).spans if len(run.trace_ids) > 1 else []
        holder = next((span.trace_id for span in spans if span.span_id == verdict.span_id), run.trace_id)
        return link_to_span(viewer, holder, verdict.span_id)
    owner = owner_of(file) if (file := database_file(db)) else None
    page = owner.url if owner else without_secrets(db) if is_collector(db) else None
    if page is None or verdict.when is None:
        return None
    return f"{page.rstrip('/')}/runs/{run.trace_id}?step={verdict.when}"
