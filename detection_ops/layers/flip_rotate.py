"""Flips, quarter turns and affine warps."""

import io
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import fields, files
from detection_ops.engine import affine, kinds, rows
from detection_ops.engine.plan import Plan
from detection_ops.engine.view import round_to_int, to_float
from detection_ops.layers import arguments
from detection_ops.layers.arguments import Range, Size, Values, optional
from detection_ops.layers.context import Context
from detection_ops.layers.resizing import letterbox
from detection_ops.layers.sample_layer import RANDOM_SIZE, SampleLayer, Zoom


class RandomFlip(SampleLayer):
    """Mirrors the image with `probability`. Does nothing outside training.

    Args:
        keypoint_permutation: For each keypoint, the index of its mirror image: the right eye for
            the left, and the nose for itself. By default that of `DecodeExample`'s label map.
        direction: "horizontal" or "vertical".
        densepose_symmetry: The path of DensePose's UV_symmetry_transforms.mat, read with SciPy.
            Samples with DensePose points need it.

    Example:
        >>> sample = {"image": tf.zeros([20, 40, 3]), "groundtruth_boxes": [[0.0, 0.0, 1.0, 0.25]]}
        >>> result = layers.RandomFlip(probability=1)(sample, training=True)
        >>> result["groundtruth_boxes"].numpy().tolist()
        [[0.0, 0.75, 1.0, 1.0]]
    """

    resizes = False

    def __init__(
        self,
        probability: float = 0.5,
        keypoint_permutation: Sequence[int] | None = None,
        *,
        direction: str = "horizontal",
        densepose_symmetry: files.Path | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.probability = arguments.fraction(probability, "probability")
        self.keypoint_permutation = arguments.permutation(keypoint_permutation)
        self.direction = arguments.one_of(direction, "direction", ("horizontal", "vertical"))
        self.densepose_symmetry = arguments.optional(os.fspath, densepose_symmetry)

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training or self.probability == 0:
            return plan
        # A draw for each direction, so that two flips under one seed are independent.
        vertical = self.direction == "vertical"
        flips = context.uniform([2])[int(vertical)] < self.probability
        plan = plan.flip(y=flips) if vertical else plan.flip(x=flips)
        sample = plan.fields
        if (twins := self._find_permutation(plan, context)) is not None:
            sample = rows.permute_keypoints(sample, plan.table, twins, tf.cast(flips, tf.int32))
        if fields.DP_SURFACE_COORDS in sample:
            dense_pose = kinds.DensePose(plan.table[fields.DP_SURFACE_COORDS])
            sample |= dense_pose.mirror(sample, flips, self._load_symmetry())
        return plan.with_fields(sample)

    def max_zoom(self, training: bool) -> float:
        return 1

    def _find_permutation(self, plan: Plan, context: Context) -> Sequence[int] | None:
        keys = [key for key in plan.fields if key in plan.table and plan.table[key].per_keypoint]
        counts = {plan.fields[key].shape[1] for key in keys} - {0}
        if self.keypoint_permutation is not None or not counts:
            return self.keypoint_permutation
        for step in context.history:
            twins = getattr(getattr(step, "label_map", None), "keypoint_permutation", None)
            if twins and counts <= {len(twins), None}:
                return twins
        raise ValueError(
            "RandomFlip needs `keypoint_permutation` for samples with keypoints: in a mirror a "
            "left eye is a right eye, and no label map of DecodeExample tells the twins. Give each "
            "keypoint's twin, or [0, 1, 2, ...] if none has one, here or in the label map as "
            '"# keypoint_permutation: [0, 2, 1]". To read no keypoints, pass num_keypoints=0.'
        )

    def _load_symmetry(self) -> tf.Tensor:
        if self.densepose_symmetry is None:
            raise ValueError(
                "RandomFlip cannot mirror DensePose's surface coordinates without its tables. Pass "
                'densepose_symmetry="UV_symmetry_transforms.mat"; migrate a pipeline.config first.'
            )
        from scipy.io import loadmat

        tables = loadmat(io.BytesIO(files.read_bytes(self.densepose_symmetry)))
        twins = [np.stack(tables[name][0]) for name in ("V_transforms", "U_transforms")]
        return tf.constant(np.stack(twins, -1), tf.float32)


class RandomRotation90(SampleLayer):
    """With `probability`, turns the image anticlockwise by one of `turns` quarters. Training only.

    Args:
        keypoint_permutation: If keypoints change names with each quarter turn, as "top corner"
            does: keypoint `j` is then the former keypoint `keypoint_permutation[j]`.

    Example:
        >>> layer = layers.RandomRotation90(probability=1, turns=[1])
        >>> layer(tf.zeros([20, 40, 3]), training=True).shape
        TensorShape([40, 20, 3])
    """

    not_compiled = RANDOM_SIZE

    def __init__(
        self,
        probability: float = 0.5,
        keypoint_permutation: Sequence[int] | None = None,
        *,
        turns: Size = (1, 2, 3),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.probability = arguments.fraction(probability, "probability")
        self.keypoint_permutation = arguments.permutation(keypoint_permutation)
        self.turns = arguments.integers(turns, "turns", 0)

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        turns = tf.gather(list(self.turns), context.integer(len(self.turns))) % 4
        turns = tf.where(context.chance(self.probability), turns, 0)
        plan = plan.transpose(tf.equal(turns % 2, 1))
        plan = plan.flip(y=tf.equal(turns, 1) | tf.equal(turns, 2), x=turns >= 2)
        if self.keypoint_permutation is None:
            return plan
        order = self.keypoint_permutation
        return plan.with_fields(rows.permute_keypoints(plan.fields, plan.table, order, turns))

    def max_zoom(self, training: bool) -> float:
        return 1


def affine_matrix(degrees: Any = 0.0, shear: Any = (0.0, 0.0), scale: Any = 1.0) -> tf.Tensor:
    """Shears by `(x, y)` degrees, then scales and turns anticlockwise, about the origin."""
    angle = to_float(degrees) * (math.pi / 180)
    along_x, along_y = tf.unstack(tf.tan(to_float(shear) * (math.pi / 180)))
    cos, sin = tf.cos(angle) * scale, tf.sin(angle) * scale
    turn = tf.stack([[cos, sin, 0.0], [-sin, cos, 0.0], [0.0, 0.0, 1.0]])
    # One shear after the other keeps the area, and so can never flatten the image.
    slant = tf.stack([[1 + along_x * along_y, along_x, 0.0], [along_y, 1.0, 0.0], [0.0, 0.0, 1.0]])
    return turn @ slant


def center_matrix(matrix: tf.Tensor, before: Any, after: Any, shift: Any) -> tf.Tensor:
    """Applies `matrix` about the centres of two canvases, and shifts by a fraction of the last."""
    target = to_float(after) * (0.5 + shift)
    y, x = tf.unstack(target - affine.move_points(matrix, to_float(before) / 2))
    return matrix + tf.stack([x, y, 0.0])[:, None] * [0.0, 0.0, 1.0]


class RandomAffine(SampleLayer):
    """Rotates, scales, shears and shifts about the centre. Outside training it does nothing.

    A rotated box is the box around its visible part, or around its mask if there are masks.
    Without `degrees` and `shear` no warp is needed, which is quicker.

    Args:
        degrees: The range of the anticlockwise turn; one number `d` means `(-d, d)`.
        scale: The range of the zoom.
        shear: The range of the shear along each axis in degrees; one number as for `degrees`.
        shift: The most that the image moves each way, as a fraction of the canvas.
        size: A canvas other than the image's, around the same centre. Outside training the image
            is then letterboxed to it.
        fill: The padding's value, or one for each channel.
        min_visible: Objects with less than this fraction of their box left are dropped.

    Example:
        >>> layer = layers.RandomAffine(degrees=10, scale=(0.8, 1.2), size=32)
        >>> layer(tf.zeros([20, 40, 3]), training=True).shape
        TensorShape([32, 32, 3])
    """

    not_compiled = "XLA has no kernel for the warp."

    is_lazy = True

    def __init__(
        self,
        degrees: Range = 0,
        *,
        scale: Range = 1.0,
        shear: Range = 0,
        shift: float = 0.0,
        size: Size | None = None,
        fill: Values = 0,
        min_visible: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.degrees = arguments.span(degrees, "degrees", around=0)
        self.scale = arguments.factors(scale, "scale")
        self.shear = arguments.span(shear, "shear", -80, 80, around=0)
        self.shift = arguments.fraction(shift, "shift")
        self.size = optional(arguments.size, size)
        self.fill = arguments.fill(fill)
        self.min_visible = arguments.fraction(min_visible, "min_visible")
        self.needs_pixels = any((*self.degrees, *self.shear))

    def apply(self, plan: Plan, context: Context) -> Plan:
        size = plan.size if self.size is None else tf.constant(tuple(self.size))
        if not context.training:
            return plan if self.size is None else letterbox(plan, size, self.fill)
        scale = context.uniform((), *self.scale)
        shift = context.uniform([2], -self.shift, self.shift)
        options: dict[str, Any] = {"fill": self.fill, "min_visible": self.min_visible}
        if not self.needs_pixels:
            resized = tf.maximum(round_to_int(to_float(plan.size) * scale), 1)
            offset = to_float(size) * (0.5 + shift) - to_float(resized) / 2
            return plan.place(size, resize=resized, offset=offset, **options)
        degrees, shear = context.uniform((), *self.degrees), context.uniform([2], *self.shear)
        matrix = center_matrix(affine_matrix(degrees, shear, scale), plan.size, size, shift)
        return plan.warp(matrix, size, **options)

    def max_zoom(self, training: bool) -> float | Zoom:
        if not training:
            return 1 if self.size is None else Zoom(longer=max(self.size))
        most = max(self.scale[1], 1)
        return most if self.size is None else Zoom(most, window=True)
