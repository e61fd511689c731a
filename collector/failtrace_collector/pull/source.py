"""What every server that traces are pulled from can do."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

from urllib3.util import make_headers

from failtrace.core.errors import FailtraceError, NotFound
from failtrace.core.span import Batch, Span
from failtrace.core.verdict import Verdict
from failtrace_collector.files.json_values import Json
from failtrace_collector.pull.api import Api


class Source(ABC):
    page: str | None = None
    """Once a trace is read: the address of a page that shows it, if that is known."""

    def __init__(self, api: Api, project: str | None) -> None:
        self.api, self.project = api, project

    @abstractmethod
    def trace(self, trace_id: str) -> Batch: ...

    @abstractmethod
    def recent_ids(self) -> Iterator[str]:
        """Newest first. Each page is fetched only when it is needed."""


class Platform(Source):
    """A source that also keeps scores."""

    name: ClassVar[str]
    domains: ClassVar[tuple[str, ...]] = ()
    address_variables: ClassVar[tuple[str, ...]]
    own_routes: ClassVar[tuple[str, ...]]
    """Routes that only this platform has, by which it is known before any key is sent."""
    key_variables: ClassVar[str]

    def __init__(self, api: Api, project: str | None) -> None:
        super().__init__(api, project)
        api.login_hint = f"set {self.key_variables}"
        keys = {name: value for name, value in self.key_headers().items() if value}
        if api.has_password:
            keys.pop("Authorization", None)
        api.headers = keys | api.headers

    @abstractmethod
    def key_headers(self) -> dict[str, str]:
        """From the variables that the platform's own SDK reads."""

    @abstractmethod
    def write_back(self, trace_id: str, guilty: Span, verdict: Verdict) -> None:
        """Stores the verdict as a score on the guilty span, in place of an earlier one."""

    def no_trace(self, trace_id: str) -> NotFound:
        return NotFound(f"{self.name} at {self.api.name} has no trace {trace_id}")

    def no_project(self, project: str) -> NotFound:
        return NotFound(f"{self.name} at {self.api.name} has no project {project!r}; name one with --project")


def variable(*names: str) -> str:
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")


def basic_login(user: str, password: str) -> str:
    return make_headers(basic_auth=f"{user}:{password}")["authorization"] if user and password else ""


def bearer(token: str) -> str:
    return f"Bearer {token}" if token else ""


def pages(fetch: Callable[[Any], tuple[list[Json], Any]]) -> Iterator[Json]:
    """`fetch` takes a cursor, at first None, and returns a page's items and the next cursor."""
    cursor, seen = None, []
    while True:
        items, cursor = fetch(cursor)
        yield from items
        if not cursor:
            return
        if cursor in seen:
            raise FailtraceError("the server keeps answering with the same page")
        seen.append(cursor)


def comment_on(verdict: Verdict) -> str:
    return f"{verdict.who}, step {verdict.when} ({verdict.certainty}): {verdict.why}"


def details_of(verdict: Verdict) -> dict[str, str]:
    details = {"agent": verdict.who, "step": verdict.when, "category": verdict.category}
    details |= {"certainty": verdict.certainty, "method": verdict.method}
    return {"confidence": str(verdict.confidence)} | {key: str(value) for key, value in details.items()}
