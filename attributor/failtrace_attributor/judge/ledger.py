"""The reply cache and the day's budget, kept in a store or, without one, in memory."""

import hashlib
import json
import threading
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime

from failtrace.core.errors import TryLater
from failtrace.core.records import from_json, to_json
from failtrace.core.store import Ledger
from failtrace_attributor.judge.exchange import Prompt, Reply

# Looking again costs no call, and tokens that were only reserved come back well before midnight.
_BUDGET_RECHECK = 30.0
_REPLIES_IN_MEMORY = 10_000


class MemoryLedger:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._replies: dict[str, str] = {}
        self._spent: Counter[str] = Counter()

    def cached_reply(self, key: str) -> str | None:
        return self._replies.get(key)

    def cache_reply(self, key: str, reply: str) -> None:
        with self._lock:
            self._replies[key] = reply
            if len(self._replies) > _REPLIES_IN_MEMORY:
                del self._replies[next(iter(self._replies))]

    def spend(self, day: str, tokens: int) -> int:
        with self._lock:
            self._spent[day] += tokens
            return self._spent[day]


class ReplyCache:
    def __init__(self, ledger: Ledger, server: str, model: str) -> None:
        self._ledger = ledger
        self._judge = (server, model)

    def get(self, prompt: Prompt) -> Reply | None:
        stored = self._ledger.cached_reply(self._key(prompt))
        return None if stored is None else from_json(Reply, json.loads(stored))

    def put(self, prompt: Prompt, reply: Reply) -> None:
        self._ledger.cache_reply(self._key(prompt), json.dumps(to_json(reply)))

    def _key(self, prompt: Prompt) -> str:
        return hashlib.sha256(json.dumps([*self._judge, prompt.text, prompt.schema]).encode()).hexdigest()


def within_budget(ledger: Ledger, budget: int | None, most: int, call: Callable[[], Reply]) -> Reply:
    """Reserve the most that the call can cost before making it, so that parallel calls cannot overspend."""
    day, cost, reserved = datetime.now(UTC).date().isoformat(), 0, 0 if budget is None else most
    total = ledger.spend(day, reserved) if reserved else 0
    try:
        if budget is not None and total > budget:
            raise TryLater(
                f"today's budget of {budget:,} tokens has no room for the next call to the judge; "
                "wait for midnight UTC or raise --day-budget",
                _BUDGET_RECHECK,
            )
        reply = call()
        cost = reply.usage.input_tokens + reply.usage.output_tokens
        return reply
    finally:
        if cost != reserved:  # Also with no budget, for /metrics.
            ledger.spend(day, cost - reserved)
