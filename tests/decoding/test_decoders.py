import hashlib
import json

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import decoding, fields
from detection_ops.decoding import LabelMap, TfExampleDecoder, TfSequenceExampleDecoder
from detection_ops.protos import input_reader_pb2
from tests.decoding import records
from tests.decoding.records import BOXES, MASKS, PIXELS, encode, record

same = np.testing.assert_array_equal
NAN = float("nan")
PETS = LabelMap.from_names({1: "cat", 2: "dog"})
SETS = ["cvat", "datumaro", "domino", "pets", "raccoon", "roboflow", "serengeti", "toy", "vott"]


def decode(changes=(), **options):
    return TfExampleDecoder(**options).decode(record(changes))


def check_output(found, wanted):
    assert (found.dtype.name, list(found.shape)) == (wanted["dtype"], wanted["shape"])
    if "sha256" in wanted:
        assert [hashlib.sha256(each).hexdigest() for each in found.numpy()] == wanted["sha256"]
    elif "mean" in wanted:
        np.testing.assert_allclose(found.numpy().mean((0, 1)), wanted["mean"], atol=1e-5)
        for pixel in wanted["samples"]:
            same(found.numpy()[pixel["y"], pixel["x"]], pixel["value"])
    elif found.dtype == tf.string:
        same(np.char.decode(np.array(found.numpy(), bytes)), wanted["values"])
    else:
        same(found, np.array(wanted["values"], found.dtype.name).reshape(wanted["shape"]))


@pytest.mark.parametrize("name", SETS)
def test_recorded_outputs(shared_data, name):
    for case in json.loads((shared_data / f"expected/{name}.json").read_text())["cases"]:
        arguments = dict(case["arguments"])
        if path := arguments.get("label_map_proto_file"):
            arguments["label_map_proto_file"] = str(shared_data / path)
        decoder = getattr(decoding, case["decoder"])(**arguments)
        for wanted in case["records"]:
            stored = tf.data.TFRecordDataset(str(shared_data / wanted["file"]))
            serialized = next(iter(stored.skip(wanted["index"])))
            if "error" in wanted:
                with pytest.raises(tf.errors.InvalidArgumentError):
                    decoder.decode(serialized)
                continue
            found = decoder.decode(serialized)
            assert set(found) == set(wanted["outputs"])
            for key, output in wanted["outputs"].items():
                check_output(found[key], output)


def test_every_execution_mode(tmp_path):
    decoder = TfExampleDecoder(True, input_reader_pb2.PNG_MASKS, PETS)
    serialized = record({"object/mask": list(map(encode, MASKS)), "object/class/label": [7, 7]})
    module = tf.Module()
    module.decode = tf.function(decoder.decode, input_signature=[tf.TensorSpec([], tf.string)])
    tf.saved_model.save(module, str(tmp_path))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        built_inside = TfExampleDecoder(True, input_reader_pb2.PNG_MASKS, PETS)
        in_session = session.run(built_inside.decode(tf.constant(serialized)))
    for found in (
        decoder.decode([serialized]),
        module.decode(serialized),
        tf.saved_model.load(str(tmp_path)).decode(serialized),
        tf.data.Dataset.from_tensors(serialized).map(decoder.decode).get_single_element(),
        in_session,
    ):
        same(found[fields.IMAGE], PIXELS)
        same(found[fields.BOXES], BOXES)
        same(found[fields.CLASSES], [1, 2])
        same(found[fields.MASKS], MASKS)
        same(found[fields.MASK_WEIGHTS], [1, 1])


