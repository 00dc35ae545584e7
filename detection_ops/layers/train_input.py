"""Converts samples to the `(features, labels)` of the Object Detection API's `train_input`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.engine.color import LUMA
from detection_ops.engine.kinds import Sample
from detection_ops.engine.rows import compact, fill_rows
from detection_ops.layers import arguments
from detection_ops.layers.arguments import Values, optional
from detection_ops.layers.base import TensorLayer, count_objects, to_dense
from detection_ops.layers.mistakes import check_coordinates
from detection_ops.ops.shapes import pad_or_clip

_DENSE_POSE_POINTS = 336
_ALWAYS = {
    fields.WEIGHTS: tf.float32,
    fields.AREA: tf.float32,
    fields.IS_CROWD: tf.bool,
    fields.GROUP_OF: tf.bool,
    fields.DIFFICULT: tf.int32,
}
_IF_PRESENT = {
    fields.MASK_WEIGHTS: tf.float32,
    fields.KEYPOINTS: tf.float32,
    fields.KEYPOINT_VISIBILITIES: tf.bool,
    fields.KEYPOINT_DEPTHS: tf.float32,
    fields.KEYPOINT_DEPTH_WEIGHTS: tf.float32,
    fields.TRACK_IDS: tf.int32,
    fields.DP_NUM_POINTS: tf.int32,
    fields.DP_PART_IDS: tf.int32,
    fields.DP_SURFACE_COORDS: tf.float32,
}


class ToTrainInput(TensorLayer):
    """Turns a sample or a batch into `(features, labels)` with the keys of `train_input`.

    Classes become `one_hot(id - 1)`, and every per-object label has `max_objects` rows, padded
    with 0. Masks, keypoints, DensePose and track ids are there if the sample has them.

    Args:
        num_classes: The width of the one-hot rows. An id outside 1 to this gives a row of zeros.
        max_objects: The rows of the labels. More objects are an error.
        keypoint_weights: The weight of each keypoint where it is visible; by default 1.
        multiclass_scores: Whether the sample's scores take the place of the one-hot rows.
        merge_boxes: Whether equal boxes become one row with all their classes.
        empty_image_classes_to_ones: Whether an image without image-level labels has them all.
        bfloat16: Whether the image, masks and context features are bfloat16.
        source_id: Whether the features hold `source_id`.
        original_image: Whether they hold the image as uint8, with its normalisation undone.
        additional_channels: Whether they hold those on their own, besides in the image.
        mean: The `mean` of `Normalize`, for `original_image`. Additional channels, which are
            appended to the image, are normalised with it: one value, or one for every channel.
        std: The `std` of `Normalize`, used in the same way.
        bgr: Whether the image's channels were reversed before that.
        pixel_coordinates: Whether boxes and keypoints are in pixels of the image, not fractions.
        context_size: `(rows, length)` that context features are padded to.

    Example:
        >>> sample = {"image": tf.zeros([20, 40, 3]), "groundtruth_boxes": [[0.0, 0.0, 1.0, 1.0]]}
        >>> features, labels = layers.ToTrainInput(3, 2)(sample | {"groundtruth_classes": [2]})
        >>> labels["groundtruth_classes"].numpy().tolist()
        [[0.0, 1.0, 0.0], [0.0, 0.0, 0.0]]
    """

    takes_batches = True
    not_compiled = "It hashes text, and raises errors about its input."

    def __init__(
        self,
        num_classes: int,
        max_objects: int = 100,
        *,
        keypoint_weights: Values | None = None,
        multiclass_scores: bool = False,
        merge_boxes: bool = False,
        empty_image_classes_to_ones: bool = True,
        bfloat16: bool = False,
        source_id: bool = False,
        original_image: bool = False,
        additional_channels: bool = False,
        mean: Values = 0.0,
        std: Values = 1.0,
        bgr: bool = False,
        pixel_coordinates: bool = False,
        context_size: Sequence[int] = (2000, 2057),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_classes = arguments.integer(num_classes, "num_classes")
        self.max_objects = arguments.integer(max_objects, "max_objects")
        self.keypoint_weights = optional(arguments.numbers, keypoint_weights, "keypoint_weights", 0)
        self.multiclass_scores = bool(multiclass_scores)
        self.merge_boxes = bool(merge_boxes)
        self.empty_image_classes_to_ones = bool(empty_image_classes_to_ones)
        self.bfloat16 = bool(bfloat16)
        self.source_id = bool(source_id)
        self.original_image = bool(original_image)
        self.additional_channels = bool(additional_channels)
        self.mean = arguments.numbers(mean, "mean")
        self.std = arguments.numbers(std, "std", 1e-12)
        self.bgr = bool(bgr)
        self.pixel_coordinates = bool(pixel_coordinates)
        self.context_size = arguments.size(context_size, "context_size")

    def call(self, x: Any, training: bool = False, seed: Any = None) -> tuple[Sample, Sample]:
        needed = [fields.IMAGE, fields.BOXES, fields.CLASSES]
        if self.multiclass_scores:
            needed.append(fields.MULTICLASS_SCORES)
        self._require_keys(x, needed)
        single = x[fields.IMAGE].shape.rank == 3
        x = {**x, fields.NUM_BOXES: count_objects(x)}
        batch = {key: to_dense(value[None] if single else value) for key, value in x.items()}
        batch = check_coordinates(batch, fields.STANDARD)
        pair = self._make_features(batch), self._make_labels(batch)
        return tf.nest.map_structure(lambda value: value[0], pair) if single else pair

    @property
    def _float_dtype(self) -> tf.DType:
        return tf.bfloat16 if self.bfloat16 else tf.float32

    def _make_features(self, batch: Sample) -> Sample:
        image = tf.cast(batch[fields.IMAGE], tf.float32)
        canvas = _repeat_per_image(image, tf.shape(image)[1:3])
        size = tf.cast(batch.get(fields.TRUE_SHAPE, canvas)[:, :2], tf.int32)
        ids = _get_source_ids(batch)
        features = {
            fields.ORIGINAL_SHAPE: tf.cast(batch.get(fields.ORIGINAL_SHAPE, canvas), tf.int32),
            "hash": tf.cast(tf.strings.to_hash_bucket_fast(ids, 2**31), tf.int32),
        }
        if self.source_id:
            features[fields.SOURCE_ID] = ids
        if self.original_image:
            features["original_image"] = self._denormalize(image, size)
        if fields.ADDITIONAL_CHANNELS in batch:
            extra = batch[fields.ADDITIONAL_CHANNELS]
            if self.additional_channels:
                features[fields.ADDITIONAL_CHANNELS] = extra
            mean, std = (list(v)[image.shape[-1] :] or v[0] for v in (self.mean, self.std))
            image = tf.concat([image, (tf.cast(extra, tf.float32) - mean) / std], 3)
        if fields.CONTEXT_FEATURES in batch:
            features |= self._pad_context(batch)
        features[fields.TRUE_SHAPE] = tf.pad(size, [[0, 0], [0, 1]], "CONSTANT", image.shape[-1])
        return {fields.IMAGE: tf.cast(image, self._float_dtype), **features}

    def _denormalize(self, image: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        channels = image.shape[-1]
        mean, std = (
            np.array(np.dot(v, LUMA) if (len(v), channels) == (3, 1) else list(v)[:channels], "f4")
            for v in (self.mean, self.std)
        )
        # The cast truncates, so whole numbers need room for the rounding on their way back.
        pixels = tf.saturate_cast(image * std + (mean + 1e-3), tf.uint8)
        rows, columns = (tf.sequence_mask(size[:, n], tf.shape(image)[n + 1]) for n in (0, 1))
        pixels *= tf.cast(rows[:, :, None, None] & columns[:, None, :, None], tf.uint8)
        pixels.set_shape(image.shape)
        return tf.reverse(pixels, [3]) if self.bgr else pixels

    def _pad_context(self, batch: Sample) -> Sample:
        rows, length = self.context_size
        values = batch[fields.CONTEXT_FEATURES]
        # A batch is padded with rows of zeros, so the last row with a value ends each image's.
        filled = tf.cast(tf.reduce_any(tf.not_equal(values, 0), 2), tf.int32)
        count = tf.maximum(tf.reduce_max(filled * (tf.range(tf.shape(filled)[1]) + 1), 1), 0)
        count = _check_count(batch, count, rows, "context features", "max_num_context_features")
        widths = _repeat_per_image(values, tf.shape(values)[2])
        values = _check_count(
            batch, widths, length, "values in a context feature", "context_feature_length", values
        )
        values = tf.cast(pad_or_clip(values, [None, rows, length]), self._float_dtype)
        features = {fields.CONTEXT_FEATURES: values, fields.VALID_CONTEXT_SIZE: count}
        if fields.CONTEXT_IMAGE_IDS in batch:
            ids = batch[fields.CONTEXT_IMAGE_IDS]
            features[fields.CONTEXT_IMAGE_IDS] = pad_or_clip(ids, [None, rows])
        return features

    def _make_labels(self, batch: Sample) -> Sample:
        ids = batch[fields.CLASSES]
        count = tf.cast(batch[fields.NUM_BOXES], tf.int32)
        real = tf.sequence_mask(count, tf.shape(ids)[1])
        objects = self._make_object_labels(batch, real)
        if self.merge_boxes:
            objects, count = _merge_equal_boxes(objects, real)
        count = _check_count(batch, count, self.max_objects, "objects", "max_number_of_boxes")
        labels = {key: pad_or_clip(x, [None, self.max_objects]) for key, x in objects.items()}
        size = tf.cast(tf.shape(batch[fields.IMAGE])[1:3], tf.float32)
        for key, scale in ((fields.BOXES, tf.tile(size, [2])), (fields.KEYPOINTS, size)):
            if self.pixel_coordinates and key in labels:
                labels[key] *= scale
        if fields.MASKS in labels:
            labels[fields.MASKS] = tf.cast(labels[fields.MASKS], self._float_dtype)
        if fields.DP_NUM_POINTS in labels:
            most = tf.reduce_max(labels[fields.DP_NUM_POINTS], 1)
            count = _check_count(
                batch, most, _DENSE_POSE_POINTS, "points on an object", None, count
            )
            for key in (fields.DP_PART_IDS, fields.DP_SURFACE_COORDS):
                labels[key] = pad_or_clip(labels[key], [None, None, _DENSE_POSE_POINTS])
        labels[fields.CONFIDENCES] = labels[fields.CLASSES]
        return {fields.NUM_BOXES: count, **labels, **self._make_image_labels(batch)}

    def _make_object_labels(self, batch: Sample, real: tf.Tensor) -> Sample:
        ids = batch[fields.CLASSES]
        defaults = dict.fromkeys(_ALWAYS, tf.zeros_like(ids)) | {fields.WEIGHTS: tf.ones_like(ids)}
        given = defaults | batch
        kinds = {fields.BOXES: tf.float32, **_ALWAYS, **_IF_PRESENT}
        objects = {key: tf.cast(given[key], dtype) for key, dtype in kinds.items() if key in given}
        objects[fields.CLASSES] = tf.one_hot(ids - 1, self.num_classes)
        if self.multiclass_scores:
            scores = tf.cast(batch[fields.MULTICLASS_SCORES], tf.float32)
            objects[fields.CLASSES] = tf.ensure_shape(scores, [None, None, self.num_classes])
        if fields.TRANSFORM in batch:  # Metrics sort objects by their area in the source image.
            m = batch[fields.TRANSFORM]
            zoom = tf.abs(m[:, 0, 0] * m[:, 1, 1] - m[:, 0, 1] * m[:, 1, 0])[:, None]
            objects[fields.AREA] /= tf.where(zoom > 0, zoom, 1.0)
        if fields.KEYPOINTS in objects:
            objects |= self._weigh_keypoints(objects)
        objects = {key: fill_rows(value, real) for key, value in objects.items()}
        if fields.MASKS in batch:  # Too large for a pass of their own, and their padding is 0.
            objects[fields.MASKS] = batch[fields.MASKS]
        return objects

    def _weigh_keypoints(self, objects: Sample) -> Sample:
        points = objects[fields.KEYPOINTS]
        weights = list(self.keypoint_weights or [1.0])
        if len(weights) > 1 and points.shape[2] not in (None, len(weights)):
            raise arguments.refuse("keypoint_weights", f"{points.shape[2]} values", weights)
        visible = objects.get(fields.KEYPOINT_VISIBILITIES, ~tf.math.is_nan(points[..., 0]))
        return {
            fields.KEYPOINT_VISIBILITIES: visible,
            fields.KEYPOINT_WEIGHTS: tf.cast(visible, tf.float32) * weights,
        }

    def _make_image_labels(self, batch: Sample) -> Sample:
        labels, none = {}, _repeat_per_image(batch[fields.CLASSES], tf.zeros([0], tf.int64))
        for key in (
            fields.IMAGE_CLASSES,
            fields.VERIFIED_NEG_CLASSES,
            fields.NOT_EXHAUSTIVE_CLASSES,
        ):
            ids = batch.get(key, none)
            hot = tf.minimum(tf.reduce_sum(tf.one_hot(ids - 1, self.num_classes), 1), 1.0)
            if key == fields.IMAGE_CLASSES and self.empty_image_classes_to_ones:
                hot = tf.where(tf.reduce_any(ids >= 0, 1, keepdims=True), hot, 1.0)
            labels[key] = hot
        return labels


def _repeat_per_image(batched: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """Repeats `value` once for each image of a batch."""
    repeated = tf.repeat(value[None], tf.shape(batched)[0], 0)
    repeated.set_shape(batched.shape[:1] + value.shape)
    return repeated


def _first_text(batch: Sample, *keys: str) -> tf.Tensor:
    text = _repeat_per_image(batch[fields.IMAGE], tf.constant(""))
    for key in keys:
        if key in batch:
            value = batch[key] if batch[key].dtype == tf.string else tf.as_string(batch[key])
            text = tf.where(tf.equal(text, ""), value, text)
    return text


def _get_source_ids(batch: Sample) -> tf.Tensor:
    """Returns each image's id. A missing id is a hash of the file name, or else of the pixels."""
    ids, names = _first_text(batch, fields.SOURCE_ID), _first_text(batch, fields.FILENAME)

    def fill_missing() -> tf.Tensor:
        pixels = tf.bitcast(tf.fingerprint(batch[fields.IMAGE]), tf.int64)
        text = tf.where(tf.equal(names, ""), tf.as_string(pixels), names)
        number = tf.as_string(tf.strings.to_hash_bucket_fast(text, 2**63 - 1))
        return tf.where(tf.equal(ids, ""), number, ids)

    found = tf.cond(tf.reduce_any(tf.equal(ids, "")), fill_missing, lambda: ids)
    found.set_shape(ids.shape)
    return found


