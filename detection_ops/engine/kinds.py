"""Kinds of field: how each one moves, is clipped, padded, mixed and restored."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from detection_ops import fields
from detection_ops.engine import lazy
from detection_ops.engine.lazy import LazyImage, LazyMasks
from detection_ops.engine.moves import Move
from detection_ops.engine.view import View, floats
from detection_ops.ops import oriented

Sample = dict[str, Any]

_KINDS: dict[str, type["Kind"]] = {}
_IMAGE = fields.Field(fields.IMAGE, "pixels")
# DensePose parts from 0: the back and front of the torso, then eleven left-right pairs.
_MIRRORED_PARTS = [0, 1, *(part ^ 1 for part in range(2, 24))]


class Mix(NamedTuple):
    """Several samples that become one on `canvas`. `source` joins the images of one field."""

    canvas: View
    source: Callable[[Sequence[LazyImage]], lazy.ImageSource]


class Kind:
    """The values of one field. This base class is the kind "plain", which never changes.

    `class Line(Kind, name="line")` lets a `Field` have `kind="line"`. A kind that is made of
    points needs only `move`.
    """

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            _KINDS[name] = cls
            fields.KINDS[name] = None

    def __init__(self, field: fields.Field) -> None:
        self.field, self.key = field, field.key

    def begin(self, value: tf.Tensor, canvas: View) -> Any:
        """What a plan keeps of a sample's `value`."""
        return value

    def move(self, value: Any, step: Move) -> Any:
        """The value after `step`. It may have a batch axis, so leave its leading axes alone."""
        return value

    def refit(
        self, before: Sample, after: Sample, step: Move, left: tf.Tensor
    ) -> tuple[Sample, tf.Tensor]:
        """For a kind that outlines objects better than boxes: moved fields, and what is `left`."""
        return {}, left

    def clip(self, sample: Sample, step: Move, left: tf.Tensor | None) -> Sample:
        """The moved fields that change as `step` hides things, leaving `left` of each object."""
        return {}

    def take(self, value: Any, rows: tf.Tensor) -> Any:
        """The value with only those objects' rows."""
        return tf.gather(value, rows) if self.field.per_object else value

    def padding(self, dtype: tf.DType) -> tf.Tensor:
        """The scalar that fills up rows and batches."""
        if dtype == tf.string:
            return tf.constant("")
        return tf.constant(np.array(self.field.padding).astype(dtype.as_numpy_dtype))

    def pad(self, value: tf.Tensor, shape: tf.Tensor) -> tf.Tensor:
        """Pads every axis at its end to `shape`."""
        missing = shape - tf.shape(value)
        margins = tf.stack([tf.zeros_like(missing), missing], 1)
        return tf.pad(value, margins, constant_values=self.padding(value.dtype))

    def mix(self, values: Sequence[Any], mix: Mix) -> Any:
        """The rows of all samples with inner axes padded, or the first sample's own value."""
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

    def restore(self, value: tf.Tensor, back: Move) -> tf.Tensor:
        """A rendered value on the source image, where `back` undoes all steps."""
        return self.move(value, back)


class Box(Kind, name="box"):
    def move(self, value: tf.Tensor, step: Move) -> tf.Tensor:
        return step.boxes(value)

    def clip(self, sample: Sample, step: Move, left: tf.Tensor | None) -> Sample:
        return {self.key: step.clipped(sample[self.key])}


class Point(Kind, name="point"):
    """Points out of view become NaN, and keypoints invisible."""

    _FLAGS = (fields.KEYPOINT_VISIBILITIES, fields.KEYPOINT_WEIGHTS, fields.KEYPOINT_DEPTH_WEIGHTS)

    def move(self, value: tf.Tensor, step: Move) -> tf.Tensor:
        return step.points(value)

    def clip(self, sample: Sample, step: Move, left: tf.Tensor | None) -> Sample:
        points = sample[self.key]
        if (shown := step.shown(points)) is None:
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
        corners, earlier = after[self.key], floats(before[self.key])
        shown = tf.clip_by_value(after[fields.BOXES], 0.0, 1.0)
        whole, had = oriented.area(earlier), _inside(earlier, floats(before[fields.BOXES]))
        fraction = _inside(corners, shown) * whole / (oriented.area(corners) * had)
        fraction = tf.where((left >= 1) | (fraction > 1 - 1e-4), 1.0, fraction)
        fraction = tf.where((left > 0) & (fraction > 1e-4), fraction, 0.0)
        tight = oriented.visible_bounds(corners, step.clipped(after[fields.BOXES]))
        is_solid = had > 0
        boxes = tf.where(is_solid[:, None], tight, after[fields.BOXES])
        return {fields.BOXES: boxes}, tf.where(is_solid, fraction, left)


