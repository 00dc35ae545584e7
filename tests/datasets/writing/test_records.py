import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import datasets, files, staging
from detection_ops.datasets.writing import output
from detection_ops.decoding import LabelMap, SampleReader
from detection_ops.errors import DataError, MissingFileError, UsageError
from detection_ops.records import framing
from tests.datasets.support import BOX, coco, make, names, noted, picture, records, voc

ONE = {"a.xml": voc(), "a.jpg": None}
SHARD = "train-00000-of-00001.tfrecord"


def contents(folder):
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in folder.rglob("*")}


def test_a_record_follows_the_schema(convert):
    (record,) = records(convert({"a.json": coco(), "a.jpg": picture()}))
    assert record["key/sha256"] == [hashlib.sha256(picture()).hexdigest().encode()]
    assert (record["source_id"], record["filename"]) == ([b"7"], [b"a.jpg"])
    assert (record["class/text"], record["class/label"]) == ([b"cat"], [1])


def test_boxes_are_fixed_or_left_out_and_counted(convert):
    fixable = [[120, 60, -100, -50], [-5, 10, 300, 50]]
    bad = [[20, 10, 0, 50], [300, 10, 5, 5], [float("nan"), 1, 1, 1]]
    tree = {"a.json": coco(*({"bbox": box} for box in bad + fixable)), "a.jpg": None}
    written = convert(tree)
    np.testing.assert_allclose(records(written)[0].boxes, [BOX, [0, 0.1, 1, 0.6]])
    assert str(written).endswith("Wrote 1 image, 2 objects; fixed 2, left out 3.")
    assert str(written).startswith("Fixed: ") and written.notes[0].action == "Mended"
    with pytest.raises(DataError, match=r"(?s)Nothing was written.*boxes without area"):
        convert(tree, strict=True)


@pytest.mark.parametrize("degrees", [0, 30, 90, 200.5])
def test_a_rotated_box_keeps_its_corners_and_gets_the_box_around_it(convert, degrees):
    corners = (
        100 + 50j + np.array([-40 - 10j, 40 - 10j, 40 + 10j, -40 + 10j]) * 1j ** (degrees / 90)
    )
    around = [f(part) for f in (min, max) for part in (corners.real / 200, corners.imag / 100)]
    attribute = f"<attribute><name>rotation</name><value>{degrees}</value></attribute>"
    xml = voc(corners=(60, 40, 140, 60))
    xml = xml.replace("</object>", f"<attributes>{attribute}</attributes></object>")
    document = coco({"bbox": [60, 40, 80, 20], "attributes": {"rotation": degrees}})
    for tree in ({"a.xml": xml}, {"a.json": document}):
        written = convert(tree | {"a.jpg": None})
        np.testing.assert_allclose(records(written)[0].boxes, [around], atol=1e-6)
        stored = tf.train.Example.FromString(
            next(framing.read(files.match(written.files["train"])[0]))[1]
        )
        x, y = (
            stored.features.feature[f"image/object/oriented_box/{a}"].float_list.value for a in "xy"
        )
        expected = [corners.real / 200, corners.imag / 100] if degrees else [[], []]
        np.testing.assert_allclose([x, y], expected, atol=1e-6)


def test_fractions_where_pixels_belong_are_refused(convert):
    with pytest.raises(DataError, match="takes pixels, so multiply"):
        convert(ONE | {"a.xml": voc(corners=BOX)})


def test_ids_follow_the_names_in_every_split_unless_a_label_map_fixes_them(convert):
    tree = {"train/a.xml": voc("c10"), "valid/a.xml": voc("c9")}
    tree |= {"train/a.jpg": None, "valid/a.jpg": None}
    for label_map, ids in ((None, [2, 1]), (LabelMap.from_names({5: "c10", 8: "c9"}), [5, 8])):
        written = convert(tree, label_map=label_map)
        assert [records(written, split)[0]["class/label"][0] for split in ("train", "val")] == ids
    with pytest.raises(DataError, match=r'valid/a\.xml: .* no class "c9". Did you mean "C9"'):
        convert(tree, label_map=LabelMap.from_names({5: "c10", 8: "C9"}))


