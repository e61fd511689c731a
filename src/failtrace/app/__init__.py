"""Wires instrumentation, collector and attributor together for the CLI and the Python API."""
