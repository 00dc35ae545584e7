"""Layers in a user's own `Dataset.map`: other people's forms of input, and their mistakes."""

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import layers
from detection_ops.fields import Field
from tests.layers.painting import encode, to_numpy
from tests.layers.references import BOXES

IMAGE = np.zeros([20, 40, 3], np.uint8)
FLIP = layers.RandomFlip(1)
KERAS = layers.Pipeline(
    [layers.FromKerasTargets("xyxy"), FLIP, layers.Letterbox(20), layers.ToKerasTargets("xyxy")]
)
TARGETS = {"boxes": np.float32([[0, 2, 10, 8]]), "labels": np.int32([0])}


@pytest.mark.parametrize(
    "x",
    [
        (IMAGE, TARGETS),
        {"images": IMAGE, "bounding_boxes": TARGETS},
        (IMAGE, {"boxes": [[0, 2, 10, 8]], "classes": [0]}),
    ],
    ids=["pair", "dict", "KerasCV"],
)
def test_keras_targets_go_in_and_come_out(x):
    image, targets = to_numpy(KERAS(x, training=True))
    assert image.shape == (20, 20, 3)
    assert (targets["boxes"].tolist(), targets["labels"].tolist()) == ([[15, 1, 20, 4]], [0])


def test_a_ragged_batch_of_keras_targets_keeps_each_image_s_pixels():
    elements = [
        (IMAGE, TARGETS),
        (IMAGE[:10, :20], {k: v.repeat(2, 0) for k, v in TARGETS.items()}),
    ]
    specs = {"boxes": tf.TensorSpec([None, 4]), "labels": tf.TensorSpec([None], tf.int32)}
    signature = (tf.TensorSpec([None, None, 3], tf.uint8), specs)
    pairs = tf.data.Dataset.from_generator(lambda: elements, output_signature=signature)
    _, targets = to_numpy(next(iter(pairs.ragged_batch(2).map(KERAS))))
    assert targets["boxes"].tolist() == [[[0, 1, 5, 4], [-1] * 4], [[0, 2, 10, 8]] * 2]


@pytest.mark.parametrize(
    "boxes",
    [[[-0.2, 0.1, 1.3, 1.5]], [[-3, -2, 5, 6]], [[0.1, 0.1, 0.5, 0.5], [2, 2, 9, 9]], [[0] * 4]],
)
def test_boxes_that_stick_out_are_legal(boxes):
    result = FLIP({"image": IMAGE, BOXES: np.float32(boxes)}, training=True)
    np.testing.assert_allclose(result[BOXES][:, 1], 1 - np.float32(boxes)[:, 3], atol=1e-6)


def test_pixels_are_checked_where_they_are_relied_on_and_in_a_graph():
    sample = {"image": IMAGE, BOXES: np.float32([[0, 0, 10, 20]])}
    converted = layers.Pipeline([lambda x: x | {BOXES: x[BOXES] / [20, 40, 20, 40]}, FLIP])
    assert converted(sample, training=True)[BOXES].numpy().tolist() == [[0, 0.5, 0.5, 1]]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"such as \(0, 0, 10, 20\)"):
        next(iter(tf.data.Dataset.from_tensors(sample).map(layers.Letterbox(8))))


@pytest.mark.parametrize(
    "more",
    [
        {"bboxes": [[0, 0, 1, 1]]},
        {"boxes": [[0, 0, 1, 1]]},
        {"bounding_boxes": TARGETS},
        {"gt_masks": np.zeros([1, 20, 40])},
        {"polygons": [[0, 0, 1, 1, 0, 1], [0, 0, 1, 1, 0, 1, 1, 0]]},
    ],
)
def test_annotations_under_an_unknown_key_are_an_error(more):
    with pytest.raises(ValueError, match=rf"{next(iter(more))}.*would stay behind.*ToSample"):
        FLIP({"image": IMAGE, **more}, training=True)


def test_a_step_of_the_users_may_rename_a_key_but_not_leave_one():
    sample = {"image": IMAGE, "boxes": [[0.0, 0.0, 1.0, 0.5]]}
    renamed = layers.Pipeline([lambda x: {"image": x["image"], BOXES: x["boxes"]}, FLIP])
    assert renamed(sample, training=True)[BOXES].numpy().tolist() == [[0, 0.5, 1, 1]]
    with pytest.raises(ValueError, match="would stay behind"):
        layers.Pipeline([lambda x: x | {BOXES: x["boxes"]}, FLIP])(sample, training=True)