def _inside(corners: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    return oriented.intersection(corners, oriented.of_boxes(boxes))


class Area(Kind, name="area"):
    def move(self, value: tf.Tensor, step: Move) -> tf.Tensor:
        return value if step.zoom is None else floats(value) * step.zoom

    def clip(self, sample: Sample, step: Move, left: tf.Tensor | None) -> Sample:
        shrinks = left is not None and self.field.per_object
        return {self.key: floats(sample[self.key]) * left} if shrinks else {}


class DensePose(Kind, name="dense_pose"):
    """`[N, P, 4]` `(y, x, v, u)`. Each object's points in view come first, and the rest are 0."""

    def move(self, value: tf.Tensor, step: Move) -> tf.Tensor:
        position, surface = tf.split(value, 2, -1)
        return tf.concat([step.points(position), surface], -1)

    def clip(self, sample: Sample, step: Move, left: tf.Tensor | None) -> Sample:
        coordinates, counts = sample[self.key], sample[fields.DP_NUM_POINTS]
        parts, width = sample[fields.DP_PART_IDS], tf.shape(coordinates)[1]
        kept = tf.sequence_mask(counts, width)
        if (shown := step.shown(coordinates[..., :2])) is not None:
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
        """Swaps left and right body parts. `symmetry` is `[24, V, U, 2]`: each `(v, u)`'s twin."""
        parts = sample[fields.DP_PART_IDS]
        known = tf.clip_by_value(tf.cast(parts, tf.int32), 0, len(_MIRRORED_PARTS) - 1)
        twins = tf.cast(tf.gather(_MIRRORED_PARTS, known), parts.dtype)
        changed = {fields.DP_PART_IDS: tf.where(mirrored, twins, parts)}
        position, surface = tf.split(sample[self.key], 2, -1)
        last = floats(tf.shape(symmetry)[1:3] - 1)
        cell = tf.cast(tf.clip_by_value(surface, 0, 1) * last, tf.int32)
        twin = tf.gather_nd(symmetry, tf.concat([known[..., None], cell], -1))
        changed[self.key] = tf.concat([position, tf.where(mirrored, twin, surface)], -1)
        return self.clip(sample | changed, Move(), None)


class InstanceMasks(Kind, name="mask"):
    def begin(self, value: tf.Tensor, canvas: View) -> LazyMasks:
        return LazyMasks.of(value, canvas)

    def move(self, value: LazyMasks, step: Move) -> LazyMasks:
        return step.masks(value)

    def take(self, value: LazyMasks, rows: tf.Tensor) -> LazyMasks:
        return value.take(rows)

    def mix(self, values: Sequence[LazyMasks], mix: Mix) -> LazyMasks:
        count = tf.add_n([tf.size(value.rows) for value in values])
        return LazyMasks(lazy.JoinedMasks(values), mix.canvas, tf.range(count))


class Pixels(Kind, name="pixels"):
    """The image, and what is sampled like it. Only the image takes a step's `fill`."""

    nearest = False

    def begin(self, value: tf.Tensor, canvas: View) -> LazyImage:
        if value.shape.rank != 3 or value.shape[-1] is None:
            raise ValueError(
                f"{self.key} must be [height, width, channels] with a known channel count. "
                f"Received: shape {value.shape}"
            )
        image = LazyImage.of(value, nearest=self.nearest)
        stored, wanted = image.view.static_size, canvas.static_size
        if None not in stored and stored == wanted:
            return image
        return image.move(image.view.resized(canvas.size))

    def move(self, value: LazyImage, step: Move) -> LazyImage:
        own = np.array([self.field.padding], np.float32)
        return step.image(value, step.fill if self.key == fields.IMAGE else own)

    def mix(self, values: Sequence[LazyImage], mix: Mix) -> LazyImage:
        return values[0].drawn_by(mix.source(values), mix.canvas)


class LabelImage(Pixels):
    """A "mask" of the whole image: pixels that are labels, and so are never blended."""

    nearest = True


def of(key: Any, table: fields.Table) -> Kind:
    """The kind of the field `key`. One that is not in `table` is a plain value of the image."""
    field = _IMAGE if key == fields.IMAGE else table.get(key) or fields.Field(key, per_object=False)
    if field.kind == "mask" and not field.per_object:
        return LabelImage(field)
    return _KINDS.get(field.kind, Kind)(field)


def move(sample: Mapping[str, Any], table: fields.Table, step: Move) -> Sample:
    """Every field after `step`, with nothing clipped yet."""
    return {key: of(key, table).move(value, step) for key, value in sample.items()}
