"""Validates the features that options turn on against `rules`, with ops that cannot fail."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import asserts
from detection_ops.decoding import handlers, masks
from detection_ops.decoding.lookup import ClassTables
from detection_ops.decoding.options import Options
from detection_ops.decoding.parsing import RecordLists
from detection_ops.decoding.validation import rules
from detection_ops.decoding.validation.report import Check
from detection_ops.decoding.validation.rules import check
from detection_ops.images import headers
from detection_ops.records import schema


def validate(
    record: RecordLists, image: headers.Header, options: Options, classes: ClassTables | None
) -> Iterator[Check]:
    """Yields the checks of a record whose image has the header `image`."""
    if options.masks:
        yield from _check_masks(record, image, options)
    if options.num_keypoints:
        yield from check_keypoints(record, options, classes)
    if options.oriented_boxes:
        yield from _check_oriented_boxes(record)
    if options.semantic:
        yield from _check_semantic(record, image, options)
    if options.multiclass_scores:
        yield _check_scores(record, options.multiclass_scores)
    if options.dense_pose:
        yield _check_dense_pose(record)
    if options.context_features:
        yield _check_context(record)
    if options.num_additional_channels:
        yield from _check_channels(record, image, options)
    if options.expand_hierarchy and classes:
        yield from _check_image_labels(record, options, classes)
    for field in options.own_fields:
        if not field.per_object:
            key, width = field.feature, math.prod(options.row_shape(field))
            count = record.count[key]
            yield check("uneven-lists/rows", count % width > 0, key=key, count=count, wanted=width)


def _format_size(size: tf.Tensor) -> asserts.Text:
    return lambda: asserts.join(size[..., 1], " x ", size[..., 0])


def _count_pixels(size: tf.Tensor) -> tf.Tensor:
    return tf.reduce_prod(tf.cast(size, tf.float64), -1)  # Claimed sides could overflow an int64.


def _check_masks(record: RecordLists, image: headers.Header, options: Options) -> Iterator[Check]:
    count, numbers = record.count[schema.MASK], record.count[schema.NUMERIC_MASK]
    boxes, has_image = record.boxes, tf.equal(image.error, headers.VALID)
    yield check("mask-count", (numbers < 1) & tf.not_equal(count, boxes), count=count, boxes=boxes)
    stored, numeric = masks.get_numeric_size(record.lists, image.size), has_image & (numbers > 0)
    rows = tf.cast(boxes, tf.float64)
    wrong = numeric & tf.not_equal(tf.cast(numbers, tf.float64), rows * _count_pixels(stored))
    yield check("mask-size/numbers", wrong, count=numbers, boxes=boxes, size=_format_size(stored))
    sizes, whole = headers.png_sizes(record.lists[schema.MASK])
    yield check("mask-damaged", ~whole)
    total, limit = rows * _count_pixels(image.size), options.max_mask_bytes
    if options.resize_masks:
        total = tf.maximum(total, tf.reduce_sum(_count_pixels(sizes) * tf.cast(whole, tf.float64)))
    else:
        wrong = numeric & tf.reduce_any(tf.not_equal(stored, image.size), 0)
        yield check(
            "mask-size/stored", wrong, found=_format_size(stored), wanted=_format_size(image.size)
        )
        wrong = whole & has_image & tf.reduce_any(tf.not_equal(sizes, image.size), 1)
        yield check("mask-size", wrong, found=_format_size(sizes), wanted=_format_size(image.size))
    yield check("masks-too-large", has_image & (total > limit), size=total, limit=limit)


def check_keypoints(
    record: RecordLists, options: Options, classes: ClassTables | None
) -> Iterator[Check]:
    required = [schema.KEYPOINT_Y, schema.KEYPOINT_X]
    required += [schema.KEYPOINT_TEXT] if options.keypoint_names else []
    optional = [schema.KEYPOINT_VISIBILITY, *(schema.DEPTHS if options.keypoint_depths else ())]
    keys = required + ([] if options.on_uneven_lists == "ignore" else optional)
    counts, boxes = tf.stack([record.count[key] for key in keys]), record.boxes
    points = tf.maximum(record.count[schema.KEYPOINT_Y], record.count[schema.KEYPOINT_X])
    each: Any = options.num_keypoints
    if options.keypoint_names:
        each = tf.maximum(points // tf.maximum(boxes, 1), 1)
    present = (counts > 0) | ((points > 0) & [key in required for key in keys])
    values = {"key": keys, "count": counts, "boxes": boxes, "each": each, "wanted": boxes * each}
    yield check("keypoint-count", present & tf.not_equal(counts, values["wanted"]), **values)

    x = record.lists[schema.KEYPOINT_X]
    y = handlers.fill_missing(record.lists[schema.KEYPOINT_Y], x)
    state = handlers.fill_missing(
        record.lists[schema.KEYPOINT_VISIBILITY], tf.ones_like(x, tf.int64)
    )
    owners = lambda: tf.range(tf.size(x)) // each  # noqa: E731
    yield check("keypoint-visibility", (state < 0) | (state > 2), object=owners, value=state)
    in_pixels = (state > 0) & (tf.maximum(tf.abs(y), tf.abs(x)) > rules.PIXEL_VALUED)
    yield check("keypoint-in-pixels", in_pixels, object=owners, y=y, x=x)
    if options.keypoint_names and classes:
        texts, slots = record.lists[schema.KEYPOINT_TEXT], classes.keypoint_slots
        objects, targets = handlers.locate_keypoints(texts, slots, boxes, options.num_keypoints)
        _, groups, repeats = tf.unique_with_counts(targets)
        repeated = (targets >= 0) & (tf.gather(repeats, groups) > 1)
        yield check("keypoint-repeated", repeated, object=objects, text=texts)


def _check_oriented_boxes(record: RecordLists) -> Iterator[Check]:
    keys, boxes = [*schema.ORIENTED], record.boxes
    counts = tf.stack([record.count[key] for key in keys])
    wrong = tf.not_equal(counts, 4 * boxes)
    yield check("oriented-box-count", wrong, key=keys, count=counts, boxes=boxes)
    rows = tf.reduce_min(counts) // 4
    points = tf.stack([tf.reshape(record.lists[key][: 4 * rows], [rows, 4]) for key in keys], 2)
    # A box at the image's edge may stick out far, but not with all of its corners.
    is_near = tf.reduce_any(tf.reduce_all(tf.abs(points - 0.5) <= rules.PIXEL_VALUED, 2), 1)
    is_usable = is_near & tf.reduce_all(tf.abs(points) < 10, [1, 2])
    yield check("oriented-box-values", ~is_usable, y=points[:, 0, 0], x=points[:, 0, 1])
    edges = tf.roll(points, -1, 1) - points
    later = tf.roll(edges, -1, 1)
    turns = edges[..., 0] * later[..., 1] - edges[..., 1] * later[..., 0]
    lefts, rights = (tf.reduce_sum(tf.cast(x > 1e-9, tf.int32), 1) for x in (turns, -turns))
    yield check("oriented-box-order", is_usable & (lefts > 1) & (rights > 1))


def _check_semantic(
    record: RecordLists, image: headers.Header, options: Options
) -> Iterator[Check]:
    file = masks.get_semantic_png(record.lists)
    present, (sizes, whole) = tf.not_equal(file, ""), headers.png_sizes(file[None])
    yield check("semantic-missing", ~present)
    depth, color = tf.unstack(masks.read_png_mode(file))
    yield check("semantic-format", present & (~whole[0] | (depth < 8) | (color > 0)))
    wrong = tf.reduce_any(tf.not_equal(sizes[0], image.size))
    if options.resize_masks:
        wrong = _count_pixels(sizes[0]) > options.max_pixels
    wrong &= whole[0] & tf.equal(image.error, headers.VALID)
    yield check(
        "mask-size/semantic", wrong, found=_format_size(sizes[0]), wanted=_format_size(image.size)
    )


def _check_scores(record: RecordLists, width: bool | int) -> Check:
    count, boxes = record.count[schema.SCORES], record.boxes
    each, said = (count // tf.maximum(boxes, 1), "as many") if width is True else (width, width)
    wrong = (count > 0) & tf.not_equal(count, boxes * each)
    return check("score-count", wrong, count=count, boxes=boxes, each=said)


def _check_dense_pose(record: RecordLists) -> Check:
    keys, claimed = [schema.DP_PART, *schema.DP_COORDS], record.lists[schema.DP_NUM]
    counts = tf.cast(tf.stack([record.count[key] for key in keys]), tf.int64)
    wanted = tf.reduce_sum(claimed)
    wrong = tf.reduce_any((claimed < 0) | (claimed > 2**31)) | tf.not_equal(counts, wanted)
    return check("dense-pose-count", wrong, key=keys, count=counts, wanted=wanted)


def _check_context(record: RecordLists) -> Check:
    count = tf.cast(record.count[schema.CONTEXT], tf.int64)
    length = tf.reduce_sum(record.lists[schema.CONTEXT_LENGTH])
    wrong = (length < 1) | (length >= 2**31) | (count % tf.maximum(length, 1) > 0)
    return check("context-length", wrong, count=count, length=length)


def _check_channels(
    record: RecordLists, image: headers.Header, options: Options
) -> Iterator[Check]:
    count, wanted = record.count[schema.CHANNELS], options.num_additional_channels
    yield check("channel-count", tf.not_equal(count, wanted), count=count, wanted=wanted)
    encoded = handlers.fill_missing(record.lists[schema.CHANNELS], tf.fill([wanted], ""))
    found = [
        headers.read_header(data, max_pixels=options.max_pixels, use_tensorflow_io=False)
        for data in tf.unstack(encoded, wanted)
    ]
    kinds, sizes, errors = (tf.stack(column) for column in zip(*found, strict=True))
    wrong = tf.reduce_any(tf.not_equal(sizes, image.size), 1) & tf.equal(image.error, headers.VALID)
    wrong |= (errors > headers.VALID) | (kinds > headers.PNG)
    indices = np.arange(wanted, dtype=np.int32)
    yield check(
        "bad-channel", wrong & (count > indices), index=indices, wanted=_format_size(image.size)
    )


def _check_image_labels(
    record: RecordLists, options: Options, classes: ClassTables
) -> Iterator[Check]:
    lists = record.lists
    ids = handlers.look_up_labels(
        lists[schema.IMAGE_TEXT], lists[schema.IMAGE_LABEL], classes.by_text
    )
    count, wanted = record.count[schema.IMAGE_CONFIDENCE], tf.size(ids)
    uneven = (count > 0) & tf.not_equal(count, wanted)
    yield check("uneven-lists/confidences", uneven, count=count, wanted=wanted)
    if options.on_unknown_label != "drop":
        yield check("unknown-image-label", ~classes.has_id(ids), index=lambda: tf.range(wanted))
