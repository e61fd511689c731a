"""How much is stored, and how much is waiting."""

from failtrace.core.store import Stats
from failtrace_collector.store import pending
from failtrace_collector.store.engine import Engine, Session
from failtrace_collector.store.spans import stored_bytes


def gather(engine: Engine) -> Stats:
    disk_bytes = engine.disk_bytes()

    def count(session: Session) -> Stats:
        ((spans, traces, set_aside),) = session.execute(
            "SELECT coalesce(sum(spans), 0), count(*), count(error) FROM traces"
        )
        ((runs, failed, verdicts),) = session.execute(
            "SELECT count(*), count(*) FILTER (WHERE outcome = 'failed' AND replay_of IS NULL), "
            "count(status) FROM runs"
        )
        unsettled = pending.count(session)
        ((jobs, oldest),) = session.execute("SELECT count(*), min(queued_at) FROM jobs")
        waited = max(0.0, session.now() - oldest) if jobs else 0.0
        return Stats(
            int(spans),
            traces,
            runs,
            failed,
            verdicts,
            unsettled,
            jobs,
            waited,
            set_aside,
            stored_bytes(session),
            disk_bytes,
            session.execute("SELECT count(*) FROM refusals")[0][0],
        )

    return engine.snapshot(count)
