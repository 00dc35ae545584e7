"""Instance masks that a record stores as numbers."""

from collections.abc import Mapping

import tensorflow as tf

from detection_ops.decoding import handlers
from detection_ops.records import schema


def numeric_size(lists: handlers.Lists, image_size: tf.Tensor) -> tf.Tensor:
    """Returns `[2]` int64: the stored height and width, or else the image's."""
    stored = tf.stack([tf.reduce_sum(lists[key], 0) for key in (schema.HEIGHT, schema.WIDTH)])
    return tf.where(stored > 0, stored, image_size)


def numeric(lists: handlers.Lists, image_size: tf.Tensor) -> tf.Tensor:
    """Returns `[M, h, w]` float32, with no rows if the masks are PNG files."""
    numbers, size = lists[schema.NUMERIC_MASK], tf.cast(image_size, tf.int64)
    # The stored size is checked only where it is used.
    size = tf.where(tf.size(numbers) > 0, numeric_size(lists, size), size)
    return tf.reshape(numbers, tf.concat([[-1], size], 0))


def semantic_file(lists: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """The PNG file under the first of its keys that a record has, or ""."""
    return tf.concat([*(lists[key] for key in schema.SEMANTIC_KEYS), [""]], 0)[0]


def png_mode(file: tf.Tensor) -> tf.Tensor:
    """Its bit depth and its color type, which is 0 for grey."""
    head = tf.raw_ops.DecodePaddedRaw(input_bytes=file, fixed_length=26, out_type=tf.uint8)
    return tf.cast(tf.reshape(head, [26])[24:], tf.int32)


def semantic(file: tf.Tensor) -> tf.Tensor:
    """The int32 `[H, W, 1]` values of a grey PNG file of 8 or 16 bits."""
    wide, narrow = (
        lambda dtype=dtype: tf.cast(tf.io.decode_png(file, 1, dtype), tf.int32)
        for dtype in (tf.uint16, tf.uint8)
    )
    return tf.cond(png_mode(file)[0] > 8, wide, narrow)
