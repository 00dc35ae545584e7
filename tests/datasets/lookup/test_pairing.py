import pytest

from detection_ops.errors import DataError, MissingFileError
from tests.datasets.support import make, names, noted, picture, records, voc

HEADER = "filename,class,xmin,ymin,xmax,ymax\n"


def table(**classes):
    return HEADER + "".join(f"{name},{label},20,10,120,60\n" for label, name in classes.items())


def describe(kind, classes):
    """Annotation files in which each image name has one object of its class."""
    if kind == "csv":
        return {"boxes.csv": table(**classes)}
    if kind == "coco":
        rows = list(enumerate(classes.items(), 1))
        document = {
            "images": [{"id": i, "file_name": name} for i, (_, name) in rows],
            "categories": [{"id": i, "name": label} for i, (label, _) in rows],
            "annotations": [
                {"image_id": i, "category_id": i, "bbox": [2, 1, 9, 9]} for i, _ in rows
            ],
        }
        return {"boxes.json": document}
    stems = {label: f"labels/{name.rpartition('.')[0]}" for label, name in classes.items()}
    if kind == "voc":
        return {f"{stems[c]}.xml": voc(c, name.split("/")[-1]) for c, name in classes.items()}
    rows = {f"{stem}.txt": f"{i} .5 .5 .2 .2" for i, stem in enumerate(stems.values())}
    return rows | {"classes.txt": "\n".join(classes)}


def found(written):
    every = [record for split in written.files for record in records(written, split)]
    return {record.name.split("/")[-1]: record.classes for record in every if record.classes}


@pytest.mark.parametrize("kind", ["coco", "csv", "voc", "yolo"])
@pytest.mark.parametrize(
    ("classes", "images"),
    [
        ({"dog": "day2/a.jpg"}, []),
        ({"dog": "day2/a.jpg", "fox": "day2/b.jpg"}, ["photos/day1/b.jpg"]),
        ({"dog": "day1/b.jpg"}, ["SegmentationClass/b.png"]),
        ({"dog": "day1/b.jpg"}, ["painted/a.png", "painted/b.png"]),
        ({"dog": "day2/b.jpg", "fox": "day3/b.jpg"}, ["photos/b.jpg"]),
        ({"dog": "day1/20240101-b.jpg"}, ["photos/day1/20240102-b.jpg"]),
        ({"dog": "day1/0a1b2c3d-a.jpg"}, []),
    ],
    ids=["namesake", "unclaimed", "mask", "twins", "two claims", "other prefix", "prefix"],
)
def test_no_other_file_takes_the_boxes_of_a_missing_image(convert, kind, classes, images):
    tree = describe(kind, {"cat": "day1/a.jpg"} | classes)
    written = convert(tree | dict.fromkeys(["photos/day1/a.jpg", *images]))
    assert found(written) == {"a.jpg": ["cat"]}
    assert noted(written, "missing images") == len(classes)


@pytest.mark.parametrize("kind", ["coco", "csv", "voc", "yolo"])
def test_double_endings_and_upload_prefixes_are_ordinary_pairs(convert, kind):
    pairs = {
        "ant": ("a.webp.jpg", "a.webp.jpg"),
        "bee": ("a.jpg", "a.jpg"),
        "cat": ("c.jpg", "c.jpg.jpg"),
        "dog": ("0a1b2c3d-d.jpg", "d.jpg"),
        "elk": ("e.jpg", "0a1b2c3d-e.jpg"),
    }
    tree = describe(kind, {label: name for label, (name, _) in pairs.items()})
    written = convert(tree | {f"images/{image}": None for _, image in pairs.values()})
    assert found(written) == {image: [label] for label, (_, image) in pairs.items()}
    assert written.notes == []


@pytest.mark.parametrize("tables", [("day1/x", "day2/x"), ("tables/day1", "tables/day2")])
def test_a_table_does_not_take_the_images_of_another(convert, tables):
    tree = {f"{tables[0]}.csv": table(cat="a.jpg"), f"{tables[1]}.csv": table(dog="a.jpg")}
    assert found(convert(tree | {"day1/a.jpg": None})) == {"a.jpg": ["cat"]}


