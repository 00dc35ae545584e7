"""The EXIF orientation of an encoded image, read inside the graph."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from detection_ops.images import codecs
from detection_ops.images.orientation import TAG

_SHORT, _LONG = 3, 4
_MAX_BLOCKS, _MAX_TAGS = 4096, 256
_PREFIX = b"Exif\0\0"
_LITTLE = np.array([[1, 256, 0, 0], [1, 256, 256**2, 256**3]], np.int64)
_BIG = np.array([[256, 1, 0, 0], [256**3, 256**2, 256, 1]], np.int64)

_Block = tuple[tf.Tensor, tf.Tensor, tf.Tensor]
"""A block of a file: whether it holds EXIF data, whether none can follow, and its length."""


def orientation(image: codecs.EncodedImage) -> tf.Tensor:
    """The int32 orientation of a JPEG, PNG or WebP file, 1 to 8; 1 if it is absent or damaged."""
    data = image.data
    start = tf.switch_case(
        tf.gather([0, 1, 3, 3, 2, 3, 3], image.format),
        [
            lambda: _find(data, _jpeg_segment, first=2, header=4),
            lambda: _find(data, _png_chunk, first=8, header=8),
            lambda: _find(data, _webp_chunk, first=12, header=8),
            lambda: _length(data),
        ],
    )
    start += tf.where(tf.equal(_text(data, start, 6), _PREFIX), np.int64(6), np.int64(0))
    order = _text(data, start, 2)
    short, long = tf.unstack(tf.where(tf.equal(order, b"II"), _LITTLE, _BIG))
    directory = _bytes(data, start + _number(_bytes(data, start + 4, 4), long), 2 + 12 * _MAX_TAGS)
    # An entry: tag (2), type (2), count (4), value (4).
    entries = tf.reshape(directory[2:], [_MAX_TAGS, 12])
    kinds = _number(entries[:, 2:6], short)
    values = _number(entries[:, 8:], tf.where(tf.equal(kinds, _LONG)[:, None], long, short))
    found = (
        tf.equal(_number(entries[:, :4], short), TAG)
        & (np.arange(_MAX_TAGS, dtype=np.int64) < _number(directory[:4], short))
        & (tf.equal(kinds, _SHORT) | tf.equal(kinds, _LONG))
        & (values <= 8)
        & tf.reduce_any(tf.equal(order, [b"II", b"MM"]))
    )
    return tf.maximum(tf.reduce_max(tf.where(found, tf.cast(values, tf.int32), 1)), 1)


def _find(
    data: tf.Tensor, read: Callable[[tf.Tensor], _Block], first: int, header: int
) -> tf.Tensor:
    """Where the contents of the EXIF block start; the end of the file if there is none."""
    length = _length(data)

    def step(at: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        found, last, size = read(_text(data, at, 10))
        return tf.where(found | last, length, at + size), tf.where(found, at + header, length)

    return tf.while_loop(
        lambda at, _: at < length,
        step,
        (tf.constant(first, tf.int64), length),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([])),
        maximum_iterations=_MAX_BLOCKS,
    )[1]


def _jpeg_segment(head: tf.Tensor) -> _Block:
    raw = _bytes(head, 0, 6)
    stray = tf.not_equal(raw[0], 0xFF) | tf.equal(raw[1], 0xFF) | tf.equal(raw[1], 0)
    found = ~stray & tf.equal(raw[1], 0xE1) & tf.equal(_text(head, 4, 6), _PREFIX)
    size = tf.where(stray, np.int64(1), 2 + _number(raw[2:], _BIG[0]))
    return found, ~stray & tf.equal(raw[1], 0xDA), size


def _png_chunk(head: tf.Tensor) -> _Block:
    kind = _text(head, 4, 4)
    size = 12 + _number(_bytes(head, 0, 4), _BIG[1])
    return tf.equal(kind, b"eXIf"), tf.equal(kind, b"IEND"), size


def _webp_chunk(head: tf.Tensor) -> _Block:
    size = _number(_bytes(head, 4, 4), _LITTLE[1])
    return tf.equal(_text(head, 0, 4), b"EXIF"), tf.constant(False), 8 + size + size % 2


def _length(data: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(data), tf.int64)


def _text(data: tf.Tensor, start: tf.Tensor | int, count: int) -> tf.Tensor:
    """Up to `count` bytes from `start` on, which may lie past the end."""
    return tf.strings.substr(data, tf.minimum(_length(data), start), np.int64(count))


def _bytes(data: tf.Tensor, start: tf.Tensor | int, count: int) -> tf.Tensor:
    raw = tf.io.decode_raw(_text(data, start, count), tf.uint8, fixed_length=count)
    return tf.cast(tf.reshape(raw, [count]), tf.int64)


def _number(raw: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(raw * weights, -1)
