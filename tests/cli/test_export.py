import json
import subprocess
import sys
import zipfile
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from detection_ops.cli.main import main
from tests.export import support

CONFIG = """
version: 1
step { decode_example {} }
step { letterbox { size: 160 } }
step { normalize { mean: 127.5 std: 127.5 } }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "c.pbtxt").write_text(CONFIG)
    (tmp_path / "labels.pbtxt").write_text('item { id: 1 name: "red" }')
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])


@pytest.mark.slow
def test_a_saved_model_of_a_ready_config(capsys):
    assert main(["export", "--config", "ssd_320", "--output", "served"]) == 0
    assert Path("served/saved_model.pb").is_file()
    assert capsys.readouterr().out.count("image 0.00 grey levels") == 4


@pytest.mark.slow
def test_a_model_with_layers_of_its_own_in_a_quiet_process(monkeypatch):
    support.finder().save("m.keras")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    flags = (
        "--config c.pbtxt --output m.tflite --model m.keras --box_format xywh --max_detections 1 "
        "--label_map labels.pbtxt --import_module tests.export.support"
    )
    command = [sys.executable, "-m", "detection_ops", "export", *flags.split()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("Wrote m.tflite.")
    run = Interpreter("m.tflite").get_signature_runner()
    found = run(input_tensor=support.painted(320, 640)[None])
    np.testing.assert_allclose(found["detection_boxes"], [[support.RED]], atol=0.01)
    assert zipfile.ZipFile("m.tflite").read("labels.txt") == b"???\nred\n"


@pytest.mark.slow
def test_the_names_follow_the_configs_remap_and_the_tiles_its_random_tile():
    support.finder().save("m.keras")
    steps = (
        "step { remap_classes { mapping { old: 1 new: 4 } } } step { random_tile { size: 900 } }"
    )
    Path("c.pbtxt").write_text(CONFIG.replace("step { letterbox { size: 160 } }", steps))
    flags = "--config c.pbtxt --model m.keras --box_format xywh --label_map labels.pbtxt"
    assert main(["export", "--output", "out", "--tile_overlap", "0.1", *flags.split()]) == 0
    facts = json.loads(tf.saved_model.load("out").facts_json().numpy())
    assert (facts["names"], facts["remap"]) == ({"4": "red"}, {"1": 4})
    assert (facts["tiles"]["size"], facts["tiles"]["overlap"]) == ([900, 900], 0.1)


def test_tiles_that_only_train_are_not_dropped_in_silence(capsys):
    steps = "step { only: TRAINING random_tile { size: 160 } } step { letterbox {"
    Path("c.pbtxt").write_text(CONFIG.replace("step { letterbox {", steps))
    assert main(["export", "--config=c.pbtxt", "--label_map=labels.pbtxt", "--output=out"]) == 2
    assert "--tile_size" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("--config c.pbtxt stray", 2, '"stray" belongs to no flag'),
        ("--config c.pbtxt --quantize", 2, "does not apply to --format saved_model"),
        ("--config c.pbtxt --format onnx --quantize int8", 2, "--quantize does not apply"),
        ("--config c.pbtxt --format litert --quantize=int4", 2, "takes float16, int8"),
        ("--config c.pbtxt --format litert --input-size 4by3", 2, "takes HxW"),
        ("--config c.pbtxt --format litert --noexif_orientation", 2, "does not apply"),
        ("--config c.pbtxt --box_format xyxy", 2, "--box_format needs --model"),
        ("--config c.pbtxt --model m --nosuppress --iou_threshold 1", 2, "does not go with"),
        ("--config c.pbtxt --model m --iou_threshold 50", 2, "from 0 to 1"),
        ("--config c.pbtxt --model m --import_module absent", 2, "No module named 'absent'"),
        ("--config absent.pbtxt", 1, "absent.pbtxt"),
        ("--config c.pbtxt --model absent.keras", 1, "absent.keras: no such file"),
        ("--config c.pbtxt --model c.pbtxt", 1, "is no Keras model"),
        ("--config c.pbtxt --samples c.pbtxt", 1, "c.pbtxt: the image is not a JPEG"),
    ],
)
def test_errors(flags, status, message, capsys):
    assert main(["export", "--output", "out", *flags.split()]) == status
    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def test_a_model_whose_layers_are_unknown(monkeypatch, capsys):
    support.finder().save("m.keras")
    monkeypatch.delitem(keras.saving.get_custom_objects(), "tests>Finder")
    monkeypatch.setitem(sys.modules, "tests.export.support", None)
    assert main(["export", "--config", "c.pbtxt", "--output", "out", "--model", "m.keras"]) == 1
    shown = capsys.readouterr().err
    assert "Finder" in shown
    assert "--import_module" in shown
