"""Arrays that TensorFlow takes without a copy, in memory that is used again once it lets go."""

import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

_ALIGNMENT = 64
_SPARE_BYTES = 64 * 2**20


class Pool:
    """Fresh memory costs more than drawing on it. This keeps a little that is not in use."""

    def __init__(self) -> None:
        self._spares: list[np.ndarray] = []

    def empty(self, shape: Sequence[int], dtype: Any) -> np.ndarray:
        needed = math.prod(shape) * np.dtype(dtype).itemsize + _ALIGNMENT
        try:
            memory = self._spares.pop()
        except IndexError:
            memory = np.empty(needed, np.uint8)
        if memory.size < needed:  # Room to grow costs nothing until it is written to.
            memory = np.empty(needed * 3 // 2, np.uint8)
        array = _within(memory, shape, dtype)
        weakref.finalize(array, self._take_back, memory).atexit = False
        return array

    def _take_back(self, memory: np.ndarray) -> None:
        count = len(self._spares)
        if count < 2 or (count + 1) * memory.size <= _SPARE_BYTES:
            self._spares.append(memory)


def aligned(shape: Sequence[int], dtype: Any, allocate: Any = np.empty) -> np.ndarray:
    """An array in fresh memory that TensorFlow takes without a copy."""
    needed = math.prod(shape) * np.dtype(dtype).itemsize + _ALIGNMENT
    return _within(allocate(needed, np.uint8), shape, dtype)


def zeros(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """`aligned`, but all 0. A page that is never written to takes no time and no memory."""
    return aligned(shape, dtype, np.zeros)


def _within(memory: np.ndarray, shape: Sequence[int], dtype: Any) -> np.ndarray:
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % _ALIGNMENT)


def to_tensor(array: np.ndarray) -> tf.Tensor:
    """A tensor in the memory of an array from a `Pool`, which `tf.constant` would copy."""
    if array.dtype.kind not in "uif" or not array.size:
        return tf.constant(array)
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())


def to_array(tensor: tf.Tensor) -> np.ndarray:
    """An array in the memory of a tensor, which `numpy()` would copy."""
    if tensor.dtype == tf.string:
        return np.asarray(tensor.numpy(), object)
    is_plain = np.dtype(tensor.dtype.as_numpy_dtype).kind in "uif"
    return np.asarray(memoryview(tensor)) if is_plain else tensor.numpy()
