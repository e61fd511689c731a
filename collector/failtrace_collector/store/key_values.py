"""Key-value tables: cached judge replies, the tokens spent each day, and trained models."""

from dataclasses import dataclass

from failtrace.core.text import well_formed
from failtrace_collector.store.engine import Session, storable


@dataclass(frozen=True, slots=True)
class KeyValueTable:
    table: str
    key: str

    def get(self, session: Session, key: str) -> str | None:
        rows = session.execute(f"SELECT document FROM {self.table} WHERE {self.key} = ?", storable(key))
        return rows[0][0].decode() if rows else None

    def put(self, session: Session, key: str, text: str) -> None:
        row = (storable(key), session.now(), well_formed(text).encode())
        session.upsert(self.table, (self.key, "created_at", "document"), [row])


REPLIES = KeyValueTable("replies", "key")
MODELS = KeyValueTable("models", "service")
RISK_MODELS = KeyValueTable("risk_models", "service")


def spend(session: Session, day: str, tokens: int) -> int:
    day = storable(day)
    session.execute(
        "INSERT INTO spending VALUES (?, ?) "
        "ON CONFLICT (day) DO UPDATE SET tokens = spending.tokens + excluded.tokens",
        day,
        tokens,
    )
    return int(session.execute("SELECT tokens FROM spending WHERE day = ?", day)[0][0])
