"""The formats of public datasets: DOTA, KITTI, VisDrone, Open Images, LVIS and others."""

import base64
import io
import math

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import decoding
from detection_ops.errors import DataError
from tests.datasets.support import BOX, coco, names, noted, picture, records

KITTI = "{} 0.5 0 -1.5 20 10 120 60 1.5 1.6 3.9 1 1 40 -1.5\n"
OPEN_IMAGES = {
    "val-bbox.csv": "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsTruncated,"
    "IsGroupOf\na,xclick,/m/01,1,0.1,0.6,0.1,0.6,-1,1\n",
    "class-descriptions-boxable.csv": "/m/02,Dog\n/m/01,big cat\n",
    "val-human-imagelabels.csv": "ImageID,Source,LabelName,Confidence\na,v,/m/02,0\n",
    "a.jpg": None,
}
TREES = {
    "dota": {"labelTxt/a.txt": "imagesource:x\ngsd:null\n20 10 120 10 120 60 20 60 big cat 2\n"},
    "kitti": {"label_2/a.txt": KITTI.format("DontCare") + KITTI.format("big cat")},
    "automl": {"a.csv": "UNASSIGNED,gs://bucket/a.jpg,big cat,0.1,0.1,0.6,0.1,0.6,0.6,0.1,0.6\n"},
    "automl from a spreadsheet": {"a.csv": "TRAIN;a.jpg;big cat;0,1;0,1;;;0,6;0,6;;;\n"},
    "jsonl": {
        "metadata.jsonl": '{"file_name": "a.jpg", "objects": [{"bbox": [20, 10, 100, 50], '
        '"area": 5000, "category": "big cat"}]}\n'
    },
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("tree", TREES.values(), ids=TREES)
def test_one_box(convert, tree, encoding):
    saved = {name: text.replace("\n", "\r\n").encode(encoding) for name, text in tree.items()}
    [record] = records(convert(saved | {"image_2/a.jpg": None}))
    assert record.classes == ["big cat"]
    np.testing.assert_allclose(record.boxes, [BOX])


def test_kitti_takes_the_left_camera_and_keeps_dont_care_as_a_region(convert):
    written = convert(TREES["kitti"] | {"image_2/a.png": None, "image_3/a.png": b"other"})
    assert records(written)[0]["truncated"] == [1]
    [record] = tf.data.TFRecordDataset(written.files["train"]).as_numpy_iterator()
    stored = tf.train.Example.FromString(record).features.feature["image/ignored_regions"]
    np.testing.assert_allclose(stored.float_list.value, np.array(BOX)[[1, 0, 3, 2]])


def test_visdrone_regions_are_no_class(convert):
    rows = "0,0,50,50,0,0,0,0\n20,10,100,50,1,4,1,0,\n5,5,9,9,1,1,0,0\n1,1,9,9,0,11,0,0\n"
    written = convert({"annotations/a.txt": rows, "images/a.jpg": None})
    [record] = records(written)
    assert (record.classes, record["class/label"]) == (["car", "pedestrian"], [4, 1])
    assert (record["difficult"], noted(written, "others")) == ([0, 1], 1)
    np.testing.assert_allclose(record.boxes[0], BOX)


def test_two_readings_are_both_named(convert):
    tree = {"labels/a.txt": "20 10 120 10 120 60 20 60 3\n", "images/a.jpg": None}
    with pytest.raises(DataError, match="--format dota or --format yolo"):
        convert(tree)
    assert records(convert(tree, format="dota"))[0].classes == ["3"]


def test_yolo_beside_its_dota_original_is_read_alone(convert):
    written = convert(TREES["dota"] | {"labels/a.txt": "0 .35 .35 .5 .5", "images/a.jpg": None})
    assert (records(written)[0].classes, noted(written, "another format")) == (["0"], 1)


def test_rolabelimg_turns_clockwise(convert):
    box = f"<cx>100</cx><cy>50</cy><w>80</w><h>20</h><angle>{math.pi / 2}</angle>"
    text = f"<annotation><object><name>a</name><robndbox>{box}</robndbox></object></annotation>"
    [record] = records(convert({"a.xml": text, "a.jpg": None}))
    np.testing.assert_allclose(record["oriented_box/y"], [0.1, 0.9, 0.9, 0.1], 1e-5)


def test_open_images(convert):
    [record] = records(convert(OPEN_IMAGES), "val")
    assert (record.classes, record["class/label"]) == (["big cat"], [2])
    assert (record["truncated"], record["group_of"], record["neg_category_ids"]) == ([0], [1], [1])
    np.testing.assert_allclose(record.boxes, [BOX])
    by_id = decoding.LabelMap.from_names({5: "/m/01", 6: "/m/02"})
    assert records(convert(OPEN_IMAGES, label_map=by_id), "val")[0]["class/label"] == [5]


def test_lvis_lists_reach_the_records(convert):
    document = coco(name="stale.jpg", categories=[{"id": 1, "name": "a"}, {"id": 4, "name": "b"}])
    lists = {"neg_category_ids": [4], "not_exhaustive_category_ids": [1]}
    document["images"][0] |= lists | {"coco_url": "val2017/a.jpg"}
    [record] = records(convert({"lvis.json": document, "val2017/a.jpg": None}), "val")
    assert {key: record[key] for key in lists} == lists


def test_keypoint_names_are_per_class(convert):
    config = (
        "names: [a, b]\nkpt_shape: [2, 3]\nflip_idx: [1, 0]\nkpt_names: {0: [l, r], 1: [x, y]}\n"
    )
    rows = "".join(f"{number} .5 .5 .4 .4 .4 .4 2 .6 .6 2\n" for number in (0, 1))
    written = convert({"data.yaml": config, "labels/a.txt": rows, "images/a.jpg": None})
    assert records(written)[0]["keypoint/visibility"] == [2, 2, 0, 0, 0, 0, 2, 2]
    with open(written.label_map) as stream:
        assert "keypoint_permutation: [1, 0, 3, 2]" in stream.read()


def test_parquet_as_hugging_face_writes_it(convert, tmp_path):
    hf = pytest.importorskip("datasets")
    objects = {
        "bbox": hf.Sequence(hf.Value("float32")),
        "category": hf.ClassLabel(names=["a", "b"]),
    }
    features = hf.Features({"image": hf.Image(decode=False), "objects": hf.Sequence(objects)})
    row = {"bbox": [[20, 10, 100, 50], [90, 50, 5, 5]], "category": [1, 1]}
    pictures = [picture(quality=quality) for quality in (50, 60, 70)]
    columns = {"image": [{"bytes": x, "path": None} for x in pictures], "objects": [row] * 3}
    hf.Dataset.from_dict(columns, features).to_parquet(tmp_path / "x", batch_size=2)
    written = convert({"data/validation-00000-of-00001.parquet": (tmp_path / "x").read_bytes()})
    found = records(written, "val")
    assert [record["encoded"][0] for record in found] == pictures
    assert (found[2].classes, len({*names(written)["val"]})) == (["b", "b"], 3)
    np.testing.assert_allclose(found[2].boxes[0], BOX)


def to_parquet(*rows):
    pyarrow, parquet = map(pytest.importorskip, ("pyarrow", "pyarrow.parquet"))
    objects = {"bbox": [[20, 10, 100, 50]], "category": [b"cat"]}
    table = pyarrow.Table.from_pylist([row | {"objects": objects} for row in rows])
    parquet.write_table(table, stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize("column", ["image", "img"])
@pytest.mark.parametrize(
    "cell",
    [picture(), {"bytes": picture(), "path": None}, "a.jpg", {"bytes": None, "path": "a.jpg"}],
    ids=["bytes", "struct of bytes", "path", "struct of a path"],
)
def test_parquet_as_pandas_writes_it(convert, column, cell):
    tree = {"a.parquet": to_parquet({column: cell, "image_id": 7.0}), "a.jpg": picture()}
    [record] = records(convert(tree, box_format="xywh"))
    assert (record["encoded"], record["source_id"], record.classes) == (
        [picture()],
        [b"7"],
        ["cat"],
    )
    np.testing.assert_allclose(record.boxes, [BOX])


def test_parquet_states_splits_and_an_image_is_in_one_of_them(convert):
    shown = [(50, "train"), (60, "train"), (60, "Test"), (70, "Test")]
    rows = [{"image": picture(quality=quality), "split": split} for quality, split in shown]
    written = convert({"a.parquet": to_parquet(*rows)}, box_format="xywh")
    assert names(written) == {"train": ["a-0"], "test": ["a-2", "a-3"]}
    assert convert({"val.parquet": to_parquet(*rows)}, box_format="xywh").images == {"val": 4}


def test_an_image_inside_labelme_files_is_in_one_split(convert):
    def describe(name, quality):
        shapes = [{"label": "a", "shape_type": "rectangle", "points": [[20, 10], [120, 60]]}]
        data = base64.b64encode(picture(quality=quality)).decode()
        return {"shapes": shapes, "imagePath": name, "imageData": data}

    tree = {"train/a.json": describe("a.jpg", 50), "train/b.json": describe("b.jpg", 60)}
    written = convert(tree | {"val/c.json": describe("c.jpg", 60)})
    assert names(written) == {"train": ["a.jpg"], "val": ["c.jpg"]}


def test_a_split_without_objects_is_kept(convert):
    tree = {"train/labelTxt/a.txt": "1 1 9 1 9 9 1 9 a 0", "val/labelTxt/b.txt": "gsd:0.1"}
    written = convert(tree | {"train/images/a.jpg": None, "val/images/b.jpg": None})
    assert written.objects == {"train": 1, "val": 0}


@pytest.mark.parametrize(
    "text",
    [
        '"20","10","100","50","1","4","0","0"',
        '"20,10,100,50,1,4,0,0"',
        "Drone flight 7,,,,,,,\n,,,,,,,\nbbox_left,bbox_top,w,h,score,category,cut,hidden\n"
        "20,10,100,50,1,4,0,0\n,,,,,,,",
    ],
)
def test_visdrone_from_a_spreadsheet(convert, text):
    [record] = records(convert({"annotations/a.txt": text, "images/a.jpg": None}))
    assert record.classes == ["car"]
    np.testing.assert_allclose(record.boxes, [BOX])


def test_visdrone_with_grouped_thousands_is_refused(convert):
    with pytest.raises(DataError, match=r"line 1: .* may be thousands"):
        convert({"annotations/a.txt": "1.255;22;119;128;1;5;0;1", "images/a.jpg": None})


def test_open_images_names_may_come_first(convert):
    tree = OPEN_IMAGES | {"class-descriptions-boxable.csv": "Dog,/m/02\nbig cat,/m/01\n"}
    assert records(convert(tree), "val")[0].classes == ["big cat"]


def test_dota_as_published_gives_the_newest_oriented_boxes(convert):
    folders = {
        "labelTxt-v1.0/labelTxt": "old",
        "labelTxt-v1.0/Train_Task2_gt/trainset_reclabelTxt": "old upright",
        "labelTxt-v1.5/DOTA-v1.5_{}": "new",
        "labelTxt-v1.5/DOTA-v1.5_{}_hbb": "new upright",
    }
    tree = {}
    for n, split in enumerate(("train", "val"), 1):
        tree[f"{split}/images/part1/images/P0.png"] = picture(quality=n)
        for folder, name in folders.items():
            tree[f"{split}/{folder.format(split)}/P0.txt"] = f"gsd:0.1\n1 1 9 1 9 9 1 9 {name} 0"
    written = convert(tree, strict=True)
    assert [records(written, split)[0].classes for split in ("train", "val")] == [["new"]] * 2


def test_a_dota_row_with_a_colon_is_no_header(convert):
    with pytest.raises(DataError, match="line 2"):
        convert({"labelTxt/a.txt": "1 1 9 1 9 9 1 9 a 0\nship: 1 1 9 1 9 9 1 9", "a.jpg": None})


def test_kitti_as_published_in_separate_downloads(convert):
    tree = {"data_object_label_2/training/label_2/0.txt": KITTI.format("Car")}
    tree |= {"data_object_image_2/training/image_2/0.png": (left := picture(quality=9))}
    others = ("data_object_image_2/testing/image_2", "data_object_image_3/training/image_3")
    written = convert(tree | {f"{folder}/0.png": None for folder in others})
    assert [record["encoded"] for record in records(written)] == [[left]]
