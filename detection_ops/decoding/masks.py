"""A record's instance masks, left encoded until one is needed."""

import dataclasses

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


@dataclasses.dataclass(frozen=True)
class StoredMasks:
    """Masks that passed the checks.

    Attributes:
        pngs: One PNG file for each stored mask, or none.
        numbers: `[M, h, w]` float32, the masks if they are stored as numbers.
        rows: `[N]` int32, the stored mask of each object of the sample.
        size: `[2]` int32, the image's `(height, width)`.
        resize: Whether masks may be of another size.
    """

    pngs: tf.Tensor
    numbers: tf.Tensor
    rows: tf.Tensor
    size: tf.Tensor
    resize: bool = False

    def decode(self, row: tf.Tensor | int) -> tf.Tensor:
        """Returns the mask of the sample's object `row`: `[H, W]` uint8, 0 or 1."""
        return tf.minimum(self.levels(row), 1)

    def levels(self, row: tf.Tensor | int) -> tf.Tensor:
        """`decode`, but with any value above 0 where the object is."""
        stored = tf.gather(self.rows, row)
        mask = tf.cond(
            tf.size(self.pngs) > 0,
            lambda: _decode_png(tf.gather(self.pngs, stored)),
            lambda: tf.cast(tf.gather(self.numbers, stored) > 0, tf.uint8),
        )
        if self.resize:
            mask = tf.image.resize(mask[:, :, None], self.size, "nearest")[:, :, 0]
        mask.set_shape([None, None])
        return mask


def _decode_png(data: tf.Tensor) -> tf.Tensor:
    # As 8-bit gray, the ones of a 16-bit mask and a color such as (1, 0, 0) would round to 0.
    depth_and_color = tf.strings.substr(data, 24, 2)
    is_gray = tf.reduce_any(tf.equal(depth_and_color, [b"\1\0", b"\2\0", b"\4\0", b"\x08\0"]), 0)

    def in_color() -> tf.Tensor:
        covered = tf.reduce_any(tf.cast(tf.io.decode_png(data, 3, tf.uint16), tf.bool), 2)
        return tf.cast(covered, tf.uint8)

    return tf.cond(is_gray, lambda: tf.squeeze(tf.io.decode_png(data, 1), 2), in_color)
