"""Serves the page and its data. The page changes things only through the HTTP API, as scripts do."""

from collections.abc import Callable, Sequence
from importlib.resources import files

from starlette.requests import Request
from starlette.responses import Response

from failtrace.core.errors import NotFound
from failtrace.core.run import Run
from failtrace.core.store import Store
from failtrace.core.verdict import Category
from failtrace.report.html_file import STYLES
from failtrace_collector.page.diff import diff_runs
from failtrace_collector.page.run_views import run_view, search_steps, step_details, step_numbered, step_texts
from failtrace_collector.page.views import list_view, overview_view
from failtrace_collector.server.routes import Route, get, json_response

_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
# Trusted Types make the browser refuse to turn any string into markup, whatever our scripts do.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)


def page_routes(
    store: Store,
    *,
    services: Callable[[], Sequence[str]],
    methods: Sequence[str],
    find_path: Callable[[Run, int], Sequence[int]],
    needs_token: bool,
) -> list[Route]:
    """`methods` are those that this collector can run on request.

    `find_path` gives the steps through which a step's output reached the failure.
    """

    def data(path: str, view: Callable[[Request], object]) -> Route:
        return get(f"/page{path}", lambda request: json_response(view(request)))

    def run_in(request: Request, name: str = "run") -> Run:
        return store.run(store.resolve(request.path_params[name]))

    def choices(_: Request) -> object:
        return {
            "services": services(),
            "methods": methods,
            "categories": list(Category),
            "token": needs_token,
        }

    def runs(request: Request) -> object:
        return list_view(store, request.query_params, request.query_params.getlist("where"))

    def run(request: Request) -> object:
        return run_view(store, request.path_params["run"], request.query_params.get("known"))

    def texts(request: Request) -> object:
        return step_texts(run_in(request), request.query_params.getlist("step"))

    def search(request: Request) -> object:
        return search_steps(run_in(request), request.query_params.get("text", ""))

    def details(request: Request) -> object:
        return step_details(store, run_in(request), request.path_params["step"])

    def path(request: Request) -> object:
        run = run_in(request)
        return list(find_path(run, step_numbered(run, request.path_params["step"]).index))

    return [
        *(
            get(view, lambda _: _static("index.html"))
            for view in ("/", "/runs/{run}", "/review", "/overview")
        ),
        get("/static/{name}", lambda request: _static(request.path_params["name"])),
        data("/choices", choices),
        data("/overview", lambda request: overview_view(store, request.query_params)),
        data("/runs", runs),
        data("/runs/{run}", run),
        data("/runs/{run}/texts", texts),
        data("/runs/{run}/search", search),
        data("/runs/{run}/steps/{step}", details),
        data("/runs/{run}/path/{step}", path),
        data(
            "/runs/{run}/diff/{replay}", lambda request: diff_runs(run_in(request), run_in(request, "replay"))
        ),
    ]


def _static(name: str) -> Response:
    # Looked up among the folders' entries, so that a name is never used as a path.
    for entry in (*(files(__package__) / "static").iterdir(), *STYLES.iterdir()):
        if entry.name == name:
            media_type = f"{_TYPES[name.rpartition('.')[2]]}; charset=utf-8"
            return Response(
                entry.read_bytes(), media_type=media_type, headers={"Content-Security-Policy": _POLICY}
            )
    raise NotFound("the page has no such file")
