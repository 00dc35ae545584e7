import os

import pytest
from PIL import Image

from detection_ops.cli.main import main


def test_a_row_has_a_record_and_its_draws(shapes, tmp_path):
    output = tmp_path / "preview.jpg"
    words = [
        "preview",
        os.path.dirname(shapes.label_map),
        "--config=ssd_320",
        "--output",
        str(output),
    ]
    assert main([*words, "--count=1", "--draws=2", "--size=100"]) == 0
    picture = Image.open(output)
    assert picture.format == "JPEG" and picture.width == 3 * 110 + 10 and picture.height < 200


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["--output=a.png"], 2, "Name the records"),
        (["a"], 2, "--output"),
        (["--output", "a.tfrecord", "b.tfrecord"], 2, ".png"),
        (["a", "--output=a.png", "--count=0"], 2, "count must be 1 or more"),
        (["nothing-*", "--output=a.png"], 1, "No file matches"),
    ],
)
def test_refusals_write_nothing(capsys, tmp_path, monkeypatch, words, status, said):
    monkeypatch.chdir(tmp_path)
    assert main(["preview", *words]) == status
    assert said in capsys.readouterr().err and not list(tmp_path.iterdir())
