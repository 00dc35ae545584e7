"""Keras targets carry what the sample has."""

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import data, fields, layers

CORNERS = [[0.0, 0.0], [0.0, 0.5], [0.5, 0.5], [0.5, 0.0]]
SAMPLE = {
    "image": np.zeros([4, 8, 3], np.uint8),
    fields.BOXES: np.float32([[0, 0, 1, 1], [0, 0, 0.5, 0.5]]),
    fields.CLASSES: [1, 2],
    fields.IS_CROWD: [True, False],
    fields.WEIGHTS: [1.0, 0.25],
    fields.MASKS: np.arange(64, dtype=np.uint8).reshape(2, 4, 8) // 40,
    fields.MASK_WEIGHTS: [1.0, 0.5],
    fields.KEYPOINTS: [[[0.0, 0.0]], [[0.25, 0.5]]],
    fields.KEYPOINT_WEIGHTS: [[1.0], [0.75]],
    fields.ORIENTED_BOXES: [CORNERS] * 2,
    fields.SEMANTIC_MASK: np.ones([4, 8, 1], np.int32),
}
OFF = dict.fromkeys(("masks", "keypoints", "oriented_boxes", "semantic", "object_weights"), False)


def test_all_that_a_sample_has_goes_there_and_back():
    pair = layers.ToKerasTargets("xyxy")(SAMPLE)
    targets = {key: value.numpy().tolist() for key, value in pair[1].items()}
    assert targets["weights"] == [0.25, 0] and targets["mask_weights"] == [0.5, 0]
    assert targets["keypoints"][0] == [[4, 1]] and targets["oriented_boxes"][0][1] == [4, 0]
    back = layers.FromKerasTargets("xyxy")(pair)
    np.testing.assert_array_equal(back[fields.SEMANTIC_MASK], SAMPLE[fields.SEMANTIC_MASK])
    for key in SAMPLE.keys() - {"image", fields.IS_CROWD, fields.SEMANTIC_MASK}:
        np.testing.assert_allclose(back[key][0], SAMPLE[key][1], err_msg=key)


def test_each_can_be_turned_off_or_demanded():
    assert set(layers.ToKerasTargets("xyxy", **OFF)(SAMPLE)[1]) == {"boxes", "labels"}
    back = layers.FromKerasTargets("xyxy", **OFF)(layers.ToKerasTargets("xyxy")(SAMPLE))
    assert set(back) == {"image", fields.BOXES, fields.CLASSES, fields.NUM_BOXES}
    with pytest.raises(ValueError, match=fields.WEIGHTS):
        layers.ToKerasTargets("xyxy", object_weights=True)(back)


def test_the_segmentation_masks_of_keras_follow_the_image():
    boxes = {"boxes": [[0.0, 0.0, 2.0, 2.0]], "labels": [0]}
    labels = np.tile(np.arange(8, dtype=np.int32)[:, None], [4, 1, 1])
    theirs = {"images": SAMPLE["image"], "bounding_boxes": boxes, "segmentation_masks": labels}
    steps = layers.Pipeline([layers.FromKerasTargets("xyxy"), layers.RandomFlip(1)])
    np.testing.assert_array_equal(steps(theirs, True)[fields.SEMANTIC_MASK], labels[:, ::-1])


def test_the_weights_that_a_reader_fills_in_are_no_target(shapes):
    def keys(*steps, **options):
        steps = [layers.DecodeExample(), layers.Letterbox(16), *steps]
        steps.append(layers.ToKerasTargets("xyxy", **options))
        batches = data.load(shapes.files["train"], steps, batch_size=2, training=True)
        return set(next(iter(batches))[1]) - {"boxes", "labels"}

    def halve(sample):
        return sample | {fields.WEIGHTS: sample[fields.WEIGHTS] / 2}

    assert keys() == keys(halve, object_weights=False) == set()
    assert keys(layers.MixUp(weigh_objects=True)) == {"weights"}
    with pytest.raises(tf.errors.InvalidArgumentError, match="object_weights=True"):
        keys(halve)
