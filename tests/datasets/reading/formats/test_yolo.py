import numpy as np
import pytest

from detection_ops.decoding import LabelMap
from detection_ops.errors import DataError
from tests.datasets.support import BOX, extent, make, names, noted, records

ROW = "1 0.35 0.35 0.5 0.5"


def dataset(row=ROW, config="names: [dog, cat]"):
    return {"data.yaml": config, "images/a.jpg": None, "labels/a.txt": row}


@pytest.mark.parametrize(
    "row",
    [
        f"\ufeff\r\n{ROW}\r\n\r\n",
        ROW.encode("utf-16"),
        ROW.replace(" ", "\t"),
        ROW.replace(" ", ","),
        ROW.replace(" ", ", "),
        ROW.replace(".", ","),
        ROW.replace(".", ",").replace(" ", ";"),
        f"class x y w h\n# drawn\n{ROW} 0.93",
        "1.0 3.5e-01 .35 0.5 0.5",
    ],
    ids=range(9),
)
def test_ordinary_ways_of_saving_read_alike(convert, row):
    (record,) = records(convert(dataset(row)))
    assert (record.classes, record["class/label"]) == (["cat"], [2])
    np.testing.assert_allclose(record.boxes, [BOX])


def test_what_is_not_used_of_a_file_is_reported(convert):
    written = convert(dataset(f"My labels\n{ROW} 0.93"))
    assert (noted(written, "text above the rows"), noted(written, "confidence")) == (1, 1)


def test_the_same_names_in_several_folders_pair_by_folder(convert):
    tree = {"labels/train/1.txt": ROW, "labels/val/1.txt": f"{ROW}\n{ROW}", "labels/val/2.txt": ROW}
    tree |= dict.fromkeys(["images/train/1.jpg", "images/train/2.jpg", "images/val/1.png"])
    written = convert(tree)
    assert names(written) == {"train": ["1.jpg", "2.jpg"], "val": ["1.png"]}
    assert written.objects == {"train": 1, "val": 2}
    assert noted(written, "missing images") == 1


def test_polygon_rows_give_boxes_and_masks(convert):
    (record,) = records(convert(dataset("1 .1 .1 .6 .1 .6 .6 .1 .6")))
    np.testing.assert_allclose([record.boxes[0], extent(record.masks()[0])], [BOX, BOX])


@pytest.mark.parametrize(
    ("shape", "points"),
    [("[2, 3]", ".2 .3 2 0 0 0"), ("[2, 2]", ".2 .3 0 0"), ("", ".2 .3 2 0 0 0")],
)
def test_pose_rows_give_keypoints(convert, shape, points):
    (record,) = records(convert(dataset(f"{ROW} {points}", f"names: [a, b]\nkpt_shape: {shape}")))
    np.testing.assert_allclose(record.boxes, [BOX])
    np.testing.assert_allclose([record["keypoint/x"], record["keypoint/y"]], [[0.2, 0], [0.3, 0]])
    assert record["keypoint/visibility"] == [2, 0]


def test_names_that_yaml_would_take_for_other_types_stay_text(convert):
    written = convert(dataset(config="names:\n  1: no\n  0: 007\n  5: 1.10"))
    assert LabelMap.load(written.label_map).ids == {"007": 1, "no": 2, "1.10": 6}


def test_tags_are_not_executed_and_aliases_not_expanded(convert, tmp_path):
    with pytest.raises(DataError, match="line 1: the YAML tag"):
        convert(dataset(config=f"names: !!python/object/apply:os.mkdir ['{tmp_path}/ran']"))
    assert not (tmp_path / "ran").exists()
    nested = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(12))
    with pytest.raises(DataError, match='"names" must be a flat list'):
        convert(dataset(config=nested + "names: *a12"))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("\n2 .5 .5 .1 .1", r"a\.txt, line 2: there is no class 2 among the 2 of .*data\.yaml"),
        ("1 70 35 100 50", "100 is no fraction"),
        ("1 .1 .1 .6 .1 .6 .6 .93", "no confidence or track id after it"),
        ("1 .1 .1 .6 .1 .6 .6 .93 2", "remove a track id"),
        ("1 .5 .5 .1", "the row has 4 values"),
        ("1 .5 .5 .1 wide", 'value 5 is "wide"'),
        ("cat .5 .5 .1 .1", 'value 1 is "cat"'),
    ],
)
def test_a_malformed_row_is_named(convert, row, message):
    with pytest.raises(DataError, match=message):
        convert(dataset(row))


def test_the_config_gives_the_splits_whatever_machine_it_was_written_on(convert):
    config = "names: [a, b]\npath: ../datasets/x\ntrain: D:\\x\\images\\day\nval: [images/Night]"
    tree = {"data.yaml": config, "labels/day/1.txt": ROW, "labels/night/1.txt": f"{ROW}\n{ROW}"}
    tree |= dict.fromkeys(["images/day/1.jpg", "images/day/2.jpg", "images/night/1.jpg"])
    for source in ("", "data.yaml"):
        written = convert(tree, source)
        assert written.images == {"train": 2, "val": 1}
        assert written.objects == {"train": 1, "val": 2}


def test_a_neighbours_folder_is_not_taken_for_a_missing_split(convert):
    config = "names: [a, b]\ntrain: ../train/images\ntest: ../test/images"
    tree = {"x/data.yaml": config, "x/train/images/a.jpg": None, "x/train/labels/a.txt": ROW}
    written = convert(tree | {"test/images/b.jpg": None, "test/labels/b.txt": ROW}, "x")
    assert names(written) == {"train": ["a.jpg"]}
    assert noted(written, "named but not there") == 1


