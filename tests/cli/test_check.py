import json

import pytest

from detection_ops.cli.main import main
from tests.audit.support import record, write


def test_drawn_records_pass_by_their_config(shapes, tmp_path, capsys):
    path = tmp_path / "config.pbtxt"
    reader = f"step {{ decode_example {{ label_map: {json.dumps(shapes.label_map)} }} }}"
    path.write_text(f"version: 1 eval {{ files: {json.dumps(shapes.files['train'])} }} {reader}")
    assert main(["check", "--config", str(path), "--eval"]) == 0
    assert capsys.readouterr().out.endswith("16 records in 1 file: 0 errors, 0 warnings.\n")


def test_an_error_is_status_1_with_only_json_on_stdout(tmp_path, capsys):
    stored = [record(), record({"object/mask": b"?"}, [[0, 0.8, 1, 0.3]])]
    path, page = write(tmp_path / "a.tfrecord", stored), tmp_path / "new" / "report.html"
    assert main(["check", path, "--json", "--nomasks", "--html", str(page)]) == 1
    printed = json.loads(capsys.readouterr().out)
    assert printed["findings"][0].pop("message").startswith("pets.png: object 0 has xmin 0.8 > ")
    finding = {"severity": "error", "code": "box-inverted", "file": path, "record": 1, "object": 0}
    assert printed == {"records": 2, "findings": [finding]}
    assert "box-inverted" in page.read_text(encoding="utf-8")


def test_a_file_without_records_still_gets_a_report(tmp_path, capsys):
    (tmp_path / "a.tfrecord").touch()
    assert main(["check", str(tmp_path), "--html", str(tmp_path / "report.html")]) == 1
    assert "Error: empty-file (1)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ([], 2, "Name the records"),
        (["a", "--eval"], 2, "--config"),
        (["--html", "a.tfrecord", "b.tfrecord"], 2, ".html"),
        (["a", "--num_keypoints=-1"], 2, "0 or more"),
        (["nothing-*"], 1, "No file matches"),
        (["--config=jitter_640"], 1, "names no files"),
    ],
)
def test_refusals(capsys, words, status, said):
    assert main(["check", *words]) == status
    assert said in capsys.readouterr().err
