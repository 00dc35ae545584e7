import json

import pytest

from detection_ops.cli.main import main
from tests.datasets.support import make, voc


@pytest.fixture(autouse=True)
def pets(tmp_path, monkeypatch):
    tree = {"pets/a.xml": voc(), "pets/a.jpg": None, "pets/b.xml": voc(filename="b.jpg")}
    monkeypatch.chdir(make(tmp_path, tree | {"empty/readme": "", "file": ""}))


def test_to_records_and_back(tmp_path, capsys):
    assert main(["convert", "pets", "--output", "out", "--max_side=100", "--split=val"]) == 0
    shown = capsys.readouterr().out
    assert "b.jpg (named in b.xml" in shown
    assert "val: 1 image, 1 object in out/val-00000-of-00001.tfrecord" in shown
    for source in ("out", "out/val-*.tfrecord"):
        assert main(["convert", source, "--output", "back", "--overwrite"]) == 0
        document = json.loads((tmp_path / "back/val.json").read_text())
        assert document["annotations"][0]["bbox"] == [10, 5, 50, 25]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("pets", 2, "--output DIR"),
        ("pets empty --output out", 2, "Name one SOURCE"),
        ("pets --output file", 2, "is a file"),
        ("pets --output out --format yoloo", 2, 'Did you mean "yolo"'),
        ("pets --output out --max_side 0", 2, "max_side must be"),
        ("pets --output out --boxes_on left", 2, "boxes_on must be"),
        ("pets --output out --encoding nonsense", 2, "is not an encoding"),
        ("a.tfrecord --output out --max_side 9", 2, "--max_side does not apply"),
        ("nowhere --output out", 1, "no such file or folder"),
        ("empty --output out", 1, "found no COCO, Pascal VOC, YOLO or CSV annotations"),
        ("pets --output out --strict", 1, "b.jpg"),
    ],
)
def test_failures_have_a_status_and_write_nothing(tmp_path, capsys, arguments, status, message):
    assert main(["convert", *arguments.split()]) == status
    shown = capsys.readouterr()
    assert message in shown.err
    assert not shown.out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["empty", "file", "pets"]
