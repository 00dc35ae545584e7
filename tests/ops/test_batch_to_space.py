import numpy as np
import pytest
import tensorflow as tf

from detection_ops import ops
from tests import modes
from tests.ops import references
from tests.ops.references import numbered

CASES = [
    ((4, 3, 2), [2], [[1, 0]]),
    ((12, 3, 2, 2), [2, 3], [[0, 1], [2, 1]]),
    ((12, 1, 2, 3), [2, 3, 1], [[0, 0], [1, 2], [1, 0]]),
    ((12, 2, 1, 2, 2, 3), [1, 2, 3, 2], [[1, 0], [0, 0], [1, 1], [0, 2]]),
]
ZERO = [[0, 0], [0, 0]]
BAD_CROPS = [
    ([2, 2], [[0, -1], [0, 0]], r"`crops` must be at least 0.*crops=.*-1"),
    ([2, 2], [[4, 3], [0, 0]], r"`crops` must not remove.*crops=.*4,? 3"),
    ([2, 2], [[2**31 - 1, 2**31 - 1], [0, 0]], r"`crops` must not remove"),
    ([0, 2], ZERO, r"`block_shape` must be at least 1.*block_shape=.*0,? 2"),
    ([-2, -2], ZERO, r"`block_shape` must be at least 1.*block_shape=.*-2,? -2"),
    ([5, 1], ZERO, r"`block_shape` must divide the batch.*5,? 1.*12"),
    ([65536, 65536], ZERO, r"`block_shape` must divide the batch"),
]
BAD_PADDINGS = [
    ([3, 3], [[-3, 0], [0, 0]], r"`paddings` must be at least 0.*paddings=.*-3"),
    ([-3, -3], ZERO, r"`block_shape` must be at least 1"),
    ([0, 1], ZERO, r"`block_shape` must be at least 1"),
    ([2, 3], ZERO, r"`block_shape` must divide its axis.*2,? 3"),
]
both_ops = pytest.mark.parametrize(
    ("op", "bad"), [(ops.batch_to_space_nd, BAD_CROPS), (ops.space_to_batch_nd, BAD_PADDINGS)]
)


def signature_with_known_axes(mode, x, block):
    shape = x.shape if mode in ("static", "xla") else [None] * x.ndim
    axes = len(block)
    return [
        tf.TensorSpec(shape, x.dtype),
        tf.TensorSpec([axes], tf.int64),
        tf.TensorSpec([None, None], tf.int64),
    ]


@pytest.mark.parametrize(
    ("mode", "shape", "block", "edges"),
    [(mode, *CASES[1]) for mode in modes.ALL] + [(mode, *CASES[3]) for mode in ("eager", "xla")],
)
def test_values_and_gradients_with_constants_and_with_tensors(mode, shape, block, edges):
    x = numbered(shape)
    spread = references.batch_to_space(x, block, edges)
    back = references.space_to_batch(spread, block, edges)

    def fn(x, block_tensor, edge_tensor):
        results = []
        for arguments in ((block, edges), (block_tensor, edge_tensor)):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = ops.batch_to_space_nd(x, *arguments)
                z = ops.space_to_batch_nd(y, *arguments)
                loss = tf.reduce_sum(z * z) / 2
            results.append([y, z, tape.gradient(loss, x)])
        return results

    run = modes.build(mode, fn, signature=signature_with_known_axes(mode, x, block))
    for y, z, gradient in run(x, np.int64(block), np.int64(edges)):
        modes.assert_same(y, spread)
        modes.assert_same(z, back)
        modes.assert_same(gradient, back)


@pytest.mark.parametrize(("shape", "block", "edges"), CASES)
def test_unknown_rank(shape, block, edges):
    def fn(x):
        y = ops.batch_to_space_nd(x, block, edges)
        return y, ops.space_to_batch_nd(y, block, edges)

    x = numbered(shape)
    y, z = modes.build("dynamic", fn, signature=[tf.TensorSpec(None)])(x)
    modes.assert_same(y, references.batch_to_space(x, block, edges))
    modes.assert_same(z, references.space_to_batch(y.numpy(), block, edges))


@pytest.mark.parametrize("dtype", [bool, np.complex64, np.float16, np.uint8, "S3"])
def test_any_type(dtype):
    x = (numbered((4, 2, 2), int) % 3).astype(dtype)
    y = ops.batch_to_space_nd(x, [2, 2], ZERO)
    modes.assert_same(y, references.batch_to_space(x, [2, 2], ZERO))
    modes.assert_same(ops.space_to_batch_nd(y, [2, 2], ZERO), x)


