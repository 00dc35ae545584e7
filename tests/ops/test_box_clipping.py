import numpy as np
import pytest
import tensorflow as tf

from detection_ops import ops
from tests import modes
from tests.ops.references import CLIP_BOXES, CLIP_INFO, CLIPPED

BIG = [100.0] * 4
INFO = np.float32([[10, 20, 1], [5, 5, 1], [30, 40, 1]])
RAGGED = tf.ragged.constant([[BIG, BIG], [], [BIG]], ragged_rank=1)
DENSE = np.full((3, 2, 4), 100, np.float32)
layouts = pytest.mark.parametrize("boxes", [DENSE, RAGGED], ids=["dense", "ragged"])


@modes.every_mode
def test_worked_examples_dense_and_ragged_in_both_types(mode):
    def fn(pairs):
        return [ops.box_clip(boxes, info) for boxes, info in pairs]

    pairs = [
        (make(dtype(CLIP_BOXES)), dtype(CLIP_INFO))
        for dtype in (np.float32, np.float64)
        for make in (tf.constant, tf.RaggedTensor.from_tensor)
    ]
    for result, (boxes, _) in zip(modes.run(mode, fn, pairs), pairs, strict=True):
        assert (type(result), result.dtype) == (type(boxes), boxes.dtype)
        dense = result.to_tensor() if isinstance(result, tf.RaggedTensor) else result
        modes.assert_same(dense, CLIPPED)


@pytest.mark.parametrize("mode", ["eager", "dynamic", "xla"])
def test_each_box_takes_the_limits_of_its_own_image(mode):
    first, last = [19, 9, 19, 9], [39, 29, 39, 29]
    nested = [[[BIG], [BIG]], [], [[BIG]]]
    batches = [
        RAGGED,
        tf.ragged.constant(RAGGED.to_list()),
        tf.ragged.constant(nested, ragged_rank=2),
        tf.ragged.constant(nested, ragged_rank=1),
    ]
    results = modes.run(mode, lambda xs, info: [ops.box_clip(x, info) for x in xs], batches, INFO)
    assert [result.to_list() for result in results] == [
        *[[[first, first], [], [last]]] * 2,
        *[[[[first], [first]], [], [[last]]]] * 2,
    ]


@pytest.mark.parametrize("shape", [(3, 4), (3, 0, 4), (3, 2, 1, 2, 4), (0, 2, 4)])
def test_any_middle_axes_even_at_unknown_rank(shape):
    boxes, info = np.full(shape, 100, np.float32), INFO[: shape[0]]
    expected = np.empty(shape)
    for image, (height, width, _) in enumerate(info):
        expected[image] = [width - 1, height - 1] * 2
    modes.assert_same(ops.box_clip(boxes, info), expected)
    unknown = modes.build("dynamic", ops.box_clip, signature=[tf.TensorSpec(None)] * 2)
    modes.assert_same(unknown(boxes, info), expected)


def test_rounding_is_exact_beside_a_half_and_for_large_sizes():
    info = np.float32([[np.nextafter(np.float32(2.5), np.float32(0)), 2**23 + 1, 1]])
    modes.assert_same(ops.box_clip([[1e9] * 4], info), [[2**23, 1] * 2])


@layouts
@modes.every_mode
def test_a_bad_scale_or_row_count_never_gives_numbers(mode, boxes):
    signature = [tf.type_spec_from_value(modes.as_tensors(boxes)), tf.TensorSpec([None, 3])]
    run = modes.build(mode, ops.box_clip, signature=signature)
    error = ValueError if mode == "eager" else tf.errors.InvalidArgumentError
    for scale in (0, -2, np.nan):
        info = INFO.copy()
        info[2, 2] = scale
        if mode.startswith("xla"):
            result = run(boxes, info)
            assert np.isnan(result[2]).all() and np.isfinite(result[0]).all()
        else:
            with pytest.raises(error, match=f"`im_info`.*positive.*30.*40.*{scale}"):
                run(boxes, info)
    for rows in (1, 4):
        info = np.ones((rows, 3), np.float32)
        if mode.startswith("xla"):
            try:
                result = run(boxes, info)
            except tf.errors.InvalidArgumentError:
                continue
            assert np.isnan(getattr(result, "flat_values", result)).all()
        else:
            with pytest.raises(error, match=rf"`im_info` must have shape.*{rows},? 3.*images=.*3"):
                run(boxes, info)


@pytest.mark.parametrize(
    ("boxes", "info", "message"),
    [
        (DENSE[..., :3], INFO, r"last axis of `boxes`.*3,? 2,? 3"),
        (DENSE, INFO[:, :2], r"`im_info` must have shape.*3,? 2"),
        (DENSE, INFO[0], r"`im_info` must have shape"),
        (DENSE[0, 0], INFO, r"`boxes` must have shape"),
    ],
)
def test_wrong_shapes(boxes, info, message):
    with pytest.raises(ValueError, match=message):
        modes.run("static", ops.box_clip, boxes, info)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        modes.build("dynamic", ops.box_clip, signature=[tf.TensorSpec(None)] * 2)(boxes, info)
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        modes.run("dynamic", ops.box_clip, boxes, info)


def test_a_constant_bad_scale_is_refused_when_tracing():
    with pytest.raises(ValueError, match="must be positive"):
        modes.run("dynamic", lambda boxes: ops.box_clip(boxes, [[5, 5, 0]]), DENSE[:1])


def test_integer_boxes_and_short_ragged_ones_are_refused():
    with pytest.raises(ValueError, match=r"float32 or float64.*int32"):
        ops.box_clip(DENSE.astype(np.int32), INFO)
    with pytest.raises(ValueError, match=r"size 4.*\[3, 5\]"):
        ops.box_clip(tf.ragged.constant([[[1.0] * 3, [1.0] * 5]]), INFO[:1])
