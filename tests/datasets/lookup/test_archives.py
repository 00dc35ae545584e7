import gc
import json
import tempfile
import zipfile

import numpy as np
import pytest

from detection_ops import datasets
from detection_ops.cli.main import main
from detection_ops.datasets.lookup import archives
from detection_ops.errors import DataError
from tests.datasets.support import BOX, Record, coco, names, picture, records, voc

TREE = {"pets/valid/a.xml": voc(), "pets/valid/a.jpg": picture()}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """Nothing may stay in the folder for temporary files."""
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    monkeypatch.chdir(tmp_path)
    yield
    gc.collect()
    assert not list((tmp_path / "scratch").glob(".partial*"))


def pack(tree, name="pets.zip"):
    with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in tree.items():
            archive.writestr(member, content)
    return name


@pytest.mark.parametrize("separator", ["/", "\\"])
def test_a_download_converts_like_its_folder(separator):
    tree = {name.replace("/", separator): content for name, content in TREE.items()}
    written = datasets.convert(pack(tree | {"__MACOSX/pets/._a.xml": b"\0", "pets/": ""}), "out")
    np.testing.assert_allclose(records(written, "val")[0].boxes, [BOX])
    assert datasets.to_yolo("pets.zip", "yolo").objects == {"val": 1}


def test_annotations_and_images_may_be_two_downloads():
    pack({"val2017/a.jpg": picture()}, "val2017.zip")
    source = pack({"annotations/instances_val2017.json": json.dumps(coco())})
    assert names(datasets.convert(source, "out", images="val2017.zip")) == {"val": ["a.jpg"]}


def test_utf8_names_without_their_flag(tmp_path):
    pack({"xx.jpg": picture(), "a.json": json.dumps(coco(name="é.jpg"))})
    (tmp_path / "mac.zip").write_bytes(
        (tmp_path / "pets.zip").read_bytes().replace(b"xx.j", "é.j".encode())
    )
    assert names(datasets.convert("mac.zip", "out")) == {"train": ["é.jpg"]}


def test_read_keeps_the_files_while_a_split_is_in_use():
    source = datasets.read(pack(TREE), "val")
    gc.collect()
    assert Record(source[0]).classes == ["cat"]


@pytest.mark.slow
def test_check_names_files_inside_the_archive(capsys):
    broken = {"pets/valid/b.xml": voc(), "pets/valid/b.jpg": b"text"}
    assert main(["check", pack(TREE | broken), "--json"]) == 1
    [finding] = json.loads(capsys.readouterr().out)["findings"]
    assert finding["file"] == "pets.zip/pets/valid/b.jpg"


def test_errors_name_files_inside_the_archive():
    with pytest.raises(DataError, match=r"^pets\.zip/pets/b\.xml: not valid XML"):
        datasets.convert(pack(TREE | {"pets/b.xml": "<annotation>"}), "out")


@pytest.mark.parametrize(
    "member", ["../up.txt", "a/../../../../up.txt", "..\\..\\..\\up.txt", "{}/up.txt"]
)
def test_no_member_is_written_outside(tmp_path, member):
    with pytest.raises(DataError, match="leads out of it"):
        datasets.convert(pack(TREE | {member.format(tmp_path): "x"}), "out")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["pets.zip", "scratch"]


@pytest.mark.parametrize(
    ("limits", "said"),
    [
        ({"MAX_MEMBERS": 2}, "3 members, over the limit of 2"),
        ({"MAX_BYTES": 10**5}, "over the limit of 100,000"),
        ({"_ALWAYS_ALLOWED": 0}, "bytes, over the limit"),
    ],
)
def test_limits(monkeypatch, limits, said):
    for name, value in limits.items():
        monkeypatch.setattr(archives, name, value)
    with pytest.raises(DataError, match=said):
        datasets.convert(pack(TREE | {"zeros": bytes(10**6)}), "out")


def test_a_download_that_was_cut_short(tmp_path):
    (tmp_path / "cut.zip").write_bytes((tmp_path / pack(TREE)).read_bytes()[:-30])
    with pytest.raises(DataError, match=r"cut\.zip cannot be unpacked.*Download it again"):
        datasets.convert("cut.zip", "out")
