"""The public ops, converted to LiteRT builtins and run in its interpreter."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import ops
from tests import modes
from tests.ops import references
from tests.ops.references import numbered

FLOATS = [(np.float32, False), (np.float32, True)]
GRID = [
    (shape, blocks, dtype, quantize)
    for shape, blocks, types in [
        ((12, 3, 3, 1), [[1, 4], [2, 2], [3, 4]], [*FLOATS, (np.int32, False), (np.int64, False)]),
        ((1, 3, 3, 1), [[1, 1]], FLOATS),
        ((12, 3, 2), [[2]], FLOATS),
        ((8, 2, 2, 2, 1, 1), [[2, 2, 2]], FLOATS),
        # TensorFlow's own op converts for these two, and then fails to run.
        ((12, 3, 3), [[2, 2]], FLOATS[:1]),
        ((12, 3, 3, 2), [[2]], FLOATS[:1]),
    ]
    for dtype, quantize in types
]


def integers(*shape):
    return tf.TensorSpec(shape, tf.int32)


@pytest.mark.parametrize(("shape", "blocks", "dtype", "quantize"), GRID)
def test_batch_to_space_is_exact(shape, blocks, dtype, quantize):
    axes = len(blocks[0])
    cases = [(block, [[crop, crop]] * axes) for block, crop in itertools.product(blocks, [0, 1])]

    # One model holds the tensor form and every constant form, as converting is what takes time.
    def fn(x, *tensors):
        return [ops.batch_to_space_nd(x, *case) for case in (tensors, *cases)]

    signature = tf.TensorSpec(shape, dtype), integers(axes), integers(axes, 2)
    model = modes.litert(fn, *signature, quantize=quantize)
    x = numbered(shape, dtype)
    for index, case in enumerate(cases):
        from_tensors, *from_constants = model(x, *case)
        for result in (from_tensors, from_constants[index]):
            assert result.dtype == dtype
            modes.assert_same(result, references.batch_to_space(x, *case))
    for end in (0, 1):
        negative = np.zeros((axes, 2))
        negative[-1, end] = -1
        with pytest.raises(RuntimeError):
            model(x, blocks[0], negative)


def test_there_and_back_with_unknown_sizes_and_bad_arguments():
    def fn(x, block, edges):
        y = ops.batch_to_space_nd(x, block, edges)
        return y, ops.space_to_batch_nd(y, block, edges)

    model = modes.litert(fn, tf.TensorSpec([None, None, None, 2]), integers(2), integers(2, 2))
    x, block, edges = numbered((12, 3, 2, 2)), [2, 3], [[0, 1], [2, 1]]
    y, z = model(x, block, edges)
    modes.assert_same(y, references.batch_to_space(x, block, edges))
    modes.assert_same(z, references.space_to_batch(y, block, edges))
    for block, crop in [([-2, -2], 0), ([0, 2], 0), ([5, 1], 0), ([2, 2], 7)]:
        with pytest.raises(RuntimeError):
            model(x, block, [[crop, 0], [0, 0]])


@pytest.mark.parametrize("static", [True, False])
def test_box_clip(static):
    images, each = (6, 1) if static else (None, None)
    model = modes.litert(ops.box_clip, tf.TensorSpec([images, each, 4]), tf.TensorSpec([images, 3]))
    info = np.float32(references.CLIP_INFO)
    modes.assert_same(model(references.CLIP_BOXES, info)[0], references.CLIPPED)
    info[0, 2] = -1
    assert np.isnan(model(references.CLIP_BOXES, info)[0][0]).all()
    if not static:
        assert np.isnan(model(references.CLIP_BOXES, info[1:2])[0]).all()


def test_box_geometry():
    def fn(boxes):
        clipped = ops.clip_to_window(boxes, [0, 0, 1, 1])
        pixels = ops.convert_box_format(clipped, "rel_yxyx", "xywh", height=10, width=20)
        return pixels, ops.box_iou(boxes, clipped)

    pixels, iou = modes.litert(fn, tf.TensorSpec([None, 4]))([[0, 0.5, 2, 1]])
    modes.assert_same(pixels, [[10, 0, 10, 10]])
    modes.assert_same(iou, [[0.5]])


@pytest.mark.parametrize("shape", [(3, 2), (None, 2)])
def test_both_branches_of_the_map(shape):
    def fn(x, y):
        return ops.static_or_dynamic_map_fn(lambda p: [p[0] * p[1], tf.argmax(p[0])], [x, y])

    model = modes.litert(fn, tf.TensorSpec(shape), tf.TensorSpec(shape[:1]))
    x, y = numbered((3, 2)), numbered((3,))
    product, largest = model(x, y)
    modes.assert_same(product, x * y[:, None])
    modes.assert_same(largest, [1, 1, 1])
    if shape[0] is None:
        with pytest.raises(RuntimeError):
            model(x, numbered((4,)))


def test_a_spec_gives_the_loop_the_result_shape_that_conversion_needs():
    def fn(x):
        return ops.static_or_dynamic_map_fn(lambda row: row * 2, x, tf.TensorSpec([3]))

    x = numbered((2, 3))
    modes.assert_same(modes.litert(fn, tf.TensorSpec([None, None]))(x)[0], x * 2)


def test_resizing_a_batch_of_any_size():
    def fn(images):
        return ops.resize_images_and_return_shapes(images, lambda x: tf.image.resize(x, (2, 3)))

    images = numbered((2, 4, 6, 3))
    resized, shapes = modes.litert(fn, tf.TensorSpec([None, None, None, 3]))(images)
    np.testing.assert_allclose(resized, images.reshape(2, 2, 2, 3, 2, 3).mean((2, 4)), rtol=1e-6)
    modes.assert_same(shapes, [[2, 3, 3]] * 2)
