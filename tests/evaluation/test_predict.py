"""`predict` in Python, on videos, and as labels."""

import json

import cv2
import numpy as np
import pytest
import yaml
from PIL import Image

from detection_ops import audit, datasets, evaluation, export, layers
from detection_ops.cli.main import main
from detection_ops.errors import DataError, UsageError
from tests.audit.support import CAT, extent
from tests.datasets.support import records
from tests.export import support
from tests.export.support import GREEN, RED, painted

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Finds red with a score of 0.9, and green with 0.6."""
    path = tmp_path_factory.mktemp("model") / "m.tflite"
    export.litert(support.pipeline(layers.Letterbox(160)), path, model=support.finder())
    return str(path)


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos" / "more").mkdir(parents=True)
    Image.fromarray(painted(80, 160)).save(folder.parent / "a.png")
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(np.rot90(painted(80, 160, [RED]))).save(folder / "a.jpg", exif=exif, quality=98)
    return folder.parent


def test_paths_arrays_and_folders_give_one_result_each(model, photos):
    pixels = painted(80, 160)
    given = [pixels, Image.fromarray(pixels), photos / "a.png", photos]
    results = evaluation.predict(model, given)
    assert [each["detection_class_names"].tolist() for each in results] == [["red", "grün"]] * 4 + [
        ["red"]
    ]
    for each in results:
        np.testing.assert_allclose(each["detection_boxes"][0], RED, atol=0.02)
    assert len(evaluation.predict(model, np.stack([pixels] * 2))) == 2
    drawn = audit.draw_detections(results[-1]["path"], results[-1])
    assert extent(Image.fromarray(drawn), CAT)[::3] == pytest.approx((16, 48), abs=2)
    with pytest.raises(UsageError, match="uint8"):
        evaluation.predict(model, pixels / 255)
    (photos / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    with pytest.raises(DataError, match=r"cut\.jpg cannot be read"):
        evaluation.predict(model, photos)


def test_thresholds_per_class_and_a_keras_model():
    options = {"pipeline": support.pipeline(), "score_threshold": 0.95}
    [found] = evaluation.predict(
        support.finder(), painted(80, 160), **options, score_thresholds={"grün": 0.6}
    )
    assert found["detection_classes"].tolist() == [3]


def test_an_exports_own_thresholds_count_before_the_common_one(tmp_path):
    path, options = tmp_path / "m.tflite", {"score_thresholds": {"grün": 0.5}}
    export.litert(support.pipeline(layers.Letterbox(160)), path, model=support.finder(), **options)
    [found] = evaluation.predict(path, painted(80, 160), score_threshold=0.95)
    assert found["detection_classes"].tolist() == [3]
    with pytest.raises(UsageError, match=r'drops "grün" below a score of 0\.5'):
        evaluation.predict(path, painted(80, 160), score_thresholds={"grün": 0.2})


@pytest.fixture
def video(tmp_path):
    """The red box moves right by a tenth of the width in each of five frames."""
    writer = cv2.VideoWriter(
        str(tmp_path / "v.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 12, (160, 80)
    )
    for frame in range(5):
        writer.write(painted(80, 160, [np.add(RED, [0, frame / 10] * 2)])[..., ::-1])
    writer.release()
    return str(tmp_path / "v.avi")


def test_a_video_gives_a_video_and_detections_per_frame(model, video, tmp_path, capsys):
    (tmp_path / "bad.mp4").write_bytes(b"no video")
    words = ["predict", video, str(tmp_path / "bad.mp4"), "--model", model]
    assert main([*words, "--output", str(tmp_path / "out")]) == 1
    assert "bad.mp4 cannot be read" in capsys.readouterr().err
    rows = json.loads((tmp_path / "out" / "detections.json").read_text())
    assert [(x["frame"], x["category_name"]) for x in rows] == [(n, "red") for n in range(5)]
    np.testing.assert_allclose([x["bbox"][0] for x in rows], 16 * np.arange(1, 6), atol=2)
    written = cv2.VideoCapture(str(tmp_path / "out" / "v.avi.mp4"))
    frames = [written.read()[1] for _ in range(6)]
    assert written.get(cv2.CAP_PROP_FPS) == 12 and frames[5] is None
    left = extent(Image.fromarray(frames[4][..., ::-1]), CAT, 90)[0]
    assert left == pytest.approx(80, abs=3)
    assert [each["frame"] for each in evaluation.predict(model, video)] == [*range(5)]


@pytest.mark.parametrize("format", ["coco", "yolo"])
def test_labels_are_a_dataset_that_convert_reads(format, model, photos, video, tmp_path, capsys):
    (tmp_path / "t.json").write_text(json.dumps({"thresholds": {"grün": 0.5}}))
    out = tmp_path / "labelled"
    words = ["predict", str(photos), video, "--model", model, "--labels", format]
    words += [
        "--output",
        str(out),
        "--score_threshold=0.8",
        f"--score_thresholds={tmp_path}/t.json",
    ]
    assert main(words) == 0
    written = datasets.convert(out, tmp_path / "records", strict=True)
    first, turned, *frames = records(written)
    assert (first.classes, turned.classes, len(frames)) == (["red", "grün"], ["red"], 5)
    np.testing.assert_allclose(first.boxes, np.array([RED, GREEN])[:, [1, 0, 3, 2]], atol=0.02)
    np.testing.assert_allclose(turned.boxes, first.boxes[:1], atol=0.02)
    main_file = out / ("annotations.json" if format == "coco" else "data.yaml")
    stated = yaml.safe_load(main_file.read_text("utf-8"))
    assert "model-labelled" in stated.get("info", stated)["description"]
    before = {path: path.read_bytes() for path in out.rglob("*.*")}
    assert main(words) == 2 and "never replaced" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in out.rglob("*.*")} == before


def test_a_box_is_labelled_with_its_best_class_alone(model, tmp_path, capsys):
    pixels = painted(80, 160, [RED, RED])  # Yellow, which is found as red and as green.
    (tmp_path / "photos").mkdir()
    Image.fromarray(pixels).save(tmp_path / "photos" / "yellow.png")
    Image.fromarray(0 * pixels).save(tmp_path / "photos" / "black.png")
    assert len(evaluation.predict(model, pixels)[0]["detection_boxes"]) == 2
    words = ["predict", f"{tmp_path}/photos", "--model", model, "--labels", "coco"]
    assert main([*words, "--output", f"{tmp_path}/out"]) == 0
    assert "less likely classes for the same box (1)" in capsys.readouterr().out
    written = datasets.convert(tmp_path / "out", tmp_path / "records", strict=True)
    assert [each.classes for each in records(written)] == [[], ["red"]]
