"""Every field follows the image and the objects, a user's own too."""

import numpy as np
import pytest
import tensorflow as tf
from scipy.io import savemat

from detection_ops import layers
from detection_ops.fields import Field
from tests.layers import painting
from tests.layers.painting import KEYPOINT_TWINS, run, scene
from tests.layers.test_geometry import Window

RIGHT_HALF = Window((96, 75), (0, -75))


def test_plain_fields_lose_the_same_rows():
    sample = scene() | {
        "groundtruth_track_ids": np.int32([10, 20, 30, 40]),
        "groundtruth_is_crowd": np.array([False, False, True, False]),
        "multiclass_scores": np.eye(4, dtype=np.float32),
        "note": np.array([b"a", b"b", b"c", b"d"], object),
        "weather": np.int32([1, 2, 3, 4]),
    }
    pipeline = layers.Pipeline([RIGHT_HALF, layers.PadObjects(3)], fields=["note"])
    result = painting.to_numpy(pipeline(sample))
    assert result["num_groundtruth_boxes"] == 2
    assert result["groundtruth_classes"].tolist() == [3, 4, -1]
    assert result["groundtruth_track_ids"].tolist() == [30, 40, -1]
    assert result["groundtruth_is_crowd"].tolist() == [True, False, False]
    assert result["multiclass_scores"].tolist() == [[0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]]
    assert result["note"].tolist() == [b"c", b"d", b""]
    assert result["weather"].tolist() == [1, 2, 3, 4]
    np.testing.assert_allclose(result["groundtruth_area"], [40 * 29, 46 * 34, 0], rtol=1e-5)
    assert result["groundtruth_instance_masks"].sum((1, 2)).tolist() == [40 * 29, 46 * 34, 0]


def test_values_that_are_no_tensors_pass_through():
    marker = object()
    result = layers.Letterbox(32)(scene() | {"marker": marker, "nothing": None})
    assert result["marker"] is marker and result["nothing"] is None


@pytest.mark.parametrize(
    "steps",
    [
        [
            layers.RandomCrop(),
            layers.RandomFlip(1, KEYPOINT_TWINS),
            layers.ScaleJitter(120, (0.7, 1.5)),
        ],
        [layers.RandomRotation90(1), layers.RandomPad(1.3, fill=200)],
        [layers.RandomAffine(40)],
        [layers.Mosaic(200)],
    ],
)
def test_declared_fields_and_additional_channels_move_like_the_standard_ones(steps):
    sample = scene()
    sample |= {
        "image_additional_channels": sample["image"][..., :2],
        "depth": np.float32(sample["image"][..., :1]),
        "classes_by_pixel": painting.paint_of(sample["image"])[..., None] * 1000,
        "centre": sample["groundtruth_keypoints"][:, 0],
        "head": sample["groundtruth_boxes"],
        "outline": sample["groundtruth_instance_masks"] > 0,
    }
    declared = [
        Field("depth", "pixels"),
        Field("classes_by_pixel", "mask", per_object=False),
        Field("centre", "point"),
        Field("head", "box"),
        Field("outline", "mask"),
    ]
    result = painting.to_numpy(layers.Pipeline(steps, fields=declared)(sample, True, 2))
    image = np.where((result["image"] == 200).all(-1, keepdims=True), 0, result["image"])
    np.testing.assert_allclose(result["image_additional_channels"], image[..., :2], atol=1)
    np.testing.assert_allclose(result["depth"], image[..., :1], atol=1)
    np.testing.assert_array_equal(result["centre"], result["groundtruth_keypoints"][:, 0])
    np.testing.assert_array_equal(result["outline"], result["groundtruth_instance_masks"] > 0)
    np.testing.assert_allclose(result["head"], result["groundtruth_boxes"], atol=2 / 96)
    assert set(np.unique(result["classes_by_pixel"])) <= {0, 1000, 2000, 3000, 4000}
    assert (result["classes_by_pixel"][..., 0] == 1000 * painting.paint_of(image)).mean() > 0.98


def test_a_declared_field_is_read_from_the_record():
    distance = Field("distance", padding=-1, feature="image/object/distance")
    steps = [layers.DecodeExample(fields=[distance]), RIGHT_HALF, layers.PadObjects(3)]
    record = painting.record(scene(), distance=[1.5, 2.5, 3.5, 4.5])
    twin = layers.Pipeline.from_config(layers.Pipeline(steps[::2]).get_config())
    assert layers.Pipeline(steps)(record)["distance"].numpy().tolist() == [3.5, 4.5, -1]
    assert layers.Pipeline([twin]).field_table()["distance"] == distance


