"""Scores worked out on paper, and beside pycocotools and LVIS's own package."""

import numpy as np
import pytest

from detection_ops import datasets, layers
from detection_ops.datasets.source import read_all
from tests.evaluation import support
from tests.evaluation.support import evaluate, perfect, put, row, source

BOX, FAR, OTHER = [0, 0, 100, 50], [150, 200, 100, 40], [150, 0, 60, 60]

pytestmark = pytest.mark.filterwarnings("ignore:The mAP is near 0")


def test_each_name_has_its_iou_threshold(tmp_path):
    scores = evaluate([row([0, 0, 62, 50], 7, 1)], source(tmp_path, [row(BOX, 7)])).scores
    found = [scores[name] for name in ("AP", "AP50", "AP75", "AP/class 7")]
    assert found == pytest.approx([0.3, 1, 0, 0.3])  # It passes 3 of the 10 thresholds.


@pytest.mark.parametrize(("seed", "classes", "false"), [(0, 4, 12), (1, 9, 3), (2, 1, 110)])
def test_coco_scores_are_those_of_pycocotools(seed, classes, false, tmp_path):
    document, results = support.random_set(seed, 30, classes, false)
    result = evaluate(results, source(tmp_path, document))
    own = [result.scores[name] for name in support.COCO_NAMES]
    np.testing.assert_allclose(own, support.by_pycocotools(document, results), atol=1e-12)
    assert (result.protocol, result.max_detections) == ("COCO", 100)
    assert np.mean([each.ap50 for each in result.classes]) == pytest.approx(result.scores["AP50"])


def test_lvis_scores_are_those_of_its_own_package(tmp_path):
    expected, document, results = support.recorded("lvis")
    names = {"AP_small": "APs", "AP_medium": "APm", "AP_large": "APl", "AR100": "AR@300"}
    names |= {name: name for name in ("AP", "AP50", "AP75", "APr", "APc", "APf")}
    folder = source(tmp_path / "in", document)
    for given in (folder, support.converted(tmp_path / "in", tmp_path / "out")):
        result = evaluate(results, given)
        own = [result.scores[name] for name in names]
        np.testing.assert_allclose(own, [expected[name] for name in names.values()], atol=1e-12)
        assert (result.protocol, result.max_detections) == ("LVIS", 300)


def test_lvis_lists_that_are_all_empty_still_call_for_its_rules(tmp_path):
    document = support.document([row(BOX, 1, image=1), row(BOX, 2, image=2)])
    for image in document["images"]:
        image |= {"neg_category_ids": [], "not_exhaustive_category_ids": []}
    # The best detection is of class 1 in image 2, which nobody checked for that class.
    rows = [row(FAR, 1, 1.0, 2), *perfect(document["annotations"])]
    folder = source(tmp_path / "in", document)
    written = datasets.convert(tmp_path / "in", tmp_path / "records", workers=1)
    datasets.to_coco(written.files["val"], tmp_path / "back")
    by_tensorflow = layers.DecodeExample(written.label_map, expand_hierarchy=True)
    for given, pipeline in (
        (folder, None),
        (written.files["val"], None),
        (written.files["val"], by_tensorflow),
        (read_all(tmp_path / "back"), None),
    ):
        result = evaluate(rows, given, pipeline=pipeline)
        assert (result.protocol, result.scores["AP"]) == ("LVIS", pytest.approx(1))


def test_open_images_labels_that_are_all_positive_still_call_for_its_rules(tmp_path):
    tree = {f"validation/{name}.png": None for name in "ab"} | {
        "class-descriptions-boxable.csv": "/m/01,Apple\n/m/02,Pear\n",
        "validation-annotations-bbox.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n"
        "a,/m/01,0,0.25,0,0.25,0\nb,/m/02,0,0.5,0,0.5,0\n",
        "validation-labels.csv": "ImageID,Source,LabelName,Confidence\na,verification,/m/01,1\n",
    }
    rows = [row(FAR, 1, 0.9, "b"), row([0, 0, 64, 64], 1, 0.6, "a")]
    result = evaluate(rows, read_all(put(tmp_path, tree)))
    assert (result.protocol, result.scores["AP/Apple"]) == ("Open Images", pytest.approx(1))


