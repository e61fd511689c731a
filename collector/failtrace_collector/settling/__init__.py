"""Turns stored traces into runs once they have gone quiet."""

import failtrace_collector.store  # noqa: F401  The two packages import each other, and this order works.
