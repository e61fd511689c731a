"""One JSON document for any receiver: Slack shows its `text`, and a program reads its `patterns`."""

import html
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from failtrace.core.records import to_json
from failtrace.core.text import one_line, printable
from failtrace_collector.store.announcements import News

_IN_TEXT, _IN_LIST = 5, 100
# Chat tools make a link of an address and a mention of a name, even in code, unless it is broken up.
_LIVE = re.compile(r"(?<=@)|(?<=:)(?=\S)|(?<=\w\.)(?=[^\W\d])")


def message(news: Sequence[News], page_url: str) -> dict[str, Any]:
    def link(item: News) -> str:
        return f"{page_url}/runs/{item.trace_id}"

    overview = f"{page_url}/overview"
    what = "a new pattern" if len(news) == 1 else f"{len(news)} new patterns"
    lines = [f"failtrace found {what} of failure."]
    for item in news[:_IN_TEXT]:
        tool = f" with {_inert(item.tool, 60)}" if item.tool else ""
        origin = f"{item.service} {item.version}".strip()
        lines += [
            f"\n{_inert(item.who, 60)}{tool}: {(item.category or 'other').replace('_', ' ')}"
            + (f", in {_inert(origin, 80)}" if origin else ""),
            _inert(item.why or "no reason given", 300),
            f"<{link(item)}|Open the run>",
        ]
    more = f"{len(news) - _IN_TEXT} more are in the overview" if len(news) > _IN_TEXT else "All patterns"
    return {
        "text": "\n".join([*lines, f"\n<{overview}|{more}>"]),
        "unfurl_links": False,
        "event": "new_patterns",
        "count": len(news),
        "url": overview,
        "patterns": [
            to_json(replace(item, why=one_line(item.why or "", 600))) | {"url": link(item)}
            for item in news[:_IN_LIST]
        ],
    }


def _inert(text: str, limit: int) -> str:
    line = printable(one_line(text, limit)).replace("`", "'")
    broken_up = _LIVE.sub("\u200b", line)
    return f"`{html.escape(broken_up, quote=False)}`"
