"""Looks at a record's wire format with protobuf's own parser, before TensorFlow's gets it."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
from google.protobuf import descriptor_pb2

_Field = descriptor_pb2.FieldDescriptorProto
_ONE, _MANY = _Field.LABEL_OPTIONAL, _Field.LABEL_REPEATED
_BYTES = _Field.TYPE_BYTES

# Each message's fields by number: name, label, and a type or another message's name.
_Messages = dict[str, dict[int, tuple[str, Any, Any]]]

# A SequenceExample, of which an Example is the first field. Its keys need not be UTF-8.
_RECORD: _Messages = {
    "Record": {
        1: ("features", _ONE, "Features"),
        2: ("frames", _ONE, "Frames"),
        2**29 - 1: ("nothing", _ONE, _Field.TYPE_BOOL),
    },
    "Features": {1: ("entry", _MANY, "Entry")},
    "Entry": {2: ("value", _ONE, "Feature")},
    "Frames": {1: ("entry", _MANY, "FramesEntry")},
    "FramesEntry": {2: ("value", _ONE, "Lists")},
    "Lists": {1: ("each", _MANY, "Feature")},
    "Feature": {1: ("texts", _ONE, "List"), 2: ("floats", _ONE, "List"), 3: ("ints", _ONE, "List")},
    "List": {},  # Passing over its fields checks their lengths.
}
_SHALLOW: _Messages = {
    "Wrapper": {1: ("inner", _ONE, _BYTES)},
    "Features": {1: ("entry", _MANY, _BYTES)},
    "Entry": {1: ("key", _ONE, _BYTES), 2: ("value", _ONE, _BYTES)},
}


def validated(serialized: tf.Tensor) -> tf.Tensor:
    """The same records, or a `DataLossError` if a length in one runs past what encloses it.

    TensorFlow's parsers trust the lengths in a list. One flipped bit there can make them allocate
    gigabytes, or end the process with a segmentation fault. Give them only what has passed here.
    """
    parsed = tf.io.decode_proto(
        serialized, "Record", ["nothing"], [tf.bool], _source(_RECORD), sanitize=True
    )
    # The result must depend on the check by value: Grappler removes it otherwise.
    zero = tf.minimum(tf.reduce_sum(parsed.sizes), 0)
    return tf.raw_ops.Substr(input=serialized, pos=zero, len=2**31 - 1)


def stored_tags(features: tf.Tensor, keys: list[str]) -> tf.Tensor:
    """Returns the tag of each key's list in a serialised `Features`, or 0 if absent or empty."""
    names, values = _entries(features)
    # The tag, and the first byte of the list's length.
    heads = tf.raw_ops.DecodePaddedRaw(input_bytes=values, fixed_length=2, out_type=tf.uint8)
    tags, lengths = tf.unstack(tf.cast(heads, tf.int32), 2, axis=2)
    hashes = [tf.strings.to_hash_bucket_fast(each, 2**63 - 1) for each in (names, keys)]
    return tf.reduce_max(tf.where(tf.equal(*hashes), tags * tf.sign(lengths), 0), 0)


def texts(record: tf.Tensor, keys: Sequence[str]) -> tf.Tensor:
    """Each key's one string in an Example, or "". Damage within other lists does no harm."""
    names, values = _entries(_inner(record))
    features = tf.strings.reduce_join(tf.where(tf.equal(names, keys), values, ""), 0)
    return _inner(_inner(features))


def _entries(features: tf.Tensor) -> list[tf.Tensor]:
    """The keys and the serialised `Feature`s of a serialised `Features`, each `[E, 1]`."""
    [entries] = _fields(features, "Features", ["entry"])
    return _fields(entries, "Entry", ["key", "value"])


def _inner(serialized: tf.Tensor) -> tf.Tensor:
    return _fields(serialized, "Wrapper", ["inner"])[0][..., 0]


def _fields(serialized: tf.Tensor, message: str, names: list[str]) -> list[tf.Tensor]:
    types = [tf.string] * len(names)
    return tf.io.decode_proto(serialized, message, names, types, _source(_SHALLOW)).values


def _source(messages: _Messages) -> bytes:
    protos = descriptor_pb2.FileDescriptorSet()
    file = protos.file.add(name="wire.proto")
    for message, fields in messages.items():
        declared = file.message_type.add(name=message)
        for number, (name, label, kind) in fields.items():
            field = declared.field.add(name=name, number=number, label=label)
            if isinstance(kind, str):
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = kind
    return b"bytes://" + protos.SerializeToString()
