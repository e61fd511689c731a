"""Reads all span attributes of a request at once, several times faster than visiting each.

Protobuf merges the repeats of a field that is not declared as repeated. So under a schema in which
only the leaves repeat, its own parser gathers every key into one list, and every value into a list
for its kind.
"""

from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorProto
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue

_PATH = {"resource_spans": 1, "scope_spans": 2, "spans": 2, "attributes": 9}
_VALUE = 2
# The first byte of an AnyValue says which of its fields is set.
_SCALAR_TAGS = {0x0A: "string_value", 0x10: "bool_value", 0x18: "int_value", 0x21: "double_value"}

Leaves = dict[str, tuple[int, Any]]
"""The number and type of each field, by its name."""


def _gathering(path: dict[str, int], leaves: Leaves) -> Callable[[bytes], Any]:
    file = FileDescriptorProto(name="columns.proto", syntax="proto3")
    message = file.message_type.add(name="request")
    for name, number in path.items():
        message.field.add(name="inner", number=number, type_name=f".{name}", type="TYPE_MESSAGE")
        message = file.message_type.add(name=name)
    for name, (number, kind) in leaves.items():
        message.field.add(name=name, number=number, type=kind, label="LABEL_REPEATED")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    request = message_factory.GetMessageClass(pool.FindMessageTypeByName("request"))

    def gather(body: bytes) -> Any:
        found: Any = request.FromString(body)
        for _ in path:
            found = found.inner
        return found

    return gather


_pairs = _gathering(
    _PATH,
    {"keys": (1, FieldDescriptorProto.TYPE_STRING), "values": (_VALUE, FieldDescriptorProto.TYPE_BYTES)},
)
_scalars = _gathering(
    {**_PATH, "value": _VALUE},
    {
        field.name: (field.number, field.type)
        for field in AnyValue.DESCRIPTOR.fields
        if field.name in _SCALAR_TAGS.values()
    },
)


def attribute_pairs(
    body: bytes, count: int, decode: Callable[[AnyValue], Any]
) -> Iterator[tuple[str, Any]] | None:
    """The `count` attributes of a request's spans, in order; None if one lacks its key or its value.

    The body must be as protobuf writes it, with no field of a pair or of a value given twice.
    """
    try:
        pairs, scalars = _pairs(body), _scalars(body)
    except DecodeError:  # A field of the wrong wire type, which the real schema passes over.
        return None
    keys, values = pairs.keys[:], pairs.values[:]
    if not (len(keys) == len(values) == count and all(values)):
        return None
    tags = bytes(map(itemgetter(0), values))
    by_tag = {tag: iter(getattr(scalars, name)[:]) for tag, name in _SCALAR_TAGS.items()}
    if other_tags := set(tags) - by_tag.keys():
        others = [decode(AnyValue.FromString(value)) for value in values if value[0] in other_tags]
        by_tag |= dict.fromkeys(other_tags, iter(others))
    if any(tags.count(tag) != len(getattr(scalars, name)) for tag, name in _SCALAR_TAGS.items()):
        return None
    return zip(keys, map(next, map(by_tag.__getitem__, tags)), strict=True)