def test_a_table_of_everything_may_repeat_one_that_lies_nearer(convert):
    tree = {"all.csv": table(cat="a.jpg"), "train/x.csv": table(cat="a.jpg"), "train/a.jpg": None}
    assert convert(tree, strict=True).objects == {"train": 1}


def test_a_list_does_not_put_a_namesake_in_its_split(convert):
    tree = {"train.txt": "day1/a.jpg", "val.txt": "day2/a.jpg", "day1/a.txt": "0 .5 .5 .2 .2"}
    written = convert(tree | {"day1/a.jpg": None})
    assert (written.images, noted(written, "missing images")) == ({"train": 1}, 1)


def test_masks_alone_are_no_images_but_photos_of_face_masks_are(convert):
    with pytest.raises(MissingFileError):
        convert({"Annotations/a.xml": voc(), "SegmentationClass/a.png": None})
    for image in ("masks/a.jpg", "with_mask/a.png"):
        assert convert({"Annotations/a.xml": voc(), image: None}).objects == {"train": 1}


def test_descriptions_in_different_units_are_not_merged(convert):
    tree = {"x.csv": table(cat="a.jpg"), "y.csv": HEADER + "a.jpg,dog,.1,.1,.6,.6", "a.jpg": None}
    written = convert(tree)
    assert (found(written), noted(written, "other units")) == ({"a.jpg": ["cat"]}, 1)


@pytest.mark.parametrize("kind", ["coco", "csv", "voc", "yolo"])
def test_a_lone_namesake_in_another_folder_is_missing(convert, kind):
    with pytest.raises(MissingFileError, match=r"(?s)day1/a\.jpg for .*--images"):
        convert(describe(kind, {"cat": "day2/a.jpg"}) | {"images/day1/a.jpg": None})


def test_a_stated_path_outside_the_source_wins_over_a_namesake(convert, tmp_path):
    make(tmp_path, {"far/a.jpg": (wanted := picture(quality=50))})
    written = convert({"x.csv": table(cat=tmp_path / "far/a.jpg"), "images/a.jpg": None})
    assert records(written)[0]["encoded"] == [wanted]


def test_a_copy_of_a_dataset_lists_its_own_images(convert, tmp_path):
    tree = {
        "obj/a.jpg": None,
        "obj/a.txt": "0 .5 .5 .2 .2",
        "val.txt": f"{tmp_path}/first/obj/a.jpg",
    }
    make(tmp_path / "first", tree)
    assert convert(tree).images == {"val": 1}


def test_names_with_two_endings_do_not_collide_in_voc(convert):
    images = {"ant": "a.jpg", "bee": "a.jpg.jpg", "cat": "a.webp.jpg", "dog": "a.png.png"}
    tree = {f"Annotations/{name[:-4]}.xml": voc(label, name) for label, name in images.items()}
    tree |= {"ImageSets/Main/train.txt": "a\na.webp", "ImageSets/Main/val.txt": "a.jpg\na.png"}
    written = convert(tree | {f"JPEGImages/{name}": None for name in images.values()})
    assert found(written) == {name: [label] for label, name in images.items()}
    assert names(written) == {"train": ["a.webp.jpg", "a.jpg"], "val": ["a.jpg.jpg", "a.png.png"]}
    lone = convert(
        {"a.webp.xml": voc("cat", "a.webp.jpg"), "a.jpg": None, "b.xml": voc(), "b.jpg": None}
    )
    assert found(lone) == {"b.jpg": ["cat"]}


def test_two_versions_of_an_images_labels_are_not_merged_or_called_missing(convert):
    tree = {"first/a.xml": voc(), "second/a.xml": voc(corners=(1, 1, 9, 9)), "images/a.jpg": None}
    with pytest.raises(DataError, match=r"first/a\.xml and second/a\.xml both describe.*--images"):
        convert(tree)


def test_a_folder_named_after_the_format_states_no_place(convert):
    assert convert({"annotations/voc/a.xml": voc(), "raw/a.jpg": None}).objects == {"train": 1}