@pytest.mark.parametrize("mode", ["eager", "static", "dynamic", "xla"])
def test_empty_results(mode):
    def fn(x, none):
        return [
            ops.batch_to_space_nd(x, [2], [[6, 0]]),
            ops.batch_to_space_nd(none, [2], [[1, 0]]),
            ops.space_to_batch_nd(none, [2], [[1, 0]]),
        ]

    results = modes.run(mode, fn, numbered((2, 3)), numbered((0, 3)))
    assert [y.shape for y in results] == [(1, 0), (0, 5), (0, 2)]


def test_static_shapes_are_kept_where_they_can_be_known():
    def fn(x, partial, n, pair, square):
        assert ops.batch_to_space_nd(x, [2, 2], [[1, 0], [0, 0]]).shape == (3, 5, 6, 1)
        assert ops.batch_to_space_nd(x, [2, 2], square).shape.as_list() == [3, None, None, 1]
        assert ops.batch_to_space_nd(x, pair, square).shape.as_list() == [None, None, None, 1]
        assert ops.batch_to_space_nd(x, [2, 2], [[n, 0], [1, 1]]).shape.as_list() == [3, None, 4, 1]
        assert ops.batch_to_space_nd(partial, [2, 2], ZERO).shape.as_list() == [None, 6, None, 5]
        assert ops.space_to_batch_nd(x, [3, n], ZERO).shape.as_list() == [None, 1, None, 1]
        assert ops.space_to_batch_nd(partial, [3], [[3, 0]]).shape.as_list() == [None, 2, None, 5]

    floats = [tf.TensorSpec([12, 3, 3, 1]), tf.TensorSpec([None, 3, None, 5])]
    integers = [tf.TensorSpec(shape, tf.int32) for shape in ([], [2], [2, 2])]
    tf.function(fn, autograph=False).get_concrete_function(*floats, *integers)


@both_ops
@pytest.mark.parametrize("mode", ["eager", "static", "xla"])
def test_bad_constants_are_refused_when_tracing(mode, op, bad):
    for block, edges, message in bad:
        with pytest.raises(ValueError, match=message):
            modes.run(mode, lambda x, b=block, e=edges: op(x, b, e), numbered((12, 3, 3, 1)))


@both_ops
@pytest.mark.parametrize("mode", modes.ALL[1:])
def test_bad_tensors_are_refused_when_running(mode, op, bad):
    x = numbered((12, 3, 3, 1))
    run = modes.build(mode, op, signature=signature_with_known_axes(mode, x, [2, 2]))
    for block, edges, message in bad:
        match = None if mode.startswith("xla") else message
        with pytest.raises(tf.errors.InvalidArgumentError, match=match):
            run(x, np.int64(block), np.int64(edges))


@pytest.mark.parametrize("mode", ["dynamic", "xla_dynamic"])
@pytest.mark.parametrize("shape", [(6, 2, 2, 1), (6, 2, 2)])
def test_a_batch_that_does_not_divide_is_refused_when_running(mode, shape):
    match = "must divide the batch.*6 2 2" if mode == "dynamic" else None
    with pytest.raises(tf.errors.InvalidArgumentError, match=match):
        modes.run(mode, lambda x: ops.batch_to_space_nd(x, [2, 2], ZERO), numbered(shape))


@pytest.mark.parametrize("mode", ["dynamic", "xla_dynamic"])
@pytest.mark.parametrize("shape", [(1, 2), (3, 2), (1, 4)])
def test_crops_of_a_wrong_shape_are_refused_when_running(mode, shape):
    def fn(x, crops):
        return ops.batch_to_space_nd(x, [2, 2], crops)

    match = r"`crops` must have shape \[2, 2\]" if mode == "dynamic" else None
    with pytest.raises(tf.errors.InvalidArgumentError, match=match):
        modes.run(mode, fn, numbered((4, 2, 2)), np.zeros(shape, np.int32))


@pytest.mark.parametrize(
    ("block", "crops", "message"),
    [
        ([], [], "M from 1 to 4"),
        ([1] * 5, [[0, 0]] * 5, "M from 1 to 4"),
        (2, [[0, 0]], r"shape \[M\].*block_shape=2"),
        ([2, 2], [[0, 0]], r"`crops` \[M, 2\]"),
        ([2.5], [[0, 0]], "`block_shape` must be an array of integers"),
        ([2], [[0, 0], [0]], "`crops` must be an array of integers"),
        ([2**32 + 1], [[0, 0]], "fit 32 bits"),
        ([1] * 3, [[0, 0]] * 3, r"`x` needs.*x.shape=\[4, 2, 2\]"),
    ],
)
def test_malformed_arguments(block, crops, message):
    with pytest.raises(ValueError, match=message):
        ops.batch_to_space_nd(numbered((4, 2, 2)), block, crops)
