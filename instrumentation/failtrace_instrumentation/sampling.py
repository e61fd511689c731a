"""Which runs are sent, by OTEL_TRACES_SAMPLER and OTEL_TRACES_SAMPLER_ARG.

The test on a trace id is the SDK's, so the program's own provider and other services decide alike.
"""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from opentelemetry.trace import SpanContext

from failtrace_instrumentation.guard import warn_once

_IDS = 2**64
_PARENT_BASED = "parentbased_"
_FIXED_RATIOS = {"always_on": 1.0, "always_off": 0.0}


@dataclass(frozen=True, slots=True)
class Sampler:
    bound: int
    """A trace is kept if the low 64 bits of its id are less."""
    parent_based: bool

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> Self | None:
        """None keeps every run, even under a caller that did not sample its own trace."""
        name = env.get("OTEL_TRACES_SAMPLER", "").strip().lower()
        kind = name.removeprefix(_PARENT_BASED)
        ratio = _ratio(env) if kind == "traceidratio" else _FIXED_RATIOS.get(kind)
        if ratio is not None:
            return cls(round(ratio * _IDS), parent_based=kind != name)
        if name:
            warn_once("sampler", f"OTEL_TRACES_SAMPLER={name!r} is not supported, so every run is sent")
        return None

    def keeps(self, trace_id: str, parent: SpanContext) -> bool:
        if self.parent_based and parent.is_valid:
            return parent.trace_flags.sampled
        return int(trace_id[16:], 16) < self.bound

    def keeps_conversation(self, conversation: str) -> bool:
        digest = hashlib.blake2b(conversation.encode(errors="replace"), digest_size=8).digest()
        return int.from_bytes(digest) < self.bound

    def trace_id(self, kept: bool) -> str:
        """A random id that is kept, or not, for a trace that must go the way of an earlier one."""
        low, high = (0, self.bound) if kept else (self.bound, _IDS)
        number = low + int.from_bytes(os.urandom(16)) % (high - low) if low < high else 0
        return f"{os.urandom(8).hex()}{number:016x}"


def _ratio(env: Mapping[str, str]) -> float:
    text = env.get("OTEL_TRACES_SAMPLER_ARG", "").strip() or "1"
    try:
        if 0 <= (ratio := float(text)) <= 1:
            return ratio
    except ValueError:
        pass
    warn_once("ratio", f"OTEL_TRACES_SAMPLER_ARG={text!r} is not a number from 0 to 1, so 1 is used")
    return 1.0
