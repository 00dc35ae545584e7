import numpy as np
import pytest
import tensorflow as tf

from detection_ops import ops
from tests import modes
from tests.ops.references import numbered


def halve_and_pad(image):
    small = image[::2, ::2]
    return tf.image.pad_to_bounding_box(small, 0, 0, 4, 4), tf.shape(small)


@modes.every_mode
def test_a_batch_and_its_boxes(mode):
    def fn(images, boxes):
        return (
            *ops.resize_images_and_return_shapes(images, halve_and_pad),
            ops.normalized_to_image_coordinates(boxes, tf.shape(images)),
        )

    images = numbered((2, 4, 6, 3))
    boxes = np.float32([[[0, 0.5, 1, 1]], [[-0.25, 0, 0.5, 2]]])
    resized, shapes, pixels = modes.run(mode, fn, images, boxes)
    modes.assert_same(resized, np.pad(images[:, ::2, ::2], [(0, 0), (0, 2), (0, 1), (0, 0)]))
    modes.assert_same(shapes, [[2, 3, 3]] * 2)
    assert shapes.dtype == tf.int32
    modes.assert_same(pixels, [[[0, 3, 4, 6]], [[-1, 0, 2, 12]]])


@pytest.mark.parametrize("batch", [0, 2])
def test_a_resizer_that_returns_only_the_image(batch):
    images, shapes = ops.resize_images_and_return_shapes(
        numbered((batch, 4, 6, 3)), lambda image: tf.image.resize(image, (2, 5))
    )
    assert images.shape == (batch, 2, 5, 3)
    modes.assert_same(shapes, np.tile([2, 5, 3], (batch, 1)))


def test_a_static_image_shape_may_lack_its_batch_size():
    shape = tf.TensorShape([None, 10, 20, 3])
    modes.assert_same(ops.normalized_to_image_coordinates([[[1.0] * 4]], shape), [[[10, 20] * 2]])


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"`inputs` must be float32.*uint8"):
        ops.resize_images_and_return_shapes(numbered((1, 2, 2, 3), np.uint8), halve_and_pad)
    boxes, shape = numbered((1, 1, 4)), np.int32([10, 20, 3])
    with pytest.raises(ValueError, match=r"`image_shape`.*10, 20, 3"):
        ops.normalized_to_image_coordinates(boxes, shape)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"`image_shape`.*10 20 3"):
        modes.run("dynamic", ops.normalized_to_image_coordinates, boxes, shape)
