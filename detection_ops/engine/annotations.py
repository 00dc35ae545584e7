"""How boxes, points and areas follow a move. Coordinates here are normalised."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from detection_ops import fields
from detection_ops.engine.rows import Sample
from detection_ops.engine.view import View, floats

_ROUNDING = 1e-6
# DensePose parts from 0: the back and front of the torso, then eleven left-right pairs.
_MIRRORED_PARTS = [0, 1, *(part ^ 1 for part in range(2, 24))]


def of_kind(sample: Sample, table: fields.Table, kind: str) -> list[str]:
    return [key for key in sample if key in table and table[key].kind == kind]


def move_boxes(view: View, boxes: tf.Tensor) -> tf.Tensor:
    """Applies a normalised view to `[..., 4]` boxes."""
    moved = view.corners(tf.reshape(floats(boxes), [-1, 2, 2]))
    moved = tf.reshape(moved, [-1, 4] if boxes.shape.rank == 2 else tf.shape(boxes))
    moved.set_shape(boxes.shape)
    return moved


def clip_boxes(boxes: tf.Tensor, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Clips `[N, 4]` boxes to a canvas of `size`, and gives the share of each that is left.

    A remnant too thin to hold a pixel's centre counts as nothing.
    """
    clipped = tf.minimum(tf.maximum(boxes, 0.0), 1.0)
    start, end = tf.split(boxes, 2, 1)
    left = tf.minimum(end, 1.0) - tf.maximum(start, 0.0)
    whole = end - start
    share = tf.where(left * floats(size) >= 0.5, left / whole, 0.0)
    return clipped, tf.reduce_prod(tf.where(whole - left <= _ROUNDING, 1.0, share), 1)


def move_points(
    sample: Sample, table: fields.Table, move: Callable[[tf.Tensor], tf.Tensor], hide: bool
) -> Sample:
    """Moves every kind of point and, with `hide`, takes out those that left the canvas."""
    moved = dict(sample)
    for key in of_kind(sample, table, "point"):
        moved[key] = move(floats(sample[key]))
        if hide:
            moved = hide_points(moved, key, _on_canvas(moved[key]))
    if fields.DP_SURFACE_COORDS in sample:
        position, surface = tf.split(sample[fields.DP_SURFACE_COORDS], 2, -1)
        position = move(position)
        moved[fields.DP_SURFACE_COORDS] = tf.concat([position, surface], -1)
        moved = keep_dense_pose(moved, _on_canvas(position) if hide else True)
    return moved


def _on_canvas(points: tf.Tensor) -> tf.Tensor:
    return tf.reduce_all(tf.abs(points - 0.5) <= 0.5 + _ROUNDING, -1)


def hide_points(sample: Sample, key: str, shown: tf.Tensor) -> Sample:
    """Turns the points of `key` that are not `shown` to NaN, and keypoints invisible."""
    hidden = {key: tf.where(shown[..., None], tf.clip_by_value(sample[key], 0, 1), float("nan"))}
    if key == fields.KEYPOINTS:
        for flag in (
            fields.KEYPOINT_VISIBILITIES,
            fields.KEYPOINT_WEIGHTS,
            fields.KEYPOINT_DEPTH_WEIGHTS,
        ):
            if flag in sample:
                hidden[flag] = tf.where(shown, sample[flag], tf.zeros([], sample[flag].dtype))
    return sample | hidden


def keep_dense_pose(sample: Sample, shown: tf.Tensor | bool) -> Sample:
    """Moves each object's `shown` DensePose points to the front, and zeroes the rest."""
    coordinates, counts = sample[fields.DP_SURFACE_COORDS], sample[fields.DP_NUM_POINTS]
    width = tf.shape(coordinates)[1]
    kept = tf.logical_and(tf.sequence_mask(counts, width), shown)
    order = tf.argsort(tf.cast(~kept, tf.int32), stable=True)
    counts = tf.reduce_sum(tf.cast(kept, counts.dtype), 1)
    real = tf.sequence_mask(counts, width)
    parts = sample[fields.DP_PART_IDS]
    changed = {
        fields.DP_NUM_POINTS: counts,
        fields.DP_PART_IDS: tf.gather(parts, order, batch_dims=1) * tf.cast(real, parts.dtype),
        fields.DP_SURFACE_COORDS: tf.where(
            real[..., None], tf.gather(coordinates, order, batch_dims=1), 0.0
        ),
    }
    for key, value in changed.items():
        value.set_shape(sample[key].shape)
    return sample | changed


def permute_keypoints(
    sample: Sample, table: fields.Table, permutation: Sequence[int], times: tf.Tensor
) -> Sample:
    """Makes keypoint `j` of what was keypoint `permutation[j]`, `times` (0 to 3) over."""
    powers = [list(range(len(permutation)))]
    for _ in range(3):
        powers.append([powers[-1][index] for index in permutation])
    order = tf.gather(powers, times)
    permuted = dict(sample)
    for key in sample:
        if key in table and table[key].per_keypoint:
            message = (
                f"`keypoint_permutation` needs one entry for each keypoint of {key}. Received: "
                f"{len(permutation)} entries for shape {sample[key].shape}"
            )
            if sample[key].shape[1] not in (None, len(permutation)):
                raise ValueError(message)
            fits = tf.debugging.assert_equal(tf.shape(sample[key])[1], len(permutation), message)
            with tf.control_dependencies([fits]):
                permuted[key] = tf.gather(sample[key], order, axis=1)
    return permuted


def mirror_dense_pose(sample: Sample, mirrored: tf.Tensor, symmetry: tf.Tensor | None) -> Sample:
    """Swaps left and right body parts. `symmetry` is `[24, V, U, 2]`: each `(v, u)`'s twin."""
    parts, coordinates = sample[fields.DP_PART_IDS], sample[fields.DP_SURFACE_COORDS]
    known = tf.clip_by_value(tf.cast(parts, tf.int32), 0, len(_MIRRORED_PARTS) - 1)
    twins = tf.cast(tf.gather(_MIRRORED_PARTS, known), parts.dtype)
    changed = {fields.DP_PART_IDS: tf.where(mirrored, twins, parts)}
    if symmetry is not None:
        position, surface = tf.split(coordinates, 2, -1)
        last = floats(tf.shape(symmetry)[1:3] - 1)
        cell = tf.cast(tf.clip_by_value(surface, 0, 1) * last, tf.int32)
        twin = tf.gather_nd(symmetry, tf.concat([known[..., None], cell], -1))
        changed[fields.DP_SURFACE_COORDS] = tf.concat(
            [position, tf.where(mirrored, twin, surface)], -1
        )
    return keep_dense_pose(sample | changed, True)


def scale_areas(
    sample: Sample, table: fields.Table, factor: tf.Tensor | None, share: tf.Tensor | None
) -> Sample:
    """Scales areas by `factor`, and areas and visible shares by each object's remaining `share`."""
    scaled = dict(sample)
    for key in of_kind(sample, table, "area"):
        if factor is not None:
            scaled[key] = floats(scaled[key]) * factor
        if share is not None and table[key].per_object:
            scaled[key] = floats(scaled[key]) * share
    if share is not None:
        scaled[fields.VISIBLE_SHARE] = share * sample.get(fields.VISIBLE_SHARE, 1.0)
    return scaled
