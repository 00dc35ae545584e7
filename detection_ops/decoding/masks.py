"""Instance masks that a record stores as numbers."""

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
