import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from detection_ops import datasets
from detection_ops.decoding import LabelMap
from detection_ops.errors import DataError
from tests.datasets.support import BOX, coco, extent, names, noted, picture, records, turned

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")


def test_polygons_and_both_run_length_forms_give_the_same_mask(convert):
    painted = np.zeros((100, 200), np.uint8, order="F")
    painted[10:60, 20:120] = 1
    listed = [2010, *[50, 50] * 99, 50, 8040]
    packed = coco_mask.encode(painted)["counts"].decode()
    forms = [[[20, 10, 120, 10, 120, 60, 20, 60]], [20, 10, 120, 10, 120, 60, 20, 60]]
    forms += [{"size": [100, 200], "counts": counts} for counts in (listed, packed)]
    objects = [{"segmentation": form, "bbox": None, "iscrowd": "false"} for form in forms]
    objects[2]["iscrowd"] = 1
    (record,) = records(convert({"a.json": coco(*objects), "a.jpg": None}))
    np.testing.assert_array_equal(record.masks(), [painted] * 4)
    np.testing.assert_allclose(record.boxes, [BOX] * 4)
    assert record["is_crowd"] == [0, 0, 1, 0]
    assert record["area"] == [5000] * 4


@pytest.mark.parametrize(
    "mask",
    [
        [],
        [[1, 1, 5, 5]],
        [[1, 1, 5, 5, 1e12, 3]],
        {"size": [100, 200], "counts": [5, 5]},
        [[-1400, -1400, 1400, 1400] * 2000],
        {"size": [100, 200], "counts": "o" * 1000},
        {"size": [10, 20], "counts": [100, 100]},
    ],
)
def test_an_absent_or_unusable_mask_is_empty_with_weight_zero(convert, mask):
    good = {"segmentation": [[20, 10, 120, 10, 120, 60]]}
    written = convert({"a.json": coco(good, {"segmentation": mask}), "a.jpg": None})
    (record,) = records(written)
    assert [m.any() for m in record.masks()] == [True, False]
    assert record["mask/weight"] == [1, 0]
    assert noted(written, "weight 0") == 1


@pytest.mark.parametrize(
    ("item", "words"),
    [
        ({"segmentation": [[150, 70, 190, 70, 190, 90]]}, "outside their box"),
        ({"segmentation": {"size": [100, 200], "counts": [20000]}}, "masks that are empty"),
        ({"iscrowd": 1}, "every object is a crowd"),
    ],
)
def test_objects_with_nothing_to_learn_from_are_reported(convert, item, words):
    assert noted(convert({"a.json": coco(item), "a.jpg": None}), words) == 1


def test_masks_can_be_scaled_or_left_out(convert):
    tree = {"a.json": coco({"segmentation": [[20, 10, 120, 10, 120, 60, 20, 60]]}), "a.jpg": None}
    (record,) = records(convert(tree, max_side=100))
    assert record.masks()[0].shape == (50, 100)
    np.testing.assert_allclose(extent(record.masks()[0]), BOX)
    assert "mask" not in records(convert(tree, masks=False))[0]


def test_keypoints_of_several_classes_share_slots_by_name(convert):
    categories = [
        {"id": 1, "name": "cat", "keypoints": ["nose", "tail"]},
        {"id": 2, "name": "bird", "keypoints": ["wing", "tail"]},
    ]
    objects = [{"keypoints": [20, 30, 2, 900, 5, 2]}]
    objects += [{"category_id": 2, "keypoints": [40, 50, 1, 100, 10, 2]}]
    written = convert({"a.json": coco(*objects, categories=categories), "a.jpg": None})
    (record,) = records(written)
    assert record["keypoint/text"] == [b"nose", b"tail", b"wing"] * 2
    assert record["keypoint/visibility"] == [2, 0, 0, 0, 2, 1]
    np.testing.assert_allclose(record["keypoint/x"], [0.1, 0, 0, 0, 0.5, 0.2])
    np.testing.assert_allclose(record["keypoint/y"], [0.3, 0, 0, 0, 0.1, 0.5])
    assert noted(written, "keypoints that lie outside") == 1
    items = LabelMap.load(written.label_map).proto.item
    slots = [(point.id, point.label) for item in items for point in item.keypoints]
    assert slots == [(0, "nose"), (1, "tail"), (2, "wing")]


