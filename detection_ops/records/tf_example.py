"""Writes and parses tf.Example records in plain Python.

Written here because importing TensorFlow would cost every worker seconds and 500 MB.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from detection_ops.records import schema, tfds

BYTES = "bytes_list"
FLOATS = "float_list"
INTS = "int64_list"

Layout = dict[str, dict[str, str | list[str]]]
"""Each message's fields, numbered from 1, with their types. A list means a repeated field."""

_EXAMPLE: Layout = {
    "Example": {"features": "Features"},
    "Features": {"feature": ["Pair"]},  # A list in place of the map keeps the bytes reproducible.
    "Pair": {"key": "string", "value": "Feature"},
    "Feature": {BYTES: "Bytes", FLOATS: "Floats", INTS: "Ints"},
    "Bytes": {"value": ["bytes"]},
    "Floats": {"value": ["float"]},
    "Ints": {"value": ["int64"]},
    "SequenceExample": {"features": "Features", "lists": "FeatureLists"},
    "FeatureLists": {"feature_list": ["ListPair"]},
    "ListPair": {"key": "string", "value": "FeatureList"},
    "FeatureList": {"feature": ["Feature"]},
}

Features = Mapping[str, tuple[str, Sequence[Any]]]  # key -> (BYTES, FLOATS or INTS; values)
Box = tuple[float, float, float, float]


def serialize(features: Features) -> bytes:
    example = _message_classes()["Example"]()
    add = example.features.feature.add
    for key, (kind, values) in features.items():
        getattr(add(key=key).value, kind).value.extend(values)
    return example.SerializeToString()


class Record:
    """The values of an Example, or of one frame of a SequenceExample. Nothing is validated.

    Attributes:
        boxes: `(ymin, xmin, ymax, xmax)` of each object.
        labels: `(text or "", id or None)` of each object.
    """

    def __init__(self, features: Mapping[str, Any]) -> None:
        self._features = features
        corners = [self.values(key, FLOATS) for key in schema.CORNERS]
        self.boxes: list[Box] = list(zip(*corners, strict=False))
        texts, ids = self.texts(schema.TEXT), self.values(schema.LABEL, INTS)
        count = len(self.boxes)
        texts = texts if len(texts) == count else [""] * count
        ids = ids if len(ids) == count else [None] * count
        self.labels: list[tuple[str, int | None]] = list(zip(texts, ids, strict=True))

    def values(self, key: str, kind: str | None = None) -> list[Any]:
        """Returns the list under `key`. It is empty if the key is absent or not of `kind`."""
        if (feature := self._features.get(key)) is None:
            return []
        return getattr(feature, kind).value[:] if kind else _values(feature)[:]

    def texts(self, key: str) -> list[str]:
        return [text.decode(errors="replace") for text in self.values(key, BYTES)]

    def first(self, key: str, kind: str | None, default: Any) -> Any:
        return next(iter(self.values(key, kind)), default)

    @property
    def keys(self) -> list[str]:
        return sorted(self._features)

    @property
    def encoded(self) -> bytes:
        return self.first(schema.ENCODED, BYTES, b"")


def parse(serialized: bytes, frame: int | None = None) -> Iterator[tuple[int | None, Any]]:
    """Yields `(None, features)` for an Example. Bytes that do not parse have no features.

    With a `frame`, reads a SequenceExample and yields `(index, features)` for that frame and for
    every other. The features are what `Record` takes, under the keys of `schema`.
    """
    message = _message_classes()["Example" if frame is None else "SequenceExample"]()
    try:
        message.ParseFromString(serialized)
    except (DecodeError, UnicodeDecodeError):
        message.Clear()
    features = {pair.key: pair.value for pair in message.features.feature}
    if frame is None:
        yield None, features if schema.ENCODED in features else features | _from_tfds(features)
        return
    renamed = {name: key for key, name in schema.IN_SEQUENCE.items()}
    lists = {renamed.get(x.key, x.key): x.value.feature for x in message.lists.feature_list}
    for at in sorted({*range(len(lists.get(schema.ENCODED, ()))), max(frame, 0)}):
        yield at, features | {key: each[at] for key, each in lists.items() if at < len(each)}


def _values(feature: Any) -> Any:
    return next((kind.value for _, kind in feature.ListFields()), [])


def _from_tfds(features: Mapping[str, Any]) -> dict[str, Any]:
    kinds, make = {bytes: BYTES, float: FLOATS, int: INTS}, _message_classes()["Feature"]
    ours = tfds.convert_features({key: _values(feature) for key, feature in features.items()})
    return {key: make(**{kinds[type(x[0])]: {"value": x}}) for key, x in ours.items() if x}


def make_descriptor(layout: Layout) -> descriptor_pb2.FileDescriptorProto:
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
def _message_classes() -> Any:
    pool = descriptor_pool.DescriptorPool()
    return message_factory.GetMessages([make_descriptor(_EXAMPLE)], pool)