def test_a_label_map_may_know_a_class_by_its_display_name(convert):
    label_map = LabelMap.from_text('item { id: 17 name: "/m/01yrx" display_name: "cat" }')
    assert records(convert(ONE, label_map=label_map))[0]["class/label"] == [17]


def test_a_split_whose_annotations_are_lost_is_reported(convert):
    tree = {"train/a.json": coco(), "train/a.jpg": None, "val/a.json": "", "val/a.jpg": None}
    written = convert(tree)
    assert [note.examples for note in written.notes] == [["val/a.json"], ["val"]]


def test_options_override_what_is_found(convert, tmp_path):
    tree = {"a.json": coco(), "a.xml": voc("dog")}
    photos = make(tmp_path / "photos", {"a.jpg": None})
    written = convert(tree, format="voc", images=photos, split="night")
    assert records(written, "night")[0].classes == ["dog"]
    assert noted(convert(tree, images=photos), "another format") == 1
    with pytest.raises(UsageError, match="cannot name a split"):
        convert(ONE, split="../up")


def test_two_images_that_fit_equally_are_not_guessed_between(convert):
    with pytest.raises(DataError, match=r"may be x/a\.jpg or y/a\.jpg"):
        convert({"a.json": coco(), "x/a.jpg": None, "y/a.jpg": None})


def test_hidden_files_and_links_that_loop_are_passed_over(tmp_path):
    source = make(tmp_path / "source", ONE | {"._a.xml": b"\0\5", "__MACOSX/b.xml": b"\0"})
    (source / "up").symlink_to(tmp_path)
    assert datasets.convert(source, tmp_path / "out").objects == {"train": 1}


def test_overwriting_must_be_asked_for_and_spares_everything_else(tmp_path):
    others = {"notes/todo.txt": "buy milk", "mine-00000-of-00001.tfrecord": b"mine"}
    before = contents(make(tmp_path, ONE | others))
    datasets.convert(tmp_path, tmp_path, split="val")
    first = contents(tmp_path)
    with pytest.raises(UsageError, match=r"already holds .*--overwrite"):
        datasets.convert(tmp_path, tmp_path)
    assert contents(tmp_path) == first
    datasets.convert(tmp_path, tmp_path, overwrite=True)
    after = contents(tmp_path)
    assert after.keys() - before.keys() == {SHARD, "label_map.pbtxt"}
    assert after.items() >= before.items()


def test_a_failure_leaves_the_output_as_it_was(tmp_path, monkeypatch):
    good, bad = make(tmp_path / "good", ONE), make(tmp_path / "bad", ONE | {"a.jpg": b"text"})
    datasets.convert(good, tmp_path / "out", split="val")
    before = contents(tmp_path)
    for name in ("out", "new"):
        with pytest.raises(DataError, match="no image could be read"):
            datasets.convert(bad, tmp_path / name, overwrite=True)
    rename = os.rename

    def fail_on_the_shard(source, destination):
        if destination == str(tmp_path / "out" / SHARD):
            raise OSError("disk full")
        rename(source, destination)

    monkeypatch.setattr(os, "rename", fail_on_the_shard)
    with pytest.raises(OSError, match="disk full"):
        datasets.convert(good, tmp_path / "out", overwrite=True)
    assert contents(tmp_path) == before


def test_the_output_may_be_a_url(tmp_path):
    source, url = make(tmp_path / "source", ONE), f"file://{tmp_path}/out"
    datasets.convert(source, url, split="val")
    staging.write_bytes(f"{url}/notes", b"mine")
    with pytest.raises(UsageError, match="already holds"):
        datasets.convert(source, url)
    assert names(datasets.convert(source, url, overwrite=True)) == {"train": ["a.jpg"]}
    assert contents(tmp_path / "out").keys() == {SHARD, "label_map.pbtxt", "notes"}
    assert datasets.to_coco(url, f"{url}-coco").objects == {"train": 1}


def test_large_splits_are_sharded_in_order(convert, monkeypatch):
    monkeypatch.setattr(output, "_SHARD_BYTES", 1)
    written = convert(ONE | {"b.xml": voc(), "b.jpg": None})
    shards = [Path(path).name for path in written.files["train"]]
    assert shards == ["train-00000-of-00002.tfrecord", "train-00001-of-00002.tfrecord"]
    assert names(written) == {"train": ["a.jpg", "b.jpg"]}