def test_open_images_groups_and_verified_labels(tmp_path):
    boxes = "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n"
    boxes += "a,/m/01,0,0.25,0,0.25,0\na,/m/01,0.5,1,0.5,1,1\nb,/m/02,0,0.5,0,0.5,0\n"
    boxes += "c,/m/02,0,0.5,0,0.5,0\n"
    tree = {f"validation/{name}.png": None for name in "abc"} | {
        "class-descriptions-boxable.csv": "/m/01,Apple\n/m/02,Pear\n",
        "validation-annotations-bbox.csv": boxes,
        "validation-labels.csv": "ImageID,Source,LabelName,Confidence\n"
        "a,verification,/m/01,1\nc,verification,/m/01,0\n",
    }
    rows = [
        row([0, 0, 9, 9], 1, 0.95, "b"),  # Nobody looked for apples there.
        row([130, 130, 30, 30], 1, 0.9, "a"),  # Both lie in the group.
        row([200, 200, 30, 30], 1, 0.8, "a"),
        row([0, 0, 9, 9], 1, 0.7, "c"),  # There is no apple.
        row([0, 0, 64, 64], 1, 0.6, "a"),
    ]
    result = evaluate(rows, read_all(put(tmp_path, tree)))
    assert result.protocol == "Open Images"
    assert result.scores["AP/Apple"] == pytest.approx(0.5)
    assert result.scores["VOC_AP50"] == pytest.approx((0.5 + 0) / 2)
    # For the Challenge: a hit for the group, a false alarm, and a hit.
    assert result.scores["OpenImages_AP50"] == pytest.approx(((1 + 2 / 3) / 2 + 0) / 2)


KITTI = "{} 0 0 0 {} {} {} {} -1 -1 -1 -1000 -1000 -1000 -10\n"
REGIONS = {
    "visdrone": {
        "val/annotations/a.txt": "0,0,40,40,1,4,0,0\n100,100,20,100,0,0,0,0\n"
        "120,100,20,100,0,0,0,0\n100,100,20,100,0,0,0,0\n",
        "val/images/a.png": None,
    },
    "kitti": {
        "val/label_2/a.txt": KITTI.format("car", 0, 0, 40, 40)
        + KITTI.format("DontCare", 100, 100, 140, 200),
        "val/image_2/a.png": None,
    },
}


@pytest.mark.parametrize("format", REGIONS)
def test_ignored_regions_excuse_what_lies_half_in_their_union(format, tmp_path):
    records = support.converted(put(tmp_path / "in", REGIONS[format]), tmp_path / "out")
    found = [([100, 100, 70, 30], 0.9), ([70, 100, 50, 30], 0.8), ([0, 0, 40, 40], 0.7)]
    result = evaluate(
        [row(box, 1, score, "a", category_name="car") for box, score in found], records
    )
    assert result.protocol == "COCO, with ignored regions"
    assert result.scores["AP"] == result.scores["VOC_AP50"] == pytest.approx(0.5)
    assert [each["score"] for each in result.mistakes] == [0.8]


def test_voc_takes_the_whole_curve_and_difficult_objects_need_not_be_found(tmp_path):
    truth = [row(BOX), row(FAR), row(OTHER, difficult=1), row(BOX, image=2)]
    found = [row(OTHER, 1, 0.95), row(BOX, 1, 0.9), row(BOX, 1, 0.8), row(FAR, 1, 0.7)]
    result = evaluate(found, source(tmp_path, truth))
    # Right, a duplicate, right; the third object is never found.
    assert result.scores["VOC_AP50"] == pytest.approx((1 + 2 / 3) / 3)
    assert result.scores["AP"] == pytest.approx((34 + 33 * 2 / 3) / 101)
    assert result.protocol == "COCO, without difficult objects"


def test_boxes_that_cross_the_edge_are_found_whole_or_clipped(tmp_path):
    folder = source(tmp_path, [row([200, -50, 200, 100])])
    for box in ([200, -50, 200, 100], [200, 0, 56, 50]):
        assert evaluate([row(box, 1, 0.9)], folder).scores["AP"] == pytest.approx(1)


def test_voc_counts_both_end_pixels(tmp_path):
    scores = evaluate(
        [row([16.8, 10, 20, 20], 1, 1)], source(tmp_path, [row([10, 10, 20, 20])])
    ).scores
    assert (scores["VOC_AP50"], scores["AP50"]) == (1, 0)  # 14.2 / 27.8, against 13.2 / 26.8.


def test_the_threshold_has_the_best_f1_and_takes_equal_scores_together(tmp_path):
    found = [row(BOX, 1, 0.9), row(FAR, 1, 0.5), *[row([0, 70, 9, 9], 1, 0.5)] * 4]
    result = evaluate(found, source(tmp_path, [row(BOX), row(FAR), row(OTHER, 2)]))
    own = result.classes[0]
    assert (own.threshold, own.precision, own.recall, own.f1) == pytest.approx((0.9, 1, 0.5, 2 / 3))
    assert result.thresholds == {"class 1": 0.9}


def test_dota_goes_by_corners_and_eleven_recalls(tmp_path):
    rising, falling = [0, 5, 5, 0, 50, 45, 45, 50], [45, 0, 50, 5, 5, 50, 0, 45]
    lines = [[*rising, "ship", 0], [*np.add(rising, [100, 0] * 4), "ship", 0]]
    text = "\n".join(" ".join(map(str, line)) for line in lines)
    folder = read_all(put(tmp_path, {"labelTxt/a.txt": text, "images/a.png": None}))
    rows = [row([], 1, score, "a", oriented_box=x) for x, score in ((falling, 0.9), (rising, 0.8))]
    assert evaluate(rows, folder).scores["DOTA_mAP"] == pytest.approx(6 * 0.5 / 11)


