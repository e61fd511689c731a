"""Switches on Langfuse's or LangSmith's own tracing of LangChain, with spans going only to the harness."""

import os
from contextvars import ContextVar

from harness import INSTRUMENTOR, flushes
from langchain_core.tracers.context import register_configure_hook
from model_server import ModelServer, Raw
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter


class LangChainInstrumentor:
    def instrument(self, tracer_provider):
        # Both ask their server about itself, so they get one that knows nothing.
        self.server = ModelServer(lambda request: Raw(200, {})).__enter__()
        address = self.server.url
        if INSTRUMENTOR == "langsmith":
            os.environ.update(
                LANGSMITH_TRACING="true",
                LANGCHAIN_TRACING_V2="true",
                LANGSMITH_TRACING_MODE="otel",
                LANGSMITH_ENDPOINT=address,
                LANGSMITH_API_KEY="none",
            )
            from langchain_core.tracers.langchain import wait_for_all_tracers

            flushes.append(wait_for_all_tracers)
        else:
            from langfuse import Langfuse
            from langfuse.langchain import CallbackHandler

            Langfuse(
                public_key="none",
                secret_key="none",
                base_url=address,
                tracer_provider=tracer_provider,
                span_exporter=InMemorySpanExporter(),
            )
            handler = ContextVar("langfuse")
            handler.set(CallbackHandler())
            register_configure_hook(handler, inheritable=True)
