"""A model that finds painted ellipses, from records through exports to scores and pictures."""

import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageDraw

from detection_ops import callbacks, datasets, evaluation, export, layers
from detection_ops.cli.main import main
from detection_ops.compat.object_detection.utils import ops, visualization_utils
from detection_ops.datasets import masks as rle
from detection_ops.errors import UsageError
from detection_ops.export.detector import Detector
from tests.audit.support import extent
from tests.modes import exhaustive

NAMES = {1: "red", 2: "green"}
SIZES = [(200, 300), (330, 190), (256, 256)]
SHAPES = [(0.08, 0.1, 0.55, 0.48), (0.45, 0.55, 0.92, 0.95)]
PIPELINE = layers.Pipeline([layers.DecodeExample(NAMES), layers.Letterbox(288), layers.Normalize()])


def painted(size):
    """Three quarters of an ellipse in each of two channels: no flip leaves it as it is."""
    image = Image.new("RGB", size[::-1])
    for shape, color in zip(SHAPES, [(255, 0, 0), (0, 255, 0)], strict=True):
        top, left, bottom, right = np.multiply(shape, size * 2).round()
        ImageDraw.Draw(image).pieslice([left, top, right, bottom], 0, 270, color)
    return np.asarray(image)


def box_of(mask):
    ys, xs = np.nonzero(mask)
    return np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])


def finder(per_box):
    """Gives ids, each shape twice, and as keypoints the top-left corner and the centre of a box."""

    def model(images):
        masks = tf.repeat(tf.transpose(images[..., :2], [0, 3, 1, 2]), 2, 1)
        ends = []
        for axis in (2, 3):
            filled = tf.reduce_max(masks, axis) > 0.5
            at = tf.cast(tf.range(tf.shape(filled)[2]), tf.float32)
            low, high = tf.where(filled, at, 1e4), tf.where(filled, at + 1, 0.0)
            ends.append([tf.reduce_min(low, 2), tf.reduce_max(high, 2)])
        (left, right), (top, bottom) = ends
        boxes = tf.stack([left, top, right, bottom], -1)
        ones = tf.ones_like(left)
        found = {
            "boxes": boxes,
            "scores": ones * [0.6, 0.7, 0.8, 0.9],
            "labels": ones * [1, 1, 2, 2],
            "keypoints": tf.stack([boxes[..., :2], (boxes[..., :2] + boxes[..., 2:]) / 2], 2),
            "keypoint_scores": ones[..., None] * [0.25, 0.75],
        }
        if not per_box:
            return found | {"masks": masks}
        flat, side = tf.reshape(tf.stack([top, left, bottom, right], -1), [-1, 4]), 288
        crops = tf.image.crop_and_resize(
            tf.reshape(masks, [-1, side, side, 1]), (flat - [0, 0, 1, 1]) / (side - 1),
            tf.range(tf.shape(flat)[0]), [56, 56],
        )  # fmt: skip
        return found | {"box_masks": tf.reshape(crops, [-1, 4, 56, 56])}

    return model


