"""tf.Example and TFRecord bytes.

Written here because importing TensorFlow would cost every worker seconds and 500 MB.
"""

import functools
import gzip
import itertools
import struct
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import IO, Any

import google_crc32c
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from detection_ops import files
from detection_ops.errors import DataError

BYTES = "bytes_list"
FLOATS = "float_list"
INTS = "int64_list"

Features = Mapping[str, tuple[str, Sequence[Any]]]  # key -> (BYTES, FLOATS or INTS; values)


def record(features: Features) -> bytes:
    """One tf.Example with its length and checksums, ready to be appended to a file."""
    example = _example_class()()
    add = example.features.feature.add
    for key, (kind, values) in features.items():
        getattr(add(key=key).value, kind).value.extend(values)
    payload = example.SerializeToString()
    length = struct.pack("<Q", len(payload))
    return b"".join((length, _checksum(length), payload, _checksum(payload)))


def read(path: str) -> Iterator[dict[str, Sequence[Any]]]:
    """Yields the values of each record by key, from a plain or a GZIP file."""
    with files.open_binary(path) as raw:
        head = raw.read(12)
        raw.seek(0)
        packed = head.startswith(b"\x1f\x8b") and _checksum(head[:8]) != head[8:]
        stream: Any = gzip.GzipFile(fileobj=raw, mode="rb") if packed else raw
        for index in itertools.count():
            try:
                payload = _payload(stream)
                if payload is None:
                    return
                pairs = _example_class().FromString(payload).features.feature
            except (EOFError, DecodeError, gzip.BadGzipFile, zlib.error):
                raise DataError(
                    f"{path}, record {index}: the file is cut short, damaged or not a TFRecord "
                    'file. Run "detection-ops check" on it.'
                ) from None
            yield {p.key: kind.value for p in pairs for _, kind in p.value.ListFields()}


def _payload(stream: IO[bytes]) -> bytes | None:
    head = stream.read(12)
    if not head:
        return None
    if _checksum(head[:8]) != head[8:] or (length := struct.unpack("<Q", head[:8])[0]) >= 2**31:
        raise EOFError
    payload = stream.read(length)
    if _checksum(payload) != stream.read(4):
        raise EOFError
    return payload


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17)) + 0xA282EAD8) & 0xFFFFFFFF)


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
