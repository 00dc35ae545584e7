"""Oriented boxes beside Shapely, OpenCV and values worked out on paper."""

import cv2
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import ops
from detection_ops.ops import oriented
from tests import modes

shapely = pytest.importorskip("shapely")
SIZE = {"height": 100, "width": 200}


def rectangles(count, seed=0, spread=60, origin=0):
    rng = np.random.default_rng(seed)
    centres = origin + rng.uniform(0, spread, [count, 1]) + 1j * rng.uniform(0, spread, [count, 1])
    width, height = rng.uniform(2, 40, [2, count, 1])
    own = width * [-0.5, 0.5, 0.5, -0.5] + 1j * height * [-0.5, -0.5, 0.5, 0.5]
    points = centres + own * np.exp(1j * rng.uniform(0, 7, [count, 1]))
    return np.float32(np.stack([points.imag, points.real], -1))


def by_shapely(a, b):
    a, b = (shapely.convex_hull(shapely.multipoints(np.float64(x))) for x in (a, b))
    shared = shapely.area(shapely.intersection(a[:, None], b, grid_size=1e-7))
    return shared / np.maximum(shapely.area(a)[:, None] + shapely.area(b) - shared, 1e-12)


@pytest.mark.parametrize("mode", ["eager", "dynamic", "xla"])
def test_iou_of_random_equal_touching_and_degenerate_pairs(mode):
    some = rectangles(12, origin=5000)
    beside = some + (some[:, 1] - some[:, 0])[:, None]  # They share an edge.
    halfway = some + (some[:, 1] - some[:, 0])[:, None] / 2
    flat = [some[:, [0, 1, 1, 0]], some[:, [0, 0, 0, 0]], some[:, [0, 1, 2, 2]]]
    every = np.concatenate([some, np.roll(some, 1, 1), some[:, ::-1], beside, halfway, *flat])
    found = modes.run(mode, lambda a, b: ops.oriented_box_iou(a, b), every, every[::2])
    np.testing.assert_allclose(found, by_shapely(every, every[::2]), atol=2e-5)
    assert ops.oriented_box_iou(np.zeros([0, 4, 2]), some).shape == (0, 12)


@pytest.mark.parametrize(
    ("convention", "box"),
    [
        ("le90", [80, 50, 60, 40, -np.pi / 2]),
        ("le135", [80, 50, 60, 40, np.pi / 2]),
        ("ultralytics", [80, 50, 60, 40, np.pi / 2]),
        ("oc", [80, 50, 60, 40, np.pi / 2]),
        ("opencv", [80, 50, 60, 40, -90]),
        ("torchvision", [80, 50, 60, 40, -90]),
        ("torchvision_xywhr", [100, 20, 60, 40, -90]),
        ("cvat", [80, 50, 60, 40, 90]),
        ("rolabelimg", [80, 50, 60, 40, np.pi / 2]),
        ("label_studio", [100, 20, 60, 40, 90]),
    ],
)
def test_each_convention_on_an_image_that_is_not_square(convention, box):
    corners = np.float32([[20, 100], [80, 100], [80, 60], [20, 60]]) / [100, 200]
    np.testing.assert_allclose(
        ops.oriented_box_from_corners(corners, convention, **SIZE), box, atol=1e-4
    )
    some = rectangles(50) / [100, 200]
    boxes = ops.oriented_box_from_corners(some, convention, **SIZE).numpy()
    back = ops.oriented_box_to_corners(boxes, convention, **SIZE)
    np.testing.assert_allclose(np.diag(by_shapely(back, some)), 1, atol=1e-3)
    rule = oriented.CONVENTIONS[convention]
    assert (
        np.abs(boxes[:, 4] / rule.turn - rule.start - rule.span / 2) <= rule.span / 2 + 1e-6
    ).all()
    assert not rule.longer or (boxes[:, 2] >= boxes[:, 3] - 1e-3).all()


def test_a_stretched_box_gets_the_smallest_rectangle():
    stretched = rectangles(30) * np.float32([1, 2])
    boxes = ops.oriented_box_from_corners(stretched, "opencv", height=1, width=1).numpy()
    areas = [np.prod(cv2.minAreaRect(each)[1]) for each in stretched]
    np.testing.assert_allclose(boxes[:, 2] * boxes[:, 3], areas, rtol=1e-3)


def test_rotated_nms_is_the_greedy_one():
    corners, rng = rectangles(80, spread=40), np.random.default_rng(1)
    scores, labels = np.float32(rng.permutation(80) / 80 + 0.1), rng.integers(0, 2, 80)
    overlaps, kept = by_shapely(corners, corners) * (labels[:, None] == labels), []
    for row in np.argsort(-scores):
        kept += [row] * bool((overlaps[row, kept] <= 0.2).all())
    boxes = np.concatenate([corners.min(1), corners.max(1)], 1)

    def nms(*given):
        return ops.non_max_suppression(*given[:3], iou_threshold=0.2, oriented_boxes=given[3])

    found = tf.function(nms)(*(x[None] for x in (boxes, scores, labels, corners)))
    assert found["indices"][0, : found["num_detections"][0]].numpy().tolist() == kept
