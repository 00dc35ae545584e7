import json

import pytest

from detection_ops import datasets, evaluation
from detection_ops.decoding import LabelMap
from detection_ops.errors import DataError, UsageError
from tests.datasets.support import coco, make, noted, picture, records, voc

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


CRANES = [{"id": 1, "name": "crane"}, {"id": 2, "name": "crane"}]
TWO_ROWS = f"{ROW}\n1 .3 .3 .2 .2"
OBJECTS = {"bbox": [[120, 10, 70, 50], [110, 60, 80, 30]], "category": [0, 1]}


@pytest.mark.parametrize(
    "tree",
    [
        {"a.json": coco({}, {"category_id": 2}, categories=CRANES[::-1])},
        {"a.txt": TWO_ROWS, "data.yaml": "names: [crane, crane]"},
        {"a.txt": TWO_ROWS, "classes.txt": "crane\ncrane"},
        {
            "metadata.jsonl": {"file_name": "a.jpg", "objects": OBJECTS},
            "classes.txt": "crane\ncrane",
        },
    ],
    ids=["coco", "yolo", "darknet", "hugging_face"],
)
def test_one_name_with_two_ids_is_two_classes(convert, tree):
    options = {"box_format": "xywh"} if "metadata.jsonl" in tree else {}
    written = convert(tree | {"a.jpg": None}, **options)
    [record] = records(written)
    assert (record.classes, record["class/label"]) == (["crane", "crane (2)"], [1, 2])
    assert noted(written, "kept apart") == 1


def test_a_numbered_name_does_not_take_that_of_another_class(convert):
    written = convert({"a.txt": TWO_ROWS, "data.yaml": "names: [a, a, a (2)]", "a.jpg": None})
    assert LabelMap.load(written.label_map).names == {1: "a", 2: "a (3)", 3: "a (2)"}


def test_files_that_list_namesakes_differently_are_refused(convert):
    val = coco({"category_id": 2}, name="b.jpg", categories=CRANES[1:])
    with pytest.raises(DataError, match='several categories are called "crane"'):
        convert({"train.json": coco(categories=CRANES), "val.json": val, "a.jpg": None})


@pytest.mark.parametrize("export", [datasets.to_coco, datasets.to_yolo])
def test_classes_with_one_display_name_are_exported_as_two(tmp_path, export):
    items = (f'item {{ id: {n} name: "/m/{n}" display_name: "crane" }}' for n in (1, 2))
    with datasets.RecordWriter(tmp_path / "in", "\n".join(items), box_format="xyxy") as writer:
        writer.add(picture(), [[1, 1, 9, 9], [20, 20, 40, 40]], [2, 1])
    export(tmp_path / "in", tmp_path / "out")
    [record] = records(datasets.convert(tmp_path / "out", tmp_path / "back"))
    assert (record.classes, record["class/label"]) == (["crane (2)", "crane"], [2, 1])


def test_results_with_one_name_for_two_classes_are_matched_by_id(tmp_path):
    document = coco({}, {"category_id": 2, "bbox": [130, 60, 50, 30]}, categories=CRANES)
    rows = [x | {"score": 0.9, "category_name": "crane"} for x in document["annotations"]]
    with pytest.warns(UserWarning, match="kept apart"):
        source = datasets.read(make(tmp_path, {"a.json": document, "a.jpg": None}))
    scores = evaluation.evaluate(rows, source, progress=False).scores
    assert [scores["AP/crane"], scores["AP/crane (2)"]] == pytest.approx([1, 1])
