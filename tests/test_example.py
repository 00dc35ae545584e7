import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image


@pytest.mark.slow
@pytest.mark.skipif(not importlib.util.find_spec("keras_hub"), reason="needs the extra `example`")
def test_a_few_steps_of_retinanet(shared_data, tmp_path):
    script = Path(__file__).parents[1] / "examples/train_retinanet.py"
    command = [
        sys.executable,
        script,
        shared_data / "train/bccd",
        "--output",
        tmp_path,
        "--steps=3",
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["exported"]["AP50"] == pytest.approx(scores["in_process"]["AP50"], abs=0.01)
    assert done.stdout.count("image 0.00 grey levels") == 4
    assert Image.open(tmp_path / "detections.png").width > 640
