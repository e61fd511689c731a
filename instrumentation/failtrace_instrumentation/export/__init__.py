"""Gets finished spans to a collector: encoding, batching and the connection."""
