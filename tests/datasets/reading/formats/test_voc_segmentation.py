import io

import numpy as np
import pytest
from PIL import Image

from detection_ops.decoding import LabelMap
from detection_ops.errors import DataError
from tests.datasets.support import BOX, extent, names, records, voc

LABELS = "# label:color_rgb:parts:actions\nbackground:0,0,0::\nrust:250,50,83::\ncrack:{}::\n"


def png(mode, value, other=None):
    """`value` on the pixels of BOX, and `other` on the first ten columns."""
    image = Image.new(mode, (200, 100))
    image.paste(value, (20, 10, 120, 60))
    if other:
        image.paste(other, (0, 0, 10, 100))
    image.save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


def class_in_box(record):
    ids = np.asarray(Image.open(io.BytesIO(record["segmentation/class/encoded"][0])))
    assert ids[-1, -1] == 0
    return ids[30, 50]


@pytest.mark.parametrize(
    ("color", "mask", "wanted"),
    [
        ("255,255,255", png("L", 255), 2),
        ("255,255,255", png("1", 1), 2),
        ("255,255,255", png("RGB", (255, 255, 255)), 2),
        ("255,255,255", png("L", 2), 2),
        ("1,1,1", png("L", 1), 2),
        ("9,0,0", png("L", 255), 255),
        ("9,0,0", png("RGB", (2, 2, 2)), 2),
        ("9, 0, 0", png("RGB", (9, 0, 0)), 2),
        ("9,0,0", png("RGB", (9, 0, 0), (1, 2, 3)), 2),
    ],
    ids=range(9),
)
@pytest.mark.parametrize("xml", [{}, {"Annotations/a.xml": voc("rust")}], ids=["alone", "with xml"])
def test_the_label_map_decides_what_a_value_means(convert, color, mask, wanted, xml):
    tree = {"labelmap.txt": LABELS.format(color), "SegmentationClass/a.png": mask}
    [record] = records(convert(tree | xml | {"JPEGImages/a.png": None}))
    assert class_in_box(record) == wanted


def test_masks_whose_classes_nothing_names_are_refused(convert):
    with pytest.raises(DataError, match=r"a\.png: nothing names the classes.*--label_map"):
        convert({"SegmentationClass/a.png": None, "JPEGImages/a.jpg": None})


def test_without_a_class_list_the_values_are_the_ids_of_a_given_label_map(convert):
    tree = {"SegmentationClass/a.png": png("L", 7), "JPEGImages/a.jpg": None}
    [record] = records(convert(tree, label_map=LabelMap.from_names({7: "crack"})))
    assert class_in_box(record) == 7


@pytest.mark.parametrize("with_xml", [False, True])
def test_masks_in_subfolders_go_to_their_own_images(convert, with_xml):
    tree = {"labelmap.txt": LABELS.format("9,0,0")}
    for day, value in (("day1", 1), ("day2", 2)):
        tree |= {f"SegmentationClass/{day}/a.png": png("L", value), f"JPEGImages/{day}/a.png": None}
        tree |= {f"Annotations/{day}/a.xml": voc("rust", f"{day}/a.png")} if with_xml else {}
    tree |= {
        "ImageSets/Segmentation/train.txt": "day2/a",
        "ImageSets/Segmentation/val.txt": "day1/a",
    }
    written = convert(tree)
    assert names(written) == {"train": ["day2/a.png"], "val": ["day1/a.png"]}
    assert [class_in_box(records(written, split)[0]) for split in ("train", "val")] == [2, 1]


def test_cvats_instance_masks_become_objects(convert):
    tree = {"labelmap.txt": LABELS.format("9,0,0"), "JPEGImages/a.jpg": None}
    tree["SegmentationClass/a.png"] = png("RGB", (9, 0, 0), (250, 50, 83))
    tree["SegmentationObject/a.png"] = png("RGB", (128, 0, 0), (0, 128, 0))
    [record] = records(convert(tree, format="voc"))
    assert record.classes == ["crack", "rust"]
    np.testing.assert_allclose(record.boxes, [BOX, [0, 0, 0.05, 1]])
    np.testing.assert_allclose([*map(extent, record.masks())], record.boxes)
