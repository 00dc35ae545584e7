import numpy as np
import pytest
import tensorflow as tf

from detection_ops import fields, layers

A, B = [0.1, 0.2, 0.3, 0.4], [0.5, 0.5, 1.0, 1.0]


def sample(**more):
    return {
        fields.IMAGE: np.ones([4, 6, 3], np.float32),
        fields.BOXES: np.float32([A, B, A]),
        fields.CLASSES: np.int64([1, 9, 3]),
        fields.SOURCE_ID: "42",
        **more,
    }


def batch(**more):
    """Three objects and one, padded as `data.load` pads them."""
    return {
        fields.IMAGE: np.arange(144, dtype=np.float32).reshape([2, 4, 6, 3]),
        fields.BOXES: np.float32([[A, B, A], [B, [0] * 4, [0] * 4]]),
        fields.CLASSES: np.int64([[1, 2, 3], [2, -1, -1]]),
        fields.NUM_BOXES: np.int32([3, 1]),
        fields.FILENAME: ["a.jpg", "b.jpg"],
        **more,
    }


def signature(tensors):
    return {key: (value.dtype.name, value.shape.as_list()) for key, value in tensors.items()}


def test_the_keys_types_and_shapes_are_those_of_train_input():
    unknown = {
        key: tf.TensorSpec([2, *[None] * (np.ndim(value) - 1)], tf.constant(value).dtype)
        for key, value in batch().items()
    }
    unknown[fields.IMAGE] = tf.TensorSpec([2, 4, 6, 3])
    unknown[fields.BOXES] = tf.TensorSpec([2, None, 4])
    traced = tf.function(layers.ToTrainInput(3, 5)).get_concrete_function(unknown)
    features, labels = traced.structured_outputs
    assert signature(features) == {
        "image": ("float32", [2, 4, 6, 3]),
        "true_image_shape": ("int32", [2, 3]),
        "original_image_spatial_shape": ("int32", [2, 2]),
        "hash": ("int32", [2]),
    }
    assert signature(labels) == {
        "num_groundtruth_boxes": ("int32", [2]),
        "groundtruth_boxes": ("float32", [2, 5, 4]),
        "groundtruth_classes": ("float32", [2, 5, 3]),
        "groundtruth_confidences": ("float32", [2, 5, 3]),
        "groundtruth_weights": ("float32", [2, 5]),
        "groundtruth_area": ("float32", [2, 5]),
        "groundtruth_is_crowd": ("bool", [2, 5]),
        "groundtruth_group_of": ("bool", [2, 5]),
        "groundtruth_difficult": ("int32", [2, 5]),
        "groundtruth_image_classes": ("float32", [2, 3]),
        "groundtruth_verified_neg_classes": ("float32", [2, 3]),
        "groundtruth_not_exhaustive_classes": ("float32", [2, 3]),
    }


def test_one_sample():
    features, labels = layers.ToTrainInput(3, 4, source_id=True)(sample())
    assert features["hash"] == 1447163656 and features[fields.SOURCE_ID] == b"42"
    assert features[fields.TRUE_SHAPE].numpy().tolist() == [4, 6, 3]
    assert labels[fields.NUM_BOXES] == 3  # The id past num_classes still counts as a box.
    expected = [[1, 0, 0], [0, 0, 0], [0, 0, 1], [0, 0, 0]]
    np.testing.assert_array_equal(labels[fields.CLASSES], expected)
    np.testing.assert_array_equal(labels[fields.CONFIDENCES], expected)
    np.testing.assert_array_equal(labels[fields.WEIGHTS], [1, 1, 1, 0])


def test_padding_is_zero_in_every_label():
    points = np.float32([[[[0.1, 0.2], [np.nan] * 2]] * 3] * 2)
    given = batch(
        **{
            fields.TRACK_IDS: np.int32([[5, 6, 7], [8, -1, -1]]),
            fields.KEYPOINTS: points,
            fields.MASKS: np.uint8([[1, 1, 1], [1, 0, 0]])[..., None, None] * np.ones([4, 6], "u1"),
            fields.DP_NUM_POINTS: np.int32([[2, 2, 2], [2, 0, 0]]),
            fields.DP_PART_IDS: np.ones([2, 3, 2], np.int32),
            fields.DP_SURFACE_COORDS: np.ones([2, 3, 2, 4], np.float32),
        }
    )
    features, labels = layers.ToTrainInput(3, 7, keypoint_weights=[2, 3], bfloat16=True)(given)
    for key, value in labels.items():
        if value.shape[1:2] == [7]:
            assert not np.float32(value[0, 3:]).any() and not np.float32(value[1, 1:]).any(), key
    assert labels[fields.TRACK_IDS][1, 0] == 8
    assert np.isnan(labels[fields.KEYPOINTS][0, 0, 1]).all()
    np.testing.assert_array_equal(labels[fields.KEYPOINT_WEIGHTS][0, 0], [2, 0])
    assert labels[fields.DP_SURFACE_COORDS].shape == (2, 7, 336, 4)
    assert labels[fields.MASKS].dtype == features[fields.IMAGE].dtype == tf.bfloat16


