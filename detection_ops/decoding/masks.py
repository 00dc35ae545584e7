"""Decodes semantic masks, and instance masks that a record stores as numbers."""

from collections.abc import Mapping

import tensorflow as tf

from detection_ops.decoding import handlers
from detection_ops.records import schema


def get_numeric_size(lists: handlers.Lists, image_size: tf.Tensor) -> tf.Tensor:
    """Returns `[2]` int64: the stored height and width, or else the image's."""
    stored = tf.stack([tf.reduce_sum(lists[key], 0) for key in (schema.HEIGHT, schema.WIDTH)])
    return tf.where(stored > 0, stored, image_size)


def reshape_numeric(lists: handlers.Lists, image_size: tf.Tensor) -> tf.Tensor:
    """Returns `[M, h, w]` float32, with no rows if the masks are PNG files."""
    numbers, size = lists[schema.NUMERIC_MASK], tf.cast(image_size, tf.int64)
    # The stored size is checked only where it is used.
    size = tf.where(tf.size(numbers) > 0, get_numeric_size(lists, size), size)
    return tf.reshape(numbers, tf.concat([[-1], size], 0))


def get_semantic_png(lists: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Returns the semantic mask's PNG file from the first key that has one, or ""."""
    return tf.concat([*(lists[key] for key in schema.SEMANTIC_KEYS), [""]], 0)[0]


def read_png_mode(file: tf.Tensor) -> tf.Tensor:
    """Returns a PNG file's bit depth and its color type, which is 0 for grey."""
    head = tf.raw_ops.DecodePaddedRaw(input_bytes=file, fixed_length=26, out_type=tf.uint8)
    return tf.cast(tf.reshape(head, [26])[24:], tf.int32)


def decode_semantic(file: tf.Tensor) -> tf.Tensor:
    """Decodes a grey PNG file of 8 or 16 bits to int32 `[H, W, 1]`."""
    wide, narrow = (
        lambda dtype=dtype: tf.cast(tf.io.decode_png(file, 1, dtype), tf.int32)
        for dtype in (tf.uint16, tf.uint8)
    )
    return tf.cond(read_png_mode(file)[0] > 8, wide, narrow)
