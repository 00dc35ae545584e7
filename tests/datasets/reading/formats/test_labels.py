"""Oriented boxes and semantic masks from the real files of three formats."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from detection_ops import datasets
from detection_ops.datasets import images
from tests.datasets.support import voc

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def stored(source):
    """Each record's features as lists, by its file name."""
    found = {}
    for index in range(len(source)):
        features = tf.train.Example.FromString(source[index]).features.feature
        own = {k[6:]: [*getattr(x, x.WhichOneof("kind")).value] for k, x in features.items()}
        found[own["filename"][0].decode()] = own
    return found


def pixels(file):
    return np.asarray(images.open_image(file))


def test_yolo_obb_rows_keep_their_corners_and_stay_polygons(shared_data, tmp_path):
    folder = shutil.copytree(
        shared_data / "formats/yolo_obb", tmp_path / "obb", copy_function=shutil.copyfile
    )
    for each in (folder, folder / "test"):
        each.chmod(0o755)
    (folder / "test/images").mkdir()
    labels = sorted((folder / "test/labels").iterdir())
    for path in labels:
        Image.new("L", (300, 200)).save(folder / "test/images" / f"{path.stem}.jpg")
    for path, found in zip(labels, stored(datasets.read(folder, None)).values(), strict=True):
        rows = np.loadtxt(path, ndmin=2)
        np.testing.assert_allclose(found["object/oriented_box/x"], rows[:, 1::2].ravel(), atol=1e-6)
        np.testing.assert_allclose(found["object/oriented_box/y"], rows[:, 2::2].ravel(), atol=1e-6)
        assert len(found["object/mask"]) == len(rows)


def test_coco_panoptic_gives_things_and_all_classes(shared_data, tmp_path):
    folder = shared_data / "formats/coco_panoptic"
    document = json.loads((folder / "panoptic_examples.json").read_text())
    for image in document["images"]:
        Image.new("L", (image["width"], image["height"])).save(tmp_path / image["file_name"])
    found = stored(datasets.read(folder, None, images=tmp_path))
    things = {each["id"] for each in document["categories"] if each["isthing"]}
    for item in document["annotations"]:
        own, segments = found[item["file_name"].replace("png", "jpg")], item["segments_info"]
        labels = pixels(own["segmentation/class/encoded"][0])
        for number in {each["category_id"] for each in segments}:
            assert (labels == number).sum() == sum(
                x["area"] for x in segments if x["category_id"] == number
            )
        assert (labels != 255).sum() == sum(each["area"] for each in segments)
        areas = [each["area"] for each in segments if each["category_id"] in things]
        assert [pixels(mask).sum() for mask in own["object/mask"]] == areas


def test_cvats_voc_masks_go_by_their_colors(shared_data):
    folder = shared_data / "formats/voc_segmentation"
    source = datasets.read(folder, None)
    found = {
        key: pixels(own["segmentation/class/encoded"][0]) for key, own in stored(source).items()
    }
    colors = np.asarray(Image.open(folder / "SegmentationClass/shapes.png").convert("RGB"))
    expected = (colors == (0, 0, 128)).all(2) * source.label_map.ids["ellipse"]
    assert expected.any() and (found["birds.jpg"] == 255).all()
    np.testing.assert_array_equal(found["shapes.jpg"], expected)


def test_a_palette_index_becomes_the_label_maps_id_also_when_scaled(tmp_path):
    for name in ("JPEGImages", "Annotations", "SegmentationClass"):
        (tmp_path / name).mkdir()
    Image.new("L", (8, 2)).save(tmp_path / "JPEGImages/a.jpg")
    (tmp_path / "Annotations/a.xml").write_text(voc("person", corners=(2, 0, 4, 2), size=(8, 2)))
    mask = Image.fromarray(np.uint8([[0, 15, 255, 99]]).repeat(2, 0).repeat(2, 1))
    mask.putpalette(bytes(range(256)) * 3)
    mask.save(tmp_path / "SegmentationClass/a.png")
    source = datasets.read(tmp_path, None, max_side=4)
    labels = pixels(stored(source)["a.jpg"]["segmentation/class/encoded"][0])
    assert labels.tolist() == [[0, source.label_map.ids["person"], 255, 255]]
    assert any("names no class" in note.reason for note in source.notes)