def test_static_shapes():
    serialized = record(
        {
            **{"height": 6, "width": 8, "object/mask": np.float32(MASKS)},
            **{"object/area": [1.0, 2.0], "object/is_crowd": [0, 1], "class/confidence": [1.0]},
            **dict.fromkeys(("object/keypoint/y", "object/keypoint/x"), [0.5] * 6),
        }
    )
    shapes = {
        fields.IMAGE: ([None, None, 3], [None, None, 3]),
        fields.ORIGINAL_SHAPE: ([2], [2]),
        fields.BOXES: ([None, 4], [None, 4]),
        fields.WEIGHTS: ([None], [None]),
        fields.CLASSES: ([2], [None]),
        fields.AREA: ([2], [None]),
        fields.IS_CROWD: ([2], [None]),
        fields.IMAGE_CONFIDENCES: ([1], [None]),
        fields.KEYPOINTS: ([2, 3, 2], [None, 3, 2]),
        fields.KEYPOINT_VISIBILITIES: ([2, 3], [None, 3]),
        fields.MASKS: ([2, 6, 8], [None, None, None]),
    }
    decoder = TfExampleDecoder(load_instance_masks=True, num_keypoints=3)
    with tf.Graph().as_default():
        constant = decoder.decode(tf.constant(serialized))
        unknown = decoder.decode(tf.compat.v1.placeholder(tf.string))
        mapped = TfExampleDecoder(label_map_proto_file=PETS).decode(tf.constant(serialized))
    assert {k: (constant[k].shape.as_list(), unknown[k].shape.as_list()) for k in shapes} == shapes
    assert mapped[fields.CLASSES].shape.as_list() == [None]


def test_labels(tmp_path):
    (tmp_path / "map").write_text(
        'item { id: 1 name: "a" display_name: "b" } item { id: 2 name: "b" display_name: "B" }'
        'item { id: 3 name: "c" } item { id: 4 name: "c" display_name: "C" }'
    )
    texts = {"object/class/text": ["a", "b", "B", "A", "", "c"], "class/label": [9]}
    found = decode(texts, label_map_proto_file=tmp_path / "map")
    same(found[fields.CLASSES], [1, 2, 2, -1, 3, 4])
    same(found[fields.IMAGE_CLASSES], [9])


def test_no_masks_and_accurate_jpeg():
    for kind in (input_reader_pb2.DEFAULT, input_reader_pb2.PNG_MASKS):
        found = decode({"height": 6, "width": 8}, load_instance_masks=True, instance_mask_type=kind)
        assert found[fields.MASKS].shape == (0, 6, 8)
    data = encode(PIXELS, "JPEG")
    found = decode({"encoded": data}, dct_method="INTEGER_ACCURATE")[fields.IMAGE]
    same(found, records.Image.open(records.io.BytesIO(data)))


def test_keypoints():
    points = {"object/keypoint/y": [0.5] * 4, "object/keypoint/x": [1.0, NAN, 3.0, 4.0]}
    options = {"num_keypoints": 2, "load_keypoint_depth_features": True}
    found = decode({**points, "object/keypoint/z": [1.0, 2, 3, 4]}, **options)
    same(found[fields.KEYPOINTS], [[[0.5, 1], [NAN, NAN]], [[0.5, 3], [0.5, 4]]])
    same(found[fields.KEYPOINT_DEPTHS], [[1, 2], [3, 4]])
    same(found[fields.KEYPOINT_DEPTH_WEIGHTS], np.zeros((2, 2)))
    found = decode({**points, "object/keypoint/visibility": [2, 0, 1, 3]}, **options)
    same(found[fields.KEYPOINT_VISIBILITIES], [[True, False], [True, False]])


def test_keypoints_by_name():
    found = decode(
        {
            "object/keypoint/text": ["tail", "nose", "wing", "paw"],
            **{f"object/keypoint/{axis}": [1.0, 2, 3, 4] for axis in "yxz"},
        },
        label_map_proto_file=LabelMap.from_text(records.SKELETON),
        num_keypoints=3,
        use_keypoint_label_map=True,
        load_keypoint_depth_features=True,
    )
    same(found[fields.KEYPOINTS][..., 1], [[2, 1, NAN], [NAN, NAN, 4]])
    same(found[fields.KEYPOINT_DEPTHS], [[2, 1, 0], [0, 0, 4]])


