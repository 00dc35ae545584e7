"""Pads tensors, resizes a batch of images, and converts its boxes to pixels."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from detection_ops.ops import arguments, boxes, map_fn


def pad_or_clip(tensor: tf.Tensor, lengths: Sequence[Any]) -> tf.Tensor:
    """Cuts the first axes to `lengths`, or pads their ends with zeros. None leaves one alone."""
    clipped = tensor[tuple(slice(length) for length in lengths)]
    padding, shape = [[0, 0]] * tensor.shape.rank, tensor.shape.as_list()
    for axis, length in enumerate(lengths):
        if length is not None:
            padding[axis] = [0, tf.cast(length, tf.int32) - tf.shape(clipped)[axis]]
            shape[axis] = None if tf.is_tensor(length) else length
    padded = tf.pad(clipped, padding)
    padded.set_shape(shape)
    return padded


def resize_images_and_return_shapes(
    inputs: Any, image_resizer_fn: Callable[[tf.Tensor], Any]
) -> tuple[tf.Tensor, tf.Tensor]:
    """Resizes each image of a batch, and tells how much of each result is not padding.

    Args:
        inputs: `[B, H, W, C]` float32.
        image_resizer_fn: Takes `[H, W, C]`. Returns the resized image and its true shape `[3]`,
            or the image alone if it adds no padding.

    Returns:
        The resized images `[B, H', W', C]`, and `true_image_shapes` `[B, 3]` int32.

    Example:
        >>> resize = lambda image: tf.image.resize(image, [4, 6])
        >>> images, shapes = ops.resize_images_and_return_shapes(tf.ones([2, 8, 8, 3]), resize)
        >>> shapes.numpy().tolist()
        [[4, 6, 3], [4, 6, 3]]
    """
    inputs = tf.convert_to_tensor(inputs)
    if inputs.dtype != tf.float32 or not inputs.shape.is_compatible_with([None] * 4):
        raise ValueError(
            "`inputs` must be float32 images of shape [B, H, W, C]. "
            f"Received: dtype={inputs.dtype.name}, shape={inputs.shape}"
        )
    if inputs.shape.rank is None:
        inputs = tf.ensure_shape(inputs, [None] * 4)

    def resize(image: tf.Tensor) -> list[tf.Tensor]:
        result = image_resizer_fn(image)
        if tf.is_tensor(result):
            return [result, tf.shape(result)]
        return [result[0], tf.cast(result[-1], tf.int32)]

    images, true_shapes = map_fn.static_or_dynamic_map_fn(resize, inputs)
    return images, true_shapes


@tf.autograph.experimental.do_not_convert
def normalized_to_image_coordinates(
    normalized_boxes: Any, image_shape: Any, parallel_iterations: int = 32
) -> tf.Tensor:
    """Scales normalised boxes to pixels, `[B, N, 4]`, without clipping them.

    Args:
        normalized_boxes: `[B, N, 4]`, as `(ymin, xmin, ymax, xmax)`.
        image_shape: The shape `(B, H, W, C)` of the images. Only `H` and `W` are read.
        parallel_iterations: Has no effect: the whole batch is scaled at once.

    Example:
        >>> boxes = [[[0.0, 0.5, 1.0, 1.0]]]
        >>> ops.normalized_to_image_coordinates(boxes, (1, 10, 40, 3)).numpy().tolist()
        [[[0.0, 20.0, 10.0, 40.0]]]
    """
    if isinstance(image_shape, tf.TensorShape):
        image_shape = image_shape.as_list()
    rule = "`image_shape` must be (batch, height, width, channels)."
    if tf.is_tensor(image_shape):
        length = arguments.get_static(tf.size(image_shape))
        checks = arguments.expect(arguments.equal(length, 4), rule, image_shape=image_shape)
        with tf.control_dependencies(checks):
            # tf.unstack would teach the optimiser the length, and it would drop the check.
            image_shape = [image_shape[axis] for axis in range(4)]
    arguments.expect(len(image_shape) == 4, rule, image_shape=list(image_shape))
    height, width = image_shape[1], image_shape[2]
    return boxes.convert_format(normalized_boxes, "rel_yxyx", "yxyx", height=height, width=width)
