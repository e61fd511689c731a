"""Maps errors to status codes for the server, and back again for its clients."""

import logging
import math
from dataclasses import dataclass
from http import HTTPStatus

from failtrace.core.errors import BadInput, FailtraceError, NotFound, TryLater
from failtrace.core.text import well_formed
from failtrace_collector.otlp.wire import TooLarge

log = logging.getLogger("failtrace.collector")

# From HTTP status to google.rpc.Code. Any other refusal is INVALID_ARGUMENT.
_RPC_CODES = {401: 16, 403: 7, 404: 5, 405: 12, 408: 4, 413: 8, 422: 9, 500: 13, 501: 12, 503: 14}
_INVALID_ARGUMENT = 3
# Exporters drop a batch at once if the wait would outlast their own timeout.
_LONGEST_RETRY_SECONDS = 2


class Refused(FailtraceError):
    """A refusal that has an HTTP status of its own."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True)
class Failure:
    status: int
    message: str
    retry_after: int | None = None

    @property
    def rpc_code(self) -> int:
        return _RPC_CODES.get(self.status, _INVALID_ARGUMENT)


def failure_of(error: Exception) -> Failure:
    message = well_formed(str(error))
    match error:
        case Refused():
            return Failure(error.status, message)
        case TooLarge():
            return Failure(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, message)
        case BadInput():
            return Failure(HTTPStatus.BAD_REQUEST, message)
        case NotFound():
            return Failure(HTTPStatus.NOT_FOUND, message)
        case TryLater():
            seconds = min(max(math.ceil(error.retry_after), 1), _LONGEST_RETRY_SECONDS)
            return Failure(HTTPStatus.SERVICE_UNAVAILABLE, message, seconds)
        case FailtraceError():
            return Failure(HTTPStatus.UNPROCESSABLE_ENTITY, message)
    log.error("a request failed unexpectedly", exc_info=error)
    return Failure(HTTPStatus.INTERNAL_SERVER_ERROR, "the collector failed; its log has the cause")


def error_of(status: int, message: str) -> FailtraceError:
    """The inverse of `failure_of`."""
    kinds: dict[int, type[FailtraceError]] = {400: BadInput, 404: NotFound, 413: TooLarge}
    if status in (429, 502, 503, 504):
        return TryLater(message)
    return kinds[status](message) if status in kinds else Refused(status, message)
