"""Serves the page and its data."""

from collections.abc import Callable, Sequence
from importlib.resources import files

from failtrace.core.errors import NotFound
from failtrace.core.store import Store
from failtrace.core.verdict import Category
from failtrace.report.html_file import STYLES
from failtrace_collector.page.views import PathFinder, overview_view, run_view, step_view
from failtrace_collector.server.routing import Request, Response, Router

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
# Trusted Types make the browser refuse to turn any string into markup, whatever our scripts do.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)


def add_page_routes(
    router: Router,
    store: Store,
    *,
    services: Callable[[], Sequence[str]],
    methods: Sequence[str],
    find_path: PathFinder,
) -> None:
    """`methods` are those that this collector can run again on request."""

    def choices(_: Request) -> Response:
        return Response.json({"services": list(services()), "methods": methods, "categories": list(Category)})

    def run(request: Request) -> Response:
        return Response.json(run_view(store, request.parameters["run"], find_path))

    def step(request: Request) -> Response:
        return Response.json(step_view(store, request.parameters["run"], request.parameters["step"]))

    def overview(request: Request) -> Response:
        return Response.json(overview_view(store, {name: given[0] for name, given in request.query.items()}))

    for path in ("/", "/runs/{run}", "/overview"):
        router.add("GET", path, lambda _: _static("index.html"))
    router.add("GET", "/static/{name}", lambda request: _static(request.parameters["name"]))
    router.add("GET", "/page/choices", choices)
    router.add("GET", "/page/overview", overview)
    router.add("GET", "/page/runs/{run}", run)
    router.add("GET", "/page/runs/{run}/steps/{step}", step)


def _static(name: str) -> Response:
    # Looked up among the folder's entries, so that a name is never used as a path.
    for entry in (*(files(__package__) / "static").iterdir(), *STYLES.iterdir()):
        if entry.name == name:
            content_type = f"{_TYPES[name.rpartition('.')[2]]}; charset=utf-8"
            return Response(entry.read_bytes(), content_type, headers={"Content-Security-Policy": _POLICY})
    raise NotFound("the page has no such file")
