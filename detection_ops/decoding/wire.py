"""Looks at a record's wire format with protobuf's own parser, before TensorFlow's gets it."""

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
_FILE = tf_example.descriptor(_LAYOUT)
_FILE.message_type[0].field[2].number = 2**29 - 1  # The op needs a field; no record has this.
_SOURCE = b"bytes://" + descriptor_pb2.FileDescriptorSet(file=[_FILE]).SerializeToString()


def validated(serialized: tf.Tensor) -> tf.Tensor:
    """The same records, or a `DataLossError` if a length in one runs past what encloses it.

    TensorFlow's parsers trust the lengths in a list. One flipped bit there can make them allocate
    gigabytes, or end the process with a segmentation fault. Give them only what has passed here.
    """
    parsed = tf.io.decode_proto(
        serialized, "Record", ["nothing"], [tf.bool], _SOURCE, sanitize=True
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


def stored_keys(features: tf.Tensor) -> tf.Tensor:
    """The keys of a serialised `Features`."""
    return tf.reshape(_entries(features)[0], [-1])


def texts(record: tf.Tensor, keys: Sequence[str]) -> tf.Tensor:
    """Each key's one string in an Example, or "". Damage within other lists does no harm."""
    names, values = _entries(_inner(record))
    features = tf.strings.reduce_join(tf.where(tf.equal(names, keys), values, ""), 0)
    return _inner(_inner(features))


def _entries(features: tf.Tensor) -> list[tf.Tensor]:
    """The keys and the serialised `Feature`s of a serialised `Features`, each `[E, 1]`."""
    [entries] = _fields(features, "RawFeatures", ["entry"])
    return _fields(entries, "RawEntry", ["key", "value"])


def _inner(serialized: tf.Tensor) -> tf.Tensor:
    return _fields(serialized, "Wrapper", ["inner"])[0][..., 0]


def _fields(serialized: tf.Tensor, message: str, names: list[str]) -> list[tf.Tensor]:
    return tf.io.decode_proto(serialized, message, names, [tf.string] * len(names), _SOURCE).values
