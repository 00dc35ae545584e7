import json

import pytest

from detection_ops.errors import DataError, UsageError
from tests.datasets.support import coco, noted, records, voc

ROW = "0 .5 .5 .2 .2"


def datasets_of(name, encoding):
    document = coco(categories=[{"id": 1, "name": name}])
    texts = [
        {"a.json": json.dumps(document, ensure_ascii=False)},
        {"a.xml": voc(name)},
        {"a.csv": f"filename,class,xmin,ymin,xmax,ymax\na.jpg,{name},1,1,9,9"},
        {"a.txt": ROW, "classes.txt": name},
        {"a.txt": ROW, "data.yaml": f"names: [{name}]"},
    ]
    return [{k: v.encode(encoding) for k, v in tree.items()} | {"a.jpg": None} for tree in texts]


@pytest.mark.parametrize(("name", "encoding"), [("汽车", "gbk"), ("кошка", "cp1251")])
def test_every_reader_reports_other_encodings_and_takes_the_right_one(convert, name, encoding):
    for tree in datasets_of(name, encoding):
        assert noted(convert(tree), "not UTF-8") == 1
        written = convert(tree, encoding=encoding)
        assert (records(written)[0].classes, written.notes) == ([name], [])


@pytest.mark.parametrize("saved", [None, "utf-16"])
@pytest.mark.parametrize(("name", "declared"), [("汽车", "GBK"), ("кот", "windows-1251")])
def test_xml_in_its_declared_encoding_or_saved_again_as_utf16(convert, name, declared, saved):
    content = f'<?xml version="1.0" encoding="{declared}"?>{voc(name)}'.encode(saved or declared)
    assert records(convert({"a.xml": content, "a.jpg": None}))[0].classes == [name]


def test_the_encoding_covers_the_label_map(convert, tmp_path):
    (tmp_path / "map").write_bytes('item { id: 5 name: "汽车" }'.encode("gbk"))
    tree = {"a.xml": voc("汽车").encode("gbk"), "a.jpg": None}
    assert records(convert(tree, encoding="gbk", label_map=tmp_path / "map"))[0]["class/label"] == [
        5
    ]


def test_a_wrong_encoding_is_named(convert):
    with pytest.raises(UsageError, match='"nonsense" is not an encoding'):
        convert({"a.xml": voc(), "a.jpg": None}, encoding="nonsense")
    with pytest.raises(DataError, match=r"a\.xml is not a text file.*--encoding"):
        convert({"a.xml": voc("あ、").encode("shift_jis"), "a.jpg": None})


@pytest.mark.parametrize(
    "tree",
    [
        {"a.json": coco(categories=[{"id": 1, "name": "crane"}, {"id": 2, "name": "crane"}])},
        {"a.txt": ROW, "data.yaml": "names: [crane, crane]"},
        {"a.xml": voc("crane"), "classes.txt": "crane\ncrane"},
    ],
    ids=["coco", "yolo", "voc"],
)
def test_one_name_with_two_ids_is_reported(convert, tree):
    assert noted(convert(tree | {"a.jpg": None}), "two ids") == 1
