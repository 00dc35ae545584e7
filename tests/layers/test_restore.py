import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import data, layers, ops
from tests import modes

SIZE = np.int32([120, 200])
BOXES = np.float32([[0.4, 0.42, 0.55, 0.6], [0.45, 0.45, 0.5, 0.52]])
POINTS = np.float32([[[0.45, 0.5]], [[0.48, 0.47]]])
SAMPLE = {
    "image": np.zeros((*SIZE, 3), np.uint8),
    "groundtruth_boxes": BOXES,
    "groundtruth_keypoints": POINTS,
}
# A source of 100 x 200, halved and mirrored onto the top half of a canvas of 100 x 100.
MIRRORED = {
    "image": np.zeros((100, 100, 3), np.uint8),
    "transform": np.float32([[-0.5, 0, 100], [0, 0.5, 0], [0, 0, 1]]),
    "original_image_spatial_shape": np.int32([100, 200]),
}


@pytest.mark.parametrize("seed", range(4))
def test_a_chain_is_undone(seed):
    steps = [
        layers.RandomFlip(1.0, keypoint_permutation=[0]),
        layers.RandomRotation90(),
        layers.RandomPad(),
        layers.Resize(90, 70),
        layers.ScaleJitter(64, (0.5, 1.1)),
    ]
    moved = layers.Pipeline(steps)(SAMPLE, training=True, seed=seed)
    assert np.abs(moved["groundtruth_boxes"] - BOXES).max() > 0.01
    restored = layers.RestoreBoxes()(moved)
    np.testing.assert_allclose(restored["groundtruth_boxes"], BOXES, atol=1e-5)
    np.testing.assert_allclose(restored["groundtruth_keypoints"], POINTS, atol=1e-5)


def test_a_rotated_box_becomes_the_box_around_it():
    moved = layers.RandomAffine((45, 45))(SAMPLE, training=True, seed=0)
    restored = layers.RestoreBoxes(output_format="center_yxhw")(moved)
    start, end = BOXES[:, :2] * SIZE, BOXES[:, 2:] * SIZE
    side = (end - start).sum(1, keepdims=True)  # Each turn by 45 degrees encloses a square.
    wanted = np.hstack([(start + end) / 2, side, side])
    np.testing.assert_allclose(restored["groundtruth_boxes"], wanted, atol=1e-3)
    np.testing.assert_allclose(restored["groundtruth_keypoints"], POINTS * SIZE, atol=1e-3)


@pytest.mark.parametrize("box_format", ops.boxes.FORMATS)
def test_predictions_in_any_format(box_format):
    boxes = ops.convert_box_format([[10.0, 20, 30, 60]], "yxyx", box_format, height=100, width=100)
    point = np.array([[[10, 20] if box_format.endswith(("yxyx", "yxhw")) else [20, 10]]])
    point = point / (100 if box_format.startswith("rel") else 1)
    predictions = {"boxes": boxes, "keypoints": point, "scores": [0.5]}
    restored = layers.RestoreBoxes(box_format, output_format="xyxy")((predictions, MIRRORED))
    np.testing.assert_allclose(restored["boxes"], [[80, 20, 160, 60]], atol=1e-4)
    np.testing.assert_allclose(restored["keypoints"], [[[160, 20]]], atol=1e-4)
    assert restored["scores"] == [0.5]


def test_clipping():
    boxes = [[0.25, -0.5, 0.75, 0.5]]
    np.testing.assert_allclose(layers.RestoreBoxes()((boxes, MIRRORED)), [[0.5, 0.5, 1, 1]])
    unclipped = layers.RestoreBoxes(clip=False)((boxes, MIRRORED))
    np.testing.assert_allclose(unclipped, [[0.5, 0.5, 1.5, 1.5]])


@modes.every_mode
def test_a_batch_with_padding(mode):
    batch = {key: np.stack([value] * 2) for key, value in MIRRORED.items()}
    batch["transform"][1] = np.eye(3)
    boxes = np.tile(np.float32([0.1, 0.2, 0.3, 0.6]), [2, 2, 1])
    given = {"detection_boxes": boxes, "num_detections": np.int32([2, 1])}
    restored = modes.run(mode, lambda *pair: layers.RestoreBoxes()(pair), given, batch)
    wanted = [[[0.2, 0.4, 0.6, 0.8]] * 2, [[0.1, 0.1, 0.3, 0.3], [0] * 4]]
    np.testing.assert_allclose(restored["detection_boxes"], wanted, atol=1e-6)


def test_ragged_rows():
    batch = {key: np.stack([value] * 2) for key, value in MIRRORED.items()}
    boxes = tf.RaggedTensor.from_row_lengths([[0.1, 0.2, 0.3, 0.6]], [0, 1])
    restored = layers.RestoreBoxes()((boxes, batch))
    assert restored.row_lengths().numpy().tolist() == [0, 1]
    np.testing.assert_allclose(restored.values, [[0.2, 0.4, 0.6, 0.8]], atol=1e-6)


@pytest.mark.parametrize("steps", [[layers.ResizeShortestSide(100, 150)], []])
def test_coco_boxes_come_back_from_a_padded_batch(coco_instances, steps):
    (files,) = coco_instances.files.values()
    (batch,) = data.load(files, layers.Pipeline([layers.DecodeExample(), *steps]), batch_size=33)
    restored = layers.RestoreBoxes(output_format="xyxy")(batch)["groundtruth_boxes"].numpy()
    sizes = batch["original_image_spatial_shape"].numpy()
    for boxes, size, record in zip(restored, sizes, tf.data.TFRecordDataset(files), strict=True):
        stored = tf.train.Example.FromString(record.numpy()).features.feature
        names = ("xmin", "ymin", "xmax", "ymax")
        wanted = np.array(
            [stored[f"image/object/bbox/{name}"].float_list.value for name in names]
        ).T
        np.testing.assert_allclose(boxes[: len(wanted)], wanted * np.tile(size[::-1], 2), atol=0.01)
        assert not boxes[len(wanted) :].any()


def test_what_is_missing_is_named():
    unsized = {key: MIRRORED[key] for key in ("image", "transform")}
    for given, message in (
        ((BOXES, unsized), 'needs "original_image_spatial_shape"'),
        (MIRRORED, "needs one of"),
        (BOXES, r"takes \(predictions, sample\)"),
    ):
        with pytest.raises(ValueError, match=message):
            layers.RestoreBoxes()(given)


def test_both_layers_in_a_saved_keras_model(tmp_path):
    batch = {key: value[None] for key, value in MIRRORED.items()}
    batch["boxes"] = np.float32([[[10, 20, 30, 60], [10, 20, 30, 61]]])
    batch["scores"] = np.float32([[0.5, 0.4]])
    inputs = {
        key: keras.Input(x.shape[1:], dtype=x.dtype.name, name=key) for key, x in batch.items()
    }
    kept = layers.NonMaxSuppression(max_detections=2)(inputs)
    keras.Model(inputs, layers.RestoreBoxes("yxyx")((kept, inputs))).save(tmp_path / "m.keras")
    found = keras.saving.load_model(tmp_path / "m.keras")(batch)
    np.testing.assert_allclose(found["boxes"], [[[0.2, 0.4, 0.6, 0.8], [0] * 4]], atol=1e-6)
