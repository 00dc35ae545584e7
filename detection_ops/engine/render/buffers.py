"""Allocates arrays that TensorFlow can use without a copy, and reuses their memory."""

import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

_ALIGNMENT = 64
_SPARE_BYTES = 64 * 2**20


class Pool:
    """Keeps a few unused buffers, because fresh memory costs more than drawing on it."""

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
        array = _align(memory, shape, dtype)
        weakref.finalize(array, self._take_back, memory).atexit = False
        return array

    def _take_back(self, memory: np.ndarray) -> None:
        count = len(self._spares)
        if count < 2 or (count + 1) * memory.size <= _SPARE_BYTES:
            self._spares.append(memory)


def empty(shape: Sequence[int], dtype: Any, allocate: Any = np.empty) -> np.ndarray:
    """Allocates an aligned array, which TensorFlow can use without a copy."""
    needed = math.prod(shape) * np.dtype(dtype).itemsize + _ALIGNMENT
    return _align(allocate(needed, np.uint8), shape, dtype)


def zeros(shape: Sequence[int], dtype: Any) -> np.ndarray:
    """Allocates aligned zeros. A page that is never written to takes no time and no memory."""
    return empty(shape, dtype, np.zeros)


def _align(memory: np.ndarray, shape: Sequence[int], dtype: Any) -> np.ndarray:
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % _ALIGNMENT)


def to_tensor(array: np.ndarray) -> tf.Tensor:
    """Wraps an array from a `Pool` as a tensor. `tf.constant` would copy it."""
    if array.dtype.kind not in "uif" or not array.size:
        return tf.constant(array)
    return tf.experimental.dlpack.from_dlpack(array.__dlpack__())


def to_array(tensor: tf.Tensor) -> np.ndarray:
    """Wraps a tensor as an array. `numpy()` would copy it."""
    if tensor.dtype == tf.string:
        return np.asarray(tensor.numpy(), object)
    is_plain = np.dtype(tensor.dtype.as_numpy_dtype).kind in "uif"
    return np.asarray(memoryview(tensor)) if is_plain else tensor.numpy()
