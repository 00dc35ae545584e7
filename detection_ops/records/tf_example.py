"""tf.Example and TFRecord bytes.

Written here because importing TensorFlow would cost every worker seconds and 500 MB.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from detection_ops.errors import DataError
from detection_ops.records import framing, tfds

BYTES = "bytes_list"
FLOATS = "float_list"
INTS = "int64_list"

Layout = dict[str, dict[str, str | list[str]]]
"""Each message's fields, numbered from 1, with their types. A list means a repeated field."""

_LARGEST_MESSAGE = 2**31 - 1  # Of any protocol buffer.
_EXAMPLE: Layout = {
    "Example": {"features": "Features"},
    "Features": {"feature": ["Pair"]},  # A list in place of the map keeps the bytes reproducible.
    "Pair": {"key": "string", "value": "Feature"},
    "Feature": {BYTES: "Bytes", FLOATS: "Floats", INTS: "Ints"},
    "Bytes": {"value": ["bytes"]},
    "Floats": {"value": ["float"]},
    "Ints": {"value": ["int64"]},
}

Features = Mapping[str, tuple[str, Sequence[Any]]]  # key -> (BYTES, FLOATS or INTS; values)


def serialized(features: Features) -> bytes:
    example = _example_class()()
    add = example.features.feature.add
    for key, (kind, values) in features.items():
        getattr(add(key=key).value, kind).value.extend(values)
    return example.SerializeToString()


def read(path: str) -> Iterator[dict[str, Sequence[Any]]]:
    """Yields the values of each record by our keys, from a plain, GZIP or ZLIB file."""
    for index, payload in framing.read(path, max_record_bytes=_LARGEST_MESSAGE):
        try:
            pairs = _example_class().FromString(payload).features.feature
        except DecodeError:
            raise DataError(
                f"{path}, record {index}: these bytes are not a tf.train.Example. "
                'Run "detection-ops check" on the file.'
            ) from None
        values = {p.key: kind.value for p in pairs for _, kind in p.value.ListFields()}
        yield {**values, **tfds.as_ours(values)}


def descriptor(layout: Layout) -> descriptor_pb2.FileDescriptorProto:
    """Returns what a .proto file with these messages would compile to."""
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for name, fields in layout.items():
        add = file.message_type.add(name=name).field.add
        for number, (key, kind) in enumerate(fields.items(), 1):
            label, kind = ("REPEATED", kind[0]) if isinstance(kind, list) else ("OPTIONAL", kind)
            typed: Any = {"type": f"TYPE_{kind.upper()}"}
            if kind in layout:
                typed = {"type": "TYPE_MESSAGE", "type_name": f".{kind}"}
            add(name=key, number=number, label=f"LABEL_{label}", **typed)
    return file


@functools.cache
def _example_class() -> Any:
    pool = descriptor_pool.DescriptorPool()
    return message_factory.GetMessages([descriptor(_EXAMPLE)], pool)["Example"]
