"""What we wrote is replaced as a whole, and is never taken for the source around it."""

import json
import shutil

import pytest
import tensorflow as tf

from detection_ops import datasets
from detection_ops.datasets.reading.records import is_dataset
from detection_ops.errors import DataError, UsageError
from tests.datasets.support import coco, make, noted, picture, voc

HEADER = "filename,class,xmin,ymin,xmax,ymax\n"
ONE = {"a.xml": voc(), "a.jpg": None}


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


def write(target, source, output, **options):
    if target == "yolo":
        return datasets.to_yolo(source, output, overwrite=True, **options)
    folder = output if target == "records" else source.parent / "scratch"
    written = datasets.convert(source, folder, overwrite=True, **options)
    return written if target == "records" else datasets.to_coco(folder, output, overwrite=True)


@pytest.mark.parametrize("split", ["val", "night"])
@pytest.mark.parametrize("target", ["records", "coco", "yolo"])
def test_overwriting_leaves_no_earlier_split(tmp_path, target, split):
    source = make(tmp_path / "in", ONE)
    write(target, source, tmp_path / "out", split=split)
    for name in ("out", "fresh"):
        write(target, source, tmp_path / name)
    assert listing(tmp_path / "out") == listing(tmp_path / "fresh")


def test_fewer_shapes_leave_no_earlier_image(tmp_path):
    for count in (2, 1):
        datasets.draw_shapes(tmp_path, count=count, overwrite=True)
    assert listing(tmp_path / "annotated/train") == ["shapes_0000.jpg"]


def test_coco_of_the_first_release_is_ours_too(tmp_path):
    earlier = (
        '{"info": {}, "licenses": [],\n"categories": [\n],\n"images": [\n{"file_name": "b.jpg"}\n]}'
    )
    make(tmp_path, {"out/val.json": earlier, "out/val/b.jpg": None, "out/val/mine.jpg": None})
    write("coco", make(tmp_path / "in", ONE), tmp_path / "out")
    assert [name for name in listing(tmp_path / "out") if "val" in name] == ["val", "val/mine.jpg"]


def test_overwriting_spares_what_others_wrote(tmp_path):
    source, shard = make(tmp_path / "in", ONE), tmp_path / "out/test-00000-of-00001.tfrecord"
    make(tmp_path / "out", {"val.json": coco(), "val/a.jpg": None})
    example = tf.train.Example()
    example.features.feature["image/encoded"].bytes_list.value.append(picture())
    with tf.io.TFRecordWriter(str(shard)) as writer:
        writer.write(example.SerializeToString())
    before = listing(tmp_path / "out")
    for target in ("records", "coco"):
        write(target, source, tmp_path / "out")
    assert set(before) < set(listing(tmp_path / "out"))
    with pytest.raises(UsageError, match=r"val\.json that detection_ops did not write"):
        write("coco", source, tmp_path / "out", split="val")


@pytest.mark.parametrize("inside", ["out", "deep/out", ""])
@pytest.mark.parametrize("target", ["records", "coco", "yolo"])
def test_an_output_inside_the_source_is_not_read(tmp_path, target, inside):
    source = make(tmp_path / "in", {f"photos/{n}.jpg": picture(quality=50 + n) for n in range(3)})
    for count in (2, 3):
        rows = "".join(f"{n}.jpg,cat,1,1,9,9\n" for n in range(count))
        make(source, {"boxes.csv": HEADER + rows})
        assert sum(write(target, source, source / inside).objects.values()) == count
        assert is_dataset(source)
    (source / "photos/0.jpg").unlink()
    assert noted(datasets.convert(source, tmp_path / "elsewhere"), "missing images") == 1


def test_the_pictures_of_predict_do_not_stand_in(convert):
    tree = {"x/pictures.json": {"b.jpg": "b.jpg"}, "x/detections.json": "[]", "x/b.jpg": None}
    assert convert(ONE | tree | {"b.xml": voc("dog", "b.jpg")}).images == {"train": 1}


def test_an_output_is_read_where_nothing_else_is_and_with_what_was_added(tmp_path):
    write("yolo", make(tmp_path / "in", ONE), tmp_path / "data/yolo")
    assert len(datasets.read(tmp_path / "data")) == 1
    with pytest.raises(DataError, match="found no"):
        write("yolo", tmp_path / "data", tmp_path / "data/yolo")
    make(
        tmp_path / "data/yolo", {"images/train/b.jpg": None, "labels/train/b.txt": "0 .5 .5 .2 .2"}
    )
    assert len(datasets.read(tmp_path / "data/yolo")) == 2


def test_records_stay_records_beside_other_files(tmp_path):
    folder = tmp_path / "out"
    write("records", make(tmp_path / "in", ONE), folder)
    make(folder, {"preview.png": None, "dataset_info.json": json.dumps({"splits": []})})
    shutil.copy(folder / "train-00000-of-00001.tfrecord", tmp_path / "named.json")
    assert not is_dataset(folder) and not is_dataset(tmp_path / "named.json", unknown=True)