@pytest.mark.parametrize(
    ("categories", "used", "ids"),
    [
        ({3: "dog", 90: "cat"}, 90, {"dog": 3, "cat": 90}),
        ({0: "pets", 1: "cat"}, 1, {"cat": 1}),
        ({0: "cat", 1: "cat"}, 1, {"cat": 1}),
        ({0: "cat", 1: "dog"}, 0, {"cat": 1, "dog": 2}),
    ],
)
def test_category_ids_are_kept_where_a_label_map_allows(convert, categories, used, ids):
    listed = [{"id": number, "name": name} for number, name in categories.items()]
    written = convert({"a.json": coco({"category_id": used}, categories=listed), "a.jpg": None})
    assert LabelMap.load(written.label_map).ids == ids
    assert records(written)[0]["class/label"] == [ids["cat"]]


def test_the_official_layout_with_ids_that_differ_between_splits(convert):
    tree = {
        "annotations/instances_train2017.json": coco(),
        "annotations/instances_val2017.json": coco(
            categories=[{"id": 1, "name": "ant"}], size=(400, 200)
        ),
        "annotations/captions_val2017.json": coco({"caption": "An ant."}),
        "train2017/a.jpg": None,
        "val2017/a.jpg": picture((400, 200)),
    }
    written = convert(tree)
    (train,), (val,) = records(written), records(written, "val")
    assert (train["class/label"], train["width"]) == ([2], [200])
    assert (val["class/label"], val["width"]) == ([1], [400])
    assert names(convert(tree, "annotations/instances_val2017.json")) == {"val": ["a.jpg"]}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{"images": [\n{"id": 1,}]}', r"a\.json, line 2, column \d+: not valid JSON"),
        ("[1, 2]", "is not COCO JSON"),
        (coco({"id": 5, "category_id": 9}), r"annotations\[0\] \(id 5\): category 9 is not"),
        (coco({"bbox": [1, 2, 3]}), r"\[x, y, width, height\]"),
        (coco({"segmentation": [[1, 2, 3]]}), "odd number"),
        (coco({"segmentation": {"counts": "x"}}), '"size" is missing'),
        (coco(categories=[{"id": 1, "name": None}]), "its name is empty"),
        (coco({"iscrowd": "perhaps"}), '"iscrowd" is "perhaps"'),
        (coco(categories=[{"id": 1, "name": "x\ud83d"}]), "half a character"),
        pytest.param(f'{{"images": [{"9" * 5000}]}}', "limit of 4,300 digits", id="digits"),
        (coco({"bbox": None, "segmentation": {"size": [10**6] * 2, "counts": [10**12]}}), "limit"),
    ],
)
def test_a_malformed_file_is_named_with_the_place(convert, document, message):
    with pytest.raises(DataError, match=message):
        convert({"a.json": document, "a.jpg": None})


def test_records_and_back_keeps_every_box_mask_and_keypoint(shared_data, tmp_path):
    written = datasets.convert(shared_data / "coco", tmp_path / "records")
    back = COCO(datasets.to_coco(tmp_path / "records", tmp_path / "back").files["train"][0])
    before = COCO(shared_data / "coco/instances.json")
    people = COCO(shared_data / "coco/person_keypoints.json")
    assert (written.images, written.objects) == ({"train": 33}, {"train": 184})
    assert {i: c["name"] for i, c in back.cats.items()} == {
        i: c["name"] for i, c in before.cats.items()
    }
    assert back.cats[1]["keypoints"] == people.cats[1]["keypoints"]
    for number, image in before.imgs.items():
        copy = tmp_path / "back/train" / back.imgs[number]["file_name"]
        assert copy.read_bytes() == (shared_data / "coco/images" / image["file_name"]).read_bytes()
        for old, new in zip(before.imgToAnns[number], back.imgToAnns[number], strict=True):
            assert (new["category_id"], new["iscrowd"]) == (old["category_id"], old["iscrowd"])
            np.testing.assert_allclose(new["bbox"], old["bbox"], atol=0.011)
            np.testing.assert_allclose(new["area"], old["area"], rtol=1e-3)
            np.testing.assert_array_equal(back.annToMask(new), before.annToMask(old))
            assert new.get("keypoints") == people.anns.get(old["id"], {}).get("keypoints")


