import shutil

import pytest

from detection_ops import datasets
from detection_ops.errors import DataError, UsageError
from detection_ops.records import framing, tf_example
from detection_ops.training import inputs, splits
from tests.training.support import SSD, reader


@pytest.fixture(scope="module")
def records(shapes):
    return [record for _, record in framing.read(shapes.files["train"][0])]


def write(path, records):
    path.write_bytes(b"".join(map(framing.frame, records)))
    return str(path)


def find(data, said=None, val=None, config=None, split=None):
    return inputs.find(
        data, val, config, None, split, None, ([] if said is None else said).append, False
    )


def test_records_are_divided_by_their_names_and_give_their_own_label_map(records, tmp_path):
    names = ["pets_train.record", "pets_val.record", "test.record"]
    paths = [write(tmp_path / name, records[i::3]) for i, name in enumerate(names)]
    found = find(tmp_path)
    assert (found.train, found.val) == ([paths[0]], [paths[1]])
    assert found.label_map.names == {1: "circle", 2: "square", 3: "triangle", 4: "star"}
    with pytest.raises(UsageError, match='no split "train", only val, test'):
        find(paths[1:])


def test_a_held_out_split_shares_no_image_with_training_or_the_test(records, tmp_path):
    write(tmp_path / "train.record", records[:12] * 2)
    write(tmp_path / "test.record", records[12:])
    found = find(tmp_path, said := [])
    train, val = ({part[i] for i in range(len(part))} for part in (found.train, found.val))
    assert train | val == set(records[:12]) and not train & val and 0 < len(val) < len(train)
    assert f"{2 * len(val)} of the 24 images are held out" in said[-1]


@pytest.mark.parametrize("max_side", [None, 64])
def test_a_dataset_holds_out_what_convert_does(shapes, tmp_path, max_side):
    datasets.to_coco(shapes.files["train"], tmp_path / "coco")
    _, val = splits.hold_out(datasets.read(tmp_path / "coco", max_side=max_side), print)
    theirs = datasets.read(tmp_path / "coco", "val", val_fraction=0.2, max_side=max_side)
    assert [val[i] for i in range(len(val))] == [theirs[i] for i in range(len(theirs))]


def test_one_image_is_too_few(records, tmp_path):
    with pytest.raises(DataError, match=r"none can be held out of 1 image\."):
        splits.hold_out([write(tmp_path / "a.record", records[:1])], print)


def test_a_config_names_both_splits_unless_they_are_the_same(shapes, records, tmp_path):
    a, b = (write(tmp_path / name, records[i::2]) for i, name in enumerate(["a.rec", "test.rec"]))
    for val in (b, a, "PATH_TO_BE_CONFIGURED"):
        text = SSD + reader("train_input_reader", a, shapes.label_map)
        (config := tmp_path / "pipeline.config").write_text(
            text + reader("eval_input_reader", val, shapes.label_map)
        )
        if val == b:
            found = find(None, config=config)
            assert (found.train, found.val) == ([a], [b])
            kinds = [[type(x).__name__ for x in found.steps(mode)] for mode in (True, False)]
            assert kinds == [
                ["DecodeExample", "SSDRandomCrop", "Resize"],
                ["DecodeExample", "Resize"],
            ]
        elif val == a:
            found = find(None, config=config)
            assert len(found.train) + len(found.val) == 8
        else:
            with pytest.raises(DataError, match=r"placeholder.*--val"):
                find(None, config=config)


def test_a_bad_record_stops_the_run_and_is_named(shapes, records, tmp_path):
    broken = tf_example.serialize({"image/encoded": (tf_example.BYTES, [b"no image"])})
    write(tmp_path / "train.record", [*records, broken])
    shutil.copy(shapes.label_map, tmp_path)
    with pytest.raises(DataError, match=r"(?s)data has errors.*train.record, record 16"):
        find(tmp_path)
