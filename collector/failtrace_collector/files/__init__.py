"""Trace files and logs, recognised by their content."""

from failtrace_collector.files.paths import find_files
from failtrace_collector.files.reading import Loaded, NotATrace, read

__all__ = ["Loaded", "NotATrace", "find_files", "read"]
