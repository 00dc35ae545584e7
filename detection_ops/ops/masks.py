"""Pastes the masks of boxes into their image, as the Object Detection API does.

A box's mask has its outer samples on the box's edges, where pixel `y` of `H` lies at `y / (H - 1)`.
"""

from typing import Any

import tensorflow as tf

_SMALLEST_SIDE = 1e-4


def paste_masks(
    masks: Any, boxes: Any, height: Any, width: Any, method: str = "bilinear"
) -> tf.Tensor:
    """Returns float32 `[N, height, width]` for the `[N, h, w]` masks of normalised boxes."""
    start, end = tf.split(tf.cast(boxes, tf.float32), 2, 1)
    sides = tf.maximum(end - start, _SMALLEST_SIDE)
    image_in_box = tf.concat([-start / sides, (1 - start) / sides], 1)
    # The op refuses an empty batch.
    padded = tf.pad(tf.cast(masks, tf.float32), [[0, 1], [0, 0], [0, 0]])
    rows, size = tf.range(tf.shape(start)[0]), tf.cast(tf.stack([height, width]), tf.int32)
    return tf.image.crop_and_resize(padded[..., None], image_in_box, rows, size, method)[..., 0]
