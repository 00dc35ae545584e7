"""--encoding reaches the config and the label map in every command that reads them."""

import re
from pathlib import Path

import pytest

from detection_ops import export
from detection_ops.audit import runs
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
    Path("empty").touch()  # Without a record no reader is traced.
    words = ["check", "empty", "--label_map=классы", "--html=page.html"]
    assert main(words) == 1
    assert re.search("классы is not UTF-8.* as cp1252.*--encoding", capsys.readouterr().err)
    assert main([*words, "--encoding=cp1251"]) == 1
    assert capsys.readouterr().err == "Wrote page.html\n"
    assert main([*words, "--encoding=klingon"]) == 2


def test_preview_draws_the_names(monkeypatch):
    drawn = set()
    monkeypatch.setattr(
        samples, "draw_labels", lambda _, tags: drawn.update(tag[1] for tag in tags)
    )
    flags = "--config=config --encoding=cp1251 --draws=1 --output=a.png"
    assert main(["preview", "a.tfrecord", *flags.split()]) == 0
    assert drawn == set(NAMES.values())


def test_run_is_given_the_names(monkeypatch, capsys):
    monkeypatch.setattr(runs, "run", lambda config, *_, **__: (None, config.label_map.names))
    assert main(["run", "--input=a.tfrecord", "--config=config", "--encoding=cp1251"]) == 0
    assert capsys.readouterr().out == f"{NAMES}\n"


def test_migrate_writes_utf8(capsys):
    assert main(["migrate", "config", "--encoding=cp1251"]) == 0
    assert 'label_map: "классы"' in capsys.readouterr().out


def test_export_is_given_the_names(monkeypatch):
    given = {}
    monkeypatch.setattr(export, "litert", lambda pipeline, *_, **__: given.update(steps=pipeline))
    support.finder().save("m.keras")
    flags = "--config=config --label_map=классы --encoding=cp1251 --model=m.keras --output=m.tflite"
    assert main(["export", *flags.split()]) == 0
    assert given["steps"].layers[0].label_map.names == NAMES
