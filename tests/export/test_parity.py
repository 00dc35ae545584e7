"""The limits that docs/export.md states, from both sides."""

import numpy as np
import pytest

from detection_ops import export, layers
from detection_ops.errors import DataError
from detection_ops.export import parity
from detection_ops.export.detector import Detector
from detection_ops.export.preprocessing import Preprocessor

BOXES = np.float32([[[0, 0, 0.2, 0.2], [0.4, 0.4, 0.6, 0.6], [0.8, 0.8, 1, 1]]])
WANTED = {
    "image": np.zeros((1, 100, 100, 3), np.float32),
    "transform": np.eye(3, dtype=np.float32)[None],
    "original_image_spatial_shape": np.int32([[100, 100]]),
    "groundtruth_boxes": np.float32([[parity._PROBE]]),
    "detection_boxes": BOXES,
    "detection_scores": np.float32([[0.9, 0.6, 0.3]]),
    "detection_classes": np.int32([[1, 1, 1]]),
    "num_detections": np.int32([3]),
}


def enforce(changes, quantized=False):
    pipeline = layers.Pipeline([layers.Normalize(0, 10)])
    reference = parity.Reference(Preprocessor(pipeline), Detector(print, pipeline, "xyxy"))
    export.Report("m", 1, [reference.compare("s", [(WANTED | changes, WANTED)])]).enforce(quantized)


def shifted(pixels):
    return np.float32([[[1, 0, pixels], [0, 1, 0], [0, 0, 1]]])


@pytest.mark.parametrize(
    ("key", "within", "beyond", "cause"),
    [
        ("image", WANTED["image"] + 0.14, WANTED["image"] + 0.16, "other images"),
        ("transform", shifted(0.4), shifted(0.6), "wrong place"),
        ("detection_scores", [[0.9, 0.56, 0.3]], [[0.9, 0.54, 0.3]], "other objects"),
        ("detection_classes", [[1, 1, 2]], [[1, 2, 2]], "other objects"),
    ],
    ids=["image", "box", "scores", "classes"],
)
def test_limits(key, within, beyond, cause):
    enforce({key: within})
    with pytest.raises(DataError, match=cause):
        enforce({key: beyond})
    if key.startswith("detection"):
        enforce({key: beyond}, quantized=True)
    else:
        with pytest.raises(DataError, match=cause):
            enforce({key: beyond}, quantized=True)
