import numpy as np
import pytest
from PIL import Image

from detection_ops import audit, layers
from detection_ops.compat.object_detection.utils import ops, visualization_utils
from detection_ops.drawing import detections
from tests.audit.support import CAT, extent

BOXES = np.float32([[0.3, 0.2, 0.9, 0.6], [0.1, 0.7, 0.4, 0.95]])


def by_the_rule(mask, box, height, width):
    """Row y of H samples an M-row mask at (y / (H - 1) - ymin) / (ymax - ymin) * (M - 1)."""
    for axis, size in enumerate((height, width)):
        cells = np.arange(mask.shape[axis])
        at = (np.arange(size) / (size - 1) - box[axis]) / (box[axis + 2] - box[axis]) * cells[-1]
        mask = np.apply_along_axis(
            lambda x, at=at, xs=cells: np.interp(at, xs, x, 0, 0), axis, mask
        )
    return mask


def test_masks_are_pasted_by_the_object_detection_apis_rule():
    masks = np.random.default_rng(0).random([2, 5, 7], np.float32)
    expected = np.array([by_the_rule(*pair, 38, 54) for pair in zip(masks, BOXES, strict=True)])
    reframed = ops.reframe_box_masks_to_image_masks(masks, BOXES, 38, 54)
    np.testing.assert_allclose(reframed, expected, atol=1e-5)
    found = {"detection_masks": masks, "detection_boxes": BOXES}
    np.testing.assert_array_equal([*detections.iterate_masks(found, 38, 54)], expected > 0.5)
    none = ops.reframe_box_masks_to_image_masks(np.uint8(masks[:0]), BOXES[:0], 38, 54).numpy()
    assert (none.shape, none.dtype) == ((0, 38, 54), np.uint8)


@pytest.mark.parametrize(
    ("box", "size", "rows", "columns"),
    [
        ([0, 0, 1, 1], (5, 9), slice(0, 5), slice(0, 9)),
        ([0, 0, 1, 1], (1, 9), slice(0, 1), slice(0, 9)),
        ([-1, 0.6, 0.3, 3], (5, 9), slice(0, 2), slice(5, 9)),
        ([1.5, 1.5, 2, 2], (5, 9), slice(0), slice(0)),
        ([0.8, 0.8, 0.2, 0.2], (5, 9), slice(0), slice(0)),
        ([np.nan, 0, 1, 1], (5, 9), slice(0), slice(0)),
    ],
)
def test_a_full_mask_covers_the_part_of_its_box_that_is_in_the_image(box, size, rows, columns):
    expected = np.zeros(size, bool)
    expected[rows, columns] = True
    found = {"detection_masks": np.ones([1, 3, 3]), "detection_boxes": np.array([box])}
    np.testing.assert_array_equal([*detections.iterate_masks(found, *size)], [expected])


def test_draws_the_real_rows_above_the_threshold_on_a_copy():
    image = np.zeros([100, 200, 3], np.uint8)
    outputs = {
        "detection_boxes": np.float32([[*BOXES, [0, 0, 1, 1]]]),
        "detection_scores": [[0.9, 0.2, 0.9]],
        "detection_classes": [[1, 1, 1]],
        "detection_masks": np.ones([1, 3, 2, 2]),
        "num_detections": [2],
    }
    drawn = audit.draw_detections(image, outputs)
    left, _, right, bottom = extent(Image.fromarray(drawn), CAT)
    assert (left, right, bottom) == (40, 120, 90)
    assert drawn[60, 80].any() and not drawn[20, 160].any() and not image.any()
    assert not audit.draw_detections(image, outputs | {"num_detections": [0]}).any()
    with pytest.raises(ValueError, match="detection_boxes"):
        audit.draw_detections(image, {"image": image})


@pytest.mark.parametrize(
    ("box", "box_format"), [([0.3, 0.2, 0.9, 0.6], None), ([40, 30, 120, 90], "xyxy")]
)
def test_draws_the_output_of_nms(box, box_format):
    masks = np.float32([[[[0, 0, 0, 0], [0, 1, 0, 0]]] * 2])
    given = {"boxes": np.float32([[box, box]]), "scores": [[0.9, 0.8]], "masks": masks}
    kept, image = layers.NonMaxSuppression()(given), np.zeros([100, 200, 3], np.uint8)
    drawn = audit.draw_detections(image, kept, box_format=box_format)
    left, _, right, bottom = extent(Image.fromarray(drawn[:95]), CAT)
    assert (left, right) == (40, 120) and bottom >= 90
    assert drawn[70, 75].any() and not drawn[70, 110].any()
    with pytest.raises(ValueError, match="box_format"):
        audit.draw_detections(image, kept | {"boxes": kept["boxes"] * 100})


def test_visualization_utils_draws_in_place():
    image = np.zeros([100, 200, 3], np.uint8)
    visualization_utils.visualize_boxes_and_labels_on_image_array(
        image, BOXES * [100, 200, 100, 200], [1, 2], np.array([0.9, 0.4]), {1: {"name": "cat"}},
        keypoints=np.array([[[60, 80], [60, 100]]] * 2), keypoint_scores=np.array([[1, 0]] * 2),
    )  # fmt: skip
    left, _, right, bottom = extent(Image.fromarray(image), CAT)
    assert (left, right, bottom) == (40, 120, 90)
    assert image[60, 80].any() and not image[60, 100].any() and not image[:, 130:].any()


def test_a_module_that_we_lack_names_its_replacement():
    with pytest.raises(ImportError, match=r"config_util\. Use detection_ops\.config\.load"):
        from detection_ops.compat.object_detection.utils import config_util  # noqa: F401
    with pytest.raises(ImportError, match=r"Use detection_ops\.evaluation\.evaluate"):
        import detection_ops.compat.object_detection.metrics.coco_tools  # noqa: F401