OPTIONS = {"box_format": "xyxy", "first_class": 1, "suppression": True}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The photos, their COCO annotations and records."""
    folder, images, annotations = tmp_path_factory.mktemp("painted"), [], []
    (folder / "photos").mkdir()
    for number, size in enumerate(SIZES):
        pixels = painted(size)
        Image.fromarray(pixels).save(folder / "photos" / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png"})
        for channel in (0, 1):
            left, top, right, bottom = box_of(mask := pixels[..., channel] > 0).tolist()
            annotations.append({
                "image_id": number, "category_id": channel + 1, "segmentation": rle.to_rle(mask),
                "bbox": [left, top, right - left, bottom - top], "id": len(annotations),
                "keypoints": [left, top, 2, (left + right) / 2, (top + bottom) / 2, 2],
            })  # fmt: skip
    categories = [{"id": n, "name": x, "keypoints": ["corner", "centre"]} for n, x in NAMES.items()]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "photos" / "train.json").write_text(json.dumps(document))
    datasets.convert(folder / "photos", folder / "records")
    return folder


@pytest.fixture(scope="module")
def served(folder):
    export.saved_model(PIPELINE, folder / "served", model=finder(False), **OPTIONS)
    return str(folder / "served")


def assert_near_1(scores):
    assert (
        min(scores[name] for name in ("AP", "VOC_AP50", "mask_AP", "keypoint_AP", "AP/green"))
        > 0.93
    ), scores


@pytest.mark.parametrize("per_box", [False, True])
def test_masks_and_keypoints_come_back_through_nms_and_a_turn(per_box):
    pixels = painted(SIZES[0])
    turned = layers.Pipeline([layers.RandomRotation90(1, turns=[1]), *PIPELINE.layers[1:]])
    batch = turned({"image": pixels[None]}, training=True)
    found = Detector(finder(per_box), PIPELINE, **OPTIONS)(batch)
    assert found["detection_classes"][0, :3].numpy().tolist() == [2, 1, -1]
    assert found["detection_keypoint_scores"][0, 1:3].numpy().tolist() == [[0.25, 0.75], [0, 0]]
    boxes, whole = found["detection_boxes"][0, :2], found["detection_masks_reframed"][0].numpy()
    pasted = ops.reframe_box_masks_to_image_masks(found["detection_masks"][0, :2], boxes, *SIZES[0])
    assert whole.shape == (100, *SIZES[0]) and not whole[2:].any()
    for row, channel in enumerate((1, 0)):
        true = pixels[..., channel] > 0
        for mask in (whole[row] > 0, pasted[row].numpy() > 0.5):
            assert (mask & true).sum() / (mask | true).sum() > 0.96
        centre = box_of(true).reshape(2, 2).mean(0)[::-1]
        np.testing.assert_allclose(
            found["detection_keypoints"][0, row, 1] * SIZES[0], centre, atol=1
        )


@pytest.mark.slow
def test_a_saved_model_scores_near_1_on_all_three(folder, served):
    assert_near_1(evaluation.evaluate(served, folder / "records" / "train-*").scores)
    with pytest.raises(UsageError, match="no export"):
        evaluation.evaluate(served, folder / "records" / "train-*", box_format="xyxy")


@pytest.mark.parametrize("way", [*map(exhaustive, ["LiteRT", "callback", "in process"])])
def test_so_do_the_other_kinds_of_model(folder, way, tmp_path):
    records = folder / "records" / "train-*"
    if way == "LiteRT":
        export.litert(PIPELINE, tmp_path / "m.tflite", model=finder(False), **OPTIONS)
        scores = evaluation.evaluate(tmp_path / "m.tflite", datasets.read(folder / "photos")).scores
    elif way == "callback":
        scores = callbacks.CocoMetrics(records, PIPELINE, **OPTIONS).evaluate(finder(True))
    else:
        scores = evaluation.evaluate(finder(False), records, pipeline=PIPELINE, **OPTIONS).scores
    assert_near_1(scores)


@pytest.mark.slow
def test_the_inference_tutorial_of_the_object_detection_api(served):
    image = painted(SIZES[0]) // 2 * 2
    outputs = tf.saved_model.load(served)(tf.constant(image)[None])
    count = int(outputs.pop("num_detections")[0])
    found = {key: value[0, :count].numpy() for key, value in outputs.items()}
    ops.tf = tf.compat.v1
    masks = ops.reframe_box_masks_to_image_masks(
        found["detection_masks"], found["detection_boxes"], *SIZES[0]
    )
    image[:] = 0
    visualization_utils.visualize_boxes_and_labels_on_image_array(
        image, found["detection_boxes"], found["detection_classes"], found["detection_scores"],
        {1: {"name": "red"}}, instance_masks=tf.cast(masks > 0.5, tf.uint8).numpy(),
        use_normalized_coordinates=True, mask_alpha=1, skip_boxes=True, skip_labels=True,
        skip_scores=True,
    )  # fmt: skip
    assert np.mean(image.any(2) != painted(SIZES[0]).any(2)) < 0.01


@pytest.mark.slow
def test_predict_goes_past_a_bad_image_and_its_results_can_be_scored(
    folder, served, tmp_path, capsys
):
    (tmp_path / "more").mkdir()
    (tmp_path / "more" / "cut.jpg").write_bytes(b"\xff\xd8\xff")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(painted(SIZES[0]))).save(tmp_path / "more" / "a.jpg", exif=exif)
    out = tmp_path / "more" / "out"
    words = ["predict", "--model", served, "--output", str(out)]
    for _ in range(2):  # The second run passes over the pictures of the first.
        assert main([*words, str(tmp_path / "more")]) == 1
        assert "cut.jpg cannot be read" in capsys.readouterr().err
    green = json.loads((out / "detections.json").read_text())[0]
    assert (green["file_name"], green["segmentation"]["size"]) == ("a.jpg", [*SIZES[0]])
    (out / "mine.txt").write_text("kept")

    assert main([*words, str(folder / "photos" / "*.png")]) == 0
    names = {path.name for path in out.iterdir()}
    assert names == {"0.png", "1.png", "2.png", "detections.json", "pictures.json", "mine.txt"}
    left, _, right, bottom = extent(Image.open(out / "0.png"), (0, 200, 255))
    np.testing.assert_allclose(
        [left, right, bottom], box_of(painted(SIZES[0])[..., 0])[[0, 2, 3]], atol=4
    )
    assert_near_1(
        evaluation.evaluate(out / "detections.json", datasets.read(folder / "photos")).scores
    )

    before = Path(folder, "photos", "0.png").read_bytes()
    assert (
        main(
            [
                "predict",
                str(folder / "photos"),
                "--model",
                served,
                "--output",
                str(folder / "photos"),
            ]
        )
        == 2
    )
    assert Path(folder, "photos", "0.png").read_bytes() == before
