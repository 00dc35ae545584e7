"""Turns a record's flat lists into a sample's fields, with one function per group of features.

The lenient decoders and the strict reader share them. They validate nothing.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import fields
from detection_ops.decoding import lookup
from detection_ops.records import schema

Lists = Mapping[str, tf.Tensor]
Sample = dict[str, tf.Tensor]

# The fields that are a feature as it is stored.
NAMES = {
    fields.FILENAME: schema.FILENAME,
    fields.SOURCE_ID: schema.SOURCE_ID,
    fields.KEY: schema.SHA256,
}
IMAGE_LISTS = {
    fields.IMAGE_CONFIDENCES: schema.IMAGE_CONFIDENCE,
    fields.VERIFIED_NEG_CLASSES: schema.NEGATIVES,
    fields.NOT_EXHAUSTIVE_CLASSES: schema.NOT_EXHAUSTIVE,
}
DEPTH_FIELDS = (fields.KEYPOINT_DEPTHS, fields.KEYPOINT_DEPTH_WEIGHTS)


def take_first(values: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Returns the first `count` values of a flat list that has at least that many."""
    return tf.raw_ops.Slice(input=values, begin=[0], size=tf.expand_dims(count, 0))


def fill_missing(values: tf.Tensor, defaults: tf.Tensor) -> tf.Tensor:
    """Cuts `values` to the length of `defaults`, or extends it with their first values."""
    both = tf.concat([values, defaults], 0)
    return tf.raw_ops.Slice(input=both, begin=[0], size=tf.raw_ops.Shape(input=defaults))


def replace_if_empty(values: tf.Tensor, otherwise: tf.Tensor) -> tf.Tensor:
    """Returns `values`, or `otherwise` if there are none. Their lengths may differ."""
    count = tf.where(tf.size(values) > 0, 0, tf.size(otherwise))
    return tf.concat([values, take_first(otherwise, count)], 0)


def look_up_labels(texts: tf.Tensor, ids: tf.Tensor, table: lookup.TextTable | None) -> tf.Tensor:
    """Returns the ids of `texts`, or the stored `ids` if there is no text or no table."""
    return ids if table is None else replace_if_empty(table(texts), ids)


def decode_channels(lists: Lists, count: int) -> Sample:
    """Returns `[H, W, count]` uint8 from `count` one-channel images."""
    channels = [decode_image(each, 1) for each in tf.unstack(lists[schema.CHANNELS], count)]
    return {fields.ADDITIONAL_CHANNELS: tf.concat(channels, axis=2)}


def decode_image(data: tf.Tensor, channels: int) -> tf.Tensor:
    """Returns `[H, W, channels]`, whatever the codec."""
    pixels = tf.io.decode_image(data, channels, expand_animations=False)
    pixels.set_shape([None, None, channels])
    return pixels


def build_keypoints(lists: Lists, count: int, *, depths: bool, slots: Any = None) -> Sample:
    """Returns the `[N, count, ...]` keypoint fields. See `find_keypoint_sources` for `slots`."""
    y, x = lists[schema.KEYPOINT_Y], lists[schema.KEYPOINT_X]

    def beside_x(key: str, otherwise: tf.Tensor) -> tf.Tensor:
        fits = tf.equal(tf.size(lists[key]), tf.size(x))
        return tf.where(fits, fill_missing(lists[key], otherwise), otherwise)

    def in_rows(values: tf.Tensor, empty: Any) -> tf.Tensor:
        if slots is not None:
            values = tf.gather(tf.concat([values, [empty]], 0), slots)
        return tf.reshape(values, [-1, count])

    state = in_rows(beside_x(schema.KEYPOINT_VISIBILITY, tf.cast(~tf.math.is_nan(x), tf.int64)), 0)
    visible = tf.equal(state, 1) | tf.equal(state, 2)
    points = tf.stack([in_rows(y, 0.0), in_rows(x, 0.0)], axis=2)
    found = {
        fields.KEYPOINTS: tf.where(tf.expand_dims(visible, 2), points, np.float32("nan")),
        fields.KEYPOINT_VISIBILITIES: visible,
    }
    if depths:
        for key, feature in zip(DEPTH_FIELDS, schema.DEPTHS, strict=True):
            found[key] = in_rows(beside_x(feature, tf.zeros_like(x)), 0.0)
    return found


