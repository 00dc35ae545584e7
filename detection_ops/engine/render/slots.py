"""Splits a lazy image or a lookup into its tensors and a template that Python fills in."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

Values = Sequence[Any]
"""The values of a template's slots. Small ones are numbers, bytes or lists, and others arrays."""

_Proto = type(tf.make_tensor_proto(0))
_LIST_SIZE = 16


class Slot(int):
    """A placeholder for a tensor in a template. It is the index of the tensor's value."""


def map_leaves(tree: Any, change: Callable[[Any], Any], leaf: type = tf.Tensor) -> Any:
    """Applies `change` to each `leaf` in a tree of dataclasses, tuples and lists."""
    if isinstance(tree, leaf):
        return change(tree)
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        parts: Any = {name: map_leaves(part, change, leaf) for name, part in vars(tree).items()}
        return type(tree)(**parts)
    if isinstance(tree, tuple | list):
        parts = [map_leaves(part, change, leaf) for part in tree]
        return tree._make(parts) if hasattr(tree, "_make") else parts
    return tree


def is_small(spec: Any) -> bool:
    """Returns whether a tensor is passed as it is and read as a list, which beats NumPy."""
    shape = spec.shape
    return shape.is_fully_defined() and shape.rank < 3 and shape.num_elements() <= _LIST_SIZE


class Template:
    """A tree whose tensors are replaced by slots, so that they can be passed separately.

    Attributes:
        tensors: The distinct tensors whose values are known only when the graph runs.
        constants: The values of the other tensors. In `Values` they follow those of `tensors`.
        tree: The tree, with a `Slot` in place of each tensor.
    """

    def __init__(self, tree: Any) -> None:
        found: dict[int, tf.Tensor] = {}
        map_leaves(tree, lambda tensor: found.setdefault(id(tensor), tensor))
        known = {key: tf.get_static_value(x) if is_small(x) else None for key, x in found.items()}
        keys = sorted(found, key=lambda key: known[key] is not None)
        self.tensors = [found[key] for key in keys if known[key] is None]
        self._known = [np.asarray(known[key]) for key in keys[len(self.tensors) :]]
        self.constants = [value.tolist() for value in self._known]
        self.tree = map_leaves(tree, lambda tensor: Slot(keys.index(id(tensor))))

    def fill(self, tensors: Sequence[tf.Tensor]) -> Any:
        """Rebuilds the tree from `tensors`, which may be in another graph."""
        return map_leaves(self.tree, [*tensors, *map(tf.constant, self._known)].__getitem__, Slot)


def is_parsed(tensor: tf.Tensor) -> bool:
    """Returns whether a tensor was parsed from a string, so that `serialize` costs nothing."""
    return tf.is_symbolic_tensor(tensor) and tensor.op.type == "ParseTensor"


def serialize(tensor: tf.Tensor) -> tf.Tensor:
    """Turns a tensor of any shape into one string, which can be stacked with others."""
    return tensor.op.inputs[0] if is_parsed(tensor) else tf.io.serialize_tensor(tensor)


def make_parser(dtype: tf.DType) -> Callable[[bytes], Any]:
    """Returns the function that reads what `serialize` wrote."""
    if dtype == tf.string:
        return lambda data: _Proto.FromString(data).string_val
    kind = np.dtype(dtype.as_numpy_dtype)

    def parse(data: bytes) -> np.ndarray:
        # The type and the shape come first, and the values last, which are then not copied.
        shape = [axis.size for axis in _Proto.FromString(data[: 4 + data[3]]).tensor_shape.dim]
        array = np.ndarray(shape, kind, data, len(data) - math.prod(shape) * kind.itemsize)
        return array if array.flags.aligned else array.copy()

    return parse
