"""To YOLO and back, and the validation split."""

import numpy as np
import pytest
import yaml

from detection_ops import datasets
from detection_ops.datasets import masks
from detection_ops.datasets.annotations import Notes
from detection_ops.datasets.reading import splits
from detection_ops.errors import UsageError
from tests.datasets.support import SIZE, coco, make, names, noted, picture, records, turned, voc

SCATTER = np.zeros(SIZE[::-1], bool)
SCATTER[60:, :50] = np.random.default_rng(0).random((40, 50)) < np.linspace(0, 1, 50)
POSE = [{"id": 1, "name": "cat", "keypoints": ["left_eye", "nose", "right_eye"]}]
SOURCES = {
    "detect": coco({}, {"bbox": [0, 0, 200, 100]}),
    "polygon": coco({"segmentation": [[20, 10, 120, 10.5, 70.25, 60]]}),
    "holes": coco({"bbox": [], "segmentation": masks.to_rle(SCATTER)}),
    "pose": coco({"keypoints": [30, 20, 2, 0, 0, 0, 90, 20, 1]}, categories=POSE),
    "obb": coco({"attributes": {"rotation": 30}}),
}


@pytest.mark.parametrize("through_records", [False, True])
@pytest.mark.parametrize("kind", SOURCES)
def test_the_same_objects_come_back(tmp_path, kind, through_records):
    folder = make(tmp_path / "in", {"a.json": SOURCES[kind], "a.jpg": None})
    [before] = records(datasets.convert(folder, tmp_path / "records"))
    datasets.to_yolo(tmp_path / "records" if through_records else folder, tmp_path / "yolo")
    back = datasets.convert(tmp_path / "yolo", tmp_path / "back")
    [after] = records(back)
    assert (back.images, after.classes, after["encoded"]) == (
        {"train": 1},
        before.classes,
        before["encoded"],
    )
    np.testing.assert_allclose(after.boxes, before.boxes, atol=0.011 if kind == "polygon" else 1e-6)
    for key in ("keypoint/x", "keypoint/visibility", "oriented_box/x", "oriented_box/y"):
        np.testing.assert_allclose(after[key], before[key], atol=1e-6)
    assert kind == "obb" or np.array_equal(after.masks(), before.masks())


def test_the_files_are_those_that_ultralytics_describes(tmp_path):
    document = coco({"keypoints": [30, 20, 2, 0, 0, 0, 90, 20, 1]}, {"iscrowd": 1}, categories=POSE)
    written = datasets.to_yolo(
        make(tmp_path / "in", {"a.json": document, "a.jpg": None}), tmp_path / "out"
    )
    row = "0 0.35 0.35 0.5 0.5 0.15 0.2 2 0 0 0 0.45 0.2 1\n"
    assert (tmp_path / "out/labels/train/a.txt").read_text() == row
    config = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    assert (config["names"], config["kpt_shape"], config["flip_idx"]) == (
        {0: "cat"},
        [3, 3],
        [2, 1, 0],
    )
    assert (config.get("val"), noted(written, "crowds"), noted(written, "lacks")) == (None, 1, 1)


def test_names_stay_text_and_images_lose_their_rotation(tmp_path):
    tree = {"1/a.xml": voc("no: [x"), "1/a.jpg": turned(3), "2/a.xml": voc("null"), "2/a.png": None}
    datasets.to_yolo(make(tmp_path / "in", tree), tmp_path / "out")
    found = records(datasets.convert(tmp_path / "out", tmp_path / "back"))
    assert sorted(record.classes for record in found) == [["no: [x"], ["null"]]
    assert found[0].pixels()[80, 170].min() > 200


def test_overwriting_removes_only_what_was_written(tmp_path):
    first, second = (make(tmp_path / x, {f"{x}.xml": voc(), f"{x}.jpg": None}) for x in "ab")
    datasets.to_yolo(first, tmp_path / "out")
    make(tmp_path, {"out/images/train/mine.jpg": None, "other/data.yaml": "mine"})
    datasets.to_yolo(second, tmp_path / "out", overwrite=True)
    assert sorted(x.name for x in (tmp_path / "out/images/train").iterdir()) == [
        "b.jpg",
        "mine.jpg",
    ]
    with pytest.raises(UsageError, match="did not write"):
        datasets.to_yolo(first, tmp_path / "other", overwrite=True)


def photos(count):
    """Each is there twice, and the first two hold a rare class."""
    tree = {}
    for number in range(2 * count):
        tree[f"{number}.jpg"] = picture(comment=b"%d" % (number // 2))
        tree[f"{number}.xml"] = voc("rare" if number < 4 else "cat", f"{number}.jpg")
    return tree


def test_a_validation_split_is_seeded_and_stable(convert):
    def held(count, **options):
        found = names(convert(photos(count), val_fraction=0.25, **options))["val"]
        return {int(name[:-4]) for name in found}

    first = held(60)
    assert 16 <= len(first) <= 48
    assert first == {number ^ 1 for number in first} == {n for n in held(80) if n < 120}
    assert len(first & {0, 2}) == 1
    assert first != held(60, seed=1)
    with pytest.raises(UsageError, match="--split train"):
        convert({"val/a.xml": voc(), "val/a.jpg": None}, val_fraction=0.2)


def test_a_class_of_one_image_is_trained_on():
    images = [(b"1", ["one", "a"]), (b"2", ["a"]), (b"3", ["a"])]
    for seed in range(20):
        rare, *others = splits.choose_val(images, 0.5, seed, Notes())
        assert not rare and any(others)


def test_what_a_task_cannot_hold_is_counted(tmp_path):
    both = coco({"attributes": {"rotation": 90}}, {"segmentation": [[20, 10, 120, 10, 70, 60]]})
    datasets.convert(make(tmp_path / "in", {"a.json": both, "a.jpg": None}), tmp_path / "records")
    for source in ("in", "records"):
        for task, lost in (("obb", "masks, which"), ("segment", "oriented boxes, which")):
            written = datasets.to_yolo(
                tmp_path / source, tmp_path / "out", task=task, overwrite=True
            )
            assert noted(written, lost) == 1
