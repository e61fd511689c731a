"""Reads traces from a server that the user names: Jaeger, Tempo, Langfuse, LangSmith, Phoenix or MLflow."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from failtrace.core.errors import BadInput
from failtrace_collector.http_client import is_web_address
from failtrace_collector.pull.api import Api
from failtrace_collector.pull.jaeger_tempo import JaegerOrTempo
from failtrace_collector.pull.langfuse import Langfuse
from failtrace_collector.pull.langsmith import LangSmith
from failtrace_collector.pull.mlflow import MLflow
from failtrace_collector.pull.phoenix import Phoenix
from failtrace_collector.pull.source import Platform, Source, variable

__all__ = ["Platform", "Source", "open_source"]

_PLATFORMS: tuple[type[Platform], ...] = (Langfuse, Phoenix, MLflow, LangSmith)
_NAMED: dict[str, type[Source]] = {platform.name.lower(): platform for platform in _PLATFORMS}
_NAMED |= {"jaeger": JaegerOrTempo, "tempo": JaegerOrTempo}
# What people copy along with a server's address.
_PAGE_OR_ROUTE = re.compile(
    r"(?:/api(?:/v[12])?(?:/traces)?|/v1/traces|/search|/trace/\w+|/projects?/.*)?/*$"
)
_UNKNOWN_ROUTE = "/failtrace-no-such-route"


def open_source(url: str, headers: Mapping[str, str] | None = None, project: str | None = None) -> Source:
    """`url` may begin with the kind of server, as in `langfuse+https://`. Otherwise that is found out."""
    name, _, rest = url.partition("+")
    kind, url = (_NAMED[name], rest) if name in _NAMED else (None, url)
    if not is_web_address(url):
        raise BadInput("the address to pull from must be like http://localhost:16686")
    api = Api(_base(url), headers or {})
    return (kind or _by_address(api) or _by_routes(api) or JaegerOrTempo)(api, project)


def _base(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}{_PAGE_OR_ROUTE.sub('', parts.path, count=1)}"


def _by_address(api: Api) -> type[Platform] | None:
    host = f".{urlsplit(api.name).hostname}"
    for platform in _PLATFORMS:
        configured = variable(*platform.address_variables)
        is_configured = is_web_address(configured) and _base(configured) == api.name
        if is_configured or any(host.endswith(f".{domain}") for domain in platform.domains):
            return platform
    return None


def _by_routes(api: Api) -> type[Platform] | None:
    """A route is there if it answers otherwise than a made-up one beside it. No key is sent yet."""

    def answer(route: str) -> int | None:
        response = api.send("GET", route)
        return None if response.is_page or response.status not in (200, 401, 403) else response.status

    def exists(route: str) -> bool:
        status = answer(route)
        return status is not None and status != answer(route.rpartition("/")[0] + _UNKNOWN_ROUTE)

    return next((platform for platform in _PLATFORMS if any(map(exists, platform.own_routes))), None)