def _check_count(
    batch: Sample, counts: tf.Tensor, most: int, what: str, setting: str | None, then: Any = None
) -> tf.Tensor:
    """Returns `then`, by default `counts`, unless an image has more than `most` of something."""

    def message() -> tf.Tensor:
        at = tf.argmax(counts)
        name = _first_text(batch, fields.FILENAME, fields.SOURCE_ID)[at]
        fix = f"Raise that argument ({setting} in a pipeline.config)." if setting else "Use fewer."
        return asserts.join(
            tf.where(tf.equal(name, ""), "the sample", name), " has ", counts[at],
            f" {what}, and ToTrainInput has room for {most}. {fix}",
        )  # fmt: skip

    return asserts.require(tf.reduce_all(counts <= most), message, counts if then is None else then)


def _merge_equal_boxes(objects: Sample, real: tf.Tensor) -> tuple[Sample, tf.Tensor]:
    """Gives the first of equal boxes the classes of all, and drops the others from every field."""
    boxes, classes = objects[fields.BOXES], objects[fields.CLASSES]
    same = tf.reduce_all(tf.equal(boxes[:, :, None], boxes[:, None]), 3) & real[:, None]
    same = tf.cast(same, tf.float32)
    kept = real & tf.equal(tf.reduce_sum(tf.linalg.band_part(same, -1, 0), 2), 1)
    objects = objects | {fields.CLASSES: tf.minimum(same @ classes, 1.0)}
    return compact(objects, kept, {}), tf.reduce_sum(tf.cast(kept, tf.int32), 1)
