"""What an export states about its classes, against what the pipeline's own layers do."""

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import config, datasets, evaluation, export, layers
from detection_ops.export.fitting import InputResizer
from detection_ops.export.metadata import ExportMetadata
from tests.layers import painting

STEPS = [
    layers.RemapClasses({2: 1}),
    layers.RemapClasses({1: 2, 2: 1, 7: 3}),
    layers.RemapClasses({1: 5, 3: 3, 5: 1}, others="drop"),
    layers.FilterObjects(classes=[1, 2, 3, 5]),
    layers.FilterObjects(exclude_classes=[2], min_size=0),
]


def classes_after(steps):
    ids = np.arange(1, 9)
    sample = {"groundtruth_classes": ids, "groundtruth_track_ids": ids}
    sample |= {"image": np.zeros([2, 2, 3]), "groundtruth_boxes": [[0.0, 0.0, 1.0, 1.0]] * 8}
    result = layers.Pipeline(steps)(sample)
    old, new = (result[f"groundtruth_{key}"].numpy().tolist() for key in ("track_ids", "classes"))
    return dict(zip(old, new, strict=True))


@pytest.mark.parametrize("seed", range(12))
def test_the_stored_remap_does_what_the_steps_do(seed):
    steps = [STEPS[at] for at in np.random.default_rng(seed).integers(0, len(STEPS), 3)]
    facts = ExportMetadata.from_json(ExportMetadata.from_pipeline(layers.Pipeline(steps)).to_json())
    wanted = classes_after(steps)
    assert [facts.model_id(old) for old in range(1, 9)] == [*map(wanted.get, range(1, 9))]


def test_names_follow_the_remap():
    decode = layers.DecodeExample({1: "car", 2: "van", 3: "bus"})
    facts = ExportMetadata.from_pipeline(layers.Pipeline([decode, STEPS[0]]))
    assert (facts.names, facts.source_names[2]) == ({1: "car/van", 3: "bus"}, "van")


@pytest.mark.parametrize(
    "name", ["m.tflite", *(pytest.param(x, marks=pytest.mark.slow) for x in ("m", "m.onnx"))]
)
def test_a_perfect_model_scores_1_through_its_exports_remap(name, tmp_path):
    boxes = [[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1], [0, 0.5, 0.5, 1]]
    with datasets.RecordWriter(tmp_path / "r", ["car", "van", "bus"], box_format="rel_xyxy") as out:
        out.add(np.zeros((32, 32, 3), np.uint8), boxes, ["car", "van", "bus"])

    def detector(images):
        zero = tf.cast(images[:, 0, 0, :2], tf.float32) * 0
        return {"boxes": zero[..., None] + boxes[:2], "scores": tf.add(zero, [0.9, 0.8])}

    steps = [layers.DecodeExample(out.result.label_map), layers.Resize(16, 16)]
    steps += [layers.RemapClasses({1: 1, 2: 1}, others="drop")]
    write = {"m": export.saved_model, "m.tflite": export.litert, "m.onnx": export.onnx}[name]
    write(layers.Pipeline(steps), tmp_path / name, model=detector, box_format="rel_xyxy")
    assert evaluation.evaluate(tmp_path / name, out.result.files["train"]).scores["AP50"] > 0.99


def test_images_are_fitted_to_a_static_model_as_its_pipeline_would():
    for pipeline, window in [
        (layers.Pipeline([layers.Letterbox(8)]), [0, 0, 0.5, 1]),
        (layers.Pipeline([layers.Letterbox(8, True, False)]), [0.375, 0.25, 0.625, 0.75]),
        (config.load("yolo_640").pipeline, [0.25, 0, 0.75, 1]),
        (layers.Pipeline([layers.Schedule(layers.RandomResize([8]))]), [0, 0, 1, 1]),
    ]:
        fitter = InputResizer(
            (8, 8), ExportMetadata.from_json(ExportMetadata.from_pipeline(pipeline).to_json())
        )
        pixels, found = fitter(np.ones([2, 4, 3], np.uint8))
        assert (painting.extent(pixels.any(-1)) / 8).tolist() == window
        boxes = np.float32([window, [window[0] - 1, 0, window[0], 1]])
        restored = fitter.restore({"detection_boxes": boxes}, found)
        np.testing.assert_allclose(restored["detection_boxes"], [[0, 0, 1, 1]], atol=1e-6)
