"""Changes only the pixels inside some boxes, which are int32 `[N, 4]` corners in pixels."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from detection_ops.engine import affine, rows
from detection_ops.engine.lazy import LazyImage, LazyMasks
from detection_ops.engine.moves import NanPointFilter
from detection_ops.engine.plan import Plan
from detection_ops.engine.render.tensorflow import filters
from detection_ops.engine.view import View, to_float


def map_crops(
    image: tf.Tensor, boxes: tf.Tensor, chosen: tf.Tensor, function: Callable[[Any, Any], Any]
) -> tf.Tensor:
    """Replaces the crop of `[H, W, C]` in each `chosen` box in turn by `function(crop, row)`."""

    def change_box(pixels: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
        return filters.apply_in_window(pixels, boxes[row], lambda part: function(part, row))

    return tf.foldl(change_box, rows.true_indices(chosen), image)


def warp(plan: Plan, boxes: tf.Tensor, chosen: tf.Tensor, matrices: tf.Tensor, fill: Any) -> Plan:
    """Moves what is in each `chosen` box by its `[3, 3]` matrix, about the box's top-left corner.

    What leaves its box is lost. Masks and points follow, while boxes and oriented boxes stay.
    """
    moved, _ = plan.apply_move(_BoxWarp(plan, boxes, chosen, matrices, fill))
    oriented = [key for key, row in plan.table.items() if row.kind == "oriented_box"]
    return moved.with_fields({key: plan.fields[key] for key in oriented if key in plan.fields})


class _BoxWarp(NanPointFilter):
    def __init__(self, plan: Plan, boxes: Any, chosen: Any, matrices: Any, fill: Any) -> None:
        self._renderer, self._size, self.fill = plan.state.renderer, plan.size, fill
        self._boxes, self._chosen, self._matrices = boxes, chosen, matrices

        def warp_crop(part: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
            back = affine.invert(matrices[row])
            return tf.raw_ops.ImageProjectiveTransformV3(
                images=part[None], transforms=tf.reshape(back, [1, 9])[:, :8],
                output_shape=tf.shape(part)[:2], fill_value=0.0, interpolation="NEAREST",
            )[0]  # fmt: skip

        # For each pixel, the number from 1 of the pixel that it shows, or 0 for the fill.
        numbers = tf.reshape(tf.range(tf.reduce_prod(plan.size)) + 1, plan.size)[..., None]
        self._sources = map_crops(numbers, boxes, chosen, warp_crop)[..., 0]

    def image(self, image: LazyImage, fill: Any) -> LazyImage:
        pixels = tf.reshape(self._renderer.draw_image(image), [-1, image.channels])
        fill = filters.cast_like(tf.broadcast_to(to_float(fill), [1, image.channels]), pixels)
        pixels = tf.gather(tf.concat([fill, pixels], 0), self._sources)
        return LazyImage.wrap(pixels, View.from_size(self._size), image.nearest)

    def masks(self, masks: LazyMasks) -> LazyMasks:
        drawn = self._renderer.draw_masks(masks.resize(self._size))
        flat = tf.pad(tf.reshape(drawn, [-1, tf.reduce_prod(self._size)]), [[0, 0], [1, 0]])
        return LazyMasks.wrap(tf.gather(flat, self._sources, axis=1), View.from_size(self._size))

    def points(self, points: tf.Tensor) -> tf.Tensor:
        def move_in_box(points: tf.Tensor, row: tf.Tensor) -> tf.Tensor:
            start, end = tf.split(to_float(self._boxes[row]), 2)
            moved = affine.move_points(self._matrices[row], points - start) + start
            was_in, is_in = (
                tf.reduce_all((each >= start) & (each <= end), -1, True) for each in (points, moved)
            )
            return tf.where(was_in, tf.where(is_in, moved, float("nan")), points)

        size = to_float(self._size)
        indices = rows.true_indices(self._chosen)
        return tf.foldl(move_in_box, indices, to_float(points) * size) / size
