from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import ops
from tests import modes
from tests.layers import target_references as ref

RECORDED = Path(__file__).parents[1] / "recorded"


@pytest.mark.parametrize(
    ("layout", "options", "first"),
    [
        ("od_api", {"ratios": (1, 2, 0.5)}, [-12, -12, 20, 20]),
        ("garden", {}, [-18.63, -7.31, 26.63, 15.31]),
        ("keras_hub", {}, [-11, -23, 11, 23]),
    ],
)
def test_the_first_anchor_and_the_counts(layout, options, first):
    np.testing.assert_allclose(
        ops.pyramid_anchors(640, layout=layout, **options)[0], first, atol=0.005
    )
    for size, scales, count in [(640, 2, 51150), (640, 3, 76725), (512, 3, 49104), (320, 2, 12804)]:
        assert ops.pyramid_anchors(size, layout=layout, scales=scales).shape == (count, 4)


@pytest.mark.parametrize("layout", ["garden", "keras_hub"])
def test_equals_the_library_itself(layout):
    found = ops.pyramid_anchors((96, 160), layout=layout, levels=(3, 5))
    np.testing.assert_allclose(found, np.load(RECORDED / f"{layout}.npz")["anchors"], atol=1e-4)


@pytest.mark.parametrize("mode", ["eager", "dynamic", "xla"])
@pytest.mark.parametrize("layout", ["garden", "od_api"])
def test_a_size_that_only_some_strides_divide(layout, mode):
    found = modes.run(
        mode, lambda x: ops.pyramid_anchors(tf.shape(x)[:2], layout=layout), np.zeros([48, 100, 1])
    )
    np.testing.assert_allclose(found, np.concatenate(ref.pyramid((48, 100), layout)), atol=1e-3)


def test_ssd_anchors_have_the_shapes_of_its_paper():
    anchors = ops.ssd_anchors(300).numpy() / 300
    assert anchors.shape == (1917, 4)
    root = np.sqrt(2)
    np.testing.assert_allclose(
        ref.centers(anchors[[0, 3, -1]]) * 38, [[1, 1], [1, 3], [19, 19]], 1e-5
    )
    lowest = [[0.1, 0.1], [0.2 / root, 0.2 * root], [0.2 * root, 0.2 / root]]
    np.testing.assert_allclose(ref.sides(anchors[:3]), lowest, 1e-5)
    second = ref.sides(anchors[19 * 19 * 3 :][:6])
    np.testing.assert_allclose(second[:, 1] / second[:, 0], [1, 2, 0.5, 3, 1 / 3, 1], 1e-5)
    np.testing.assert_allclose(second.prod(1), [0.35**2] * 5 + [0.35 * 0.5], 1e-5)
    np.testing.assert_allclose(ref.sides(anchors[-1]), [0.95**0.5] * 2, 1e-5)


def test_ssd_anchors_are_sized_by_the_shorter_side():
    options = {"ratios": [1], "interpolated_ratio": 0, "reduce_lowest": False}
    found = ops.ssd_anchors((100, 200), levels=(7, 8), fractions=(0.2, 0.5), **options)
    np.testing.assert_allclose(found, [[40, 40, 60, 60], [40, 140, 60, 160], [25, 75, 75, 125]])


@pytest.mark.parametrize(
    "wrong",
    [{"layout": "yolo"}, {"levels": (5, 3)}, {"ratios": ()}, {"scales": 0}, {"size": (4, 0)}],
)
def test_bad_arguments_are_named(wrong):
    with pytest.raises(ValueError, match=f"`{next(iter(wrong))}`"):
        ops.pyramid_anchors(**{"size": 64, "layout": "garden"} | wrong)


@pytest.mark.parametrize(
    ("kind", "by_hand"), [("giou", -0.079365), ("diou", 0.031746), ("ciou", 0.031746)]
)
def test_the_other_kinds_of_iou(kind, by_hand):
    found = ops.box_iou([[0, 0, 2, 2]], [[1, 1, 3, 3]], kind)
    assert found[0, 0].numpy() == pytest.approx(by_hand, abs=1e-6)
    theirs = np.load(RECORDED / "torchvision.npz")
    found = ops.box_iou(theirs["predicted"], theirs["truth"], kind)
    np.testing.assert_allclose(1 - np.diag(found), theirs[kind], atol=1e-5)
    assert ops.box_iou([[1, 1, 1, 1]], [[1, 1, 1, 1]], kind).numpy().tolist() == [[0]]
