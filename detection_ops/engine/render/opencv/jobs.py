"""Passes drawing work from a graph, which describes it, to Python, which does it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from detection_ops import _tf_compat
from detection_ops.engine.render import UndecodableError, buffers, slots
from detection_ops.engine.render.slots import Values
from detection_ops.images import detached


class Job:
    """One image, or one sample's masks, to be drawn within the graph or afterwards.

    Args:
        tree: A lazy image or a lookup.
        shape: The shape of the result, int32 `[3]`.
        spec: The static shape and the type of the result.
        draw: Takes the tree with slots, their values, and the array to fill.
        reference: Draws the tree with TensorFlow.
        allocate: Takes a shape and a type, and returns an array to draw on.
        stackable: Whether all `tensors` must have a known shape.

    Attributes:
        tensors: What the graph passes to Python: the shape, and then the tree's tensors.
    """

    def __init__(
        self,
        tree: Any,
        shape: tf.Tensor,
        spec: tf.TensorSpec,
        draw: Callable[[Any, Values, np.ndarray], Any],
        reference: Callable[[Any], tf.Tensor],
        allocate: Callable[[Sequence[int], Any], np.ndarray],
        stackable: bool,
    ) -> None:
        self.shape, self.spec, self._draw, self._reference = shape, spec, draw, reference
        self.allocate, self._template = allocate, slots.Template(tree)
        self.tensors = [shape]
        self._readers: list[Callable[[Any], Any] | None] = []  # None for a small one.
        for each in self._template.tensors:
            is_small = slots.is_small(each)
            is_packed = not is_small and (stackable or slots.is_parsed(each))
            self.tensors.append(slots.serialize(each) if is_packed else each)
            self._readers.append(
                slots.make_parser(each.dtype) if is_packed else None if is_small else np.asarray
            )

    def prepare(self, columns: Sequence[tf.Tensor]) -> tuple[np.ndarray, list[Callable]]:
        """Takes stacked `tensors`. Returns each sample's shape, and a function that draws it.

        Drawing raises `UndecodableError` if a file is damaged.
        """
        shapes, *arrays = map(buffers.to_array, columns)
        pairs = zip(self._readers, arrays, strict=True)
        values = [list(map(read, each)) if read else each.tolist() for read, each in pairs]

        def paint(at: int, out: np.ndarray) -> None:
            self._paint([each[at] for each in values], out)

        return shapes, [functools.partial(paint, at) for at in range(len(shapes))]

    def draw_now(self) -> tf.Tensor:
        """Draws the pixels by a call into Python. A damaged file raises an error without a name."""
        dtype = self.spec.dtype

        def draw(shape: np.ndarray, *arguments: Any) -> tuple[bool, np.ndarray]:
            pairs = zip(self._readers, arguments, strict=True)
            values = [
                read(x) if read else x if type(x) is bytes else x.tolist() for read, x in pairs
            ]
            out = self.allocate(shape.tolist(), dtype.as_numpy_dtype)
            try:
                self._paint(values, out)
            except UndecodableError:
                return False, out
            return True, out

        with tf.name_scope("opencv"):
            is_intact, pixels = tf.numpy_function(draw, self.tensors, [tf.bool, dtype], False)
        intact = tf.raw_ops.Assert(condition=is_intact, data=["Damaged compressed pixels."])
        with tf.control_dependencies([intact]):
            pixels = tf.identity(pixels)
        pixels.set_shape(self.spec.shape)
        return pixels

    def _paint(self, values: Values, out: np.ndarray) -> None:
        try:
            self._draw(self._template.tree, [*values, *self._template.constants], out)
        except (ArithmeticError, cv2.error):  # A warp is flat, or a side has over 32,766 pixels.
            self._paint_with_tensorflow(values, out)

    def _paint_with_tensorflow(self, values: Values, out: np.ndarray) -> None:
        with _tf_compat.eager_mode(), tf.device("CPU"):
            tensors = []
            for value, like in zip(values, self._template.tensors, strict=True):
                if like.dtype == tf.string:
                    value = list(value) if like.shape.rank else bytes(detached.resolve(value))
                tensors.append(tf.constant(value, like.dtype))
            out[...] = self._reference(self._template.fill(tensors))
