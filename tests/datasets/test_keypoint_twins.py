"""Keypoints' names, count and twins, from the annotations through the label map to the flip."""

import numpy as np
import pytest
import yaml
from PIL import Image

from detection_ops import config, data, datasets, layers
from detection_ops.decoding.label_map import LabelMap, infer_flip_permutation
from detection_ops.errors import DataError

POINTS = [[0.3, 0.2], [0.6, 0.7], [0.5, 0.4]]  # (y, x)


def pose_folder(root, more=""):
    for part in ("images", "labels"):
        (root / part / "train").mkdir(parents=True)
    points = " ".join(f"{x} {y} 2" for y, x in POINTS)
    for name in "abcde":
        Image.new("RGB", (64, 48), (ord(name), 0, 0)).save(root / f"images/train/{name}.png")
        (root / f"labels/train/{name}.txt").write_text(f"0 0.5 0.5 0.8 0.8 {points}")
    (root / "data.yaml").write_text(f"train: images/train\nnames: [a]\nkpt_shape: [3, 3]\n{more}")
    return root


def assert_flips(source, label_map, twins):
    steps = [layers.DecodeExample(label_map), layers.RandomApply(layers.RandomFlip(1), 1)]
    batch = next(iter(data.load(source, steps, batch_size=1, training=True)))
    wanted = [[POINTS[twin][0], 1 - POINTS[twin][1]] for twin in twins]
    np.testing.assert_allclose(batch["groundtruth_keypoints"][0, 0], wanted, atol=1e-6)


@pytest.mark.parametrize(
    ("names", "twins"),
    [
        ("nose left_eye right_eye", (0, 2, 1)),
        ("RHip Neck LHip LBigToe RBigToe", (2, 1, 0, 4, 3)),
        ("wheel_L2 wheel_R2 lefteye righteye", (1, 0, 3, 2)),
        ("topLeft topRight bright", None),
        ("left_eye right_eye left_ear", None),
        ("tl tr", None),
        ("L_eye R_eye FL_paw FR_paw", None),
        ("left_eye right_eye lwrist rwrist", None),
        ("0 1", None),
    ],
)
def test_twins_by_name(names, twins):
    assert infer_flip_permutation(names.split()) == twins


@pytest.mark.parametrize("label_map", [None, {5: "a"}])
def test_flip_idx_reaches_the_flip_through_records_and_yolo(label_map, tmp_path):
    folder = pose_folder(tmp_path / "in", "flip_idx: [1, 0, 2]")
    written = datasets.convert(folder, tmp_path / "out", label_map=label_map, workers=1)
    assert_flips(written.files["train"], written.label_map, [1, 0, 2])
    datasets.to_yolo(tmp_path / "out", tmp_path / "yolo")
    assert yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())["flip_idx"] == [1, 0, 2]


def test_twins_and_bit_depth_come_back_from_coco(tmp_path):
    folder = pose_folder(tmp_path / "in", "flip_idx: [1, 0, 2]")
    datasets.convert(folder, tmp_path / "records", bit_depth=12, workers=1)
    datasets.to_coco(tmp_path / "records", tmp_path / "coco")
    poses = datasets.read(tmp_path / "coco")
    assert (poses.label_map.keypoint_permutation, poses.label_map.bit_depth) == ((1, 0, 2), 12)


def test_names_reach_the_flip_from_a_record_writer(tmp_path):
    options = {"box_format": "rel_yxyx", "keypoint_names": ["l_ear", "nose", "r_ear"]}
    with datasets.RecordWriter(tmp_path / "out", ["a"], **options) as writer:
        writer.add(np.zeros((8, 8, 3), np.uint8), [[0, 0, 1, 1]], ["a"], keypoints=[POINTS])
    assert_flips(writer.result.files["train"], writer.result.label_map, [2, 1, 0])


def test_unknown_twins_are_an_error_only_where_keypoints_are_read(tmp_path):
    poses = datasets.read(pose_folder(tmp_path))
    with pytest.raises(ValueError, match=r"keypoint_permutation.*num_keypoints=0"):
        assert_flips(poses, poses.label_map, [])
    boxes_only = config.load("jitter_640", label_map=poses.label_map).pipeline
    assert boxes_only.layers[0].num_keypoints == 0


def test_the_ready_config_takes_the_datasets_own_keypoints(tmp_path):
    poses = datasets.read(pose_folder(tmp_path, "flip_idx: [1, 0, 2]"))
    steps = config.load("centernet_keypoints_512", label_map=poses.label_map).pipeline.layers
    [flip] = [step for step in steps if isinstance(step, layers.RandomFlip)]
    assert (steps[0].num_keypoints, flip.keypoint_permutation) == (3, None)


def test_a_config_asks_for_the_label_maps_count(tmp_path):
    labels = LabelMap.from_names({1: "a"}).with_keypoints({"x": 1, "y": 1}, [1, 0])
    (tmp_path / "c.pbtxt").write_text("step { decode_example { num_keypoints: -1 } }")
    pipeline = config.load(tmp_path / "c.pbtxt", label_map=labels).pipeline
    (tmp_path / "c.pbtxt").write_text(config.to_text(pipeline))
    decoder = config.load(tmp_path / "c.pbtxt").pipeline.layers[0]
    assert (decoder.num_keypoints, decoder.label_map.keypoint_permutation) == (2, (1, 0))


def test_a_stated_permutation_must_be_one():
    with pytest.raises(DataError, match="each slot once"):
        LabelMap.from_text('item { id: 1 name: "a" }\n# keypoint_permutation: [1, 1]')
