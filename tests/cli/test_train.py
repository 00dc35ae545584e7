import json
import re
import subprocess
import sys

import numpy as np
import pytest

from detection_ops import datasets, training
from detection_ops.cli.main import main
from tests.training.support import SSD, reader

SMALL = ["--backbone=scratch", "--size=60", "--epochs=3"]


def test_bad_usage_is_refused_before_any_work(tmp_path, capsys):
    (tmp_path / "scores.json").write_text("mine")
    (tmp_path / "rcnn.config").write_text(SSD.replace("model { ssd", "model { faster_rcnn"))
    for words, status, said in [
        (["data"], 2, "Name the data and an output folder"),
        (["data", "--output", tmp_path], 2, "holds a scores.json that train did not write"),
        (["data", "--output", tmp_path / "scores.json"], 2, "is a file"),
        (["data", "--output", tmp_path / "out", "--epochs=0"], 2, "epochs"),
        (["--config", tmp_path / "rcnn.config", "--output", tmp_path / "out"], 1, "faster_rcnn"),
    ]:
        assert main(["train", *map(str, words)]) == status
        assert said in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["rcnn.config", "scores.json"]


@pytest.mark.slow
def test_a_killed_run_ends_with_the_weights_of_one_that_was_not(tmp_path):
    datasets.draw_shapes(tmp_path, count=40)
    folder = tmp_path / "annotated"
    # The output lies in the dataset, which must read the same the second time.
    command = [sys.executable, "-m", "detection_ops", "train", folder, *SMALL, "--output"]
    whole = subprocess.check_output([*command, tmp_path / "whole"], text=True)
    assert "size 60 is rounded to 64" in whole and "held out" in whole
    assert len(re.findall(r"Epoch \d/3: loss [\d.]+, mAP50", whole)) == 3
    with subprocess.Popen([*command, folder / "run"], stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("Epoch 1/3"))
        process.kill()
    again = subprocess.check_output([*command, folder / "run"], text=True)
    assert "Epoch 1/3" not in again and "Epoch 3/3" in again
    a, b = (np.load(path / "checkpoint.npz") for path in (tmp_path / "whole", folder / "run"))
    assert [key for key in a if not np.array_equal(a[key], b[key])] == []
    for name in ("scores.json", "report.html", "saved_model/saved_model.pb"):
        assert (folder / "run" / name).stat().st_size

    model, pipeline = (str(tmp_path / "whole" / name) for name in ("model.keras", "pipeline.pbtxt"))
    lite = str(tmp_path / "model.tflite")
    assert main(["export", "--model", model, "--config", pipeline, "--output", lite]) == 0


@pytest.mark.slow
def test_from_a_pipeline_config(shapes, tmp_path, capsys):
    text = SSD + reader("train_input_reader", shapes.files["train"][0], shapes.label_map)
    (config := tmp_path / "pipeline.config").write_text(text)
    words = ["train", "--config", str(config), "--backbone=scratch", "--output"]
    assert main([*words, str(tmp_path / "run")]) == 0
    said = capsys.readouterr().out
    assert "ssd_mobilenet_v2" in said and "at 75 x 90: 6 steps of 4 images" in said
    assert "4 images, 17 objects, 28 detections" in said  # Its NMS keeps seven.
    assert json.loads((tmp_path / "run/scores.json").read_text())["names"]["4"] == "star"

    config.write_text(text.replace("learning_rate: 0.01", "learning_rate: 1e30"))
    assert main([*words, str(tmp_path / "run")]) == 2
    assert "differs in its config" in capsys.readouterr().err
    assert main([*words, str(tmp_path / "wild")]) == 1
    assert "NaN" in capsys.readouterr().err and not (tmp_path / "wild/saved_model").exists()


@pytest.mark.exhaustive
def test_drawn_shapes_are_learnt(tmp_path):
    datasets.draw_shapes(tmp_path, count=200)
    options = {"backbone": "scratch", "size": 128, "epochs": 30}
    assert training.train(tmp_path / "annotated", tmp_path / "run", **options).scores["AP50"] >= 0.6
