"""Reading COCO's results and YOLO's text files, and finding each row's image."""

import json
import math

import numpy as np
import pytest

from detection_ops import datasets
from detection_ops.cli.main import main
from detection_ops.datasets.source import read_all
from detection_ops.errors import DataError
from detection_ops.evaluation import results_file
from detection_ops.evaluation.truth import ImageInfo
from tests.evaluation import support
from tests.evaluation.support import evaluate, put, row

IMAGES = [
    ImageInfo(number, path.rpartition("/")[2], (4, 6), path, "val")
    for number, path in [
        ("007", "val/0001.jpg"),
        ("1", "val/b.jpg"),
        ("twice", "val/day/c.jpg"),
        ("twice", "val/night/c.jpg"),
    ]
]
ROW = {"image_id": 7, "category_id": 1, "bbox": [0, 0, 2, 2], "score": 0.5}


def images_of(*changes):
    rows = [
        ROW | each if isinstance(each, dict) and "score" not in each else each for each in changes
    ]
    return results_file.Results(rows, "r.json", IMAGES).found.images.tolist()


def test_an_image_is_found_by_its_file_name_its_id_or_its_stem():
    assert images_of({"image_id": "7"}, {"image_id": 7.0, "bbox": np.ones(4)}, {"image_id": 1}) == [
        0,
        0,
        1,
    ]
    assert images_of({"image_id": 1}, {"image_id": "B"}) == [0, 1]  # Ultralytics' ids are stems.
    assert images_of({"file_name": "C:\\data\\b.png"}, {"file_name": "night/c.jpg"}, {}) == [
        1,
        3,
        0,
    ]
    assert images_of({"file_name": "renamed.jpg"}) == [0]


def test_rows_of_other_images_are_left_out():
    with pytest.warns(UserWarning, match="image of 1 detection.*left out"):
        assert images_of({}, {"image_id": 8}) == [0]
    stray = results_file.Results([ROW | {"file_name": "train/b.jpg"}], "r.json", IMAGES)
    assert not len(stray.found) and "such as 'train/b.jpg', is not in the source" in stray.cause


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"image_id": 7, "score": 1}, '"bbox" is missing'),
        ({"score": 1}, '"image_id" is missing'),
        (ROW | {"score": float("nan")}, "finite"),
        (ROW | {"score": "high"}, "high"),
        (ROW | {"bbox": [1, 2, 3]}, "4 numbers"),
        (ROW | {"bbox": [1, 2, 3, "x"]}, "'x'"),
        (ROW | {"bbox": [5, 5, -3, 3]}, "negative"),
        (ROW | {"category_id": 1.5}, "whole number"),
        (ROW | {"image_id": "twice"}, "several images"),
        (ROW | {"image_id": [7]}, "unhashable"),
        (ROW | {"image_id": 9, "file_name": "c.jpg"}, "several images"),
        (ROW | {"segmentation": {"size": [4, 6], "counts": "12"}}, "run lengths"),
        (ROW | {"segmentation": {"size": [2, 2], "counts": [4]}}, "mask is 2x2"),
        (3, "Each row is like"),
    ],
)
def test_a_bad_row_is_named(given, words):
    with pytest.raises(DataError, match=rf"r\.json, row 1: .*{words}"):
        images_of(ROW, given)


def test_files_as_people_save_them(tmp_path):
    path = tmp_path / "r.json"
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_text(json.dumps([ROW], indent=2), encoding)
        assert results_file.load(path) == [ROW]
    for text, words in (
        ("[{", "line 1, column 3"),
        ("{}", "not a list"),
        ("[" * 99999, "not a list"),
    ):
        path.write_text(text)
        with pytest.raises(DataError, match=words):
            results_file.load(path)


@pytest.mark.parametrize("keys", [["poly", "rbox"], ["rbox"]])
def test_ultralytics_oriented_rows(keys, tmp_path):
    corners = [128, 68, 188, 128, 158, 158, 98, 98]
    shapes = {"poly": corners, "rbox": [143, 113, 60 * 2**0.5, 30 * 2**0.5, math.pi / 4]}
    text = " ".join(map(str, [*corners, "ship", 0]))
    folder = read_all(put(tmp_path, {"labelTxt/P1.txt": text, "images/P1.png": None}))
    given = {"image_id": "P1", "file_name": "P1.png", "category_id": 1, "score": 0.9}
    scores = evaluate([given | {key: shapes[key] for key in keys}], folder).scores
    assert [scores["DOTA_mAP"], scores["AP"]] == pytest.approx([1, 1])


