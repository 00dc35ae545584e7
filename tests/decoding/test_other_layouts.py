"""Records as TFDS and Model Garden write them, and records that nobody here knows."""

import json

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import audit, data, datasets
from detection_ops.errors import DataError
from tests.audit.support import CAT, extent, noise, write
from tests.data.support import DECODE, error_of
from tests.decoding.records import BOXES, MASKS, encode, feature


def example(stored):
    features = tf.train.Features(feature={key: feature(each) for key, each in stored.items()})
    return tf.train.Example(features=features).SerializeToString()


def tfds(prefix="objects", boxes=BOXES):
    objects = {"bbox": boxes, "label": [0, 79], "area": [12, 13], "is_crowd": [0, 1], "id": [5, 6]}
    image = {"image": encode(noise(60, 80)), "image/filename": "a.png", "image/id": 42}
    rows = {f"{prefix}/{key}": each[: len(boxes)] for key, each in objects.items()}
    return example(image | rows)


def open_images(boxes=BOXES):
    """Its `objects/` are labels of the whole image."""
    stored = {"image": encode(noise(60, 80)), "image/filename": "a.png", "objects/label": [7, 8, 9]}
    rows = {"bbox": boxes, "label": [0, 79], "is_group_of": [-1, 1]}
    return example(stored | {f"bobjects/{key}": x[: len(boxes)] for key, x in rows.items()})


def test_open_images_boxes_decode_without_the_labels_of_the_image():
    sample = DECODE(open_images())
    np.testing.assert_array_equal(sample["groundtruth_boxes"], BOXES)
    assert sample["groundtruth_classes"].numpy().tolist() == [1, 80]
    assert sample["groundtruth_group_of"].numpy().tolist() == [False, True]
    assert DECODE(open_images(BOXES[:0]))["groundtruth_classes"].shape == [0]


def garden(objects=True):
    stored = {"encoded": encode(noise()), "height": 6, "width": 8, "source_id": "42"}
    stored |= {"segmentation/class/encoded": encode(MASKS[0]), "caption": ["two", "pets"]}
    rows = {f"bbox/{k}": BOXES[:, i] for i, k in enumerate(("ymin", "xmin", "ymax", "xmax"))}
    rows |= {"class/label": [1, 80], "area": [12.0, 13.0], "is_crowd": [0, 1]}
    rows |= {"mask": [encode(each) for each in MASKS], "attribute/pose": [3, 4]}
    stored |= {f"object/{key}": each for key, each in rows.items() if objects}
    return example({f"image/{key}": each for key, each in stored.items()})


@pytest.mark.parametrize("stored", [tfds(), tfds("panoptic_objects"), garden()], ids=len)
def test_they_decode(stored):
    sample = DECODE(stored)
    np.testing.assert_array_equal(sample["groundtruth_boxes"], BOXES)
    assert sample["groundtruth_classes"].numpy().tolist() == [1, 80]
    assert sample["groundtruth_area"].numpy().tolist() == [12, 13]
    assert sample["groundtruth_is_crowd"].numpy().tolist() == [False, True]
    assert sample["source_id"] == "42"


@pytest.mark.slow
def test_they_load_and_pass_check_with_and_without_objects(tmp_path):
    path = write(tmp_path / "a", [tfds(), tfds(boxes=BOXES[:0]), garden(), garden(False)])
    [batch] = data.load(path, DECODE, batch_size=4)
    assert batch["groundtruth_classes"].numpy().tolist() == [[1, 80], [-1, -1]] * 2
    report = audit.check(path, masks=False)
    assert [each for each in report.findings if each.severity == "error"] == []
    assert report.statistics.objects == {"id 1": 2, "id 80": 2}


@pytest.mark.parametrize("layout", [tfds, open_images])
def test_tfds_records_are_drawn_and_written_as_coco(tmp_path, layout):
    path = write(tmp_path / "a", [layout()])
    assert extent(audit.preview(path), CAT)
    datasets.to_coco(path, tmp_path / "coco")
    [document] = (json.loads(each.read_text()) for each in (tmp_path / "coco").glob("*.json"))
    found = [(each["category_id"], each["bbox"]) for each in document["annotations"]]
    assert found == [(1, [20, 0, 40, 30]), (80, [0, 30, 40, 30])]


@pytest.mark.slow
def test_a_bad_tfds_box_is_named(tmp_path):
    path = write(tmp_path / "a", [tfds(boxes=BOXES[:, [0, 3, 2, 1]])])
    assert "object 0 has xmin 0.75 > xmax 0.25" in error_of(data.load(path, DECODE, batch_size=1))


@pytest.mark.slow
def test_unknown_keys_are_listed(tmp_path):
    path = write(tmp_path / "a", [example({"jpeg": encode(noise()), "rects": BOXES})])
    with pytest.raises(DataError) as caught:
        datasets.to_coco(path, tmp_path / "coco")
    checked = audit.check(path).findings[0].message
    for said in (error_of(data.load(path, DECODE, batch_size=1)), checked, str(caught.value)):
        assert "jpeg" in said and "rects" in said and "image/encoded" in said