def test_workers_need_no_main_guard_or_tensorflow_and_write_the_same_bytes(tmp_path):
    tree = {f"source/{i}.xml": voc(f"c{i % 3}", corners=(-1, i, 50, 60)) for i in range(20)}
    script = (
        "import sys\nfrom detection_ops import datasets\nprint('started')\n"
        "print(datasets.convert('source', 'two', workers=2).notes[0].count)\n"
        "print('tensorflow' in sys.modules)"
    )
    make(tmp_path, tree | {f"source/{i}.jpg": None for i in range(20)} | {"script.py": script})
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert done.stdout.split() == ["started", "20", "False"], done.stderr
    datasets.convert(tmp_path / "source", tmp_path / "one", workers=1)
    assert contents(tmp_path / "one") == contents(tmp_path / "two")


@pytest.mark.parametrize(
    ("name", "images", "objects"),
    [
        ("voc/labelimg_domino", {"train": 4}, 4),
        ("voc/labelimg_nuts", {"train": 3}, 27),
        ("voc/roboflow_chess", {"train": 4}, 32),
        ("yolo/label_studio_defects", {"train": 4}, 3),
        ("yolo/roboflow_sharks", {"train": 3, "val": 2, "test": 1}, 31),
        ("yolo/ultralytics_cones", {"train": 3, "val": 2}, 13),
        ("csv/bccd", {"test": 4}, 63),
        ("csv/raccoon", {"train": 5}, 6),
        ("csv/roboflow_weeds", {"train": 3}, 18),
        ("cocolike/roboflow_sharks", {"val": 2, "test": 1}, 16),
        ("cocolike/sahi_terrain", {"train": 2}, 12),
        ("train/bccd", {"train": 205, "val": 87, "test": 72}, 4886),
    ],
)
def test_real_exports_convert_with_no_option(shared_data, tmp_path, name, images, objects):
    written = datasets.convert(shared_data / name, tmp_path)
    found = {split: records(written, split) for split in written.files}
    everything = [record for split in found.values() for record in split]
    assert {split: len(rows) for split, rows in found.items()} == images
    assert len({record.name for record in everything}) == len(everything)
    assert sum(len(record.boxes) for record in everything) == objects


def test_two_formats_of_one_real_dataset_agree(shared_data, tmp_path):
    def boxes(name):
        (record,) = records(datasets.convert(shared_data / name, tmp_path / name), "test")
        return record.classes, record.boxes

    ours, theirs = boxes("yolo/roboflow_sharks"), boxes("cocolike/roboflow_sharks")
    assert ours[0] == theirs[0]
    np.testing.assert_allclose(ours[1], theirs[1], atol=0.006)


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("voc/cvat", "2007_000027.jpg"),
        ("yolo/cvat", "2007_000027"),
        ("cocolike/cvat", "2007_000027.jpg"),
        ("cocolike/coco_annotator", "image2.jpg"),
        ("csv/vott_cats", "2Q__.jpg"),
    ],
)
def test_real_exports_without_images_say_which_and_where(shared_data, tmp_path, name, image):
    with pytest.raises(MissingFileError, match=f"(?s){image}.*sought anywhere under .*{name}"):
        datasets.convert(shared_data / name, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_the_strict_reader_accepts_real_photos_of_every_kind(shared_data, tmp_path):
    photos = sorted(path for path in (shared_data / "images").rglob("*") if path.is_file())
    objects = {"segmentation": [[1, 1, 9, 1, 9, 9]], "keypoints": [2, 2, 2, 0, 0, 0]}
    tree = {f"{i}.json": coco(objects, {}, name=path.name) for i, path in enumerate(photos)}
    source = make(tmp_path / "source", tree)
    written = datasets.convert(
        source, tmp_path / "out", images=shared_data / "images", bit_depth=16, boxes_on="upright"
    )
    reader = SampleReader(written.label_map, masks=True, num_keypoints=2, keypoint_names=True)
    stored = list(tf.data.TFRecordDataset(written.files["train"]).as_numpy_iterator())
    assert reader.findings_of_all(stored, decode=True) == [[]] * len(photos)
