"""A browser trades the token for a cookie that scripts cannot read and other sites cannot send."""

import html
import re
from http import HTTPStatus
from urllib.parse import parse_qs

from failtrace_collector.server.access import COOKIE, SESSION_SECONDS, Access
from failtrace_collector.server.errors import Refused
from failtrace_collector.server.routing import Request, Response, Right, Router

_PATH = "/sign-in"
_LOCAL_PATH = re.compile(r"/(?!/)[\w/%?&=.:~+-]*", re.ASCII)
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
    return Response(page.encode(), "text/html; charset=utf-8", HTTPStatus.UNAUTHORIZED, headers)


def add_sign_in(router: Router, access: Access, *, tls: bool) -> None:
    def sign_in(request: Request) -> Response:
        # Anyone may call this, so it gets no share of the memory that is meant for spans.
        length = request.headers.get("Content-Length", "")
        plain = not any(name in request.headers for name in ("Content-Encoding", "Transfer-Encoding"))
        if not (plain and re.fullmatch("[0-9]{1,9}", length) and int(length) <= _LONGEST_FORM):
            raise Refused(HTTPStatus.BAD_REQUEST, "this is not the sign-in form")
        form = {name: values[0] for name, values in parse_qs(request.read().decode(errors="replace")).items()}
        destination = form["next"] if _LOCAL_PATH.fullmatch(form.get("next", "")) else "/"
        if not access.is_token(form.get("token", "").strip()):
            return sign_in_page(destination, "That is not this collector's FAILTRACE_TOKEN. Try again.")
        cookie = (
            f"{COOKIE}={access.new_session()}; Path=/; Max-Age={SESSION_SECONDS}; HttpOnly; SameSite=Strict"
        )
        if tls or request.headers.get("Origin", "").startswith("https:"):
            cookie += "; Secure"
        return Response(status=HTTPStatus.SEE_OTHER, headers={"Location": destination, "Set-Cookie": cookie})

    router.add("POST", _PATH, sign_in, Right.NONE)
