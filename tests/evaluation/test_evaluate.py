"""`evaluate` on records: beside pycocotools on the original annotations, and its page."""

import json
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask as coco_mask

from detection_ops import evaluation, layers
from detection_ops.cli.main import main
from detection_ops.evaluation import metrics
from tests.audit.support import record, write
from tests.audit.test_page import CLASS, IMAGE, Page
from tests.evaluation import support


def near(document, key):
    """Results a little off each annotation, with `key` alone or with a box."""
    rng, sizes, rows = np.random.default_rng(0), {x["id"]: x for x in document["images"]}, []
    for item in document["annotations"]:
        row = {name: item[name] for name in ("image_id", "category_id")} | {"score": rng.random()}
        shift, size = rng.normal(0, 0.06, 2) * item["bbox"][2:], sizes[item["image_id"]]
        if key == "bbox":
            row[key] = [*(item["bbox"][:2] + shift), *item["bbox"][2:]]
        elif key == "keypoints":
            points = np.reshape(item[key], [-1, 3]) + np.append(shift * 0.5, 0)
            row[key] = points.ravel().tolist()
        elif isinstance(item[key], list):
            moved = [(np.reshape(x, [-1, 2]) + shift).ravel().tolist() for x in item[key]]
            rle = coco_mask.merge(coco_mask.frPyObjects(moved, size["height"], size["width"]))
            row[key] = {"size": rle["size"], "counts": rle["counts"].decode()}
        rows += [row] * (key in row)
    return rows


@pytest.mark.parametrize(
    ("name", "key", "kind"),
    [
        ("instances", "bbox", "bbox"),
        pytest.param("instances", "segmentation", "segm", marks=pytest.mark.slow),
        pytest.param("person_keypoints", "keypoints", "keypoints", marks=pytest.mark.slow),
    ],
)
def test_scores_are_those_of_pycocotools_on_the_original(name, key, kind, shared_data, request):
    document = json.loads((shared_data / "coco" / f"{name}.json").read_text())
    records = request.getfixturevalue("coco_keypoints" if key == "keypoints" else "coco_instances")
    results = near(document, key)
    expected = support.by_pycocotools(document, results, kind)
    scores = evaluation.evaluate(results, [*records.files.values()], progress=False).scores
    own = [
        v for k, v in scores.items() if k.startswith(f"{metrics.PREFIXES[kind]}A") and "/" not in k
    ]
    assert 0.1 < expected[0] < 0.9
    assert scores["VOC_AP50"] == pytest.approx(scores["AP50"], abs=0.03, nan_ok=key == "keypoints")
    np.testing.assert_allclose(own, expected, atol=0.002)


@pytest.mark.slow
def test_samples_of_ones_own_are_scored_and_pictured():
    sample = {
        "photo": np.zeros([100, 200, 3], np.uint8),
        "boxes": np.float32([[10, 10, 50, 40], [100, 20, 80, 60]]),
        "labels": [0, 1],
        "name": IMAGE,
    }
    reader = layers.ToSample("xywh", image="photo", filename="name")
    rows = [
        {"image_id": IMAGE, "category_id": 2, "bbox": box, "score": 0.9}
        for box in ([10, 10, 50, 40], [20, 70, 30, 20])
    ]
    with pytest.warns(UserWarning, match="near 0"):
        result = evaluation.evaluate(rows, [sample], pipeline=reader, label_map={1: CLASS, 2: "b"})
    assert result.confusion.tolist() == [[0, 1, 0], [0, 0, 1], [0, 1, 0]]
    page = Page(result.to_html())
    assert {CLASS, IMAGE} <= set(page.texts)
    assert [tag for tag, _ in page.tags].count("img") == 3


@pytest.mark.slow
def test_an_irregular_record_is_left_to_the_reader(tmp_path):
    boxes = [[0, 0, 0.5, 0.5], [0.9, 0.5, 0.6, 0.9]]
    path = write(tmp_path / "a.tfrecord", [record({"source_id": "a"}, boxes)])
    with pytest.raises(Exception, match=r"record 0.*box-inverted"):
        evaluation.evaluate([], path)
    result = evaluation.evaluate([], path, pipeline=layers.DecodeExample(on_bad_box="drop"))
    assert [each["class"] for each in result.mistakes] == ["cat"]


@pytest.mark.slow
def test_the_command_scores_a_folder_and_names_a_cause(shapes, tmp_path, capsys):
    folder = Path(shapes.label_map).parent / "annotated"
    document = json.loads(next(folder.rglob("*.json")).read_text())
    rows = [
        row | {"score": 1, "category_id": row["category_id"] + 1} for row in document["annotations"]
    ]
    keys = ("image_id", "category_id", "bbox", "score")
    (tmp_path / "r.json").write_text(json.dumps([{k: row[k] for k in keys} for row in rows]))
    words = ["evaluate", "--detections", str(tmp_path / "r.json"), "--input", str(folder)]
    assert main([*words, "--html", str(tmp_path / "r.html")]) == 0
    shown = capsys.readouterr()
    assert "circle" in shown.out and "off by one: too high" in shown.err
    assert "off by one" in (tmp_path / "r.html").read_text("utf-8")
    assert main([*words, "--json", "--first-class=2"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["scores"]["AP/circle"] == pytest.approx(1)
    assert np.trace(printed["confusion"]["matrix"]) == len(rows)


@pytest.mark.parametrize(
    "words",
    ["evaluate --input a", "evaluate a --model m --detections r.json", "predict a --model m"],
)
def test_usage_errors(words, capsys):
    assert main(words.split()) == 2
    assert "Usage: detection-ops" in capsys.readouterr().err
