"""--encoding reaches the config and the label map in every command that reads them."""

import re
from pathlib import Path

import pytest

from detection_ops import export
from detection_ops.cli.main import main
from detection_ops.drawing import samples
from tests.audit.support import record, write
from tests.export import support

NAMES = {1: "кошка", 2: "собака"}


@pytest.fixture(autouse=True)
def files_in_cp1251(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    items = "".join(f'item {{ id: {number} name: "{name}" }}\n' for number, name in NAMES.items())
    Path("классы").write_text(items, "cp1251")
    steps = 'step { decode_example { label_map: "классы" } } step { letterbox { size: 32 } }'
    Path("config").write_text(steps, "cp1251")
    write("a.tfrecord", [record({"object/class/text": list(NAMES.values())})])


def test_check_warns_of_a_detected_encoding_and_takes_a_stated_one(capsys):
    words = ["check", "a.tfrecord", "--label_map=классы"]
    assert main(words) == 1
    assert re.search(
        "классы is not UTF-8, and was read as cp1252.*--encoding", capsys.readouterr().err
    )
    assert main([*words, "--encoding=cp1251"]) == 0
    assert capsys.readouterr().err == ""
    assert main([*words, "--encoding=klingon"]) == 2


@pytest.mark.parametrize(
    "words", ["preview --draws=1 --output", "run --batches=1 --eval --preview"]
)
def test_pictures_have_the_names(words, monkeypatch):
    drawn = set()
    monkeypatch.setattr(samples, "tag", lambda _, tags: drawn.update(tag[1] for tag in tags))
    records = ["--input"] * words.startswith("run") + ["a.tfrecord"]
    assert main([*words.split(), "a.png", "--config=config", "--encoding=cp1251", *records]) == 0
    assert drawn == set(NAMES.values())


def test_migrate_writes_utf8(capsys):
    assert main(["migrate", "config", "--encoding=cp1251"]) == 0
    assert 'label_map: "классы"' in capsys.readouterr().out


def test_export_is_given_the_names(monkeypatch):
    given = {}
    monkeypatch.setattr(export, "litert", lambda *_, **options: given.update(options))
    support.finder().save("m.keras")
    flags = "--config=config --label_map=классы --encoding=cp1251 --model=m.keras --output=m.tflite"
    assert main(["export", *flags.split()]) == 0
    assert given["label_map"].names == NAMES
