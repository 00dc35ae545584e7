"""Every command takes annotated images where it takes records."""

import json
from pathlib import Path

import pytest
from PIL import Image

from detection_ops import audit, datasets
from detection_ops.cli.main import main
from tests.audit import support
from tests.datasets.support import make, picture, voc

CONFIG = "batch_size: 2 step { decode_example {} } step { letterbox { size: 32 } }"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tree = {"c.pbtxt": CONFIG}
    for number, name in enumerate(["train/a", "train/b", "train/c", "val/d"]):
        tree[f"pets/{name}.jpg"] = picture(quality=90 + number)
        tree[f"pets/{name}.xml"] = voc("cat", f"{name[-1]}.jpg")
    make(tmp_path, tree)


def findings(capsys, status, *words):
    assert main(["check", "--json", *words]) == status
    printed = json.loads(capsys.readouterr().out)
    return printed["records"], [(each["code"], each["file"]) for each in printed["findings"]]


@pytest.mark.slow
def test_check_names_the_image_and_the_annotation_file(capsys):
    assert findings(capsys, 0, "--input", "pets") == (4, [])
    assert findings(capsys, 0, "pets", "--split", "val") == (1, [])
    whole = Path("pets/train/b.jpg").read_bytes()
    make(Path("pets/train"), {"b.jpg": whole[:-200], "gone.xml": voc(filename="gone.jpg")})
    records, found = findings(capsys, 1, "pets")
    assert records == 4 and [code for code, _ in found] == [
        "unreadable-element",
        "annotations-left-out",
    ]
    assert found[0][1].endswith("b.jpg")
    assert "gone.xml" in audit.check("pets").findings[1].message


def test_preview_and_convert():
    assert main(["preview", "--input", "pets", "--split", "val", "--output", "a.png"]) == 0
    assert support.extent(Image.open("a.png"), support.CAT)
    assert main(["convert", "--input", "pets", "--output", "records"]) == 0
    assert audit.check("records").records == 4


def test_run_takes_the_split_of_its_mode(capsys):
    assert main(["run", "--config", "c.pbtxt", "--input", "pets", "--eval"]) == 0
    assert "1 image" in capsys.readouterr().out


@pytest.mark.slow
def test_export_takes_class_names_and_sample_images_from_it(capsys):
    assert main(["export", "--config", "c.pbtxt", "--input", "pets", "--output", "served"]) == 0
    assert "on 4 images" in capsys.readouterr().out  # Three drawn ones, and that of val.


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["pets", "--split", "test"], "Choose one of: train, val"),
        (["pets/train", "pets/val"], "Name one dataset"),
        (["a.tfrecord", "--split", "val"], "--split is for annotated images"),
    ],
)
def test_refusals(capsys, words, said):
    assert main(["check", *words]) == 2
    assert said in capsys.readouterr().err


def test_an_empty_shard_among_others_is_only_a_warning(capsys):
    support.write("a-0.tfrecord", [])
    support.write("a-1.tfrecord", [support.record()])
    assert findings(capsys, 0, "a-*") == (1, [("empty-file", "a-0.tfrecord")])
    assert main(["preview", "a-*", "--output", "a.png"]) == 0
    assert "a-0.tfrecord holds no record" in capsys.readouterr().err
    Path("c.pbtxt").unlink()  # It would be taken for the label map.
    written = datasets.to_coco("a-*", "coco")
    assert "a-0.tfrecord" in str(written)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["metadata.jsonl", "metadata.parquet"])
def test_a_single_hugging_face_file_serves_every_command(name, capsys):
    pyarrow, parquet = map(pytest.importorskip, ("pyarrow", "pyarrow.parquet"))
    row = {"file_name": "a.jpg", "objects": {"bbox": [[20, 50, 100, 40]], "category": ["cat"]}}
    make(Path("hub"), {"a.jpg": None, "metadata.jsonl": row})
    parquet.write_table(pyarrow.Table.from_pylist([row]), "hub/metadata.parquet")
    found = {"image_id": "a.jpg", "category_id": 1, "bbox": [20, 50, 100, 40], "score": 1}
    Path("results.json").write_text(json.dumps([found]))
    for words in (
        "check",
        "convert --output out",
        "preview --output a.png",
        "run --config c.pbtxt --batches 1",
        "evaluate --model results.json",
        "export --config c.pbtxt --output a.tflite",
    ):
        assert main([*words.split(), "--input", f"hub/{name}"]) == 0, capsys.readouterr().err


def test_check_takes_the_flags_that_settle_a_dataset(capsys):
    make(Path("table"), {"a.csv": "image,x,y,w,h\na.jpg,.9,.9,.2,.2", "a.jpg": None})
    assert main(["check", "table"]) == 1 and "--box_format" in capsys.readouterr().err
    assert findings(capsys, 0, "table", "--box_format", "rel_center_xywh")[0] == 1
