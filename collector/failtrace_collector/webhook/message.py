"""One JSON document for any receiver: Slack shows its `text`, and a program reads its `patterns`."""

import html
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from failtrace.core.records import to_json
from failtrace.core.text import one_line, printable
from failtrace.core.verdict import Certainty
from failtrace_collector.store.announcements import NewPattern

_MAX_IN_TEXT, _MAX_IN_LIST = 5, 100
_CERTAINTY: dict[str, str] = {Certainty.LEAD: " (only a lead)", Certainty.PROVEN: " (proven by replay)"}
# Chat tools make a link of an address and a mention of a name, even in code, unless it is broken up.
_LINK_OR_MENTION = re.compile(r"(?<=@)|(?<=:)(?=\S)|(?<=\w\.)(?=[^\W\d])")


def message(patterns: Sequence[NewPattern], page_url: str) -> dict[str, Any]:
    def link(item: NewPattern) -> str:
        return f"{page_url}/runs/{item.trace_id}"

    overview = f"{page_url}/overview"
    what = "a new pattern" if len(patterns) == 1 else f"{len(patterns)} new patterns"
    lines = [f"failtrace found {what} of failure."]
    for item in patterns[:_MAX_IN_TEXT]:
        tool = f" with {_escaped(item.tool, 60)}" if item.tool else ""
        origin = f"{item.service} {item.version}".strip()
        lines += [
            f"\n{_escaped(item.who, 60)}{tool}: {(item.category or 'other').replace('_', ' ')}"
            + _CERTAINTY.get(item.certainty or "", "")
            + (f", in {_escaped(origin, 80)}" if origin else ""),
            _escaped(item.why or "no reason given", 300),
            f"<{link(item)}|Open the run>",
        ]
    more = (
        f"{len(patterns) - _MAX_IN_TEXT} more are in the overview"
        if len(patterns) > _MAX_IN_TEXT
        else "All patterns"
    )
    return {
        "text": "\n".join([*lines, f"\n<{overview}|{more}>"]),
        "unfurl_links": False,
        "event": "new_patterns",
        "count": len(patterns),
        "url": overview,
        "patterns": [
            to_json(replace(item, why=one_line(item.why or "", 600))) | {"url": link(item)}
            for item in patterns[:_MAX_IN_LIST]
        ],
    }


def _escaped(text: str, limit: int) -> str:
    line = printable(one_line(text, limit)).replace("`", "'")
    broken_up = _LINK_OR_MENTION.sub("\u200b", line)
    return f"`{html.escape(broken_up, quote=False)}`"