def test_hierarchy_keeps_every_field_in_line():
    found = decode(
        {
            **{"object/class/text": ["pug", "dog"], "object/track/label": [7, 8]},
            **{"class/label": [3, 1, 4], "class/confidence": [1.0, 0, 0.5]},
            "object/mask": list(map(encode, MASKS)),
            "object/class/multiclass_scores": [1.0, 2, 3, 4],
        },
        label_map_proto_file=LabelMap.from_text(records.HIERARCHY),
        expand_hierarchy_labels=True,
        load_instance_masks=True,
        instance_mask_type=input_reader_pb2.PNG_MASKS,
        load_track_id=True,
        load_multiclass_scores=True,
        num_keypoints=2,
    )
    same(found[fields.CLASSES], [2, 3, 1, 2])
    same(found[fields.BOXES], BOXES[[0, 0, 1, 1]])
    same(found[fields.MASKS], MASKS[[0, 0, 1, 1]])
    same(found[fields.TRACK_IDS], [7, 7, 8, 8])
    same(found[fields.MULTICLASS_SCORES], [1, 2, 1, 2, 3, 4, 3, 4])
    assert found[fields.AREA].shape == (0,)
    same(found[fields.IMAGE_CLASSES], [4, 2, 3, 1, 2, 3])
    same(found[fields.IMAGE_CONFIDENCES], [0.5, 1, 1, 0, 0, 0])


def test_dense_pose_context_channels_and_own_features():
    decoder = TfExampleDecoder(
        load_dense_pose=True, load_context_features=True, num_additional_channels=2
    )
    decoder.keys_to_features["image/speed"] = tf.io.VarLenFeature(tf.float32)
    decoder.items_to_handlers["speed"] = lambda lists: lists["image/speed"]
    changes = {
        **{"object/densepose/num": [1, 2], "object/densepose/part_index": [5, 6, 7]},
        **{f"object/densepose/{a}": np.float32([1, 2, 3]) * 10**i for i, a in enumerate("yxvu")},
        **{"context_features": [1.0, 2, 3, 4], "context_feature_length": 2, "speed": [3.0]},
        "additional_channels/encoded": [encode(PIXELS[..., i]) for i in (2, 0)],
    }
    found = decoder.decode(record(changes))
    same(found[fields.DP_PART_IDS], [[5, 0], [6, 7]])
    same(found[fields.DP_SURFACE_COORDS][0], [[1, 10, 100, 1000], [0] * 4])
    same(found[fields.CONTEXT_FEATURES], [[1, 2], [3, 4]])
    same(found[fields.ADDITIONAL_CHANNELS], PIXELS[..., [2, 0]])
    same(found["speed"], [3])


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"load_instance_masks": True, "instance_mask_type": 3}, ValueError),
        ({"expand_hierarchy_labels": True}, ValueError),
        ({"use_keypoint_label_map": True}, AssertionError),
        ({"label_map_proto_file": type(PETS.proto)()}, ValueError),
    ],
)
def test_bad_arguments(options, error):
    with pytest.raises(error):
        TfExampleDecoder(**options)


def test_sequence_padding_and_context():
    context = {
        **{"image/context_features": [1.0, 2], "image/context_feature_length": 1},
        "image/context_features_image_id_list": ["x", "y"],
    }
    serialized = records.sequence(context, {"region/label/string": [["cat", "?"], [], ["dog"]]})
    found = tf.function(TfSequenceExampleDecoder(PETS, True, True).decode)(tf.constant(serialized))
    same(found[fields.CLASSES], [[1, -1], [-1, -1], [2, -1]])
    same(found[fields.WEIGHTS], [[1, 1], [0, 0], [1, 0]])
    same(found[fields.NUM_BOXES], [2, 0, 1])
    same(found[fields.BOXES][2], [BOXES[1], [0] * 4])
    same(found[fields.CONTEXT_FEATURES], [[1], [2]])
    same(found[fields.CONTEXT_IMAGE_IDS], [b"x", b"y"])
