"""`datasets.read`, against what `convert` writes and against the boxes as they were given."""

import concurrent.futures
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import data, datasets, layers
from detection_ops.datasets.writing import output
from detection_ops.errors import DataError, UsageError
from tests.data.support import DECODE, assert_same
from tests.datasets import support
from tests.datasets.support import Record, make, voc

SPLIT = {
    **{f"train/{name}.jpg": None for name in "abc"},
    **{f"train/{name}.xml": voc("cat", f"{name}.jpg") for name in "abc"},
    "val/d.jpg": None,
    "val/d.xml": voc("dog", "d.jpg"),
}


def stored(written, split):
    return list(tf.data.TFRecordDataset(written.files[split]).as_numpy_iterator())


def test_a_split_has_its_images_and_the_classes_of_all(tmp_path):
    folder = make(tmp_path, SPLIT)
    before = sorted(folder.rglob("*"))
    train, val = datasets.read(folder), datasets.read(folder, "validation")
    assert sorted(Record(each).name for each in train) == ["a.jpg", "b.jpg", "c.jpg"]
    assert train.label_map.names == val.label_map.names == {1: "cat", 2: "dog"}
    np.testing.assert_allclose(Record(val[-1]).boxes, [support.BOX])
    assert Record(val[0])["class/label"] == [2] and len(datasets.read(folder, None)) == 4
    assert sorted(folder.rglob("*")) == before
    with pytest.raises(UsageError, match=r'no split "test"\. Choose one of: train, val'):
        datasets.read(folder, "test")


def test_an_annotation_file_of_one_split_needs_no_split(tmp_path):
    folder = make(tmp_path, {"instances_val.json": support.coco(), "a.jpg": None})
    assert len(datasets.read(folder / "instances_val.json")) == 1
    with pytest.raises(UsageError, match='no split "train"'):
        datasets.read(folder)


@pytest.mark.parametrize("options", [{}, {"max_side": 40}])
def test_records_equal_the_converted_ones_from_any_thread(tmp_path, options):
    tree = SPLIT | {"train/a.jpg": support.turned(6), "train/b.jpg": support.picture(kind="BMP")}
    folder = make(tmp_path / "in", tree)
    source = datasets.read(folder, **options)
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        found = list(pool.map(source.__getitem__, [0, 1, 2] * 5))
    assert found == stored(datasets.convert(folder, tmp_path / "out", **options), "train") * 5


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_real_photos_with_masks_and_keypoints(shared_data, coco_keypoints):
    [split] = coco_keypoints.files
    source = datasets.read(shared_data / "coco" / "person_keypoints.json")
    assert list(source) == stored(coco_keypoints, split)


@pytest.mark.slow
def test_training_batches_equal_those_of_the_converted_records(shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(output, "_SHARD_BYTES", 100_000)
    datasets.to_coco(shapes.files["train"], tmp_path / "coco", label_map=shapes.label_map)
    written = datasets.convert(tmp_path / "coco", tmp_path / "records")
    assert len(written.files["train"]) > 1
    steps = [DECODE, layers.RandomFlip(), layers.ScaleJitter(32)]
    one, other = (
        list(data.load(given, steps, batch_size=8, training=True, epochs=2, seed=3))
        for given in (datasets.read(tmp_path / "coco"), written.files["train"])
    )
    assert_same(one, other)


def test_what_convert_would_note_is_a_warning_or_with_strict_an_error(tmp_path):
    folder = make(tmp_path, SPLIT | {"train/gone.xml": voc("cat", "gone.jpg")})
    with pytest.warns(UserWarning, match=r"gone\.xml"):
        assert len(datasets.read(folder)) == 3
    with pytest.raises(DataError, match=r"gone\.xml"):
        datasets.read(folder, strict=True)


def test_a_note_that_needs_the_image_comes_once_when_it_is_read(tmp_path):
    folder = make(tmp_path, {"a.jpg": None, "a.xml": voc(corners=(20, 10, 260, 60))})
    source = datasets.read(folder)
    with pytest.warns(UserWarning, match=r"a\.(jpg|xml)") as caught:
        assert Record(source[0]).boxes[0, 2] == Record(source[0]).boxes[0, 2] == 1
    assert len(caught) == 1 and [note.count for note in source.notes] == [1]


def test_an_image_that_goes_missing_is_named(tmp_path):
    source = datasets.read(make(tmp_path, SPLIT), "val")
    (tmp_path / "val" / "d.jpg").unlink()
    with pytest.raises(DataError, match=r"d\.jpg cannot be read: No such file"):
        source[0]


def test_it_needs_no_tensorflow(tmp_path):
    code = "import sys; from detection_ops import datasets; datasets.read(sys.argv[1])[0]; "
    code += "sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, make(tmp_path, SPLIT)], check=True)
