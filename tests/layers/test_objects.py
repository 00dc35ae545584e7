import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import layers
from tests.layers import painting
from tests.layers.painting import run, scene
from tests.layers.test_geometry import Window

FORMATS = [
    "xyxy", "yxyx", "xywh", "center_xywh", "center_yxhw",
    "rel_xyxy", "rel_yxyx", "rel_xywh", "rel_center_xywh",
]  # fmt: skip
WITH_CROWD = scene() | {"groundtruth_is_crowd": np.array([False, True, False, False])}


def test_pad_objects_cuts_only_if_asked():
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"scene\.img.*4 objects.*truncate=True"
    ):
        run([layers.PadObjects(3)], painting.record(scene()))
    result = run([layers.PadObjects(3, truncate=True)], painting.record(scene()))
    assert result["groundtruth_classes"].tolist() == [1, 2, 3]
    assert result["num_groundtruth_boxes"] == len(result["groundtruth_instance_masks"]) == 3


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"min_size": 38}, [2, 3]),
        ({"max_size": 42}, [1, 3]),
        ({"min_area": 40 * 38}, [2, 3, 4]),
        ({"classes": [4, 1]}, [1, 4]),
        ({"exclude_classes": [1], "drop_crowds": True}, [3, 4]),
    ],
)
def test_filters(options, kept):
    result = run([layers.FilterObjects(**options)], WITH_CROWD, training=False)
    assert result["groundtruth_classes"].tolist() == kept
    assert len(result["groundtruth_instance_masks"]) == len(kept)


def test_classes_are_filtered_in_a_sample_without_boxes():
    keys = ("image", "groundtruth_classes", "groundtruth_instance_masks")
    result = layers.FilterObjects(exclude_classes=[1, 3])({key: scene()[key] for key in keys})
    assert result[keys[1]].numpy().tolist() == [2, 4]
    np.testing.assert_array_equal(result[keys[2]], scene()[keys[2]][[1, 3]])


def test_visible_share_adds_up_over_crops():
    crops = [Window((96, 129), (0, -21)), Window((72, 129), (-24, 0))]  # Of the first: 29/42, 1/2.
    for least, first in ((0.34, 1), (0.35, 2)):
        result = run([*crops, layers.FilterObjects(min_visible=least)], scene())
        assert result["groundtruth_classes"][0] == first
    sample = scene() | {"groundtruth_visible_share": np.ones(4, np.float32)}
    assert crops[1](crops[0](sample))["groundtruth_visible_share"].numpy()[0] == pytest.approx(
        29 / 84
    )
    with pytest.raises(ValueError, match="one Pipeline"):
        layers.FilterObjects(min_visible=0.5)(crops[0](scene()))


def test_remapping():
    def remapped(others):
        return run([layers.RemapClasses({4: 1, 1: 9}, others=others)], scene())[
            "groundtruth_classes"
        ].tolist()

    assert remapped("keep") == [9, 2, 3, 1]
    assert remapped("drop") == [9, 1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="no new id for class 2"):
        remapped("error")


@pytest.mark.parametrize("box_format", FORMATS)
def test_keras_targets_and_back(box_format):
    batch = {key: value[None] for key, value in layers.PadObjects(5)(WITH_CROWD).items()}
    images, targets = layers.ToKerasTargets(box_format)(batch)
    assert targets["labels"].numpy().tolist() == [[0, 2, 3, -1, -1]]
    corners = np.float32([[painting.RECTANGLES[label] for label in (1, 3, 4)]])
    expected = keras.utils.bounding_boxes.convert_format(corners, "yxyx", box_format, 96, 150)
    np.testing.assert_allclose(targets["boxes"][:, :3], expected, atol=1e-4)
    assert (targets["boxes"][:, 3:] == -1).numpy().all()

    for given in ((images, targets), {"images": images, "bounding_boxes": targets}):
        back = layers.FromKerasTargets(box_format)(given)
        assert back["groundtruth_classes"].numpy().tolist() == [[1, 3, 4, -1, -1]]
        assert back["num_groundtruth_boxes"].numpy().tolist() == [3]
        np.testing.assert_allclose(
            back["groundtruth_boxes"][:, :3], corners / [96, 150, 96, 150], atol=1e-6
        )


def test_keras_targets_of_one_sample_with_its_crowd():
    _, targets = layers.ToKerasTargets("yxyx", keep_crowds=True)(WITH_CROWD)
    assert targets["labels"].numpy().tolist() == [0, 1, 2, 3]


def test_class_zero_cannot_become_a_label():
    sample = scene() | {"groundtruth_classes": np.int64([1, 2, 0, 4]), "filename": "cat.jpg"}
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"cat\.jpg: object 2 has class id 0"):
        layers.ToKerasTargets("xyxy")(sample)
