"""Trace files and logs, recognised by their content."""

from failtrace_collector.files.load import Loaded, NotATrace, read
from failtrace_collector.files.paths import find_files

__all__ = ["Loaded", "NotATrace", "find_files", "read"]
