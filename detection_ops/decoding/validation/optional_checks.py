"""Measures the feature groups that options turn on against `rules`, with ops that cannot fail."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import asserts
from detection_ops.decoding import handlers, masks, parsing
from detection_ops.decoding.classes import Classes
from detection_ops.decoding.options import Options
from detection_ops.decoding.validation import rules
from detection_ops.decoding.validation.report import Check
from detection_ops.images import headers
from detection_ops.records import schema


def judge(
    record: parsing.Record,
    boxes: tf.Tensor,
    header: headers.Header,
    options: Options,
    classes: Classes | None,
) -> Iterator[Check]:
    """Yields the verdicts on a record with so many boxes and an image with that header."""
    if options.masks:
        yield from _masks(record, boxes, header, options)
    if options.num_keypoints:
        yield from _keypoints(record, boxes, options, classes)
    if options.multiclass_scores:
        yield _scores(record, boxes, options.multiclass_scores)
    if options.dense_pose:
        yield _dense_pose(record)
    if options.context_features:
        yield _context(record)
    if options.num_additional_channels:
        yield from _channels(record, header, options)
    if options.expand_hierarchy and classes:
        yield from _image_labels(record, options, classes)
    for field in options.own_fields:
        if not field.per_object:
            yield _whole_rows(record, field.feature, math.prod(options.row_shape(field)))


def _sides(size: tf.Tensor) -> tf.Tensor:
    return asserts.join(size[..., 1], " x ", size[..., 0])


def _masks(
    record: parsing.Record, boxes: tf.Tensor, header: headers.Header, options: Options
) -> Iterator[Check]:
    pngs, count = record.lists[schema.MASK], record.count[schema.MASK]
    numbers = record.count[schema.NUMERIC_MASK]
    numeric, has_image = numbers > 0, tf.equal(header.error, headers.VALID)
    yield Check(
        rules.MASK_COUNT,
        ~numeric & tf.not_equal(count, boxes),
        lambda: {"count": count, "boxes": boxes},
    )
    stored = masks.numeric_size(record.lists, header.size)
    # Products of claimed sizes could overflow as integers.
    needed = tf.cast(boxes, tf.float64) * tf.reduce_prod(tf.cast(stored, tf.float64), 0)
    yield Check(
        rules.MASK_NUMBERS,
        numeric & has_image & tf.not_equal(tf.cast(numbers, tf.float64), needed),
        lambda: {"count": numbers, "boxes": boxes, "height": stored[0], "width": stored[1]},
    )
    sizes, whole = headers.png_sizes(pngs)
    yield Check(rules.MASK_DAMAGED, ~whole)
    if not options.resize_masks:
        yield Check(
            rules.MASK_STORED_SIZE,
            numeric & has_image & tf.reduce_any(tf.not_equal(stored, header.size), 0),
            lambda: {"found": _sides(stored), "wanted": _sides(header.size)},
        )
        yield Check(
            rules.MASK_SIZE,
            whole & has_image & tf.reduce_any(tf.not_equal(sizes, header.size), 1),
            lambda: {"found": _sides(sizes), "wanted": _sides(header.size)},
        )
    pixels = tf.reduce_prod(tf.cast(header.size, tf.float64), 0)
    total = tf.cast(boxes, tf.float64) * pixels
    if options.resize_masks:
        claimed = tf.reduce_prod(tf.cast(sizes, tf.float64), 1) * tf.cast(whole, tf.float64)
        total = tf.maximum(total, tf.reduce_sum(claimed))
    limit = options.max_mask_bytes
    yield Check(
        rules.MASKS_TOO_LARGE, has_image & (total > limit), lambda: {"size": total, "limit": limit}
    )


def _keypoints(
    record: parsing.Record, boxes: tf.Tensor, options: Options, classes: Classes | None
) -> Iterator[Check]:
    required = [schema.KEYPOINT_Y, schema.KEYPOINT_X]
    required += [schema.KEYPOINT_TEXT] if options.keypoint_names else []
    optional = [schema.KEYPOINT_VISIBILITY, *(schema.DEPTHS if options.keypoint_depths else ())]
    keys = required + ([] if options.on_uneven_lists == "ignore" else optional)
    counts = tf.stack([record.count[key] for key in keys])
    points = tf.maximum(record.count[schema.KEYPOINT_Y], record.count[schema.KEYPOINT_X])
    each: Any = options.num_keypoints
    if options.keypoint_names:
        each = tf.maximum(points // tf.maximum(boxes, 1), 1)
    wanted = boxes * each
    present = (counts > 0) | ((points > 0) & [key in required for key in keys])
    yield Check(
        rules.KEYPOINT_COUNT,
        present & tf.not_equal(counts, wanted),
        lambda: {"key": keys, "count": counts, "boxes": boxes, "each": each, "wanted": wanted},
    )

    def owners(values: tf.Tensor) -> tf.Tensor:
        return tf.range(tf.size(values)) // each

    x = record.lists[schema.KEYPOINT_X]
    y = handlers.filled(record.lists[schema.KEYPOINT_Y], x)
    state = handlers.filled(record.lists[schema.KEYPOINT_VISIBILITY], tf.ones_like(x, tf.int64))
    yield Check(
        rules.KEYPOINT_VISIBILITY,
        (state < 0) | (state > 2),
        lambda: {"object": owners(x), "value": state},
    )
    yield Check(
        rules.KEYPOINT_IN_PIXELS,
        (state > 0) & (tf.maximum(tf.abs(y), tf.abs(x)) > rules.PIXEL_VALUED),
        lambda: {"object": owners(x), "y": y, "x": x},
    )
    if options.keypoint_names and classes:
        texts = record.lists[schema.KEYPOINT_TEXT]
        objects, targets = handlers.keypoint_targets(
            texts, classes.keypoint_slots, boxes, options.num_keypoints
        )
        _, groups, repeats = tf.unique_with_counts(targets)
        yield Check(
            rules.KEYPOINT_REPEATED,
            (targets >= 0) & (tf.gather(repeats, groups) > 1),
            lambda: {"object": objects, "text": texts},
        )


def _scores(record: parsing.Record, boxes: tf.Tensor, width: bool | int) -> Check:
    count = record.count[schema.SCORES]
    each = count // tf.maximum(boxes, 1) if width is True else width
    return Check(
        rules.SCORE_COUNT,
        (count > 0) & tf.not_equal(count, boxes * each),
        lambda: {"count": count, "boxes": boxes, "each": "as many" if width is True else width},
    )


def _dense_pose(record: parsing.Record) -> Check:
    keys = [schema.DP_PART, *schema.DP_COORDS]
    counts = tf.cast(tf.stack([record.count[key] for key in keys]), tf.int64)
    claimed = record.lists[schema.DP_NUM]
    wanted = tf.reduce_sum(claimed)
    absurd = tf.reduce_any((claimed < 0) | (claimed > 2**31))
    return Check(
        rules.DENSE_POSE_COUNT,
        absurd | tf.not_equal(counts, wanted),
        lambda: {"key": keys, "count": counts, "wanted": wanted},
    )


def _context(record: parsing.Record) -> Check:
    count = tf.cast(record.count[schema.CONTEXT], tf.int64)
    length = tf.reduce_sum(record.lists[schema.CONTEXT_LENGTH])
    return Check(
        rules.CONTEXT_LENGTH,
        (length < 1) | (length >= 2**31) | (count % tf.maximum(length, 1) > 0),
        lambda: {"count": count, "length": length},
    )


def _channels(record: parsing.Record, image: headers.Header, options: Options) -> Iterator[Check]:
    count, wanted = record.count[schema.CHANNELS], options.num_additional_channels
    yield Check(
        rules.CHANNEL_COUNT, tf.not_equal(count, wanted), lambda: {"count": count, "wanted": wanted}
    )
    encoded = handlers.filled(record.lists[schema.CHANNELS], tf.fill([wanted], ""))
    found = [
        headers.read_header(data, max_pixels=options.max_pixels, use_tensorflow_io=False)
        for data in tf.unstack(encoded, wanted)
    ]
    kinds, sizes, faults = (tf.stack(column) for column in zip(*found, strict=True))
    differs = tf.equal(image.error, headers.VALID) & tf.reduce_any(sizes != image.size, 1)
    indices = np.arange(wanted, dtype=np.int32)
    yield Check(
        rules.BAD_CHANNEL,
        (count > indices) & (tf.not_equal(faults, headers.VALID) | (kinds > headers.PNG) | differs),
        lambda: {"index": indices, "wanted": _sides(image.size)},
    )


def _image_labels(record: parsing.Record, options: Options, classes: Classes) -> Iterator[Check]:
    lists = record.lists
    ids = handlers.labels(lists[schema.IMAGE_TEXT], lists[schema.IMAGE_LABEL], classes.by_text)
    count, wanted = record.count[schema.IMAGE_CONFIDENCE], tf.size(ids)
    yield Check(
        rules.IMAGE_CONFIDENCES,
        (count > 0) & tf.not_equal(count, wanted),
        lambda: {"count": count, "wanted": wanted},
    )
    if options.on_unknown_label != "drop":
        yield Check(
            rules.UNKNOWN_IMAGE_LABEL, ~classes.has_id(ids), lambda: {"index": tf.range(wanted)}
        )


def _whole_rows(record: parsing.Record, key: str, width: int) -> Check:
    count = record.count[key]
    return Check(
        rules.FIELD_LENGTH, count % width > 0, lambda: {"key": key, "count": count, "wanted": width}
    )