def test_ragged_objects_give_the_same_labels():
    padded, layer = batch(), layers.ToTrainInput(3, 4)
    ragged = {
        key: tf.RaggedTensor.from_tensor(padded[key], lengths=[3, 1])
        for key in (fields.BOXES, fields.CLASSES)
    }
    found = layer({fields.IMAGE: padded[fields.IMAGE], **ragged})[1]
    tf.nest.map_structure(np.testing.assert_array_equal, found, layer(padded)[1])


def test_no_objects():
    empty = sample(**{fields.BOXES: np.zeros([0, 4], "f4"), fields.CLASSES: np.zeros([0], "i8")})
    labels = layers.ToTrainInput(3, 2, merge_boxes=True)(empty)[1]
    assert labels[fields.NUM_BOXES] == 0
    np.testing.assert_array_equal(labels[fields.CLASSES], np.zeros([2, 3]))


def test_too_many_objects_are_an_error_and_spare_padding_is_not():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"a.jpg has 3 objects.*room for 2"):
        layers.ToTrainInput(3, 2)(batch())
    labels = layers.ToTrainInput(3, 2)(batch(**{fields.NUM_BOXES: [2, 1]}))[1]
    np.testing.assert_array_equal(labels[fields.BOXES][0], np.float32([A, B]))


def test_equal_boxes_merge_and_every_field_stays_in_line():
    given = batch(**{fields.TRACK_IDS: np.int32([[5, 6, 7], [8, -1, -1]])})
    given[fields.BOXES][0] = [A, A, B]
    labels = layers.ToTrainInput(3, 2, merge_boxes=True)(given)[1]
    np.testing.assert_array_equal(labels[fields.NUM_BOXES], [2, 1])
    np.testing.assert_array_equal(labels[fields.BOXES][0], np.float32([A, B]))
    expected = [[[1, 1, 0], [0, 0, 1]], [[0, 1, 0], [0, 0, 0]]]
    np.testing.assert_array_equal(labels[fields.CLASSES], expected)
    np.testing.assert_array_equal(labels[fields.TRACK_IDS], [[5, 7], [8, 0]])


@pytest.mark.parametrize("ones", [True, False])
def test_image_level_labels_are_k_hot(ones):
    ids = np.int64([[3, -1, 1, 1], [-1] * 4])
    given = batch(**{fields.IMAGE_CLASSES: ids, fields.VERIFIED_NEG_CLASSES: ids})
    labels = layers.ToTrainInput(3, empty_image_classes_to_ones=ones)(given)[1]
    np.testing.assert_array_equal(labels[fields.IMAGE_CLASSES], [[1, 0, 1], [ones] * 3])
    np.testing.assert_array_equal(labels[fields.VERIFIED_NEG_CLASSES], [[1, 0, 1], [0] * 3])


def test_scores_take_the_place_of_classes():
    scores = np.float32([[0.2, 0.8]] * 3)
    layer = layers.ToTrainInput(2, 3, multiclass_scores=True)
    labels = layer(sample(**{fields.MULTICLASS_SCORES: scores}))[1]
    np.testing.assert_array_equal(labels[fields.CLASSES], scores)
    with pytest.raises(ValueError, match="multiclass_scores"):
        layer(sample())


def test_area_is_in_the_pixels_of_the_source():
    pipeline = layers.Pipeline([layers.Resize(8, 18), layers.ToTrainInput(3, 3)])
    labels = pipeline(sample(**{fields.AREA: np.float32([1, 2, 3])}))[1]
    np.testing.assert_allclose(labels[fields.AREA], [1, 2, 3], rtol=1e-6)


@pytest.mark.parametrize("names", [["a", "b"], ["", ""]])
def test_images_without_an_id_get_different_numbers_that_stay(names):
    layer, given = layers.ToTrainInput(3, source_id=True), batch(**{fields.FILENAME: names})
    first, second = (layer(given)[0][fields.SOURCE_ID].numpy().tolist() for _ in range(2))
    assert first == second and int(first[0]) != int(first[1])


def test_context_features_are_padded_and_counted():
    given = batch(**{fields.CONTEXT_FEATURES: np.float32([[[0, 0], [1, 2]], [[3, 4], [0, 0]]])})
    features = layers.ToTrainInput(3, context_size=(3, 2))(given)[0]
    np.testing.assert_array_equal(features[fields.VALID_CONTEXT_SIZE], [2, 1])
    np.testing.assert_array_equal(features[fields.CONTEXT_FEATURES][0], [[0, 0], [1, 2], [0, 0]])
    for size, said in (((1, 2), "2 context features"), ((3, 1), "2 values in a context feature")):
        with pytest.raises(tf.errors.InvalidArgumentError, match=said):
            layers.ToTrainInput(3, context_size=size)(given)
