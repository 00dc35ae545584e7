"""Parses a record into flat lists without failing, so that validation can say what is wrong.

TensorFlow's parser stops at a wrong type without naming the record, and a graph cannot catch that.
So the stored types are read first, and only the features that will parse are requested.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import asserts
from detection_ops.decoding import wire
from detection_ops.records import schema, tfds

Features = dict[str, tf.DType]

TAGS = {tf.string: 0x0A, tf.float32: 0x12, tf.int64: 0x1A}
"""The first byte of a serialised `tf.train.Feature` of each type."""


@dataclasses.dataclass
class RecordLists:
    """The feature lists of a record, and what its outer framing shows.

    Attributes:
        lists: Each feature's values, flat; empty if it is absent or of the wrong type.
        counts: `[len(lists)]` int32, the length of each list.
        length: The record's bytes.
        fits: Whether those are within the limit.
        is_example: Whether the bytes are framed as an Example.
        is_sequence: Whether they are framed as a SequenceExample.
        tags: For an Example, `[len(lists)]`: the stored type of each list (`TAGS`), or 0.
        keys: For an Example, gives all the keys that it stores.
        frame: For a SequenceExample, the frame that was asked for.
        frames: For a SequenceExample, how many it has.
    """

    lists: dict[str, tf.Tensor]
    counts: tf.Tensor
    length: tf.Tensor
    fits: tf.Tensor
    is_example: tf.Tensor
    is_sequence: tf.Tensor
    tags: tf.Tensor | None = None
    keys: Callable[[], tf.Tensor] | None = None
    frame: tf.Tensor | None = None
    frames: tf.Tensor | None = None

    def __post_init__(self) -> None:
        counts = tf.unstack(self.counts, len(self.lists), -1)
        self.count = dict(zip(self.lists, counts, strict=True))

    @functools.cached_property
    def corner_counts(self) -> tf.Tensor:
        return tf.stack([self.count[key] for key in schema.CORNERS])

    @functools.cached_property
    def boxes(self) -> tf.Tensor:
        """The number of boxes that the record claims."""
        return tf.reduce_max(self.corner_counts, 0)

    def text(self, key: str) -> tf.Tensor:
        """Returns a list of at most one string as a scalar."""
        return tf.raw_ops.ReduceJoin(inputs=self.lists[key], reduction_indices=0)


def get_stored_key(key: str) -> str:
    """Returns the key in the record of the list that is called `key` here."""
    return schema.MASK if key == schema.NUMERIC_MASK else key


def parse_example(serialized: tf.Tensor, features: Features, max_bytes: int) -> RecordLists:
    """Parses a scalar string. Only damage inside an intact frame can make an op fail."""
    start, framing = _read_framing(serialized, max_bytes)
    usable = tf.where(framing["is_example"] & framing["fits"], framing["length"], 0)
    body = tf.raw_ops.Substr(input=serialized, pos=0, len=usable)
    stored = tf.raw_ops.Substr(input=body, pos=tf.minimum(start, usable), len=usable)
    wanted = [(get_stored_key(key), dtype) for key, dtype in features.items()]
    tags, values, counts = _parse_matching_types(body, stored, wanted)
    lists = dict(zip(features, values, strict=True))
    lacks_image = tf.equal(tags[list(features).index(schema.ENCODED)], 0)
    changed = [key for key in features if key in (*schema.CORNERS, *tfds.RENAMED.values())]

    def as_stored() -> tuple[list[tf.Tensor], tf.Tensor]:
        return [lists[key] for key in changed], counts

    def from_tfds() -> tuple[list[tf.Tensor], tf.Tensor]:
        ours = _add_tfds_features(lists, body, stored)
        return [ours[key] for key in changed], tf.stack([tf.size(each) for each in ours.values()])

    values, all_counts = tf.cond(lacks_image, from_tfds, as_stored)
    lists |= zip(changed, values, strict=True)
    return RecordLists(lists, all_counts, tags=tags, keys=lambda: wire.read_keys(stored), **framing)


def _parse_matching_types(
    body: tf.Tensor, stored: tf.Tensor, wanted: list[tuple[str, tf.DType]], enabled: Any = None
) -> tuple[tf.Tensor, list[tf.Tensor], tf.Tensor]:
    """Returns each key's type tag, its values if they have the wanted type, and their count."""
    keys, dtypes = map(list, zip(*wanted, strict=True))
    tags = wire.read_tags(stored, keys)
    fits = tf.equal(tags, [TAGS[dtype] for dtype in dtypes])
    absent = [f"\0{index}" for index in range(len(keys))]
    chosen = tf.where(fits if enabled is None else fits & enabled, keys, absent)
    parsed = _parse(body, sparse_keys=chosen, num_sparse=len(keys), sparse_types=dtypes)
    return tags, parsed.sparse_values, tf.cast(tf.concat(parsed.sparse_shapes, 0), tf.int32)


