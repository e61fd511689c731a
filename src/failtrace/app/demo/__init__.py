"""The team that `failtrace demo` runs. It needs the `demo` extra."""
