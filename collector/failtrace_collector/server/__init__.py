"""The collector's two ports: OTLP over gRPC, and OTLP, the API and the page over HTTP."""