@pytest.mark.parametrize(
    ("config", "label", "key"),
    [
        ("", "1 0.5 0.25 0.5 0.25", "AP"),
        ("", "1 0.25 0.25 0.75 0.25 0.5 0.75", "mask_AP"),
        ("task: obb", "1 0.5 0.25 0.75 0.5 0.5 0.75 0.25 0.5", "DOTA_mAP"),
        ("kpt_shape: [2, 3]", "1 0.5 0.5 0.5 0.5 0.4 0.4 2 0.6 0.55 2", "keypoint_AP"),
        ("kpt_shape: [2, 2]", "1 0.5 0.5 0.5 0.5 0.4 0.4 0.6 0.55", "keypoint_AP"),
    ],
)
def test_a_folder_of_yolo_predictions(config, label, key, tmp_path):
    tree = {"data.yaml": f"val: images/val\nnames: [cat, dog]\n{config}"}
    tree |= {"images/val/a.1.png": None, "labels/val/a.1.txt": label}
    put(tmp_path / "run", {"labels/a.1.txt": f"{label} 0.75\r\n", "labels/classes.txt": "cat\ndog"})
    result = evaluate(tmp_path / "run", read_all(put(tmp_path / "in", tree)))
    assert [result.scores[key], result.scores["AP/dog"]] == pytest.approx([1, 1])
    assert result.thresholds == {"dog": 0.75}


def test_yolo_predictions_count_without_gaps_and_need_their_scores(tmp_path, capsys):
    support.source(tmp_path / "in", [row([64, 64, 128, 128], 9)], {4: "cat", 9: "dog"})
    words = ["evaluate", str(tmp_path / "in"), "--detections", str(tmp_path / "run"), "--json"]
    put(tmp_path / "run", {"1.txt": "1 0.5 0.5 0.5 0.5 0.9 17\n"})  # With a tracker's id.
    assert main(words) == 0
    assert json.loads(capsys.readouterr().out)["scores"]["AP/dog"] == pytest.approx(1)
    put(tmp_path / "run", {"1.txt": "1 0.5 0.5 0.5 0.5 0.9\n1 0.5 0.5 0.5 0.5\n"})
    assert main(words) == 1
    assert "1.txt, line 2: the row does not end in a score" in capsys.readouterr().err


TWO = [row([8, 8, 64, 64], 1, image=1), row([128, 128, 96, 96], 2, image=2)]
NAMES = {1: "cat", 2: "dog"}


def test_paths_from_another_machine_find_their_images(tmp_path):
    rows = [
        each | {"image_id": 9, "file_name": f"/content/set/{each['image_id']}.png"}
        for each in support.perfect(TWO)
    ]
    assert evaluate(rows, support.source(tmp_path, TWO)).scores["AP"] == pytest.approx(1)


def test_a_whole_coco_file_is_matched_by_its_names(tmp_path):
    rows = [x | {key: 3 - x[key] for key in ("image_id", "category_id")} for x in TWO]
    theirs = support.document(support.perfect(rows), {2: "cat", 1: "dog"})
    for image in theirs["images"]:
        image["file_name"] = f"{3 - image['id']}.png"
    put(tmp_path, {"found.json": theirs})
    result = evaluate(tmp_path / "found.json", support.source(tmp_path / "in", TWO, NAMES))
    assert result.scores["AP"] == pytest.approx(1)


def test_yolo_predictions_go_by_their_list_of_classes(tmp_path):
    tree = {"classes.txt": "dog\ncat", "1.txt": "1 .15625 .15625 .25 .25 .9"}
    put(tmp_path / "run", tree | {"2.txt": "0 .6875 .6875 .375 .375 .9"})
    result = evaluate(tmp_path / "run", support.source(tmp_path / "in", TWO, NAMES))
    assert result.scores["AP"] == pytest.approx(1)


@pytest.mark.parametrize("as_stems", [False, True])
def test_numbers_that_fit_as_ids_and_as_stems_are_read_as_the_boxes_say(as_stems, tmp_path):
    given = support.document(TWO)
    for image in given["images"]:
        image["file_name"] = f"000{3 - image['id']}.png"
    rows = [x | {"image_id": 3 - x["image_id"]} if as_stems else x for x in support.perfect(TWO)]
    assert evaluate(rows, support.source(tmp_path, given)).scores["AP"] == pytest.approx(1)


def test_pixels_of_the_originals_are_not_scored_on_shrunk_records(tmp_path):
    support.source(tmp_path / "in", TWO)
    records = datasets.convert(tmp_path / "in", tmp_path / "out", max_side=224).files["val"]
    with pytest.raises(DataError, match="shrunk with max_side"):
        evaluate(support.perfect(TWO), records)
    shrunk = [x | {"bbox": np.multiply(x["bbox"], 224 / 256)} for x in support.perfect(TWO)]
    assert evaluate(shrunk, records).scores["AP"] == pytest.approx(1)


def test_rows_of_keypoints_alone_get_no_box_score(tmp_path):
    points = [20, 20, 2, 30, 40, 2]
    given = support.document([TWO[0] | {"keypoints": points}])
    given["categories"][0]["keypoints"] = ["a", "b"]
    rows = [{"image_id": 1, "category_id": 1, "keypoints": points, "score": 0.9}]
    scores = evaluate(rows, support.source(tmp_path, given)).scores
    assert scores["keypoint_AP"] == pytest.approx(1) and math.isnan(scores["AP"])
