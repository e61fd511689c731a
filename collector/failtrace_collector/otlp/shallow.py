"""OTLP messages whose attributes and log bodies stay encoded, so that a repeat is known by its bytes."""

from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.logs.v1 import logs_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2


def _shallow_pool() -> descriptor_pool.DescriptorPool:
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2, logs_pb2):
        file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for message in file.message_type:
            for field in (field for owner in (message, *message.nested_type) for field in owner.field):
                if field.type_name.endswith((".KeyValue", ".AnyValue")):
                    field.type = FieldDescriptorProto.TYPE_BYTES
                    field.ClearField("type_name")
        pool.Add(file)
    return pool


_POOL = _shallow_pool()
# These have the same fields as the export requests.
ShallowTraces: Any = message_factory.GetMessageClass(
    _POOL.FindMessageTypeByName(trace_pb2.TracesData.DESCRIPTOR.full_name)
)
ShallowLogs: Any = message_factory.GetMessageClass(
    _POOL.FindMessageTypeByName(logs_pb2.LogsData.DESCRIPTOR.full_name)
)
