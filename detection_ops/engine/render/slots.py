"""A tree of lazy images or lookups, parted into its tensors and a form that Python fills in."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

Values = Sequence[Any]
"""A tree's tensors in Python: small ones as numbers, bytes or lists, others arrays."""

_Proto = type(tf.make_tensor_proto(0))
_LIST_SIZE = 16


class Slot(int):
    """Stands for a tensor in a form: the index of its value."""


def replaced(tree: Any, change: Callable[[Any], Any], leaf: type = tf.Tensor) -> Any:
    """`tree`, of dataclasses, tuples and lists, with each `leaf` changed."""
    if isinstance(tree, leaf):
        return change(tree)
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        parts: Any = {name: replaced(part, change, leaf) for name, part in vars(tree).items()}
        return type(tree)(**parts)
    if isinstance(tree, tuple | list):
        parts = [replaced(part, change, leaf) for part in tree]
        return tree._make(parts) if hasattr(tree, "_make") else parts
    return tree


def is_small(spec: Any) -> bool:
    """Whether it travels as it is, and is read as a list. Plain floats are quicker than NumPy's."""
    shape = spec.shape
    return shape.is_fully_defined() and shape.rank < 3 and shape.num_elements() <= _LIST_SIZE


class Parted:
    """A tree whose tensors can travel without it.

    Attributes:
        tensors: Those whose values only a run gives, each once.
        constants: The values of the others. They follow those of `tensors` in `Values`.
        form: The tree with a `Slot` for each tensor.
    """

    def __init__(self, tree: Any) -> None:
        found: dict[int, tf.Tensor] = {}
        replaced(tree, lambda tensor: found.setdefault(id(tensor), tensor))
        known = {key: tf.get_static_value(x) if is_small(x) else None for key, x in found.items()}
        keys = sorted(found, key=lambda key: known[key] is not None)
        self.tensors = [found[key] for key in keys if known[key] is None]
        self._known = [np.asarray(known[key]) for key in keys[len(self.tensors) :]]
        self.constants = [value.tolist() for value in self._known]
        self.form = replaced(tree, lambda tensor: Slot(keys.index(id(tensor))))

    def rebuilt(self, tensors: Sequence[tf.Tensor]) -> Any:
        """The tree in another graph."""
        return replaced(self.form, [*tensors, *map(tf.constant, self._known)].__getitem__, Slot)


def is_parsed(tensor: tf.Tensor) -> bool:
    """Whether it comes from a string, so that `serialized` costs nothing."""
    return tf.is_symbolic_tensor(tensor) and tensor.op.type == "ParseTensor"


def serialized(tensor: tf.Tensor) -> tf.Tensor:
    """A tensor of any shape as one string, which can be stacked with others."""
    return tensor.op.inputs[0] if is_parsed(tensor) else tf.io.serialize_tensor(tensor)


def parser(dtype: tf.DType) -> Callable[[bytes], Any]:
    """The function that reads what `serialized` gave."""
    if dtype == tf.string:
        return lambda data: _Proto.FromString(data).string_val
    kind = np.dtype(dtype.as_numpy_dtype)

    def parse(data: bytes) -> np.ndarray:
        # The type and the shape come first, and the values last, which are then not copied.
        shape = [axis.size for axis in _Proto.FromString(data[: 4 + data[3]]).tensor_shape.dim]
        array = np.ndarray(shape, kind, data, len(data) - math.prod(shape) * kind.itemsize)
        return array if array.flags.aligned else array.copy()

    return parse
