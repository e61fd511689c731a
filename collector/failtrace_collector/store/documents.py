"""Dataclasses as the bytes of a `document` column."""

import json
from typing import Any

from failtrace.core.records import from_json, to_json
from failtrace_collector.store.engine import T


def dump(value: Any) -> bytes:
    return json.dumps(to_json(value), separators=(",", ":")).encode()


def parse(kind: type[T], document: bytes) -> T:
    return from_json(kind, json.loads(document))
