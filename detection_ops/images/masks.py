"""Instance masks, left encoded until one is needed."""

import dataclasses

import tensorflow as tf

PLAIN_GRAY = (b"\1\0", b"\2\0", b"\4\0", b"\x08\0")
"""Bytes 24 and 25 of a PNG file of up to 8 bits without color."""


@dataclasses.dataclass(frozen=True)
class StoredMasks:
    """Encoded masks that passed validation.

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
        return tf.minimum(self.decode_raw(row), 1)

    def decode_raw(self, row: tf.Tensor | int) -> tf.Tensor:
        """Decodes like `decode`, but the object's pixels may have any value above 0."""
        stored = tf.gather(self.rows, row)
        mask = tf.cond(
            tf.size(self.pngs) > 0,
            lambda: decode_png(tf.gather(self.pngs, stored)),
            lambda: tf.cast(tf.gather(self.numbers, stored) > 0, tf.uint8),
        )
        if self.resize:
            mask = tf.image.resize(mask[:, :, None], self.size, "nearest")[:, :, 0]
        mask.set_shape([None, None])
        return mask


def decode_png(data: tf.Tensor) -> tf.Tensor:
    """Decodes a mask's PNG file to `[H, W]` uint8, which is above 0 on the object."""
    # As 8-bit gray, the ones of a 16-bit mask and a color such as (1, 0, 0) would round to 0.
    depth_and_color = tf.strings.substr(data, 24, 2)
    is_gray = tf.reduce_any(tf.equal(depth_and_color, PLAIN_GRAY), 0)

    def decode_color() -> tf.Tensor:
        covered = tf.reduce_any(tf.cast(tf.io.decode_png(data, 3, tf.uint16), tf.bool), 2)
        return tf.cast(covered, tf.uint8)

    return tf.cond(is_gray, lambda: tf.squeeze(tf.io.decode_png(data, 1), 2), decode_color)
