"""tf.Example and TFRecord bytes.

Written here because importing TensorFlow would cost every worker seconds and 500 MB.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from detection_ops.errors import DataError
from detection_ops.records import framing

BYTES = "bytes_list"
FLOATS = "float_list"
INTS = "int64_list"

_LARGEST_MESSAGE = 2**31 - 1  # Of any protocol buffer.

Features = Mapping[str, tuple[str, Sequence[Any]]]  # key -> (BYTES, FLOATS or INTS; values)


def record(features: Features) -> bytes:
    """One tf.Example with its length and checksums, ready to be appended to a file."""
    example = _example_class()()
    add = example.features.feature.add
    for key, (kind, values) in features.items():
        getattr(add(key=key).value, kind).value.extend(values)
    return framing.frame(example.SerializeToString())


def read(path: str) -> Iterator[dict[str, Sequence[Any]]]:
    """Yields the values of each record by key, from a plain, GZIP or ZLIB file."""
    for index, payload in framing.read(path, max_record_bytes=_LARGEST_MESSAGE):
        try:
            pairs = _example_class().FromString(payload).features.feature
        except DecodeError:
            raise DataError(
                f"{path}, record {index}: these bytes are not a tf.train.Example. "
                'Run "detection-ops check" on the file.'
            ) from None
        yield {p.key: kind.value for p in pairs for _, kind in p.value.ListFields()}


@functools.cache
def _example_class() -> Any:
    """tf.Example's wire layout. Its map is a list here, which keeps the bytes reproducible."""
    field = descriptor_pb2.FieldDescriptorProto
    one, many = field.LABEL_OPTIONAL, field.LABEL_REPEATED
    layout: dict[str, list[tuple[str, Any, Any]]] = {
        "Bytes": [("value", many, field.TYPE_BYTES)],
        "Floats": [("value", many, field.TYPE_FLOAT)],
        "Ints": [("value", many, field.TYPE_INT64)],
        "Feature": [(BYTES, one, "Bytes"), (FLOATS, one, "Floats"), (INTS, one, "Ints")],
        "Pair": [("key", one, field.TYPE_STRING), ("value", one, "Feature")],
        "Features": [("feature", many, "Pair")],
        "Example": [("features", one, "Features")],
    }
    file = descriptor_pb2.FileDescriptorProto(name="example.proto", syntax="proto3")
    for message_name, rows in layout.items():
        message = file.message_type.add(name=message_name)
        for number, (name, label, kind) in enumerate(rows, 1):
            added = message.field.add(name=name, number=number, label=label)
            if isinstance(kind, str):
                added.type, added.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                added.type = kind
    return message_factory.GetMessages([file], descriptor_pool.DescriptorPool())["Example"]
