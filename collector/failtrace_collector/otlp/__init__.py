"""OTLP messages, to and from the core's span types."""