def test_a_config_may_lie_apart_from_its_data(convert, tmp_path):
    make(tmp_path / "far", {"images/val/a.jpg": None, "labels/val/a.txt": ROW})
    config = f"names: [a, b]\npath: {tmp_path}/far\nval: images/val"
    assert convert({"pets.yaml": config}, "pets.yaml").objects == {"val": 1}


def test_darknet_layout(convert):
    tree = {
        "obj.data": "train = data/one.txt\nvalid = data/two.txt\nnames = data/obj.names\neval=obj",
        "obj.names": "dog\r\ncat\r\n",
        "one.txt": "data/obj/a b.jpg\n",
        "two.txt": "data\\obj\\c.jpg\n",
        **{"obj/a b.txt": ROW, "obj/c.txt": "", "obj/a b.jpg": None, "obj/c.jpg": None},
    }
    written = convert(tree)
    assert names(written) == {"train": ["a b.jpg"], "val": ["c.jpg"]}
    assert records(written)[0].classes == ["cat"]


def test_a_label_map_names_classes_that_have_only_numbers(convert):
    tree = {"a.txt": ROW, "a.jpg": None}
    assert records(convert(tree))[0]["class/label"] == [2]
    label_map = LabelMap.from_names({1: "dog", 2: "cat"})
    assert records(convert(tree, label_map=label_map))[0].classes == ["cat"]


@pytest.mark.parametrize("extra", ["0.57", "12", "0.57 1", "0.57 2", "0.57 31", "31 0.57"])
@pytest.mark.parametrize(("shape", "points"), [("", ""), ("[1, 3]", ".2 .3 2")])
def test_a_confidence_and_a_track_id_are_no_coordinates(convert, extra, shape, points):
    written = convert(dataset(f"{ROW} {points} {extra}", f"names: [a, b]\nkpt_shape: {shape}"))
    (record,) = records(written)
    np.testing.assert_allclose(record.boxes, [BOX])
    assert (record["mask"], noted(written, "track id")) == ([], 1)


@pytest.mark.parametrize("row", ["1 .4 .4 .6 .4 .5 .5 .6 .6 .4 .6", "1 .1 .5 .6 .5 .6 1 .1 1"])
def test_ordinary_polygons_are_read(convert, row):
    assert len(records(convert(dataset(row)))[0]["mask"]) == 1


def test_flags_of_0_and_1_tell_a_pose(convert):
    (record,) = records(convert(dataset(f"{ROW} .2 .3 1 .4 .5 1")))
    np.testing.assert_allclose(record["keypoint/x"], [0.2, 0.4])


def test_a_config_may_give_only_the_number_of_classes(convert):
    written = convert(dataset(config="nc: 3\nval: images"))
    assert LabelMap.load(written.label_map).ids == {"0": 1, "1": 2, "2": 3}
    assert written.objects == {"val": 1}
    named = convert(dataset(config="nc: 2") | {"classes.txt": "dog\ncat"})
    assert records(named)[0].classes == ["cat"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("nc: 1", "no class 1 among the 1"),
        ("nc: 999999999", "at most"),
        ("names: " + "[" * 5000, "limit of 20"),
    ],
    ids=range(3),
)
def test_a_config_beyond_its_limits_is_refused(convert, config, message):
    with pytest.raises(DataError, match=message):
        convert(dataset(config=config))


TRIANGLE, POLYGON = "1 .4 .5 .6 .6 .5 1", "1 .1 .1 .2 .1 .3 .2 .2 .3 .1 .3"


@pytest.mark.parametrize(
    ("row", "others", "wanted"),
    [
        (TRIANGLE, POLYGON, [0.4, 0.5, 0.6, 1]),
        (TRIANGLE, f"{ROW} .9 2", [0.1, 0.2, 0.7, 0.8]),
        ("1 .9 .5 .6 .6 .5 1", f"{ROW} .9 2", [0.6, 0.2, 1, 0.8]),
        (f"{ROW} .2 .3 1 .4 .5 1", POLYGON, [0.2, 0.3, 1, 1]),
        (f"{ROW} .9 .3 1 .4 .5 0", f"{ROW} .2 .3 2 .4 .5 2", BOX),
    ],
)
def test_a_row_with_two_readings_is_read_like_the_others(convert, row, others, wanted):
    elsewhere = dataset(row) | {"labels/b.txt": others, "images/b.jpg": None}
    for tree in (dataset(f"{row}\n{others}"), elsewhere):
        np.testing.assert_allclose(records(convert(tree))[0].boxes[0], wanted, atol=1e-6)


@pytest.mark.parametrize("points", [".2 .3 .4 .5", ".2 .3 .9 .4 .5 .8"])
def test_poses_without_kpt_shape_are_not_stored_as_polygons(convert, points):
    with pytest.raises(DataError, match=r"kpt_shape.*--format yolo_segment"):
        convert(dataset(f"{ROW} {points}"))
    assert len(records(convert(dataset(f"{ROW} {points}"), format="yolo_segment"))[0]["mask"]) == 1


@pytest.mark.parametrize(
    "text",
    [f"#N/A .5 .5 .2 .2\n{ROW}", f"NaN NaN NaN NaN NaN\n{ROW}", f"cat 0.5\n{ROW}", "no detections",
     f"{ROW} #REF! .3"],
)  # fmt: skip
def test_a_row_that_cannot_be_parsed_is_no_comment(convert, text):
    with pytest.raises(DataError, match=r"a\.txt, line 1"):
        convert(dataset(text))


def test_polygons_that_may_all_end_in_a_track_id_are_refused(convert):
    tree = dataset("1 .1 .1 .6 .1 .6 .6 .1 .6 .93 1", "names: [a, b]")
    with pytest.raises(DataError, match=r"track id.*--format yolo_segment"):
        convert(tree)
    assert convert(tree, format="yolo_segment").objects == {"train": 1}
