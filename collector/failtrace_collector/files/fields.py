"""The names under which logs keep things. Case, spaces and punctuation in a name do not count."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Self

from failtrace.core.text import well_formed


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    bare = re.sub(r"(?<=\w)\s*[(\[][^()\[\]]*[)\]]\s*$", "", name[:200])  # `Time (UTC)`
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", bare).casefold()) or name.strip()


def _names(names: str) -> tuple[str, ...]:
    return tuple(map(plain, names.split()))


# Of an entry. The first name that is present wins.
AGENT = _names("agent agent_name agent_id speaker sender actor who")
NAME = _names("name author from source node")
ROLE = _names("role agent_role")
CONTENT = _names(
    "content output message text response result observation reply msg body value utterance"
    " agent_output output_text message_content parts"
)
ACTION = _names("action action_type kind type event_type event step_type message_type activity operation")
STEP = _names("step step_number step_no step_num step_nr step_index step_idx step_id")
COUNTER = _names("index idx seq sequence sequence_number turn turn_number order number no # id")
"""These number the steps only where they hold a different whole number for each."""
ID = _names("id step_id event_id message_id action_id uuid")
TIME = _names("timestamp date_time time ts created_at start_time started_at logged_at created date")
DEPENDENCIES = _names("dependencies depends_on deps dependency depends parents parent_ids parent_id parent")
ERROR = _names("error error_message exception is_error")
STATUS = _names("status success ok")
TOOL = _names("tool tool_name function_name")
ARGUMENTS = _names("arguments args tool_input tool_args action_input parameters input")
CALLS = _names("tool_calls function_call")
CALL_ID = _names("tool_call_id call_id tool_use_id")
RECIPIENT = _names("recipient to receiver to_agent target_agent")
RUN_ID = _names("run_id run trace_id session_id session conversation_id episode_id episode thread_id")

# Of a run: beside its list of entries, or repeated in each of them.
TASK = _names("question task task_context task_description goal objective")
ENTRY_TASK = (*TASK, "context")
EXPECTED = _names("ground_truth expected expected_answer correct_answer")
OUTCOME = _names("is_correct is_corrected run_outcome run_status")

# Only beside the list of entries, since in an entry they would be about that step.
ENTRIES = _names(
    "history messages steps log logs entries events trajectory conversation conversations chat_history"
    " turns runs records rows items data trace values channel_values outputs"
)
RUN_TASK = (*ENTRY_TASK, *_names("query prompt"))
RUN_OUTCOME = (*OUTCOME, *_names("outcome passed success correct"))
ANSWER = _names("final_answer answer")
INSTRUCTIONS = _names("system_prompt system_prompts instructions")

_YES = frozenset({"true", "yes", "1", "pass", "passed", "success", "succeeded", "correct"})
_NO = frozenset({"false", "no", "0", "fail", "failed", "failure", "error", "incorrect", "wrong", "timeout"})
_NOTHING = frozenset({"", "-", "null", "none", "nan", "n/a", "na", "#n/a", "\\n"})
_SCIENTIFIC = re.compile(r"\d(?:\.\d+)?e[+-]?0?\d", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"(?:step[ _-]?|[#'])?\+?(\d{1,3}(?:[, ]\d{3}){1,2}|\d{1,9})(?:[.,]0{0,2})?", re.I)


@dataclass(frozen=True, slots=True)
class Record:
    """A row or a JSON object, and where it stands in its file."""

    place: str
    values: dict[str, Any]

    @classmethod
    def of(cls, place: str, values: Mapping[Any, Any]) -> Self:
        return cls(place, {plain(str(key)): value for key, value in values.items()})

    def has(self, names: Iterable[str]) -> bool:
        return not self.values.keys().isdisjoint(names)

    def get(self, names: Iterable[str]) -> Any:
        for name in names:
            if name in self.values and not is_blank(self.values[name]):
                return self.values[name]
        return None

    def text(self, names: Iterable[str]) -> str:
        return as_text(self.get(names))

    def word(self, names: Iterable[str]) -> str:
        """For names, ids and times, where `null` or `N/A` means that there is none."""
        word = self.text(names).strip()
        return "" if word.lower() in _NOTHING else word

    @property
    def is_entry(self) -> bool:
        spoken = self.has((*AGENT, *ROLE)) and self.has((*CONTENT, *ACTION, *CALLS))
        return spoken or (self.has((*NAME, "type")) and self.has(("content", "output", "message", "text")))


def is_blank(value: object) -> bool:
    # A data frame writes a missing value as NaN.
    return (
        value is None
        or (isinstance(value, float) and math.isnan(value))
        or (type(value) is str and not value)
    )


def as_text(value: object) -> str:
    if is_blank(value):
        return ""
    if isinstance(value, dict | list | tuple | bool):
        try:
            return well_formed(json.dumps(value, ensure_ascii=False, default=str))
        except TypeError:
            pass  # Python data with keys that JSON lacks
    return well_formed(str(value))


def as_whole_number(word: str) -> int | None:
    """`3`, also as `3.0`, `3E+00`, `#3` or `step 3`."""
    if _SCIENTIFIC.fullmatch(word):
        word = str(float(word))
    match = _WHOLE_NUMBER.fullmatch(word)
    return int(re.sub("[, ]", "", match[1])) if match else None


def as_truth(word: str) -> bool | None:
    return True if word.lower() in _YES else False if word.lower() in _NO else None
