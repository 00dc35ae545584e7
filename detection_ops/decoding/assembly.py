"""Builds a sample, with one row per object, from the lists of a valid record."""

import math

import numpy as np
import tensorflow as tf

from detection_ops import fields
from detection_ops.decoding import handlers, masks
from detection_ops.decoding.handlers import Lists, Sample, fill_missing
from detection_ops.decoding.lookup import ClassTables
from detection_ops.decoding.options import Options
from detection_ops.records import schema

KEPT = "kept"
"""The key of the `[N]` mask of objects that stay, if options drop any."""

MASK_ROWS = "mask rows"
"""The key under which each object's stored mask is followed through drops and repeats."""


def assemble(lists: Lists, options: Options, classes: ClassTables | None) -> Sample:
    """Returns the sample. `lists` also holds the boxes, classes, size and names, by field key."""
    objects = _object_fields(lists, options, classes)
    whole = _image_fields(lists, options, classes)
    if KEPT in lists:
        rows = tf.reshape(tf.where(lists[KEPT]), [-1])
        objects = {key: tf.gather(values, rows) for key, values in objects.items()}
    if options.expand_hierarchy and classes:
        ancestors, _ = classes.hierarchy
        related, rows = ancestors(objects[fields.CLASSES])
        objects = {key: tf.gather(values, rows) for key, values in objects.items()}
        objects[fields.CLASSES] = related
        whole.update(_expand_image_labels(whole, classes))
    return {**whole, **objects}


def count_pixels(size: tf.Tensor) -> tf.Tensor:
    return tf.reduce_prod(tf.cast(size, tf.float32), 0)


def _object_fields(lists: Lists, options: Options, classes: ClassTables | None) -> Sample:
    boxes, ids = lists[fields.BOXES], lists[fields.CLASSES]
    shape = tf.shape(ids)
    count = tf.size(ids)
    ones, zeros = tf.fill(shape, 1.0), tf.zeros_like(ids)
    low, high = tf.split(boxes, 2, axis=1)
    area = tf.reduce_prod(high - low, 1) * count_pixels(lists[fields.ORIGINAL_SHAPE])
    found = {
        fields.BOXES: boxes,
        fields.CLASSES: ids,
        fields.WEIGHTS: fill_missing(lists[schema.WEIGHT], ones),
        fields.AREA: fill_missing(lists[schema.AREA], area),
        fields.IS_CROWD: tf.cast(fill_missing(lists[schema.IS_CROWD], zeros), tf.bool),
        fields.GROUP_OF: tf.cast(fill_missing(lists[schema.GROUP_OF], zeros), tf.bool),
        fields.DIFFICULT: fill_missing(lists[schema.DIFFICULT], zeros),
    }
    if options.masks:
        found[fields.MASK_WEIGHTS] = fill_missing(lists[schema.MASK_WEIGHT], ones)
        found[MASK_ROWS] = tf.range(count)
    if options.track_ids:
        found[fields.TRACK_IDS] = tf.cast(fill_missing(lists[schema.TRACK], zeros - 1), tf.int32)
    if options.num_keypoints:
        found.update(_keypoint_fields(lists, count, options, classes))
    if options.oriented_boxes:
        axes = [tf.reshape(lists[key], [-1, 4]) for key in schema.ORIENTED]
        found[fields.ORIENTED_BOXES] = tf.stack(axes, 2)
    if options.multiclass_scores:
        found[fields.MULTICLASS_SCORES] = _multiclass_scores(
            lists[schema.SCORES], ids, options, classes
        )
    if options.dense_pose:
        counts = fill_missing(lists[schema.DP_NUM], zeros)
        found.update(handlers.build_dense_pose({**lists, schema.DP_NUM: counts}, validate=False))
    for field in options.own_fields:
        if field.per_object:
            values, row = lists[field.feature], options.row_shape(field)
            padding = tf.constant("" if field.dtype == "string" else field.padding)
            defaults = tf.fill(shape * math.prod(row), tf.cast(padding, values.dtype))
            found[field.key] = tf.reshape(fill_missing(values, defaults), [-1, *row])
    return found


def _keypoint_fields(
    lists: Lists, count: tf.Tensor, options: Options, classes: ClassTables | None
) -> Sample:
    each = options.num_keypoints
    slots = None
    if options.keypoint_names and classes:
        slots = handlers.find_keypoint_sources(lists, classes.keypoint_slots, count, each)
    else:
        absent = tf.fill([count * each], np.float32("nan"))
        axes = (schema.KEYPOINT_Y, schema.KEYPOINT_X)
        lists = {**lists, **{key: fill_missing(lists[key], absent) for key in axes}}
    found = handlers.build_keypoints(lists, each, depths=options.keypoint_depths, slots=slots)
    # A point with one missing coordinate counts as absent.
    lost = tf.reduce_any(tf.math.is_nan(found[fields.KEYPOINTS]), 2)
    found[fields.KEYPOINT_VISIBILITIES] = ~lost
    found[fields.KEYPOINTS] = tf.where(lost[..., None], np.float32("nan"), found[fields.KEYPOINTS])
    return found


def _multiclass_scores(
    stored: tf.Tensor, ids: tf.Tensor, options: Options, classes: ClassTables | None
) -> tf.Tensor:
    count = tf.size(ids)
    width = options.multiclass_scores
    if width is True:
        usual = classes.source.num_classes if classes else 0
        width = tf.where(tf.size(stored) > 0, tf.size(stored) // tf.maximum(count, 1), usual)
    certain = tf.reshape(tf.one_hot(ids - 1, width), [-1])
    return tf.reshape(fill_missing(stored, certain), [count, width])


def _image_fields(lists: Lists, options: Options, classes: ClassTables | None) -> Sample:
    found = {key: lists[key] for key in (fields.ORIGINAL_SHAPE, *handlers.NAMES)}
    texts, ids = lists[schema.IMAGE_TEXT], lists[schema.IMAGE_LABEL]
    found[fields.IMAGE_CLASSES] = handlers.look_up_labels(
        texts, ids, classes.by_text if classes else None
    )
    found |= {key: lists[feature] for key, feature in handlers.IMAGE_LISTS.items()}
    if options.num_additional_channels:
        found.update(handlers.decode_channels(lists, options.num_additional_channels))
    if options.semantic:
        labels = masks.decode_semantic(masks.get_semantic_png(lists))
        if options.resize_masks:
            labels = tf.image.resize(labels, lists[fields.ORIGINAL_SHAPE], "nearest")
        found[fields.SEMANTIC_MASK] = labels
    if options.context_features:
        found.update(handlers.build_context(lists))
    if schema.IS_ANNOTATED in lists:
        found[fields.IS_ANNOTATED] = tf.reduce_all(tf.cast(lists[schema.IS_ANNOTATED], tf.bool))
    for field in options.own_fields:
        if not field.per_object:
            found[field.key] = tf.reshape(lists[field.feature], [-1, *options.row_shape(field)])
    return found


def _expand_image_labels(sample: Sample, classes: ClassTables) -> Sample:
    known = tf.cast(tf.where(classes.has_id(sample[fields.IMAGE_CLASSES]))[:, 0], tf.int32)
    sample = handlers.take_rows(sample, (fields.IMAGE_CLASSES, fields.IMAGE_CONFIDENCES), known)
    return handlers.expand_image_labels(sample, *classes.hierarchy)