def test_the_limit_follows_the_data(tmp_path):
    rows = [
        row([8 * (n % 30), 8 * (n // 30), 6, 6], keypoints=[8 * (n % 30) + 1, 8 * (n // 30) + 1, 2])
        for n in range(130)
    ]
    folder = source(tmp_path, rows)
    result = evaluate(perfect(rows), folder)
    assert result.max_detections == 300
    assert [result.scores["AP"], result.scores["keypoint_AP"]] == pytest.approx([1, 1])
    limited = evaluate(perfect(rows), folder, max_detections=100)
    assert limited.scores["AR100"] == limited.classes[0].recall == pytest.approx(100 / 130)


@pytest.mark.parametrize(("area", "expected"), [({}, 0), ({"area": 10_000}, 1)])
def test_a_pose_without_an_area_takes_a_part_of_its_box(area, expected, tmp_path):
    source(tmp_path / "in", [row([50, 50, 100, 100], keypoints=[80, 80, 2, 120, 120, 2], **area)])
    # Both points are 10 pixels off. OKS is 0.39 for 0.53 of the box, and 0.61 for all of it.
    found = [row([50, 50, 100, 100], 1, 0.9, keypoints=[90, 80, 1, 130, 120, 1])]
    scores = evaluate(found, support.converted(tmp_path / "in", tmp_path / "out")).scores
    assert scores["keypoint_AP50"] == pytest.approx(expected)


def test_keypoints_come_in_their_own_classes_order(tmp_path):
    rows = [
        row(BOX, 1, keypoints=[10, 10, 2, 90, 40, 2]),
        row(FAR, 2, keypoints=[160, 210, 2, 240, 230, 2, 200, 205, 1]),
        row(OTHER, 3),
    ]
    document = support.document(rows)
    document["categories"][0]["keypoints"] = ["head", "tail"]
    document["categories"][1]["keypoints"] = ["mast", "tail", "head"]
    source(tmp_path / "in", document)
    scores = evaluate(perfect(rows), support.converted(tmp_path / "in", tmp_path / "out")).scores
    assert scores["keypoint_AP"] == scores["keypoint_AP/class 2"] == pytest.approx(1)


def test_rows_and_objects_without_a_mask_leave_the_other_masks_scored(tmp_path):
    triangle, square = [[0, 0, 100, 0, 100, 50]], [[150, 0, 210, 0, 210, 60, 150, 60]]
    rows = [row(FAR, segmentation=[]), row(BOX, segmentation=triangle), row(OTHER)]
    found = perfect([*rows[:2], rows[2] | {"segmentation": square}])
    assert evaluate(found, source(tmp_path, rows)).scores["mask_AP"] == pytest.approx(1)


@pytest.mark.slow
def test_the_pipelines_reader_gives_the_same_truth(tmp_path):
    """A reader that expands a hierarchy is not parsed in Python."""
    _, document, results = support.recorded("lvis")
    source(tmp_path / "lvis", document)
    put(tmp_path / "regions", REGIONS["kitti"])
    for name, rows in (("lvis", results), ("regions", [row([100, 100, 9, 9], 1, 1, "a")])):
        written = datasets.convert(tmp_path / name, tmp_path / f"{name}-records")
        reader = layers.DecodeExample(written.label_map, expand_hierarchy=True)
        own, other = (evaluate(rows, written.files["val"], pipeline=x) for x in (None, reader))
        assert own.to_json() == other.to_json() and own.protocol != "COCO"
        assert own.to_html() == other.to_html()


SIZE = np.array([support.SIDE] * 4)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda box, n: (box, n + 1), "off by one: too high"),
        (lambda box, n: (box, n + 50), "their classes do not"),
        (lambda box, n: (box[[1, 0, 3, 2]], n), "x and y are swapped"),
        (lambda box, n: (box / SIZE, n), "fractions, but are taken for pixels"),
        (lambda box, n: (box / 640, n), "fractions are taken for pixels"),
        (lambda box, n: (box * SIZE, n), "pixels, but are taken for fractions"),
        (lambda box, n: (box * 640, n), "pixels are taken for fractions"),
        (lambda box, n: (box * [1, 1, 0.1, 0.1], n), None),
    ],
)
@pytest.mark.filterwarnings("ignore:The label map lacks")
def test_the_likely_cause(change, words, tmp_path):
    document, results = support.random_set(4, 30, 9, 1)
    rows = [
        row(*change(np.array(x["bbox"]), x["category_id"]), x["score"], x["image_id"])
        for x in results
    ]
    cause = evaluate(rows, source(tmp_path, document)).cause
    assert cause is None if words is None else words in cause


def test_what_a_folder_leaves_out_is_told(tmp_path):
    source(tmp_path, [row(BOX), row([9, 9, 0, 0])])
    with pytest.warns(UserWarning, match="boxes without area"):
        evaluate([row(BOX, 1, 0.9)], datasets.read(tmp_path, "val"))
