"""The kinds of field. Each defines how its values are moved, clipped, padded and mixed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from detection_ops import fields
from detection_ops.engine import lazy
from detection_ops.engine.lazy import LazyImage, LazyMasks
from detection_ops.engine.moves import Move
from detection_ops.engine.view import View, to_float
from detection_ops.ops import oriented

Sample = dict[str, Any]

_KINDS: dict[str, type["Kind"]] = {}
_IMAGE = fields.Field(fields.IMAGE, "pixels")
# DensePose parts from 0: the back and front of the torso, then eleven left-right pairs.
_MIRRORED_PARTS = [0, 1, *(part ^ 1 for part in range(2, 24))]


class Mix(NamedTuple):
    """Describes how samples are joined on `canvas`. `source` joins the images of one field."""

    canvas: View
    source: Callable[[Sequence[LazyImage]], lazy.ImageSource]


class Kind:
    """The behaviour of one field. This base class is the kind "plain", which never changes.

    `class Line(Kind, name="line")` lets a `Field` have `kind="line"`. A kind that is made of
    points needs only `move`.
    """

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            _KINDS[name] = cls
            fields.KINDS[name] = None

    def __init__(self, field: fields.Field) -> None:
        self.field, self.key = field, field.key

    def wrap(self, value: tf.Tensor, canvas: View) -> Any:
        """Converts a sample's `value` to the form that a plan holds."""
        return value

    def move(self, value: Any, step: Move) -> Any:
        """Returns the value after `step`. It may have a batch axis, so keep its leading axes."""
        return value

    def refit(
        self, before: Sample, after: Sample, step: Move, left: tf.Tensor
    ) -> tuple[Sample, tf.Tensor]:
        """Returns tighter boxes and visible fractions, if this kind outlines objects better."""
        return {}, left

    def clip(self, sample: Sample, step: Move, left: tf.Tensor | None) -> Sample:
        """Returns the fields that change as `step` hides things. `left` is the visible fraction."""
        return {}

    def take(self, value: Any, rows: tf.Tensor) -> Any:
        """Keeps only the objects in `rows`."""
        return tf.gather(value, rows) if self.field.per_object else value

    def padding(self, dtype: tf.DType) -> tf.Tensor:
        """Returns the scalar that pads rows and batches."""
        if dtype == tf.string:
            return tf.constant("")
        return tf.constant(np.array(self.field.padding).astype(dtype.as_numpy_dtype))

    def pad(self, value: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
        """Pads every axis at its end to `shape`."""
        missing = shape - tf.shape(value)
        margins = tf.stack([tf.zeros_like(missing), missing], 1)
        return tf.pad(value, margins, constant_values=self.padding(value.dtype))

    def mix(self, values: Sequence[Any], mix: Mix) -> Any:
        """Concatenates the objects of all samples. A per-image value is the first sample's."""
        if not self.field.per_object:
            return values[0]
        sizes = zip(*(value.shape[1:] for value in values), strict=True)
        inner = [each[0] if len(set(each)) == 1 else None for each in sizes]
        if None in inner:
            widest = tf.reduce_max([tf.shape(value)[1:] for value in values], 0)
            values = [self.pad(v, tf.concat([tf.shape(v)[:1], widest], 0)) for v in values]
            for value in values:
                value.set_shape([None, *inner])
        return tf.concat(values, 0)


class Box(Kind, name="box"):
    def move(self, value: tf.Tensor, step: Move) -> tf.Tensor:
        return step.boxes(value)

    def clip(self, sample: Sample, step: Move, left: tf.Tensor | None) -> Sample:
        return {self.key: step.clip_boxes(sample[self.key])}


class Point(Kind, name="point"):
    """Points that leave the image become NaN, and such keypoints are marked invisible."""

    _FLAGS = (fields.KEYPOINT_VISIBILITIES, fields.KEYPOINT_WEIGHTS, fields.KEYPOINT_DEPTH_WEIGHTS)

    def move(self, value: tf.Tensor, step: Move) -> tf.Tensor:
        return step.points(value)

    def clip(self, sample: Sample, step: Move, left: tf.Tensor | None) -> Sample:
        points = sample[self.key]
        if (shown := step.is_visible(points)) is None:
            return {}
        flags = [key for key in self._FLAGS if key in sample and self.key == fields.KEYPOINTS]
        return {
            self.key: tf.where(shown[..., None], tf.clip_by_value(points, 0, 1), float("nan")),
            **{key: tf.where(shown, sample[key], tf.zeros([], sample[key].dtype)) for key in flags},
        }


class OrientedBox(Kind, name="oriented_box"):
    """`[N, 4, 2]` corners, which are never clipped. The upright box holds the visible part."""

    def move(self, value: tf.Tensor, step: Move) -> tf.Tensor:
        return step.points(value)

    def refit(
        self, before: Sample, after: Sample, step: Move, left: tf.Tensor
    ) -> tuple[Sample, tf.Tensor]:
        if self.key != fields.ORIENTED_BOXES or not step.cuts:
            return {}, left
        # The upright boxes tell what earlier steps have left in view.
        corners, earlier = after[self.key], to_float(before[self.key])
        shown = tf.clip_by_value(after[fields.BOXES], 0.0, 1.0)
        had = _area_inside(earlier, to_float(before[fields.BOXES]))
        fraction = _area_inside(corners, shown) * oriented.area(earlier)
        fraction /= oriented.area(corners) * had
        fraction = tf.where((left >= 1) | (fraction > 1 - 1e-4), 1.0, fraction)
        fraction = tf.where((left > 0) & (fraction > 1e-4), fraction, 0.0)
        tight = oriented.visible_bounds(corners, step.clip_boxes(after[fields.BOXES]))
        is_solid = had > 0
        boxes = tf.where(is_solid[:, None], tight, after[fields.BOXES])
        return {fields.BOXES: boxes}, tf.where(is_solid, fraction, left)


def _area_inside(corners: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    return oriented.intersection(corners, oriented.from_boxes(boxes))


class Area(Kind, name="area"):
    def move(self, value: tf.Tensor, step: Move) -> tf.Tensor:
        return value if step.zoom is None else to_float(value) * step.zoom

    def clip(self, sample: Sample, step: Move, left: tf.Tensor | None) -> Sample:
        shrinks = left is not None and self.field.per_object
        return {self.key: to_float(sample[self.key]) * left} if shrinks else {}


class DensePose(Kind, name="dense_pose"):
    """`[N, P, 4]` points `(y, x, v, u)`. An object's visible points come first, then zeros."""

    def move(self, value: tf.Tensor, step: Move) -> tf.Tensor:
        position, surface = tf.split(value, 2, -1)
        return tf.concat([step.points(position), surface], -1)

    def clip(self, sample: Sample, step: Move, left: tf.Tensor | None) -> Sample:
        coordinates, counts = sample[self.key], sample[fields.DP_NUM_POINTS]
        parts, width = sample[fields.DP_PART_IDS], tf.shape(coordinates)[1]
        kept = tf.sequence_mask(counts, width)
        if (shown := step.is_visible(coordinates[..., :2])) is not None:
            kept &= shown
        order = tf.argsort(tf.cast(~kept, tf.int32), stable=True)
        counts = tf.reduce_sum(tf.cast(kept, counts.dtype), 1)
        real = tf.sequence_mask(counts, width)
        changed = {
            fields.DP_NUM_POINTS: counts,
            fields.DP_PART_IDS: tf.gather(parts, order, batch_dims=1) * tf.cast(real, parts.dtype),
            self.key: tf.where(real[..., None], tf.gather(coordinates, order, batch_dims=1), 0.0),
        }
        for key, value in changed.items():
            value.set_shape(sample[key].shape)
        return changed

    def mirror(self, sample: Sample, mirrored: tf.Tensor, symmetry: tf.Tensor) -> Sample:
        """Swaps left and right body parts. `symmetry`, `[24, V, U, 2]`, mirrors each `(v, u)`."""
        parts = sample[fields.DP_PART_IDS]
        known = tf.clip_by_value(tf.cast(parts, tf.int32), 0, len(_MIRRORED_PARTS) - 1)
        twins = tf.cast(tf.gather(_MIRRORED_PARTS, known), parts.dtype)
        changed = {fields.DP_PART_IDS: tf.where(mirrored, twins, parts)}
        position, surface = tf.split(sample[self.key], 2, -1)
        last = to_float(tf.shape(symmetry)[1:3] - 1)
        cell = tf.cast(tf.clip_by_value(surface, 0, 1) * last, tf.int32)
        twin = tf.gather_nd(symmetry, tf.concat([known[..., None], cell], -1))
        changed[self.key] = tf.concat([position, tf.where(mirrored, twin, surface)], -1)
        return self.clip(sample | changed, Move(), None)


class InstanceMasks(Kind, name="mask"):
    def wrap(self, value: tf.Tensor, canvas: View) -> LazyMasks:
        return LazyMasks.wrap(value, canvas)

    def move(self, value: LazyMasks, step: Move) -> LazyMasks:
        return step.masks(value)

    def take(self, value: LazyMasks, rows: tf.Tensor) -> LazyMasks:
        return value.take(rows)

    def mix(self, values: Sequence[LazyMasks], mix: Mix) -> LazyMasks:
        count = tf.add_n([tf.size(value.rows) for value in values])
        return LazyMasks(lazy.JoinedMasks(values), mix.canvas, tf.range(count))


class Pixels(Kind, name="pixels"):
    """The image, or a field that is resampled like it. Only the image takes a step's `fill`."""

    nearest = False

    def wrap(self, value: tf.Tensor, canvas: View) -> LazyImage:
        if value.shape.rank != 3 or value.shape[-1] is None:
            raise ValueError(
                f"{self.key} must be [height, width, channels] with a known channel count. "
                f"Received: shape {value.shape}"
            )
        image = LazyImage.wrap(value, nearest=self.nearest)
        stored, wanted = image.view.static_size, canvas.static_size
        if None not in stored and stored == wanted:
            return image
        return image.move(image.view.resize_step(canvas.size))

    def move(self, value: LazyImage, step: Move) -> LazyImage:
        own = np.array([self.field.padding], np.float32)
        return step.image(value, step.fill if self.key == fields.IMAGE else own)

    def mix(self, values: Sequence[LazyImage], mix: Mix) -> LazyImage:
        return values[0].with_source(mix.source(values), mix.canvas)


class LabelImage(Pixels):
    """A per-image "mask", such as a semantic mask. Its labels are never interpolated."""

    nearest = True


def get(key: Any, table: fields.Table) -> Kind:
    """Returns the kind of the field `key`. A key that `table` lacks is a plain per-image value."""
    field = _IMAGE if key == fields.IMAGE else table.get(key) or fields.Field(key, per_object=False)
    if field.kind == "mask" and not field.per_object:
        return LabelImage(field)
    return _KINDS.get(field.kind, Kind)(field)


def move(sample: Mapping[str, Any], table: fields.Table, step: Move) -> Sample:
    """Moves every field by `step`, without clipping."""
    return {key: get(key, table).move(value, step) for key, value in sample.items()}
