"""A score threshold for each class."""

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import export, layers
from detection_ops.errors import UsageError
from detection_ops.export import lite
from tests.export import support
from tests.export.test_detector import BY_CLASS, LABELS, SCORES, XYWH, detect


@pytest.mark.parametrize(
    ("outputs", "thresholds", "scores"),
    [
        ((XYWH, SCORES, LABELS), {"red": 0.85}, [0.9, 0.7]),
        ((XYWH, SCORES, LABELS), {"red": float(SCORES[0, 1]), 3: 0.71}, [0.9, 0.8]),
        ((XYWH, BY_CLASS), {"1": 0.95}, [0.7]),
        ((XYWH, BY_CLASS / 100), {"grün": 0.005}, [0.007]),  # Below the default of 0.05.
    ],
)
def test_each_class_has_its_own(outputs, thresholds, scores):
    np.testing.assert_allclose(detect(outputs, score_thresholds=thresholds)["scores"], scores)


@pytest.mark.parametrize(
    ("thresholds", "words"),
    [({"rde": 0.5}, '"red"'), ({2: 0.5}, "lacks"), ({"red": 50}, "0 to 1"), (0.5, "a dict")],
)
def test_bad_ones_are_refused(thresholds, words):
    with pytest.raises(UsageError, match=words):
        detect((XYWH, BY_CLASS), score_thresholds=thresholds)


@pytest.mark.slow
def test_exports_hold_them(tmp_path):
    pipeline, image = support.pipeline(layers.Letterbox(64)), support.painted(64, 64)[None]
    options = {"model": support.finder(), "score_thresholds": {"grün": 0.7}, "verbose": False}
    export.litert(pipeline, tmp_path / "m.tflite", input_size=(64, 64), **options)
    found = lite.make_runner((tmp_path / "m.tflite").read_bytes())(input_tensor=image)
    assert found["detection_classes"].tolist() == [[1, -1]]
    export.saved_model(pipeline, tmp_path / "served", **options)
    loaded = tf.saved_model.load(tmp_path / "served")
    assert support.call(loaded, "image_tensor", image)["detection_classes"].tolist() == [[1, -1]]
    loaded.use_thresholds.assign(0)
    assert support.call(loaded, "image_tensor", image)["detection_classes"].tolist() == [[1, 3]]