def _add_tfds_features(
    lists: dict[str, tf.Tensor], body: tf.Tensor, stored: tf.Tensor
) -> dict[str, Any]:
    """Adds the values of a TFDS record to `lists`, as `tfds.convert_features` does in Python."""
    has_boxes = tf.reduce_any(tf.equal(wire.read_keys(stored)[:, None], tfds.BOX_KEYS), 0)
    # TFDS stores as integers what we keep as floats or as text.
    wanted = [
        (theirs, dtype)
        for theirs, ours in tfds.RENAMED.items()
        if ours in lists
        for dtype in dict.fromkeys([lists[ours].dtype, tf.int64])
        if theirs != tfds.IMAGE or dtype == tf.string
    ]
    wanted += [(key, tf.float32) for key in tfds.BOX_KEYS if schema.CORNERS[0] in lists]
    needs = [[box in tfds.get_box_keys(key) for box in tfds.BOX_KEYS] for key, _ in wanted]
    lists, present = dict(lists), tf.reduce_any(has_boxes & needs, 1)
    for (key, _), values in zip(
        wanted, _parse_matching_types(body, stored, wanted, present)[1], strict=True
    ):
        if key in tfds.BOX_KEYS:
            found = {ours: values[axis::4] for axis, ours in enumerate(schema.CORNERS)}
        elif (ours := tfds.RENAMED[key]) == schema.LABEL:
            found = {ours: values + tf.cast(values >= 0, tf.int64)}
        elif ours == schema.GROUP_OF:
            found = {ours: tf.maximum(values, 0)}
        elif lists[ours].dtype == tf.string != values.dtype:
            found = {ours: tf.strings.as_string(values)}
        else:
            found = {ours: tf.cast(values, lists[ours].dtype)}
        lists |= {ours: tf.concat([lists[ours], more], 0) for ours, more in found.items()}
    return lists


def parse_joined(records: tf.Tensor, features: Features, max_bytes: int) -> RecordLists:
    """Parses `[R]` Examples, and fails on a wrong type.

    Their lists are joined end to end. The other attributes have a leading axis of `R`.
    """
    _, framing = _read_framing(records, max_bytes)
    parsed = _parse(
        asserts.require(tf.reduce_all(framing["fits"]), lambda: "A record is too large.", records),
        ragged_keys=list(features),
        ragged_value_types=list(features.values()),
        ragged_split_types=[tf.int32] * len(features),
    )
    splits = tf.stack(parsed.ragged_row_splits, 1)
    lists = dict(zip(features, parsed.ragged_values, strict=True))
    return RecordLists(lists, splits[1:] - splits[:-1], **framing)


def parse_frame(
    serialized: tf.Tensor, features: Features, max_bytes: int, frame: tf.Tensor, origin: tf.Tensor
) -> RecordLists:
    """Parses one frame of a SequenceExample into the lists that an Example would give."""
    _, framing = _read_framing(serialized, max_bytes)
    usable = tf.where(framing["is_sequence"] & framing["fits"], framing["length"], 0)
    once = {key: dtype for key, dtype in features.items() if key in schema.IN_CONTEXT}
    names = {key: schema.IN_SEQUENCE.get(key, key) for key in features if key not in once}
    context, each_frame = tf.io.parse_single_sequence_example(
        wire.validate(tf.raw_ops.Substr(input=serialized, pos=0, len=usable)),
        {key: tf.io.VarLenFeature(dtype) for key, dtype in once.items()},
        {name: tf.io.VarLenFeature(features[key]) for key, name in names.items()},
        example_name=origin,
    )
    wanted = tf.cast(frame, tf.int64)

    def in_frame(stored: tf.SparseTensor) -> tf.Tensor:
        rows = tf.where(tf.equal(tf.unstack(stored.indices, 2, axis=1)[0], wanted))
        return tf.gather_nd(stored.values, rows)

    lists = {
        key: context[key].values if key in once else in_frame(each_frame[names[key]])
        for key in features
    }
    counts = tf.stack([tf.size(values) for values in lists.values()])
    frames = tf.cast(each_frame[schema.ENCODED].dense_shape[0], tf.int32)
    return RecordLists(lists, counts, frame=frame, frames=frames, **framing)


def _parse(serialized: tf.Tensor, **wanted: Any) -> Any:
    """Calls TensorFlow's raw parser, with empty values for all arguments but `wanted`."""
    texts = ("names", "sparse_keys", "dense_keys", "ragged_keys")
    lists = (
        "sparse_types", "dense_defaults", "dense_shapes", "ragged_value_types", "ragged_split_types"
    )  # fmt: skip
    nothing: dict[str, Any] = {name: [] for name in lists}
    nothing.update(dict.fromkeys(texts, tf.constant([], tf.string)), num_sparse=0)
    return tf.raw_ops.ParseExampleV2(serialized=wire.validate(serialized), **nothing | wanted)


def _read_framing(serialized: tf.Tensor, max_bytes: int) -> tuple[tf.Tensor, dict[str, Any]]:
    """Reads the outer tag and length. Returns where the features start, and the record's type."""
    length = tf.strings.length(serialized)
    head = tf.raw_ops.DecodePaddedRaw(input_bytes=serialized, fixed_length=6, out_type=tf.uint8)
    tag, varint = tf.split(tf.cast(head, tf.int32), [1, 5], -1)
    # Seven bits of the length in each byte, while the eighth says that more follow.
    used = tf.math.cumprod(varint // 128, -1, exclusive=True)
    start = tf.reduce_sum(used, -1) + 1
    end = start + tf.reduce_sum(varint % 128 * used * 128 ** np.arange(5, dtype=np.int32), -1)
    has_features, has_frames = tf.unstack(tf.equal(tag, [0x0A, 0x12]), 2, -1)
    whole = tf.equal(end, length)
    at = tf.minimum(tf.maximum(end, 0), length)
    after = tf.raw_ops.Substr(input=serialized, pos=at, len=tf.ones_like(at))
    return start, {
        "length": length,
        "fits": length <= min(max_bytes, 2**31 - 1),
        "is_example": has_features & whole,
        "is_sequence": (has_features & tf.equal(after, b"\x12")) | (has_frames & whole),
    }
