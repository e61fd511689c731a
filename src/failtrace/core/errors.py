"""Errors that a user can act on. The CLI prints them as one line, with no traceback."""


class FailtraceError(Exception):
    """The message names the cause and, where there is one, the fix."""


class BadInput(FailtraceError, ValueError):
    """The input will never be accepted as it is, so a retry is pointless."""


class NotFound(FailtraceError, LookupError):
    """No stored run or trace goes by that name."""


class TryLater(FailtraceError):
    """Nothing is wrong with the request: a store is busy, a judge is down or a budget is spent."""

    def __init__(self, message: str, retry_after: float = 1.0) -> None:
        super().__init__(message)
        self.retry_after = retry_after
