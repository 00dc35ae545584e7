"""Inspects a record's wire format with protobuf's own parser, before TensorFlow parses it."""

from collections.abc import Sequence

import tensorflow as tf
from google.protobuf import descriptor_pb2

from detection_ops.records import tf_example

_LAYOUT: tf_example.Layout = {
    # A SequenceExample, of which an Example is the first field. Its keys need not be UTF-8.
    "Record": {"features": "Features", "frames": "Frames", "nothing": "bool"},
    "Features": {"entry": ["Entry"]},
    "Entry": {"key": "bytes", "value": "Feature"},
    "Frames": {"entry": ["FramesEntry"]},
    "FramesEntry": {"key": "bytes", "value": "Lists"},
    "Lists": {"each": ["Feature"]},
    "Feature": {"texts": "List", "floats": "List", "ints": "List"},
    "List": {},  # Passing over its fields checks their lengths.
    # These look one level deep.
    "Wrapper": {"inner": "bytes"},
    "RawFeatures": {"entry": ["bytes"]},
    "RawEntry": {"key": "bytes", "value": "bytes"},
}
_FILE = tf_example.make_descriptor(_LAYOUT)
_FILE.message_type[0].field[2].number = 2**29 - 1  # The op needs a field; no record has this.
_SOURCE = b"bytes://" + descriptor_pb2.FileDescriptorSet(file=[_FILE]).SerializeToString()


def validate(serialized: tf.Tensor) -> tf.Tensor:
    """Returns the records, or raises `DataLossError` if a length in one overruns its message.

    TensorFlow's parsers trust the lengths in a list. One flipped bit there can make them allocate
    gigabytes, or end the process with a segmentation fault. Give them only what has passed here.
    """
    parsed = tf.io.decode_proto(
        serialized, "Record", ["nothing"], [tf.bool], _SOURCE, sanitize=True
    )
    # The result must depend on the check by value: Grappler removes it otherwise.
    zero = tf.minimum(tf.reduce_sum(parsed.sizes), 0)
    return tf.raw_ops.Substr(input=serialized, pos=zero, len=2**31 - 1)


def read_tags(features: tf.Tensor, keys: list[str]) -> tf.Tensor:
    """Returns the tag of each key's list in a serialised `Features`, or 0 if absent or empty."""
    names, values = _read_entries(features)
    # The tag, and the first byte of the list's length.
    heads = tf.raw_ops.DecodePaddedRaw(input_bytes=values, fixed_length=2, out_type=tf.uint8)
    tags, lengths = tf.unstack(tf.cast(heads, tf.int32), 2, axis=2)
    hashes = [tf.strings.to_hash_bucket_fast(each, 2**63 - 1) for each in (names, keys)]
    return tf.reduce_max(tf.where(tf.equal(*hashes), tags * tf.sign(lengths), 0), 0)


def read_keys(features: tf.Tensor) -> tf.Tensor:
    """Returns the keys of a serialised `Features`."""
    return tf.reshape(_read_entries(features)[0], [-1])


def read_strings(record: tf.Tensor, keys: Sequence[str]) -> tf.Tensor:
    """Returns each key's string in an Example, or "". Damage in other lists does no harm."""
    names, values = _read_entries(_unwrap(record))
    features = tf.strings.reduce_join(tf.where(tf.equal(names, keys), values, ""), 0)
    return _unwrap(_unwrap(features))


def _read_entries(features: tf.Tensor) -> list[tf.Tensor]:
    """Returns the keys and the serialised values of a serialised `Features`, each `[E, 1]`."""
    [entries] = _decode_fields(features, "RawFeatures", ["entry"])
    return _decode_fields(entries, "RawEntry", ["key", "value"])


def _unwrap(serialized: tf.Tensor) -> tf.Tensor:
    return _decode_fields(serialized, "Wrapper", ["inner"])[0][..., 0]


def _decode_fields(serialized: tf.Tensor, message: str, names: list[str]) -> list[tf.Tensor]:
    return tf.io.decode_proto(serialized, message, names, [tf.string] * len(names), _SOURCE).values
