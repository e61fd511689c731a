"""Wires replay to the store, the tracer and the user's program."""
