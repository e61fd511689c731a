"""A browser trades the token for a cookie that scripts cannot read and other sites cannot post with."""

import html
import re
from http import HTTPStatus
from urllib.parse import parse_qs

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from failtrace_collector.server.access import COOKIE, SESSION_SECONDS, Access, Right
from failtrace_collector.server.limits import BodyBudget
from failtrace_collector.server.routes import Route, post

_PATH = "/sign-in"
_LOCAL_PATH = re.compile(r"/(?!/)[\w/%?&=.:~+-]*", re.ASCII)
_FORM = "application/x-www-form-urlencoded"
_LONGEST_FORM = 4096
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Sign in to failtrace</title>
<body style="font: 1rem/1.5 system-ui; max-width: 24rem; margin: 20vh auto; padding: 0 1rem">
<h1>failtrace</h1>
<form method="post" action="{action}" style="display: grid; gap: .5rem">
<label for="token">{prompt}</label>
<input id="token" name="token" type="password" autocomplete="current-password" required autofocus>
<input name="next" type="hidden" value="{destination}">
<button>Sign in</button>
</form>
"""


def sign_in_page(destination: str, prompt: str = "Enter this collector's FAILTRACE_TOKEN.") -> Response:
    page = _PAGE.format(action=_PATH, prompt=prompt, destination=html.escape(destination))
    policy = "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
    headers = {"Content-Security-Policy": policy, "WWW-Authenticate": 'Bearer realm="failtrace"'}
    return HTMLResponse(page, HTTPStatus.UNAUTHORIZED, headers)


def sign_in_route(access: Access, *, tls: bool) -> Route:
    def sign_in(request: Request, body: bytes) -> Response:
        form = {name: values[0] for name, values in parse_qs(body.decode(errors="replace")).items()}
        destination = form["next"] if _LOCAL_PATH.fullmatch(form.get("next", "")) else "/"
        if not access.is_token(form.get("token", "").strip()):
            return sign_in_page(destination, "That is not this collector's FAILTRACE_TOKEN. Try again.")
        # Lax, so that a link from another site opens signed in. `Access.check_source` refuses the rest.
        cookie = f"{COOKIE}={access.new_session()}; Path=/; Max-Age={SESSION_SECONDS}; HttpOnly; SameSite=Lax"
        if tls or request.headers.get("Origin", "").startswith("https:"):
            cookie += "; Secure"
        return RedirectResponse(destination, HTTPStatus.SEE_OTHER, {"Set-Cookie": cookie})

    # Anyone may call this, so it gets none of the memory that is meant for spans.
    return post(_PATH, sign_in, Right.NONE, media_types=(_FORM,), own_budget=BodyBudget(_LONGEST_FORM))