def test_a_flip_swaps_left_and_right_keypoints():
    sample = scene() | {"groundtruth_keypoint_depths": np.float32([[0, 1, 2]] * 4)}
    sample["groundtruth_keypoints"][0, 1] = np.nan
    sample["groundtruth_keypoint_visibilities"][0, 1] = False
    result = run([layers.RandomFlip(1, KEYPOINT_TWINS)], sample)
    mirrored = sample["groundtruth_keypoints"][:, KEYPOINT_TWINS] * [1, -1] + [0, 1]
    np.testing.assert_allclose(result["groundtruth_keypoints"], mirrored, atol=1e-6)
    assert result["groundtruth_keypoint_visibilities"][0].tolist() == [True, True, False]
    assert result["groundtruth_keypoint_depths"][0].tolist() == [0, 2, 1]


def test_a_flip_of_keypoints_needs_a_fitting_permutation():
    with pytest.raises(ValueError, match=r"keypoint_permutation.*left eye is a right eye"):
        layers.RandomFlip()(scene(), training=True)
    with pytest.raises(ValueError, match="one entry for each keypoint"):
        layers.RandomFlip(0.5, [1, 0])(scene(), training=True)


def test_keypoints_that_leave_become_invisible():
    result = run([Window((96, 70), (0, -80))], scene())
    assert result["groundtruth_keypoint_visibilities"].tolist() == [[True, False, True], [True] * 3]
    assert np.isnan(result["groundtruth_keypoints"][0, 1]).all()


def dense_pose():
    points = [[0.5, 0.25, 0.0, 1.0], [0.5, 0.6, 1.0, 0.5], [0.25, 0.9, 0.5, 0.0], [0, 0, 0, 0]]
    return {
        "image": np.zeros([96, 150, 3], np.uint8),
        "groundtruth_boxes": np.float32([[0, 0, 1, 1]]),
        "groundtruth_dp_num_points": np.int32([3]),
        "groundtruth_dp_part_ids": np.int32([[1, 2, 23, 0]]),
        "groundtruth_dp_surface_coords": np.float32([points]),
    }


def test_dense_pose_points_follow_a_crop():
    result = run([RIGHT_HALF], dense_pose())
    assert result["groundtruth_dp_num_points"].tolist() == [2]
    assert result["groundtruth_dp_part_ids"].tolist() == [[2, 23, 0, 0]]
    expected = [[[0.5, 0.2, 1, 0.5], [0.25, 0.8, 0.5, 0], [0] * 4, [0] * 4]]
    np.testing.assert_allclose(result["groundtruth_dp_surface_coords"], expected, atol=1e-6)


def test_dense_pose_points_follow_a_flip(tmp_path):
    v, u = np.mgrid[0:1:3j, 0:1:3j]
    tables = {name: np.empty([1, 24], object) for name in ("V_transforms", "U_transforms")}
    for part in range(24):
        tables["V_transforms"][0, part], tables["U_transforms"][0, part] = 1 - v, u * part / 100
    savemat(tmp_path / "symmetry.mat", tables)
    result = run([layers.RandomFlip(1, densepose_symmetry=tmp_path / "symmetry.mat")], dense_pose())
    assert result["groundtruth_dp_part_ids"].tolist() == [[1, 3, 22, 0]]
    expected = [[[0.5, 0.75, 1, 0.01], [0.5, 0.4, 0, 0.01], [0.25, 0.1, 0.5, 0], [0] * 4]]
    np.testing.assert_allclose(result["groundtruth_dp_surface_coords"], expected, atol=1e-6)
    with pytest.raises(ValueError, match="densepose_symmetry"):
        run([layers.RandomFlip(1)], dense_pose())


@pytest.mark.parametrize("form", painting.FORMS)
def test_masks_at_a_lower_resolution(form):
    x = painting.as_input(scene(size=(96, 152)), form)
    small = run([layers.DownsampleMasks(4)], x)
    expected = scene(size=(96, 152))["groundtruth_instance_masks"][:, 2::4, 2::4]
    np.testing.assert_array_equal(small["groundtruth_instance_masks"], expected)
    flipped = run([layers.RandomFlip(1, KEYPOINT_TWINS)], small)
    np.testing.assert_array_equal(flipped["groundtruth_instance_masks"], expected[..., ::-1])


def test_a_padded_sample_stays_padded_and_padding_is_no_object():
    padded = layers.PadObjects(6)(scene())
    result = run([layers.RandomFlip(1, KEYPOINT_TWINS), Window((96, 75), (0, 0))], padded)
    assert result["groundtruth_classes"].tolist() == [3, 4, -1, -1, -1, -1]
    assert result["num_groundtruth_boxes"] == 2 and not result["groundtruth_boxes"][2:].any()


def test_rows_out_of_line_are_named():
    sample = scene() | {"groundtruth_classes": np.int64([1, 2]), "filename": "cat.jpg"}
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"cat\.jpg: groundtruth_classes has 2 rows"
    ):
        RIGHT_HALF(sample)


def test_lists_that_the_lenient_decoder_leaves_empty_are_filled():
    sample = scene() | {"groundtruth_is_crowd": np.zeros([0], bool)}
    assert run([RIGHT_HALF], sample)["groundtruth_is_crowd"].tolist() == [False, False]
