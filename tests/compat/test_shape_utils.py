import numpy as np
import pytest
import tensorflow as tf

from detection_ops.compat.object_detection.utils import ops, shape_utils
from tests import modes
from tests.ops.references import numbered


def in_a_session(fn, *arrays):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        inputs = [tf.compat.v1.placeholder(x.dtype, [None] * x.ndim) for x in arrays]
        return session.run(fn(*inputs), dict(zip(inputs, arrays, strict=True)))


@pytest.fixture(params=["eager", "function", "session"])
def run(request):
    if request.param == "session":
        return in_a_session
    mode = "eager" if request.param == "eager" else "dynamic"
    return lambda fn, *arrays: modes.run(mode, fn, *arrays)


def test_padding_clipping_and_reshaping(run):
    def fn(x, n):
        fixed = shape_utils.pad_or_clip_nd(x, [2, None, 3])
        assert (fixed.shape[0], fixed.shape[2]) == (2, 3)
        assert shape_utils.pad_tensor(x, 5).shape[0] == 5
        return [
            fixed,
            shape_utils.pad_tensor(x, n + 3),
            shape_utils.clip_tensor(x, n),
            shape_utils.pad_or_clip_tensor(x, 1),
            shape_utils.pad_or_clip_tensor(tf.constant(["a"]), n),
            shape_utils.flatten_dimensions(x, 1, 3),
            shape_utils.flatten_first_n_dimensions(x, 2),
            shape_utils.expand_first_dimension(x, [n, 2]),
        ]

    x = numbered((4, 3, 2))
    expected = [
        np.pad(x[:2], [(0, 0), (0, 0), (0, 1)]),
        np.pad(x, [(0, 1), (0, 0), (0, 0)]),
        x[:2],
        x[:1],
        np.array([b"a", b""], object),
        x.reshape(4, 6),
        x.reshape(12, 2),
        x.reshape(2, 2, 3, 2),
    ]
    for actual, wanted in zip(run(fn, x, np.array(2, np.int32)), expected, strict=True):
        modes.assert_same(actual, wanted)


@pytest.mark.parametrize("batch", [0, 2])
def test_mapping_over_a_batch(run, batch):
    def resizer(image):
        return [tf.image.resize(image, (2, 2)), tf.constant([2, 2, 3])]

    def fn(images, boxes):
        return [
            shape_utils.static_or_dynamic_map_fn(
                lambda pair: tf.size(pair[0]) + tf.size(pair[1]), [images, boxes], dtype=tf.int32
            ),
            *shape_utils.resize_images_and_return_shapes(images, resizer),
            ops.normalized_to_image_coordinates(boxes, tf.shape(images)),
        ]

    inputs = np.ones((batch, 4, 6, 3), np.float32), np.ones((batch, 1, 4), np.float32)
    sizes, images, shapes, pixels = run(fn, *inputs)
    modes.assert_same(sizes, [76] * batch)
    assert np.array(images).ravel().tolist() == [1] * 12 * batch
    modes.assert_same(shapes, np.tile([2, 2, 3], (batch, 1)))
    modes.assert_same(pixels, np.tile([4, 6], (batch, 1, 2)))


def test_a_graph_with_the_control_flow_of_tensorflow_1():
    def fn(x):
        return shape_utils.static_or_dynamic_map_fn(lambda row: row * 2, x)

    tf.compat.v1.disable_control_flow_v2()
    try:
        modes.assert_same(in_a_session(fn, numbered((2, 3))), numbered((2, 3)) * 2)
    finally:
        tf.compat.v1.enable_control_flow_v2()


@pytest.mark.parametrize(
    ("check", "good", "bad", "message"),
    [
        (shape_utils.pad_tensor, 4, 3, "`length` is below"),
        (shape_utils.clip_tensor, 4, 5, "`length` is above"),
        (lambda x, n: shape_utils.check_min_image_dim(n, x), 2, 3, "must be >= 3"),
        (lambda x, n: shape_utils.assert_box_normalized(x * n), 1.1, 1.2, "from 0 to 1.1"),
        (lambda x, n: shape_utils.assert_box_normalized(x * n), 0, -0.1, "from 0 to 1.1"),
        (lambda x, n: shape_utils.assert_shape_equal(shape_of(x), [4, 3, n, 1]), 2, 1, "Unequal"),
        (lambda x, n: shape_utils.assert_shape_equal(shape_of(x)[:1], [4] * n), 1, 2, "Unequal"),
        (
            lambda x, n: shape_utils.assert_shape_equal_along_first_dimension(shape_of(x), [n, 9]),
            *(4, 3, "Unequal first"),
        ),
        (lambda x, n: shape_utils.expand_first_dimension(x, [n, 2]), 2, 3, "product of `dims`"),
    ],
)
def test_checks_pass_and_fail(run, check, good, bad, message):
    def checked(n):
        def fn(x):
            result = check(x, n)
            with tf.control_dependencies([] if result is None else [result]):
                return tf.reduce_sum(x)

        return run(fn, np.ones((4, 3, 2, 1), np.float32))

    assert checked(good) == 24
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        checked(bad)


def shape_of(x):
    return shape_utils.combined_static_and_dynamic_shape(x)


def test_what_is_static_is_reported_when_the_graph_is_built():
    with tf.Graph().as_default():
        x = tf.compat.v1.placeholder(tf.float32, [None, 3, 2, 1])
        batch, *rest = shape_of(x)
        assert tf.is_tensor(batch) and rest == [3, 2, 1]
        for build in (
            lambda: shape_utils.check_min_image_dim(3, x),
            lambda: shape_utils.assert_shape_equal(rest, [3, 2]),
            lambda: shape_utils.assert_shape_equal_along_first_dimension(rest, [4, batch]),
            lambda: shape_utils.flatten_dimensions(x, 4, 4),
            lambda: shape_utils.flatten_first_n_dimensions(x, 5),
            lambda: shape_utils.static_or_dynamic_map_fn(tf.identity, [x, [x]]),
        ):
            with pytest.raises(ValueError, match="Received"):
                build()
    dimensions = [3, None, tf.compat.v1.Dimension(4), tf.compat.v1.Dimension(None)]
    assert [shape_utils.get_dim_as_int(dim) for dim in dimensions] == [3, None, 4, None]