def test_labels_that_would_keep_a_dropped_objects_row_are_an_error():
    sample = {"image": IMAGE, BOXES: [[0.0, 0.0, 0.1, 0.1], [0, 0, 1, 1]], "labels": [4, 5]}
    assert FLIP(sample, training=True)["labels"].numpy().tolist() == [4, 5]
    with pytest.raises(ValueError, match='"labels" would keep their rows'):
        layers.FilterObjects(min_size=8)(sample)
    declared = layers.FilterObjects(min_size=8, fields=["labels"])
    assert declared(sample)["labels"].numpy().tolist() == [5]


@pytest.mark.filterwarnings("error")
def test_no_error_where_nothing_is_left_behind():
    sample = {"image": IMAGE, "boxes": [[0.0, 0.0, 1.0, 0.5]]}
    assert layers.Normalize()(sample)["boxes"].numpy().tolist() == sample["boxes"]
    flip = layers.RandomFlip(1, fields=[Field("boxes", "box")])
    assert flip(sample, training=True)["boxes"].numpy().tolist() == [[0, 0.5, 1, 1]]
    assert layers.Mosaic(8)(IMAGE).shape == (8, 8, 3)
    others = {"original_boxes": [[0, 0, 9, 9]], "num_boxes": [1], "mask": "a.png"}
    kept = layers.RandomFlip(1, fields=[Field("boxes", per_object=False)])
    assert kept(sample | others, training=True)["boxes"].numpy().tolist() == sample["boxes"]


@pytest.mark.parametrize("x", [IMAGE, IMAGE[None]], ids=["sample", "batch of one"])
def test_mixing_without_partners_gets_a_warning(x):
    with pytest.warns(UserWarning, match=r"mixed with itself.*batch, or use data\.load"):
        layers.MixUp()(x, training=True)


def test_our_sentence_comes_first():
    with pytest.raises(ValueError, match=r"^Grayscale needs an RGB image"):
        layers.Pipeline([layers.Grayscale()])(IMAGE[..., :2])


def test_keras_targets_carry_masks_and_keypoints_past_a_crowd_and_back():
    masks = np.uint8(np.arange(2)[:, None, None] * np.ones([20, 40]))
    sample = {
        "image": IMAGE,
        BOXES: np.float32([[0, 0, 1, 1], [0, 0, 0.5, 0.5]]),
        "groundtruth_classes": [1, 2],
        "groundtruth_is_crowd": [True, False],
        "groundtruth_instance_masks": masks,
        "groundtruth_keypoints": np.float32([[[1, 1], [1, 1]], [[0.5, 0.1], [np.nan, np.nan]]]),
    }
    both = {"masks": True, "keypoints": True}
    pair = layers.ToKerasTargets("xywh", **both)({k: np.array([v]) for k, v in sample.items()})
    targets = to_numpy(pair[1])
    assert targets["keypoints"].tolist() == [[[[4, 10], [0, 0]], [[0, 0], [0, 0]]]]
    assert targets["keypoint_visibilities"].tolist() == [[[True, False], [False, False]]]
    np.testing.assert_array_equal(targets["masks"][0], masks[::-1])
    back = to_numpy(layers.FromKerasTargets("xywh", **both)(pair))
    np.testing.assert_allclose(
        back["groundtruth_keypoints"][0, 0], sample["groundtruth_keypoints"][1]
    )
    assert back["groundtruth_instance_masks"][0, 0].all()


def test_a_pair_names_its_layer_and_may_hold_no_object():
    with pytest.raises(ValueError, match="starts with FromKerasTargets"):
        FLIP((IMAGE, TARGETS))
    assert KERAS((IMAGE, {"boxes": [], "labels": []}))[1]["boxes"].shape == (0, 4)


@pytest.mark.parametrize("value", [np.uint8(1), np.uint16(1), np.uint8([1, 0, 0])])
def test_to_sample_reads_faint_mask_files_of_any_depth_and_color(value):
    mask = np.zeros([20, 40], np.uint8)
    mask[2:8, :10] = 1
    theirs = {"image": IMAGE, **TARGETS, "mask": [encode(np.multiply.outer(mask, value))]}
    sample = layers.ToSample("xyxy", masks="mask")(theirs)
    np.testing.assert_array_equal(sample["groundtruth_instance_masks"], [mask])
