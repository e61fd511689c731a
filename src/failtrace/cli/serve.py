"""`failtrace serve` and `failtrace worker`."""

import logging
import math
import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from failtrace.cli.amounts import Duration, Size
from failtrace.cli.destinations import destinations_from, header_option
from failtrace.cli.options import attribution_options, db_option, setting
from failtrace.cli.output import note, warn
from failtrace.core.errors import BadInput
from failtrace.core.store import Retention
from failtrace_attributor.settings import AttributionSettings
from failtrace_collector.client.location import without_secrets
from failtrace_collector.server.address import Address

if TYPE_CHECKING:
    from failtrace.app.serve import Listening, ServeSettings
    from failtrace.core.masking import Masker
    from failtrace_collector.webhook.announcer import Webhook

_FILE = click.Path(dir_okay=False, path_type=Path)
_LARGEST_BODY = 2**30


def _address(_: click.Context, option: click.Parameter, text: str) -> Address | None:
    try:
        return None if (option.name, text) == ("grpc", "off") else Address.parse(text)
    except BadInput as error:
        raise click.BadParameter(str(error)) from None


class _Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not math.isfinite(number := super().convert(value, param, ctx)):
            self.fail(f"{value} is not a finite number", param, ctx)
        return number


class _Line(click.types.StringParamType):
    """A variable holds several values on lines of their own, for a value may have spaces."""

    envvar_list_splitter = "\n"


@click.command()
@db_option
@setting(
    "--http",
    metavar="HOST:PORT",
    callback=_address,
    default="127.0.0.1:4318",
    show_default=True,
    help="Where to serve OTLP/HTTP, the API and the page. Port 0 takes a free one.",
)
@setting(
    "--grpc",
    metavar="HOST:PORT",
    callback=_address,
    default="127.0.0.1:4317",
    show_default=True,
    help="Where to serve OTLP/gRPC, or off.",
)
@setting(
    "--settle",
    type=_Number(min=0),
    metavar="SECONDS",
    default=10.0,
    show_default=True,
    help="How long a trace must be quiet before its outcome is decided.",
)
@attribution_options
@setting(
    "--check-outcomes",
    type=_Number(0, 1),
    metavar="SHARE",
    default=0.0,
    show_default=True,
    help="Have the judge read the answers of this share of the runs whose outcome is unknown.",
)
@setting("--no-daemon", is_flag=True, help="Leave the verdicts to `failtrace worker`.")
@setting(
    "--forward",
    metavar="URL",
    multiple=True,
    help="Send each trace on with its blame: http(s):// for OTLP/HTTP, grpc(s):// or zipkin+http(s)://.",
)
@header_option
@setting(
    "--forward-rate",
    type=click.IntRange(min=1),
    metavar="N",
    default=2000,
    show_default=True,
    help="The most spans a second that go to each back end.",
)
@setting(
    "--hold",
    type=_Number(min=0),
    metavar="SECONDS",
    default=120.0,
    show_default=True,
    help="How long a failed run waits for its verdict before it is forwarded without.",
)
@setting(
    "--hold-unknown",
    type=_Number(min=0),
    metavar="SECONDS",
    default=10.0,
    show_default=True,
    help="How long a run of unknown outcome waits for a mark or an evaluation before it is forwarded.",
)
@setting("--webhook", metavar="URL", help="Post each new pattern of failure here. Prefer the variable.")
@setting(
    "--webhook-interval",
    type=Duration(),
    default="1m",
    show_default=True,
    help="The least time between two posts. What comes meanwhile goes into the next.",
)
@setting("--page-url", metavar="URL", help="Where others reach the web page, for the webhook's links.")
@setting("--max-age", type=Duration(), help="Delete runs that arrived longer ago, such as 30d.")
@setting("--max-size", type=Size(), help="Delete runs, failed ones last, until the spans fit: 10GB.")
@setting(
    "--keep-passing",
    type=_Number(0, 1),
    metavar="SHARE",
    help="Keep every failed, marked or labelled run, and only this share of the rest.",
)
@setting("--mask-secrets", is_flag=True, help="Mask keys and passwords in other instrumentors' spans.")
@setting("--mask-personal", is_flag=True, help="Mask those, and email addresses, phones, cards and IBANs.")
@setting("--mask", type=_Line(), metavar="REGEX", multiple=True, help="Mask secrets, and what this matches.")
@setting(
    "--max-body",
    type=Size(),
    default="64MiB",
    show_default=True,
    help="The largest request, once decompressed.",
)
@setting("--token", metavar="TOKEN", help="Needed to read or change anything. Prefer the variable.")
@setting("--ingest-token", metavar="TOKEN", help="Lets a sender add spans, and nothing else.")
@setting("--no-auth", is_flag=True, help="Allow an address beyond loopback with no token.")
@setting(
    "--allow-host",
    metavar="NAMES",
    multiple=True,
    help="Host names that the collector goes by besides localhost, with commas between.",
)
@setting("--tls-cert", type=_FILE, help="A PEM certificate chain, for TLS on both ports.")
@setting("--tls-key", type=_FILE, help="Its key, unless the same file holds it.")
def serve(db: str, settings: AttributionSettings, **options: Any) -> None:
    """Collect spans over OTLP, and blame each run that fails."""
    from failtrace.app import serve as app
    from failtrace_collector.forward.hold import Hold
    from failtrace_collector.server.access import Access
    from failtrace_collector.server.tls import Tls

    certificate, key = options["tls_cert"], options["tls_key"]
    if key and not certificate:
        raise click.UsageError("--tls-key needs --tls-cert")
    if not 0 < options["max_body"] <= _LARGEST_BODY:
        raise click.UsageError("--max-body must be between 1B and 1GiB")
    chosen = app.ServeSettings(
        db=db,
        http=options["http"].resolved(),
        grpc=options["grpc"] and options["grpc"].resolved(),
        access=Access(
            token=_token(options["token"]),
            ingest_token=_token(options["ingest_token"]),
            unprotected=options["no_auth"],
            hosts=tuple(",".join(options["allow_host"]).lower().replace(",", " ").split()),
        ),
        tls=Tls.load(certificate, key or certificate) if certificate else None,
        max_body=options["max_body"],
        masker=_masker(options["mask"], options["mask_secrets"], options["mask_personal"]),
        settle_seconds=options["settle"],
        retention=Retention(options["max_age"], options["max_size"], options["keep_passing"]),
        attribution=settings,
        check_share=options["check_outcomes"],
        daemon=not options["no_daemon"],
        webhook=_webhook(options["webhook"], options["webhook_interval"], options["page_url"]),
        destinations=destinations_from("--forward", options["forward"], options["forward_header"]),
        hold=Hold(options["hold"], options["hold_unknown"]),
        forward_rate=options["forward_rate"],
    )
    os.umask(0o077)  # DuckDB makes its log and temporary files anew, with no mode of its own.
    _log_with_times()
    app.serve(chosen, lambda listening: _greet(chosen, listening))


