"""Per-case results in a JSON Lines file, written as they come so that a stopped benchmark can resume."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from failtrace.core.records import from_json, to_json
from failtrace_attributor.scoring.results import Result


@dataclass(frozen=True, slots=True)
class Entry:
    """Which method was tried on which case, and under what conditions."""

    set: str
    case: str
    method: str
    expected_answer: str
    judge: str | None = None
    """The model, server and limits, when a judge took part."""


class Journal:
    """With no path, it keeps results in memory only."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._results: dict[Entry, Result] = {}
        if path and path.exists():
            for line in path.read_bytes().splitlines():
                with suppress(ValueError):  # The last line of a killed process may be half written.
                    row = json.loads(line)
                    self._results[from_json(Entry, row)] = from_json(Result, row)
        self.compact()

    def get(self, entry: Entry) -> Result | None:
        return self._results.get(entry)

    def add(self, entry: Entry, result: Result) -> None:
        with self._lock:
            self._results[entry] = result
            if self._path:
                with self._path.open("a", encoding="utf-8") as file:
                    file.write(_line(entry, result))

    def compact(self) -> None:
        """Leave one line for each entry."""
        if self._path:
            draft = self._path.with_suffix(".tmp")
            with self._lock:
                draft.write_text("".join(_line(*item) for item in self._results.items()), encoding="utf-8")
                draft.replace(self._path)


def _line(entry: Entry, result: Result) -> str:
    marks = {"agent_right": result.agent_right, "step_right": result.step_right}
    return json.dumps({**to_json(entry), **marks, **to_json(result)}) + "\n"
