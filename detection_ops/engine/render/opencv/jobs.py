"""A drawing in a graph: by Python where that can be called, and by TensorFlow anywhere else."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from detection_ops import _tf_compat, python_calls
from detection_ops.engine.render import slots
from detection_ops.engine.render.opencv import buffers, calls

_ENDING, _SHAPE = tf.TensorSpec([], tf.int32), tf.TensorSpec([4], tf.int32)

Tensors = Sequence[tf.Tensor]


class Job:
    """One image, or one sample's masks, to be drawn now or with those of a whole batch.

    Args:
        tree: A lazy image or a lookup.
        shape: The result's, int32 `[3]`.
        spec: What is known of the result when tracing.
        prepare: Takes the tree in slots and their values, and gives what draws on an array.
        reference: Draws the tree with TensorFlow.
        stackable: Whether all `tensors` must have a known shape.

    Attributes:
        tensors: All that a run knows of it. The methods take them, in this graph or another.
    """

    def __init__(
        self,
        tree: Any,
        shape: tf.Tensor,
        spec: tf.TensorSpec,
        prepare: Callable[..., Any],
        reference: Callable[[Any], tf.Tensor],
        stackable: bool,
    ) -> None:
        self.spec, self._reference = spec, reference
        self._parted = parted = slots.Parted(tree)
        self._specs = [tf.TensorSpec(each.shape, each.dtype) for each in parted.tensors]
        self.tensors, readers = [shape], []
        for each in parted.tensors:
            read: calls.Reader | None = None
            if not slots.is_small(each):
                is_packed = stackable or slots.is_parsed(each)
                read = slots.parser(each.dtype) if is_packed else _as_it_is
                each = slots.serialized(each) if is_packed else each
            self.tensors.append(each)
            readers.append(read)
        self._is_packed = [read not in (None, _as_it_is) for read in readers]
        prepare = functools.partial(prepare, parted.form)
        self._pool, dtype = buffers.Pool(), spec.dtype.as_numpy_dtype
        self._drawing = calls.Drawing(prepare, parted.constants, readers, dtype, self._pool)

    def one(self, tensors: Tensors) -> tf.Tensor:
        """The pixels. Damage raises an error that does not name it."""
        ending, pixels = self._by_python(self._drawing.one, tensors)

        def otherwise() -> tf.Tensor:
            intact = tf.raw_ops.Assert(condition=ending < 0, data=["Damaged compressed pixels."])
            with tf.control_dependencies([intact]):
                return self._by_tensorflow(*tensors)

        return _shaped(tf.cond(tf.equal(ending, calls.DRAWN), lambda: pixels, otherwise), self.spec)

    def batch(
        self, columns: Tensors, rows: int | None, raise_for: Callable[[tf.Tensor], tf.Tensor]
    ) -> tf.Tensor:
        """The pixels of stacked `tensors`, each padded to `rows` or else the most.

        `raise_for` raises the error of the sample at an index.
        """
        shapes, *rest = columns
        lead = tf.maximum(tf.reduce_max(shapes[:, 0]), rows or 0)
        shape = tf.concat([[tf.shape(shapes)[0], lead], shapes[0, 1:]], 0)
        known = [shapes.shape[0], rows or self.spec.shape[0], *self.spec.shape[1:]]
        ending, pixels = self._by_python(self._drawing.batch, [shape, *rest], frees=True)

        def padded(tensors: Tensors) -> tf.Tensor:
            drawn = self._by_tensorflow(*tensors)
            return tf.pad(drawn, [[0, lead - tf.shape(drawn)[0]], [0, 0], [0, 0]])

        def otherwise() -> tf.Tensor:
            with tf.control_dependencies(
                [tf.cond(ending < 0, lambda: ending, lambda: raise_for(ending))]
            ):
                given = tf.identity_n(columns)
            spec = tf.TensorSpec(None, self.spec.dtype)
            return tf.map_fn(padded, given, fn_output_signature=spec, parallel_iterations=1)

        is_drawn = tf.equal(ending, calls.DRAWN)
        pixels = tf.cond(is_drawn, lambda: pixels, _tf_compat.never_inlined(otherwise))
        return _shaped(pixels, tf.TensorSpec(known, self.spec.dtype))

    def _by_python(
        self, function: Callable[..., Any], arguments: Tensors, frees: bool = False
    ) -> list[tf.Tensor]:
        dtype = self.spec.dtype

        def call() -> list[tf.Tensor]:
            first, *rest = arguments
            if frees:  # TensorFlow may hand arrays back only as a call ends, which is one too late.
                [first] = python_calls.call(_as_it_is, [first], [_SHAPE], forever=True)
            specs = [_ENDING, tf.TensorSpec(None, dtype)]
            return python_calls.call(function, [first, *rest], specs, forever=True)

        # A call is one op, so a worker without Python never looks for the kernel inside it.
        with tf.name_scope("opencv"):
            return tf.cond(
                python_calls.is_possible(),
                _tf_compat.never_inlined(call),
                lambda: [tf.constant(calls.NOT_DRAWN), tf.zeros([0], dtype)],
            )

    @functools.cached_property
    def _by_tensorflow(self) -> Any:
        def draw(shape: tf.Tensor, *given: tf.Tensor) -> tf.Tensor:
            tensors = [
                _shaped(tf.io.parse_tensor(each, spec.dtype), spec) if is_packed else each
                for each, spec, is_packed in zip(given, self._specs, self._is_packed, strict=True)
            ]
            return self._reference(self._parted.rebuilt(tensors))

        specs = [tf.TensorSpec(each.shape, each.dtype) for each in self.tensors]
        return _tf_compat.never_inlined(draw).get_concrete_function(*specs)


def _as_it_is(value: Any) -> Any:
    return value


def _shaped(tensor: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    tensor.set_shape(spec.shape)
    return tensor
