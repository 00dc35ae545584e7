import itertools

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import ops
from detection_ops.ops.boxes import FORMATS
from tests import modes

ONE_BOX = {  # In an image 100 high and 200 wide.
    "xyxy": [20, 30, 100, 50],
    "yxyx": [30, 20, 50, 100],
    "xywh": [20, 30, 80, 20],
    "center_xywh": [60, 40, 80, 20],
    "center_yxhw": [40, 60, 20, 80],
    "rel_xyxy": [0.1, 0.3, 0.5, 0.5],
    "rel_yxyx": [0.3, 0.1, 0.5, 0.5],
    "rel_xywh": [0.1, 0.3, 0.4, 0.2],
    "rel_center_xywh": [0.3, 0.4, 0.4, 0.2],
}


def paint(box):
    canvas = np.zeros((12, 12), bool)
    canvas[box[0] : box[2], box[1] : box[3]] = True
    return canvas


@modes.every_mode
def test_area_iou_and_clipping_agree_with_painted_pixels(mode):
    corners = np.sort(np.random.default_rng(0).integers(0, 13, (2, 7, 2, 2)), axis=2)
    boxes = corners.reshape(2, 7, 4)
    boxes[0, 0] = boxes[0, 6] = [9, 9, 2, 2]
    a, b, window = boxes[:, :4], boxes[:, 4:], [2, 3, 9, 8]

    def fn(a, b, window):
        return ops.box_area(a), ops.box_iou(a, b), ops.clip_to_window(a, window)

    area, iou, clipped = modes.run(mode, fn, *map(np.float32, (a, b, window)))
    assert iou.shape == (2, 4, 3)
    for image, i, j in np.ndindex(2, 4, 3):
        p, q = paint(a[image, i]), paint(b[image, j])
        assert area[image, i] == p.sum()
        assert float(iou[image, i, j]) == pytest.approx((p & q).sum() / max((p | q).sum(), 1))
        modes.assert_same(paint(clipped.numpy()[image, i].astype(int)), p & paint(window))


def test_no_boxes_and_nan():
    none = np.zeros((0, 4), np.float32)
    assert ops.box_iou(none, [[0, 0, 1, 1]]).shape == (0, 1)
    assert ops.box_area(none).shape == (0,)
    modes.assert_same(ops.clip_to_window([np.nan, -1, 2, 2], [0, 0, 1, 1]), [np.nan, 0, 1, 1])


def test_every_pair_of_formats():
    for source, target in itertools.product(FORMATS, ONE_BOX):
        result = ops.convert_box_format([ONE_BOX[source]], source, target, height=100, width=200)
        np.testing.assert_allclose(result, [ONE_BOX[target]], rtol=1e-6, err_msg=source + target)


@modes.every_mode
def test_each_image_may_have_its_own_size(mode):
    def fn(dense, ragged, height, width):
        return [
            ops.convert_box_format(boxes, "rel_yxyx", "xywh", height=height, width=width)
            for boxes in (dense, ragged)
        ]

    dense = np.float32([[[0, 0.5, 1, 1]] * 2] * 2)
    ragged = tf.RaggedTensor.from_tensor(dense, lengths=[2, 1])
    dense, ragged = modes.run(mode, fn, dense, ragged, np.int32([10, 30]), np.int32([20, 40]))
    first, second = [10, 0, 10, 10], [20, 0, 20, 30]
    modes.assert_same(dense, [[first] * 2, [second] * 2])
    assert ragged.to_list() == [[first] * 2, [second]]


def test_bad_formats_and_missing_sizes():
    with pytest.raises(ValueError, match=r"target='XYXY'.*Did you mean \"xyxy\""):
        ops.convert_box_format([[0, 0, 1, 1]], "xywh", "XYXY")
    with pytest.raises(ValueError, match="needs `height` and `width`"):
        ops.convert_box_format([[0, 0, 1, 1]], "rel_yxyx", "xyxy", height=3)


@modes.every_mode
def test_a_last_axis_that_is_not_four(mode):
    error = ValueError if mode in ("eager", "static", "xla") else tf.errors.InvalidArgumentError
    match = None if mode == "xla_dynamic" else r"last axis of `boxes`.*4,? 1"
    with pytest.raises(error, match=match):
        modes.run(mode, lambda x: ops.clip_to_window(x, [0, 0, 1, 1]), np.ones((4, 1), np.float32))
