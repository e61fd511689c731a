"""Sends stored spans on to tracing back ends, each span once, with the blame on it.

`hold` decides when a trace goes and what is said on it, `shipment` turns that into records, `sender`
sees them through to one `destination`, and a transport (`over_http`, `over_grpc`) makes one attempt.
"""
