"""Pastes the masks of boxes into their image, as the Object Detection API does.

A box's mask has its outer samples on the box's edges, where pixel `y` of `H` lies at `y / (H - 1)`.
"""

from typing import Any

import tensorflow as tf

_SMALLEST_SIDE = 1e-4


def paste_masks(
    masks: Any,
    boxes: Any,
    height: Any,
    width: Any,
    method: str = "bilinear",
    window: Any = (0.0, 0.0, 1.0, 1.0),
) -> tf.Tensor:
    """Returns float32 `[N, height, width]` for the `[N, h, w]` masks of normalised boxes.

    The result shows the normalised `window` of the image, which by default is all of it.
    """
    start, end = tf.split(tf.cast(boxes, tf.float32), 2, 1)
    sides = tf.maximum(end - start, _SMALLEST_SIDE)
    window_in_box = (window - tf.tile(start, [1, 2])) / tf.tile(sides, [1, 2])
    # The op refuses an empty batch.
    padded = tf.pad(tf.cast(masks, tf.float32), [[0, 1], [0, 0], [0, 0]])
    rows, size = tf.range(tf.shape(start)[0]), tf.cast(tf.stack([height, width]), tf.int32)
    return tf.image.crop_and_resize(padded[..., None], window_in_box, rows, size, method)[..., 0]


@tf.function(
    input_signature=[tf.TensorSpec([None, None]), tf.TensorSpec([4]), tf.TensorSpec([2], tf.int32)],
    autograph=False,
)
def paste_binary_mask(mask: tf.Tensor, box: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Returns one box's mask on an image of `size`: uint8, and 1 where the mask is above 0.5.

    Only the pixels around the box are sampled, since a photo may be far larger than the box.
    """
    box = tf.where(tf.reduce_all(tf.math.is_finite(box)), box, -1.0)  # Outside the image.
    last = tf.cast(size - 1, tf.float32)
    low = tf.clip_by_value(tf.floor(box[:2] * last), 0.0, last)
    high = tf.clip_by_value(tf.math.ceil(box[2:] * last), low, last)
    window = tf.concat([low / tf.maximum(last, 1.0), tf.where(last > 0, high / last, 1.0)], 0)
    height, width = tf.unstack(high - low + 1)
    patch = paste_masks(mask[None], box[None], height, width, window=window)[0]
    margins = tf.cast(tf.stack([low, last - high], 1), tf.int32)
    return tf.pad(tf.cast(patch > 0.5, tf.uint8), margins)
