"""The seeds of `load`. They depend on the epoch and the record, not on who reads it or when."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops.layers.context import hash_salt


def for_purpose(seed: int, purpose: str, first: int = 0, second: int = 0) -> np.ndarray:
    """An int64 `[2]` seed that differs with each argument."""
    return np.array([first, second], np.int64) ^ _salt(seed, purpose)


def for_record(seed: int, purpose: str, epoch: Any, file: Any, index: Any, repeat: Any) -> Any:
    """The two halves of the seed of a record's turn, from integers or int64 tensors."""
    high, low = _salt(seed, purpose)
    # File -1 draws as file 0 does, so a folder and its records give the same batches.
    file = (abs(2 * file + 1) - 1) // 2
    xor = int.__xor__ if isinstance(index, int) else tf.bitwise.bitwise_xor
    return xor(epoch * 2**24 + file, high), xor(index * 2**24 + repeat, low)


def uniform(seed: Any, shape: list[int], dtype: tf.DType = tf.float64) -> np.ndarray:
    with tf.device("CPU"):
        seed = tf.constant(seed, tf.int64)
        return tf.random.stateless_uniform(shape, seed, dtype=dtype).numpy()


@functools.lru_cache(256)
def _salt(seed: int, purpose: str) -> tuple[int, int]:
    return hash_salt(f"{seed}/{purpose}")
