import io
import os

import pytest
import yaml
from PIL import Image

from detection_ops import datasets
from tests.datasets.support import coco, make, names, noted, picture, voc

ROW = "0 .5 .5 .2 .2"
HEADER = "split,filename,class,xmin,ymin,xmax,ymax\n"


def pairs(*stems):
    """Pascal VOC with a different image for each stem."""
    tree = {f"{stem}.xml": voc(filename="") for stem in stems}
    return tree | {f"{stem}.jpg": picture(quality=30 + n) for n, stem in enumerate(stems)}


@pytest.mark.parametrize(
    ("stems", "wanted"),
    [
        ("VisDrone2019-DET-train/a VisDrone2019-DET-test-dev/a", {"train": 1, "test": 1}),
        ("VisDrone2019-DET-val/a", {"val": 1}),
        ("pets_train/x/a pets_valid/x/a dogs_train/a", {"train": 2, "val": 1}),
        ("PetsTrainval/a PetsTest/a", {"train": 1, "test": 1}),
        ("cells_train_1 cells_train_2 cells_val_1", {"train": 2, "val": 1}),
        ("trainset/a valset/a testdata/a", {"train": 1, "val": 1, "test": 1}),
        ("train_day/a val_night/a", {"train": 1, "val": 1}),
        ("train_day/a test_night/a", {"train": 1, "test": 1}),
        ("val_day/a test_night/a", {"val": 1, "test": 1}),
        ("train/a val/train_station/a val/test_tube/a", {"train": 1, "val": 1, "test": 1}),
        ("beaker/a test_tube/a", {"train": 2}),
        ("train_1 test_1 car_1", {"train": 3}),
    ],
)
def test_siblings_that_differ_in_a_split_word_are_splits(convert, stems, wanted):
    assert convert(pairs(*stems.split())).images == wanted


@pytest.mark.parametrize("name", ["a.tfrecord", "data-00000-of-00001.tfrecord"])
def test_sibling_folders_of_records_are_splits(tmp_path, name):
    for quality, folder in enumerate(["train_day", "test_night"], 1):
        with datasets.RecordWriter(tmp_path / "in" / folder, ["cat"], box_format="xyxy") as writer:
            writer.add(picture(quality=quality), [[1, 1, 9, 9]], ["cat"])
        os.rename(writer.result.files["train"][0], tmp_path / "in" / folder / name)
    assert datasets.to_coco(tmp_path / "in", tmp_path / "out").images == {"train": 1, "test": 1}


def test_sibling_lists_are_splits(convert):
    lists = {"pets_train.txt": "a.jpg", "pets_val.txt": "b.jpg", "a.jpg": None, "b.jpg": None}
    for labels in ({"a.txt": ROW, "b.txt": ROW}, {"a.xml": voc(), "b.xml": voc()}):
        assert names(convert(lists | labels)) == {"train": ["a.jpg"], "val": ["b.jpg"]}


@pytest.mark.parametrize(
    ("listed", "wanted"),
    [
        ({"train": "ab", "val": "bc"}, {"train": "a", "val": "bc"}),
        ({"train": "abc", "val": "bc", "test": "c"}, {"train": "a", "val": "b", "test": "c"}),
        ({"train": "ab", "val": "ab"}, {"train": "ab"}),
        ({"train": "ab", "val": "abc"}, {"train": "ab", "val": "c"}),
        ({"train": "a", "val": "bc", "test": "bc"}, {"train": "a", "val": "bc"}),
    ],
)
def test_an_image_is_in_one_split(convert, listed, wanted):
    rows = "".join(f"{split},{x}.jpg,cat,1,1,9,9\n" for split in listed for x in listed[split])
    written = convert({"x.csv": HEADER + rows} | dict.fromkeys(["a.jpg", "b.jpg", "c.jpg"]))
    assert names(written) == {split: [f"{x}.jpg" for x in wanted[split]] for split in wanted}
    assert written.objects == written.images and noted(written, "kept only in")


def test_a_val_that_is_train_can_be_made_anew(convert):
    tree = {f"images/{n}.jpg": picture(quality=n + 1) for n in range(12)}
    tree |= {f"labels/{n}.txt": ROW for n in range(12)}
    written = convert(
        tree | {"data.yaml": "names: [a]\ntrain: images\nval: images"}, val_fraction=0.3
    )
    assert sum(written.images.values()) == 12 and written.images.keys() == {"train", "val"}


def test_a_copy_is_the_same_image_and_a_namesake_is_not(convert):
    tree = pairs("train/a", "train/b", "train/c", "val/b")
    written = convert(tree | {"val/a.xml": tree["train/a.xml"], "val/a.jpg": tree["train/a.jpg"]})
    assert names(written) == {"train": ["b.jpg", "c.jpg"], "val": ["a.jpg", "b.jpg"]}


def test_a_renamed_copy_is_the_same_image_unless_it_is_blank(convert):
    Image.new("RGB", (200, 100)).save(blank := io.BytesIO(), "JPEG")
    tree = pairs("train/a", "train/b", "train/c", "val/d", "val/e")
    tree |= {"val/d.jpg": tree["train/a.jpg"], "val/d.xml": voc(corners=(21, 10, 120, 60))}
    written = convert(tree | dict.fromkeys(["train/b.jpg", "val/e.jpg"], blank.getvalue()))
    assert names(written) == {"train": ["b.jpg", "c.jpg"], "val": ["d.jpg", "e.jpg"]}


def test_an_image_whose_rows_are_in_two_splits_keeps_all_its_objects(convert):
    rows = "train,a.jpg,cat,1,1,9,9\ntest,a.jpg,dog,20,20,49,49\ntrain,b.jpg,cat,1,1,9,9\n"
    written = convert({"x.csv": HEADER + rows, "a.jpg": None, "b.jpg": None})
    assert names(written) == {"train": ["b.jpg"], "test": ["a.jpg"]}
    assert written.objects == {"train": 1, "test": 2}


@pytest.mark.parametrize("export", [datasets.to_coco, datasets.to_yolo])
def test_records_that_leak_are_exported_without_the_leak(tmp_path, export):
    with datasets.RecordWriter(tmp_path / "in", ["cat"], box_format="xyxy") as writer:
        for split, number in (("train", 1), ("train", 2), ("val", 2)):
            image, name = picture(quality=number), f"{split}{number}.jpg"
            writer.add(image, [[1, 1, 9, 9]], ["cat"], split=split, filename=name)
    assert export(tmp_path / "in", tmp_path / "out").images == {"train": 1, "val": 1}


@pytest.mark.parametrize("through_records", [False, True])
def test_a_yolo_folder_validates_on_images_of_its_own(tmp_path, through_records):
    source = make(tmp_path / "in", pairs(*map(str, range(20))))
    held = names(datasets.convert(source, tmp_path / "divided", val_fraction=0.2))["val"]
    datasets.convert(source, tmp_path / "records")
    datasets.to_yolo(tmp_path / "records" if through_records else source, tmp_path / "out")
    config = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    train, val = (
        {x.name for x in (tmp_path / "out" / config[k]).iterdir()} for k in ("train", "val")
    )
    assert (val, len(train), train & val) == (set(held), 20 - len(held), set())


def test_the_split_of_a_table_does_not_move_its_images(convert):
    tree = {"train.json": coco(), "val.json": coco(name="b.jpg"), "val/c.jpg": None}
    written = convert(tree | {"train/a.jpg": None, "train/b.jpg": None})
    assert names(written) == {"train": ["a.jpg"], "val": ["b.jpg"]}