def locate_keypoints(
    texts: tf.Tensor, table: lookup.TextTable, objects: tf.Tensor, count: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns each named point's object, and its index in `objects * count` slots or -1."""
    slots = tf.cast(table(texts), tf.int32)
    each = tf.maximum(tf.size(texts) // tf.maximum(objects, 1), 1)
    owners = tf.range(tf.size(texts)) // each
    placed = (slots >= 0) & (slots < count) & (owners < objects)
    return owners, tf.where(placed, owners * count + slots, -1)


def find_keypoint_sources(
    lists: Lists, table: lookup.TextTable, objects: tf.Tensor, count: int
) -> tf.Tensor:
    """Returns the index of the stored point for each slot, or one past the last for none."""
    _, targets = locate_keypoints(lists[schema.KEYPOINT_TEXT], table, objects, count)
    sources = tf.math.unsorted_segment_min(tf.range(tf.size(targets)), targets, objects * count)
    return tf.minimum(sources, tf.size(lists[schema.KEYPOINT_X]))


def build_context(lists: Lists) -> Sample:
    """Returns `[M, length]` context features and their scalar int64 length."""
    length = tf.reshape(lists[schema.CONTEXT_LENGTH], [])
    rows = tf.reshape(lists[schema.CONTEXT], tf.stack([-1, tf.cast(length, tf.int32)]))
    return {fields.CONTEXT_FEATURES: rows, fields.CONTEXT_FEATURE_LENGTH: length}


def build_dense_pose(lists: Lists, *, validate: bool = True) -> Sample:
    """Returns the DensePose fields, padded with zeros to the object with the most points."""
    counts = lists[schema.DP_NUM]

    def in_rows(values: tf.Tensor) -> tf.Tensor:
        return tf.RaggedTensor.from_row_lengths(values, counts, validate=validate).to_tensor()

    return {
        fields.DP_NUM_POINTS: tf.cast(counts, tf.int32),
        fields.DP_PART_IDS: in_rows(tf.cast(lists[schema.DP_PART], tf.int32)),
        fields.DP_SURFACE_COORDS: in_rows(tf.stack([lists[key] for key in schema.DP_COORDS], 1)),
    }


def take_rows(sample: Sample, keys: Iterable[str], rows: tf.Tensor) -> Sample:
    """Returns the sample with the given rows of each field in `keys` that is not empty."""
    taken = dict(sample)
    for key in keys:
        count = tf.where(tf.shape(sample[key])[0] > 0, tf.size(rows), 0)
        taken[key] = tf.gather(sample[key], take_first(rows, count))
    return taken


def expand_image_labels(
    sample: Sample, ancestors: lookup.HierarchyTable, descendants: lookup.HierarchyTable
) -> Sample:
    """Adds the ancestors of the classes that are surely present, and descendants of the absent."""
    classes = sample[fields.IMAGE_CLASSES]
    confidences = fill_missing(sample[fields.IMAGE_CONFIDENCES], tf.ones_like(classes, tf.float32))
    unsure = tf.not_equal(confidences, 1) & tf.not_equal(confidences, 0)
    ids, values = [classes[unsure]], [confidences[unsure]]
    for confidence, relatives in ((1.0, ancestors), (0.0, descendants)):
        related, _ = relatives(classes[tf.equal(confidences, confidence)])
        ids.append(tf.sort(tf.unique(related).y))
        values.append(tf.fill(tf.shape(ids[-1]), confidence))
    return {fields.IMAGE_CLASSES: tf.concat(ids, 0), fields.IMAGE_CONFIDENCES: tf.concat(values, 0)}
