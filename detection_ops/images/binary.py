"""Reads a file's bytes, a scalar string, with ops that cannot fail. Positions are int64."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

LITTLE_ENDIAN = np.array([[1, 256, 0, 0], [1, 256, 256**2, 256**3]], np.int64)
BIG_ENDIAN = np.array([[256, 1, 0, 0], [256**3, 256**2, 256, 1]], np.int64)
"""The weights that turn four bytes into a leading 16-bit number, and into a 32-bit number."""

Peek = Callable[[int], tf.Tensor]
"""Returns the byte at an offset below 16 from each position of a window."""

_DOUBLINGS = 10
_WINDOW = 2**_DOUBLINGS


def length(data: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(data), tf.int64)


def text_at(data: tf.Tensor, start: Any, count: Any) -> tf.Tensor:
    """Returns up to `count` bytes from `start` on, which may lie past the end, as a string."""
    start, count = tf.minimum(length(data), start), tf.convert_to_tensor(count, tf.int64)
    return tf.raw_ops.Substr(input=data, pos=start, len=count)


def bytes_at(data: tf.Tensor, start: Any, count: int) -> tf.Tensor:
    """Returns `[count]` int64 bytes from `start` on, with zeros past the end."""
    text = text_at(data, start, count)
    raw = tf.raw_ops.DecodePaddedRaw(input_bytes=text, fixed_length=count, out_type=tf.uint8)
    return tf.cast(raw, tf.int64)


def to_integer(raw: tf.Tensor, weights: Any) -> tf.Tensor:
    return tf.reduce_sum(raw * weights, -1)


def read_little_endian(data: tf.Tensor, *spans: tuple[int, int]) -> list[tf.Tensor]:
    """Returns the unsigned number at each `(first byte, count of bytes)`."""
    weights = np.zeros((len(spans), max(map(sum, spans))), np.int64)
    for row, (start, count) in zip(weights, spans, strict=True):
        row[start : start + count] = 256 ** np.arange(count)
    return tf.unstack(to_integer(bytes_at(data, 0, weights.shape[1]), weights))


def read_tiff_directory(data: tf.Tensor, base: Any, most: int) -> tuple[tf.Tensor, ...]:
    """Reads the first directory of the TIFF file, or the EXIF data, at `base`.

    Returns the weights of its 16-bit and 32-bit numbers, its start, its count of entries, and
    `[most, 3, 4]` bytes: each entry's tag and type, count, and value or place of the values.
    """
    is_little = tf.equal(text_at(data, base, 1), b"I")
    short, long = tf.unstack(tf.where(is_little, LITTLE_ENDIAN, BIG_ENDIAN))
    start = base + to_integer(bytes_at(data, base + 4, 4), long)
    raw = bytes_at(data, start, 2 + 12 * most)
    return short, long, start, to_integer(raw[:4], short), tf.reshape(raw[2:], [most, 3, 4])


def contains(data: tf.Tensor, marker: bytes, start: Any = 0) -> tf.Tensor:
    """Returns whether `marker` occurs from `start` on. A marker at the very end needs no search."""
    last = tf.maximum(length(data) - len(marker), start)
    start = tf.where(tf.equal(text_at(data, last, len(marker)), marker), last, start)
    rest = tf.expand_dims(text_at(data, start, 2**31), 0)
    return tf.size(tf.raw_ops.StringSplitV2(input=rest, sep=marker, maxsplit=1).values) > 1


def matches(peek: Peek, marker: bytes, offset: int = 0) -> tf.Tensor:
    """Returns whether `marker` lies at `offset` from each position of a window."""
    return tf.reduce_all([tf.equal(peek(at), byte) for at, byte in enumerate(marker, offset)], 0)


def walk(data: tf.Tensor, start: Any, block_sizes: Callable[[Peek], tf.Tensor]) -> tf.Tensor:
    """Follows a chain of blocks, such as JPEG's segments or PNG's chunks, from `start`.

    `block_sizes` gives the size that a block would have at each position of a window, or 0 to
    stop there. Returns where the walk stopped, which is past the end if nothing stopped it.
    """
    end, here = length(data), np.arange(_WINDOW, dtype=np.int64)

    # A loop iteration per block would be slow, so each one crosses a whole window.
    def cross(at: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        window = bytes_at(data, at, _WINDOW + 16)
        sizes = block_sizes(lambda offset: tf.slice(window, [offset], [_WINDOW]))
        after = sizes + here
        reached = tf.where(after < _WINDOW, after, here)
        for _ in range(_DOUBLINGS):
            reached = tf.raw_ops.Gather(params=reached, indices=reached)
        step = tf.gather(after, reached[0])
        return at + step, step >= _WINDOW

    state = (tf.convert_to_tensor(start, tf.int64), tf.constant(True))
    return tf.while_loop(lambda at, more: more & (at < end), cross, state, parallel_iterations=1)[0]
