import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from detection_ops import export, layers
from detection_ops.errors import DataError, UsageError
from tests.export import support
from tests.export.support import GREEN, RED, painted

ELSEWHERE = """
import json, sys
sys.modules["detection_ops"] = sys.modules["tensorflow"] = None
import numpy as np
from ai_edge_litert.interpreter import Interpreter

interpreter = Interpreter(sys.argv[1])
assert list(interpreter.get_signature_list()) == ["image_tensor"]
run = interpreter.get_signature_runner()
answers = [run(input_tensor=image[None]) for image in np.load(sys.argv[2]).values()]
lists = [{key: value[0].tolist() for key, value in answer.items()} for answer in answers]
print(json.dumps(lists, default=bytes.decode))
"""


def runner(path):
    return Interpreter(str(path)).get_signature_runner()


@pytest.mark.slow
def test_with_litert_alone_on_images_of_any_size(exports, tmp_path):
    sizes = [(320, 640), (1600, 1280), (80, 40), (160, 160)]
    np.savez(tmp_path / "images.npz", *(painted(*size) for size in sizes), painted(1, 1, []))
    command = [sys.executable, "-c", ELSEWHERE, exports / "finder.tflite", tmp_path / "images.npz"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    *answers, empty = json.loads(done.stdout)
    assert (len(answers), empty["num_detections"]) == (4, 0)
    for found in answers:
        np.testing.assert_allclose(found["detection_boxes"], [RED, GREEN], atol=0.01)
        np.testing.assert_allclose(found["detection_scores"], [0.9, 0.6])
        assert found["detection_classes"] == [1, 3]
        assert "detection_class_names" not in found


@pytest.mark.parametrize(
    "steps",
    [
        [layers.Normalize()],
        [layers.Resize(30, 50, method="nearest"), layers.Grayscale()],
        [layers.Resize(30, 50, sampling="tf1"), layers.ReorderChannels(), layers.BoxClip()],
        [layers.ResizeShortestSide(40, 70), layers.PadToMultiple(16, fill=(9, 99, 199))],
        [layers.LimitSize(max_side=64), layers.PixelsOnly(keras.layers.Rescaling(0.5))],
        [layers.Mosaic(48), layers.RandomAffine(10), layers.RandAugment(), layers.MixUp()],
        [layers.MapFn(layers.Letterbox(32, fill=114)), layers.Normalize()],
        [layers.Letterbox(32), lambda sample: sample | {"image": sample["image"][..., :1]}],
    ],
    ids=lambda steps: type(steps[0]).__name__,
)
def test_steps_convert(steps, tmp_path):
    pipeline = layers.Pipeline([layers.DecodeExample(max_pixels=50_000), *steps])
    export.litert(pipeline, tmp_path / "m.tflite")
    run = runner(tmp_path / "m.tflite")
    for size in ((1, 1), (7, 900), (333, 211)):
        image = np.random.default_rng(0).integers(0, 256, (1, *size, 3), np.uint8)
        wanted = pipeline({"image": image})["image"].numpy()
        served = run(input_tensor=image)["image"]
        assert (served.dtype, served.shape) == (wanted.dtype, wanted.shape)
        assert np.abs(np.float32(served) - wanted).mean() < (0.2 if wanted.max() > 1 else 1e-3)


@pytest.mark.slow
def test_float_and_quantised_with_suppression(tmp_path):
    pipeline, model = support.pipeline(), support.convolutional()
    image = np.random.default_rng(0).integers(0, 256, (1, 160, 160, 3), np.uint8)
    best = np.max(model(image / 127.5 - 1)["scores"])
    sizes = []
    for quantize, tolerance in ((False, 1e-4), (True, 0.02)):
        path = tmp_path / "m.tflite"
        report = export.litert(pipeline, path, model=model, quantize=quantize)
        (row,) = report.differences
        assert row.found >= 0.8 * row.detections > 0
        found = runner(path)(input_tensor=image)
        assert found["detection_boxes"].shape == (1, 100, 4)
        assert 0 < found["num_detections"][0] < 75
        assert found["detection_scores"][0, 0] == pytest.approx(best, abs=tolerance)
        sizes.append(path.stat().st_size)
    assert sizes[0] - sizes[1] > 0.9 * 3 * 32 * 32 * 3 * 16


def saturate(sample):
    return sample | {"image": tf.image.adjust_saturation(sample["image"], 2.0)}


def combined(images):
    scores = tf.reshape(images[:, :2, :2], [1, 4, 3])
    return tuple(tf.image.combined_non_max_suppression(tf.ones([1, 4, 1, 4]), scores, 4, 4))


@pytest.mark.parametrize(
    ("steps", "model", "message"),
    [
        ([layers.Letterbox(32, method="bicubic")], None, '^Letterbox .* ResizeBicubic.*"bilinear"'),
        (
            [layers.LimitSize(max_side=99), layers.Resize(8, 8, method="area")],
            None,
            "^Resize .*ResizeArea",
        ),
        ([layers.Letterbox(32), saturate], None, "^saturate cannot convert.*AdjustSaturation"),
        ([], combined, "^The model cannot convert.*suppression=True"),
    ],
)
def test_what_cannot_convert_is_named_first(steps, model, message, tmp_path, monkeypatch):
    monkeypatch.delattr(tf.lite, "TFLiteConverter")
    with pytest.raises(UsageError, match=message):
        export.litert(support.pipeline(*steps), tmp_path / "m.tflite", model=model)
    assert not list(tmp_path.iterdir())


def test_mixed_precision_is_named(tmp_path):
    model = keras.Sequential([keras.layers.Dense(4, dtype="mixed_float16", name="half")])
    with pytest.raises(UsageError, match='"half" computes in float16'):
        export.litert(support.pipeline(), tmp_path / "m.tflite", model=model)


def test_an_op_that_only_the_converter_knows_to_lack(tmp_path):
    def odd(sample):
        return sample | {"image": tf.math.digamma(sample["image"] + 1)}

    with pytest.raises(UsageError, match=r"^odd cannot convert.*Digamma"):
        export.litert(layers.Pipeline([layers.Normalize(), odd]), tmp_path / "m.tflite")


def test_a_step_that_moves_the_image_unseen_is_caught(tmp_path):
    def halve(sample):
        return sample | {"image": sample["image"][::2, ::2]}

    (tmp_path / "m.tflite").write_text("earlier")
    with pytest.raises(DataError, match="boxes in the wrong place"):
        export.litert(
            support.pipeline(layers.Letterbox(32), halve), tmp_path / "m.tflite", overwrite=True
        )
    assert (tmp_path / "m.tflite").read_text() == "earlier"


def test_a_model_that_answers_otherwise_once_exported_is_caught(tmp_path):
    shifts = iter([0.0, 0.5])

    def fickle(images):
        return tf.constant([[[0.0, 0, 0.2, 0.2]]]) + next(shifts), tf.sigmoid(images[:, 0, :1, 0])

    with pytest.raises(DataError, match="detects other objects"):
        export.litert(
            support.pipeline(), tmp_path / "m.tflite", model=fickle, box_format="rel_yxyx"
        )