def test_our_own_export_converts_back_to_the_same_bytes(convert, tmp_path):
    thirds = {"bbox": [10 / 3, 1 / 7, 100 / 3, 50], "truncated": 1, "group_of": 1, "difficult": 1}
    posed = {"segmentation": [[20, 10, 120, 10, 120, 60]], "keypoints": [70 / 3, 100 / 7, 1]}
    tree = {"a.json": coco(thirds, posed, name="x/a.jpg"), "b.json": coco(name="y/a.jpg")}
    first = convert(tree | {"x/a.jpg": None, "y/a.jpg": turned(6)}, split="night")
    datasets.to_coco(first.files["night"], tmp_path / "coco")
    second = datasets.convert(tmp_path / "coco", tmp_path / "again")
    assert Path(second.files["night"][0]).read_bytes() == Path(first.files["night"][0]).read_bytes()


def test_an_export_keeps_splits_apart_that_have_the_same_image_names(tmp_path):
    splits = ["train", "train_2", "masks"]
    with datasets.RecordWriter(tmp_path / "first", ["cat"], box_format="xyxy") as writer:
        for count, split in enumerate(splits, 1):
            boxes = [[1, 1, 9, 9]] * count
            image = picture((200, 100 + count), "PNG")
            writer.add(image, boxes, ["cat"] * count, split=split, filename="a.png")
    datasets.to_coco(tmp_path / "first", tmp_path / "coco")
    again = datasets.convert(tmp_path / "coco", tmp_path / "again")
    assert again.objects == {"train": 1, "train_2": 2, "masks": 3}


@pytest.mark.parametrize("orientation", [3, 6])
def test_records_with_an_exif_rotation_come_back_as_they_were(tmp_path, orientation):
    source = _foreign(tmp_path / "a.record", ["a.jpg"], image=turned(orientation))
    datasets.to_coco(source, tmp_path / "coco")
    (record,) = records(datasets.convert(tmp_path / "coco", tmp_path / "again"))
    assert record["encoded"] == [turned(orientation)]
    np.testing.assert_array_equal(record.boxes, np.float32([BOX]))


def _foreign(path, filenames, options=None, image=None):
    """Records as a script of someone's own writes them: ids only, and masks as floats."""
    mask = np.zeros((100, 200))
    mask[10:60, 20:120] = 1
    with tf.io.TFRecordWriter(str(path), options) as writer:
        for filename in filenames:
            example = tf.train.Example()
            feature = example.features.feature
            feature["image/encoded"].bytes_list.value.append(image or picture())
            feature["image/filename"].bytes_list.value.append(filename.encode())
            feature["image/object/class/label"].int64_list.value.append(4)
            feature["image/object/mask"].float_list.value.extend(mask.ravel())
            for key, value in zip(("xmin", "ymin", "xmax", "ymax"), BOX, strict=True):
                feature[f"image/object/bbox/{key}"].float_list.value.append(value)
            writer.write(example.SerializeToString())
    return path


def test_other_peoples_records_come_back_and_their_names_stay_inside(tmp_path):
    filenames = ["../../up.jpg", str(tmp_path / "absolute.jpg"), r"..\UP.jpg", "..", "", "n" * 999]
    source = _foreign(tmp_path / "val.record.gz", filenames, "GZIP")
    written = datasets.to_coco(source, tmp_path / "a/b")
    document = json.loads((tmp_path / "a/b/val.json").read_text())
    images = sorted(tmp_path.rglob("*.jpg"))
    assert images == sorted(tmp_path / "a/b/val" / i["file_name"] for i in document["images"])
    assert len({image["id"] for image in document["images"]}) == len(images) == 6
    first = document["annotations"][0]
    assert (first["category_id"], first["bbox"], first["area"]) == (4, [20, 10, 100, 50], 5000)
    assert written.objects == {"val": 6}


def test_records_that_are_cut_short_write_nothing(tmp_path):
    source = _foreign(tmp_path / "a.tfrecord", ["a.jpg", "b.jpg"])
    source.write_bytes(source.read_bytes()[:-9])
    with pytest.raises(DataError, match=r"a\.tfrecord, record 1: the file is truncated"):
        datasets.to_coco(source, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [source]


def test_an_id_with_a_decimal_point_is_stored_whole(convert):
    document = coco()
    document["images"][0]["id"] = 7.0
    (record,) = records(convert({"a.json": document, "a.jpg": None}))
    assert record["source_id"] == [b"7"]
