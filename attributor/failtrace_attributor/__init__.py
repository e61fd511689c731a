"""Finds the decisive step of a run. Knows nothing of OTLP or storage."""
