"""Scores worked out on paper, and beside pycocotools."""

import dataclasses

import numpy as np
import pytest

from detection_ops.evaluation import causes, curves, metrics, mistakes
from tests.evaluation import support
from tests.evaluation.support import detections, image

BOX, FAR, OTHER = [0, 0, 100, 50], [300, 60, 100, 40], [150, 0, 60, 60]


def test_each_name_has_its_iou_threshold():
    found = metrics.coco([image([BOX], [7])], [detections(([0, 0, 62, 50], 7, 1))])
    scores = [*(found.scores[name] for name in ("AP", "AP50", "AP75")), found.per_class[7]]
    assert scores == pytest.approx([0.3, 1, 0, 0.3])  # It passes 3 of the 10 thresholds.


@pytest.mark.parametrize(("seed", "classes", "false"), [(0, 4, 12), (1, 9, 3), (2, 1, 110)])
def test_class_by_class_gives_what_pycocotools_gives_at_once(seed, classes, false):
    truth, found = support.random_set(seed, 30, classes, false)
    pairs = zip(truth, found, strict=True)
    results = [row | {"image_id": int(x.source_id)} for x, own in pairs for row in own.rows()]
    expected = support.by_pycocotools(support.as_document(truth), results)
    np.testing.assert_allclose([*metrics.coco(truth, found).scores.values()], expected, atol=1e-12)


def test_voc_takes_the_whole_curve_and_passes_over_difficult_objects():
    truth = [image([BOX, FAR, OTHER], [1, 1, 1], difficult=[2]), image([BOX], [1])]
    first = detections((OTHER, 1, 0.95), (BOX, 1, 0.9), (BOX, 1, 0.8), (FAR, 1, 0.7))
    # Right, a duplicate, right; the third object is never found.
    assert metrics.voc_ap50(truth, [first, detections()]) == pytest.approx((1 + 2 / 3) / 3)


def test_the_threshold_has_the_best_f1_and_takes_equal_scores_together():
    found = detections((BOX, 1, 0.9), (FAR, 1, 0.5), *[([0, 70, 9, 9], 1, 0.5)] * 4)
    ranking = metrics.coco([image([BOX, FAR], [1, 1])], [found]).rankings[1]
    own = curves.of_class(1, "a", 0.0, ranking)
    assert (own.threshold, own.precision, own.recall, own.f1) == pytest.approx((0.9, 1, 0.5, 2 / 3))
    truth, found = support.random_set(3, classes=1)
    scored = metrics.coco(truth, found)
    assert curves.of_class(1, "", 0, scored.rankings[1]).ap50 == pytest.approx(
        scored.scores["AP50"]
    )


def test_confusion_has_a_background_and_prefers_the_own_class():
    crowd = [220, 0, 70, 100]
    truth = [image([BOX, FAR, OTHER, crowd], [1, 1, 2, 2], crowds=[3])]
    found = detections(
        (BOX, 2, 0.99), (BOX, 1, 0.6), (OTHER, 1, 0.7), ([230, 9, 9, 9], 2, 0.9), (FAR, 1, 0.1)
    )
    matrix, worst = mistakes.confusion(truth, [found], [1, 2], 0.5)
    assert matrix.tolist() == [[1, 0, 1], [1, 0, 0], [0, 1, 0]]
    rows = {kind: [(x.real, x.detected) for x in own] for kind, own in worst.items()}
    assert rows == {"misses": [(1, -1)], "false_alarms": [(-1, 0)], "confusions": [(2, 2)]}


SIZE = np.array([400, 240, 400, 240])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: {"classes": x.classes - 1}, "off by one: too low"),
        (lambda x: {"classes": x.classes + 1}, "off by one: too high"),
        (lambda x: {"classes": x.classes + 50}, "their classes do not"),
        (lambda x: {"boxes": x.boxes[:, [1, 0, 3, 2]]}, "x and y are swapped"),
        (lambda x: {"boxes": x.boxes / SIZE}, "fractions, but are taken for pixels"),
        (lambda x: {"boxes": x.boxes / 640}, "fractions are taken for pixels"),
        (lambda x: {"boxes": x.boxes * SIZE}, "pixels, but are taken for fractions"),
        (lambda x: {"boxes": x.boxes * 640}, "pixels are taken for fractions"),
        (lambda x: {"boxes": x.boxes[::-1] * [1, 1, 0.1, 0.1]}, None),
    ],
)
def test_the_likely_cause(change, words):
    truth, found = support.random_set(4, 60, 9, 1)
    cause = causes.likely_cause(truth, [x.replace(**change(x)) for x in found], is_file=True)
    assert cause is None if words is None else words in cause


def test_classes_without_the_gaps_of_the_label_map():
    truth, found = support.random_set(4, 60, 9, 1)
    ids = [10 * number for number in range(1, 10)]
    truth = [image(x.objects.boxes, x.objects.classes * 10, size=x.size) for x in truth]
    assert "count from 1 with no gaps" in causes.likely_cause(truth, found, True, ids)
    assert "lacks the class id" in causes.foreign_ids(found, ids)
    assert causes.foreign_ids(found, range(1, 10)) is None


def test_dota_goes_by_corners_and_eleven_recalls():
    rising, falling = [[0, 5], [5, 0], [50, 45], [45, 50]], [[45, 0], [50, 5], [5, 50], [0, 45]]
    square, far = [0, 0, 50, 50], np.add(rising, [100, 0])
    real = image([square, [100, 0, 50, 50]], [1, 1])
    truth = [
        dataclasses.replace(
            real, objects=real.objects.replace(oriented_boxes=np.array([rising, far]))
        )
    ]
    found = detections((square, 1, 0.9), (square, 1, 0.8)).replace(
        oriented_boxes=np.array([falling, rising])
    )
    assert metrics.dota_map(truth, [found]) == pytest.approx(6 * 0.5 / 11)


def test_more_detections_can_count():
    boxes = [[3 * n, 0, 2, 2] for n in range(130)]
    given = [image(boxes, [1] * 130)], [detections(*((box, 1, 0.5) for box in boxes))]
    assert metrics.coco(*given).scores["AR100"] == pytest.approx(100 / 130)
    assert metrics.coco(*given, most=200).scores["AP"] == pytest.approx(1)
