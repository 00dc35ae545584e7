import numpy as np
import pytest

from detection_ops.decoding import LabelMap
from detection_ops.errors import DataError
from tests.datasets.support import BOX, names, noted, records, voc


@pytest.mark.parametrize(
    "content",
    [
        voc("猫").encode("utf-8-sig"),
        voc("猫").encode("utf-16"),
        ('<?xml version="1.0" encoding="GBK"?>' + voc("猫")).encode("gbk"),
        '\n<?xml version="1.0" encoding="UTF-8"?>' + voc("猫"),
        "<!DOCTYPE annotation>" + voc("\n 猫\n"),
        voc("猫", r"C:\photos\A.JPG", ("20,0", "10.0", " 120 ", "6e1")),
        voc("猫", "renamed.png").replace("xmin", "XMin"),
        voc("猫").replace("<annotation>", '<annotation xmlns="urn:x">'),
        voc("猫").replace("</name>", "</name><part><name>paw</name><bndbox/></part>"),
    ],
    ids=range(9),
)
def test_ordinary_ways_of_saving_read_alike(convert, content):
    (record,) = records(convert({"a.xml": content, "a.jpg": None}))
    assert (record.name, record.classes) == ("a.jpg", ["猫"])
    np.testing.assert_allclose(record.boxes, [BOX])


def test_entities_are_never_expanded(convert, tmp_path):
    (tmp_path / "secret").write_text("hidden")
    for value in ('"hidden"', f'SYSTEM "{(tmp_path / "secret").as_uri()}"'):
        for encoding in ("utf-8", "utf-16"):
            text = f"<!DOCTYPE annotation [<!ENTITY e {value}>]>" + voc("&e;")
            with pytest.raises(DataError, match=r"a\.xml declares XML entities"):
                convert({"a.xml": text.encode(encoding), "a.jpg": None})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (voc()[:-5], r"a\.xml: not valid XML .*line 1"),
        (voc(corners=("1,234", 1, 2, 3)), r"object 0: <xmin> .* may be 1234 or 1\.234"),
        (voc(corners=(1, "", 2, 3)), "<ymin> is missing"),
        (voc(""), "has no <name>"),
        ("<dataset><image/></dataset>", "is not Pascal VOC"),
    ],
    ids=range(5),
)
def test_a_malformed_file_is_named_with_the_cause(convert, content, message):
    with pytest.raises(DataError, match=message):
        convert({"a.xml": content, "a.jpg": None})


def test_lists_give_the_splits_and_no_image_is_there_twice(convert):
    tree = {f"Annotations/{n}.xml": voc(filename=f"{n}.jpg") for n in "abcde"}
    tree |= {f"JPEGImages/{n}.jpg": None for n in "abcde"}
    lists = {"train": "a\r\n", "val": "b\n\n", "trainval": "a\nb\nc", "test": "d\ngone\n"}
    tree |= {f"ImageSets/Main/{name}.txt": text for name, text in lists.items()}
    tree |= {"ImageSets/Main/cat_test.txt": "a -1\n", "ImageSets/Segmentation/val.txt": "a\n"}
    tree |= {"SegmentationClass/a.png": None}
    written = convert(tree)
    assert names(written) == {
        "train": ["a.jpg", "c.jpg"],
        "val": ["b.jpg"],
        "test": ["d.jpg"],
        "unlisted": ["e.jpg"],
    }
    assert noted(written, "missing images") == 1
    assert names(convert(tree, "Annotations/b.xml")) == {"val": ["b.jpg"]}


def test_a_file_whose_image_is_missing_does_not_take_another(convert):
    tree = {"one/a.xml": voc(), "one/a.jpg": None, "one/b.xml": voc("dog"), "two/a.xml": voc("fox")}
    written = convert(tree)
    assert [record.classes for record in records(written)] == [["cat"]]
    assert noted(written, "missing images") == 2


def test_an_image_without_a_file_is_background_only_when_asked(convert):
    tree = {"a.xml": voc(), "a.jpg": None, "b.jpg": None, "c.xml": "<annotation/>", "c.jpg": None}
    written = convert(tree)
    assert names(written) == {"train": ["a.jpg", "c.jpg"]}
    assert noted(written, "--keep_unannotated") == 1
    assert convert(tree, keep_unannotated=True).images == {"train": 3}


def test_a_list_of_classes_gives_the_ids(convert):
    listed = "# label:color_rgb:parts:actions\nbackground:0,0,0::\ndog:1,0,0::\ncat:2,0,0::\n"
    written = convert({"a.xml": voc(), "a.jpg": None, "labelmap.txt": listed})
    assert LabelMap.load(written.label_map).ids == {"dog": 1, "cat": 2}


def in_folder(element, filename):
    return voc(filename=filename).replace("<annotation>", f"<annotation>{element}")


@pytest.mark.parametrize("form", ["<folder>{}</folder>", "<path>C:\\me\\{}\\a.jpg</path>"])
def test_the_stated_folder_tells_namesakes_apart(convert, form):
    images = dict.fromkeys(["day1/a.jpg", "day2/b.jpg"])
    both = {f"Annotations/{x}.xml": in_folder(form.format("day2"), f"{x}.jpg") for x in "ab"}
    written = convert(images | both)
    assert names(written) == {"train": ["b.jpg"]} and noted(written, "missing images") == 1
    each = {f"Annotations/{x}-a.xml": in_folder(form.format(x), "a.jpg") for x in ("day1", "day2")}
    written = convert(images | each | {"day2/a.jpg": None})
    assert names(written) == {"train": ["day1/a.jpg", "day2/a.jpg"]}


@pytest.mark.parametrize("image", ["day1/a.jpg", "JPEGImages/a.jpg"])
def test_a_stale_folder_does_not_lose_an_image_that_moved_with_its_file(convert, image):
    label = image.replace("JPEGImages", "Annotations").replace(".jpg", ".xml")
    tree = {image: None, "day2/a.jpg": None, label: in_folder("<folder>day2</folder>", "a.jpg")}
    [record] = records(convert(tree))
    assert image.encode() in record["encoded"][0]
