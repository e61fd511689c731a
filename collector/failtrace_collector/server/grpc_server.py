"""The gRPC port."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NoReturn

# The library reads this once, on import. Its own log would repeat every refusal at length.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from failtrace.core.errors import BadInput, FailtraceError, TryLater
from failtrace_collector.server.access import Access, Right
from failtrace_collector.server.address import Address
from failtrace_collector.server.errors import Failure, failure_of
from failtrace_collector.server.intake import LOGS, TRACES, Intake, Signal
from failtrace_collector.server.limits import BUSY, DRAIN_SECONDS, MIB, BodyBudget, ConnectionLimit
from failtrace_collector.server.tls import Tls

_METRICS_SERVICE = "opentelemetry.proto.collector.metrics.v1.MetricsService"
_CODES = {code.value[0]: code for code in grpc.StatusCode}
_CALLS_AT_ONCE = 32
_THREADS = _CALLS_AT_ONCE + 4
"""The spare ones turn calls away. The library's own limit would do that with a code that is not retried."""
_RECEIVING_AT_ONCE = 8


class GrpcServer:
    """Takes its port when it is made, and answers from `start` on."""

    def __init__(self, address: Address, access: Access, budget: BodyBudget, tls: Tls | None = None) -> None:
        self._access, self._budget = access, budget
        self._calls = threading.Semaphore(_CALLS_AT_ONCE)
        self._receiving = ConnectionLimit(_RECEIVING_AT_ONCE, grace_seconds=1)
        self._server = grpc.server(
            ThreadPoolExecutor(_THREADS, thread_name_prefix="grpc"),
            options=[
                # By default a second server shares a taken port, and gets half of the spans.
                ("grpc.so_reuseport", 0),
                ("grpc.max_receive_message_length", budget.max_body),
                # Left to size its own windows, the library takes in the whole of every call that waits.
                ("grpc.http2.bdp_probe", 0),
                ("grpc.http2.lookahead_bytes", 2 * MIB),
                ("grpc.http2.max_frame_size", MIB),
            ],
        )
        address.listen("--grpc").close()  # The library would not say why it cannot have a port.
        try:
            if tls:
                credentials = grpc.ssl_server_credentials([(tls.key, tls.chain.encode())])
                port = self._server.add_secure_port(str(address), credentials)
            else:
                port = self._server.add_insecure_port(str(address))
        except RuntimeError:
            raise FailtraceError(f"cannot serve gRPC on {address}; choose another with --grpc") from None
        self.address = Address(address.host, port)

    def start(self, intake: Intake) -> None:
        services = {TRACES.grpc_service: TRACES, LOGS.grpc_service: LOGS, _METRICS_SERVICE: None}
        for service, signal in services.items():
            # On the wire a unary call is a stream of one. As a stream, it is read only when we ask for it.
            export: Any = grpc.stream_unary_rpc_method_handler(partial(self._export, intake, signal))
            handler = grpc.method_handlers_generic_handler(service, {"Export": export})
            self._server.add_generic_rpc_handlers([handler])
        self._server.start()

    def stop(self) -> None:
        self._server.stop(DRAIN_SECONDS).wait()

    def _export(
        self, intake: Intake, signal: Signal | None, messages: Iterator[bytes], context: grpc.ServicerContext
    ) -> bytes:
        if not self._calls.acquire(blocking=False):
            _abort(context, failure_of(TryLater(BUSY)))
        try:
            metadata: dict[str, Any] = dict(context.invocation_metadata())
            self._access.check_right(Right.INGEST, metadata.get("authorization", ""))
            body = self._receive(messages, context)
            with self._budget.reserve() as reservation:
                reservation.grow(len(body))
                return intake.export(signal, body).SerializeToString() if signal else b""
        except Exception as error:
            failure = failure_of(error)
        finally:
            self._calls.release()
        return _abort(context, failure)

    def _receive(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        if not self._receiving.take(context.cancel, timeout=3):
            raise TryLater(BUSY)
        try:
            return next(messages)
        except StopIteration:
            raise BadInput("the call holds no request") from None
        except grpc.RpcError:
            raise TryLater("the request stopped arriving; send it again") from None
        finally:
            self._receiving.leave(context.cancel)


def _abort(context: grpc.ServicerContext, failure: Failure) -> NoReturn:
    status = Status(code=failure.rpc_code, message=failure.message)
    metadata: list[tuple[str, Any]] = []
    if failure.retry_after:
        retry = RetryInfo(retry_delay={"seconds": failure.retry_after})
        status.details.add().Pack(retry)
        # Python's exporter looks here, the others in the status.
        metadata.append(("google.rpc.retryinfo-bin", retry.SerializeToString()))
    context.set_trailing_metadata((*metadata, ("grpc-status-details-bin", status.SerializeToString())))
    context.abort(_CODES[failure.rpc_code], failure.message)
