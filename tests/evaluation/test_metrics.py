"""Scores worked out on paper, on one image of 100 x 400 pixels."""

import numpy as np
import pytest

from detection_ops import fields
from detection_ops.evaluation.metrics import coco_scores

BOX = [0, 0, 0.5, 0.25]  # 50 x 100 pixels: medium for COCO.


def score(found, area=0):
    truth = {
        fields.ORIGINAL_SHAPE: np.array([100, 400]),
        fields.BOXES: np.array([BOX]),
        fields.CLASSES: np.array([7]),
        fields.AREA: np.array([area]),
        fields.IS_CROWD: np.array([False]),
    }
    detections = {
        "detection_boxes": np.array([box for box, _ in found]),
        "detection_scores": np.array([value for _, value in found]),
        "detection_classes": np.full(len(found), 7),
    }
    return coco_scores([truth], [detections], {})


def test_each_name_has_its_iou_threshold():
    scores = score([([0, 0, 0.5, 0.25 * 0.62], 1.0)])  # It passes 3 of the 10 thresholds.
    assert [scores[name] for name in ("AP", "AP50", "AP75", "AP/7")] == pytest.approx(
        [0.3, 1, 0, 0.3]
    )


@pytest.mark.parametrize(("wrong", "wanted"), [(0.9, 0.5), (0.1, 1)])
def test_a_false_positive_counts_by_its_score(wrong, wanted):
    assert score([([0.6, 0.6, 1, 1], wrong), (BOX, 0.5)])["AP"] == pytest.approx(wanted)


@pytest.mark.parametrize(("area", "size"), [(0, "medium"), (900, "small")])
def test_the_stored_area_gives_the_size_and_else_the_box(area, size):
    scores = score([(BOX, 1.0)], area)
    assert [x for x in ("small", "medium", "large") if not np.isnan(scores[f"AP_{x}"])] == [size]
