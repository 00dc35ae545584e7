"""The hand-over from a graph, which says what to draw, to Python, which draws it."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from detection_ops import _tf_compat
from detection_ops.engine.render import UndecodableError, buffers, slots
from detection_ops.engine.render.opencv.images import Paint
from detection_ops.engine.render.slots import Values
from detection_ops.images import detached


class Job:
    """One image, or one sample's masks, to be drawn within the graph or afterwards.

    Args:
        tree: A lazy image or a lookup.
        shape: The result's, int32 `[3]`.
        spec: What is known of the result when tracing.
        prepare: Takes the tree in slots and their values, and gives what draws on an array.
        reference: Draws the tree with TensorFlow.
        allocate: Takes a shape and a type, and gives an array to draw on.
        stackable: Whether all `tensors` must have a known shape.

    Attributes:
        tensors: All that a run knows of it, from the shape on.
    """

    def __init__(
        self,
        tree: Any,
        shape: tf.Tensor,
        spec: tf.TensorSpec,
        prepare: Callable[[Any, Values], Paint],
        reference: Callable[[Any], tf.Tensor],
        allocate: Callable[[Sequence[int], Any], np.ndarray],
        stackable: bool,
    ) -> None:
        self.shape, self.spec, self._prepare, self._reference = shape, spec, prepare, reference
        self.allocate, self._parted = allocate, slots.Parted(tree)
        self.tensors = [shape]
        self._readers: list[Callable[[Any], Any] | None] = []  # None for a small one.
        for each in self._parted.tensors:
            is_small = slots.is_small(each)
            is_packed = not is_small and (stackable or slots.is_parsed(each))
            self.tensors.append(slots.serialized(each) if is_packed else each)
            self._readers.append(
                slots.parser(each.dtype) if is_packed else None if is_small else np.asarray
            )

    def prepare(self, columns: Sequence[tf.Tensor]) -> tuple[np.ndarray, list[Paint]]:
        """From stacked `tensors`: each sample's shape, and what draws it on an array of that.

        Drawing raises `UndecodableError` if a file is damaged.
        """
        shapes, *arrays = map(buffers.to_array, columns)
        pairs = zip(self._readers, arrays, strict=True)
        values = [list(map(read, each)) if read else each.tolist() for read, each in pairs]
        return shapes, [self._painter([x[at] for x in values]) for at in range(len(shapes))]

    def draw_now(self) -> tf.Tensor:
        """The pixels, from a call into Python. Damage raises an error that does not name it."""
        dtype = self.spec.dtype

        def draw(shape: np.ndarray, *arguments: Any) -> tuple[bool, np.ndarray]:
            pairs = zip(self._readers, arguments, strict=True)
            values = [
                read(x) if read else x if type(x) is bytes else x.tolist() for read, x in pairs
            ]
            out = self.allocate(shape.tolist(), dtype.as_numpy_dtype)
            try:
                self._painter(values)(out)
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

    def _painter(self, values: Values) -> Paint:
        fallback = functools.partial(self._paint_with_tensorflow, values)
        try:
            paint = self._prepare(self._parted.form, [*values, *self._parted.constants])
        except ArithmeticError:  # A warp is flat.
            return fallback

        def either(out: np.ndarray) -> None:
            try:
                paint(out)
            except cv2.error:  # A side has over 32,766 pixels.
                fallback(out)

        return either

    def _paint_with_tensorflow(self, values: Values, out: np.ndarray) -> None:
        with _tf_compat.eager_mode(), tf.device("CPU"):
            tensors = []
            for value, like in zip(values, self._parted.tensors, strict=True):
                if like.dtype == tf.string:
                    value = list(value) if like.shape.rank else bytes(detached.resolve(value))
                tensors.append(tf.constant(value, like.dtype))
            out[...] = self._reference(self._parted.rebuilt(tensors))
