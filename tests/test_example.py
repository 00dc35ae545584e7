"""examples/train_retinanet.py: with its RetinaNet, and with a detector whose score is known."""

import importlib.util
import json
import subprocess
import sys
import types
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

SCRIPT = Path(__file__).parents[1] / "examples/train_retinanet.py"
OBJECT = """<object><name>cell</name>
<bndbox><ymin>{}</ymin><xmin>{}</xmin><ymax>{}</ymax><xmax>{}</xmax></bndbox></object>"""

pytestmark = pytest.mark.slow


@pytest.mark.skipif(not importlib.util.find_spec("keras_hub"), reason="needs the extra `example`")
def test_a_few_steps_of_retinanet(shared_data, tmp_path):
    folder = shared_data / "train/bccd"
    command = [sys.executable, SCRIPT, folder, "--output", tmp_path, "--steps=3"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("image 0.00 grey levels") == 4
    assert len([*(tmp_path / "predictions").glob("*.jpg")]) == 6
    assert "Largest misses" in (tmp_path / "report.html").read_text("utf-8")


class BrightestRegion(keras.Model):
    """Detects one box, around the pixels that are brighter than the mean of `Normalize`."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.score = self.add_weight((), "ones")

    def call(self, images):
        ends = []
        for others in ([2, 3], [1, 3]):
            bright = tf.reduce_max(images, others) > 0
            at = tf.cast(tf.range(tf.shape(bright)[1]), tf.float32)
            first = tf.reduce_min(tf.where(bright, at, 1e4), 1)
            ends.append([first, tf.reduce_max(tf.where(bright, at + 1, 0.0), 1)])
        (top, bottom), (left, right) = ends
        boxes = tf.stack([top, left, bottom, right], 1)[:, None]
        return {"boxes": boxes, "scores": self.score * tf.ones_like(boxes[..., 0])}

    def compute_loss(self, *args, **kwargs):
        return 0 * self.score


def write_voc(folder):
    """Four images per split, each with a white object. The first also has one that is black."""
    for name in ("JPEGImages", "Annotations", "ImageSets/Main"):
        (folder / name).mkdir(parents=True)
    for split in ("train", "val", "test"):
        names = [f"{split}_{index}" for index in range(4)]
        (folder / "ImageSets/Main" / f"{split}.txt").write_text("\n".join(names))
        for index, name in enumerate(names):
            top, left = 8 + 8 * index, 16 + 24 * index
            image = np.zeros([96, 200, 3], np.uint8)
            image[top : top + 40, left : left + 56] = 255
            Image.fromarray(image).save(folder / "JPEGImages" / f"{name}.jpg")
            boxes = [(top, left, top + 40, left + 56)] + [(60, 150, 90, 190)] * (index == 0)
            objects = "".join(OBJECT.format(*box) for box in boxes)
            (folder / "Annotations" / f"{name}.xml").write_text(
                f"<annotation><filename>{name}.jpg</filename>{objects}</annotation>"
            )


def test_the_model_and_its_export_get_the_score_that_they_deserve(tmp_path, monkeypatch):
    """Three steps leave RetinaNet at an AP50 of 0, which a broken export would score too."""
    monkeypatch.setitem(sys.modules, "keras_hub", types.ModuleType("keras_hub"))
    spec = importlib.util.spec_from_file_location("train_retinanet", SCRIPT)
    example = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(example)

    def build_model(num_classes, steps):
        model = BrightestRegion()
        model.compile("sgd")
        return model

    monkeypatch.setattr(example, "build_model", build_model)
    write_voc(tmp_path / "voc")
    assert example.run(tmp_path / "voc", tmp_path / "out", epochs=1, steps=1) == 0
    scores = json.loads((tmp_path / "out" / "scores.json").read_text())
    # Precision is 1 up to a recall of 4 / 5, which covers 81 of COCO's 101 recall levels.
    assert [scores[side]["AP50"] for side in ("in_process", "exported")] == pytest.approx(
        [81 / 101] * 2
    )