@click.command()
@db_option
@attribution_options
def worker(db: str, settings: AttributionSettings) -> None:
    """Blame the failed runs of a shared store, with no receiver."""
    from failtrace.app.serve import work

    _log_with_times()
    work(
        db,
        settings,
        lambda: note(f"Ready: taking failed runs from {without_secrets(db)} for {_method(settings)}."),
    )


def _webhook(url: str | None, interval: float, page_url: str | None) -> "Webhook | None":
    from failtrace_collector.http_client import is_web_address
    from failtrace_collector.webhook.announcer import Webhook
    from failtrace_collector.webhook.target import Target

    for flag, given in (("--webhook", url), ("--page-url", page_url)):
        if given and not is_web_address(given.strip()):
            raise click.UsageError(f"{flag} must be an http:// or https:// URL")
    return Webhook(Target(url.strip()), interval, page_url and page_url.strip()) if url else None


def _masker(patterns: tuple[str, ...], secrets: bool, personal: bool) -> "Masker | None":
    from failtrace.core.masking import Masker

    if not (any(patterns) or secrets or personal):
        return None
    return Masker(filter(None, patterns), personal=personal, key=os.environ.get("FAILTRACE_MASK_KEY", ""))


def _token(given: str | None) -> str | None:
    # One that was read from a file often ends in a newline.
    return given.strip() if given else None


def _greet(settings: "ServeSettings", listening: "Listening") -> None:
    access, scheme = settings.access, "https" if settings.tls else "http"
    lines = {
        "OTLP/HTTP": f"{scheme}://{listening.http}",
        "OTLP/gRPC": listening.grpc or "off",
        "Web page": f"{scheme}://{listening.http.from_here()}/",
        "Database": without_secrets(settings.db),
        "Method": _method(settings.attribution) if settings.daemon else "left to `failtrace worker`",
    }
    if settings.destinations:
        lines["Forward"] = ", ".join(destination.name for destination in settings.destinations)
    if settings.webhook:
        lines["Webhook"] = f"on, at most every {settings.webhook.interval_seconds:g} s"
    if settings.masker:
        lines["Masks"] = "secrets and personal data" if settings.masker.personal else "secrets"
    if access.ingest_token and not access.token:
        warn("with no FAILTRACE_TOKEN, the page and the API are closed to all but commands on this machine")
    if not all(address.is_loopback() for address in (listening.http, listening.grpc) if address):
        if not access.needs_tokens:
            warn("anyone who can reach this machine can read and change every trace")
        elif not settings.tls:
            warn("tokens and traces travel unencrypted; use --tls-cert, or a proxy that adds TLS")
    note("".join(f"{name:<10} {value}\n" for name, value in lines.items()) + "Ready. Stop with Ctrl-C.")


def _method(settings: AttributionSettings) -> str:
    if settings.judge:
        return f"{settings.method}, with the judge {settings.judge.model}"
    return f"{settings.method}, with no judge (name one with --model)"


def _log_with_times() -> None:
    class Printable(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            with suppress(OSError):  # A full disk or a closed terminal must not end the work.
                note(self.format(record))

    handler = Printable()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logger = logging.getLogger("failtrace")
    logger.handlers, logger.propagate = [handler], False
