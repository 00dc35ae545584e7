import numpy as np
import pytest
import tensorflow as tf

from detection_ops import ops
from tests import modes

RANDOM = np.random.default_rng(0)
STARTS = RANDOM.uniform(-20, 60, (3, 40, 2))
BOXES = np.float32(np.concatenate([STARTS, STARTS + RANDOM.uniform(20, 60, (3, 40, 2))], -1))
SCORES = np.float32(RANDOM.random((3, 40, 3)) * [[[1]], [[0.33]], [[0.1]]])
OPTIONS = {"iou_threshold": 0.3, "score_threshold": 0.3, "max_detections": 20}


def overlap(a, b):
    shared = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return shared / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - shared)


def check(found, candidates, per_class=True):
    """`candidates` has `(score, row, label)` for each image."""
    for image, listed in enumerate(candidates):
        kept = []
        for score, row, label in sorted(listed, reverse=True):
            rivals = [BOXES[image, r] for _, r, other in kept if other == label or not per_class]
            if score > 0.3 and all(overlap(BOXES[image, row], box) <= 0.3 for box in rivals):
                kept.append((score, row, label))
        scores, rows, labels = np.array((kept + [(0, -1, -1)] * 20)[:20]).T
        assert found["num_detections"][image] == min(len(kept), 20)
        np.testing.assert_array_equal(found["indices"][image], rows)
        np.testing.assert_array_equal(found["labels"][image], labels)
        np.testing.assert_allclose(found["scores"][image], scores)
        boxes = BOXES[image, rows.astype(int)] * (rows >= 0)[:, None]
        np.testing.assert_array_equal(found["boxes"][image], boxes)


EVERY_SCORE = [[(score, *at) for at, score in np.ndenumerate(image)] for image in SCORES]


def suppress(*arguments, **options):
    return ops.non_max_suppression(*arguments, **OPTIONS | options)


@modes.every_mode_but_xla
def test_scores_for_each_class(mode):
    check(modes.run(mode, suppress, BOXES, SCORES), EVERY_SCORE)


def test_in_litert():
    specs = [tf.TensorSpec([None, 40, count]) for count in (4, 3)]
    names = ["boxes", "indices", "labels", "num_detections", "scores"]
    check(dict(zip(names, modes.litert(suppress, *specs)(BOXES, SCORES), strict=True)), EVERY_SCORE)


@pytest.mark.parametrize("per_class", [True, False])
def test_labels(per_class):
    labels = np.random.default_rng(1).choice([-1, 0, 32, 1202], (3, 40))
    candidates = [
        [(SCORES[image, row, 0], row, label) for row, label in enumerate(listed) if label >= 0]
        for image, listed in enumerate(labels)
    ]
    check(suppress(BOXES, SCORES[..., 0], labels, per_class=per_class), candidates, per_class)


def test_only_the_best_candidates_are_looked_at():
    check(suppress(BOXES, SCORES, max_candidates=5), [sorted(each)[-5:] for each in EVERY_SCORE])


def test_what_is_not_finite_spoils_nothing_else():
    boxes, scores = BOXES.copy(), SCORES.copy()
    boxes[:, 0, 0], boxes[:, 1, 3], scores[:, 2] = np.nan, np.inf, np.nan
    check(suppress(boxes, scores), [each[9:] for each in EVERY_SCORE])


def test_no_boxes_and_no_images():
    check(suppress(BOXES[:, :0], SCORES[:, :0]), [[]] * 3)
    assert suppress(BOXES[:0], SCORES[:0])["boxes"].shape == (0, 20, 4)


def test_bad_arguments():
    for arguments in ((BOXES[0], SCORES[0]), (BOXES, SCORES[:, :9]), (BOXES, SCORES, SCORES)):
        with pytest.raises(ValueError, match=r"must be \[B, N, 4\]"):
            suppress(*arguments)
    with pytest.raises(ValueError, match="iou_threshold=50"):
        suppress(BOXES, SCORES, iou_threshold=50)
