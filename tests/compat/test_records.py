"""Writing and decoding records the way that scripts for the Object Detection API do."""

from xml.etree import ElementTree

import numpy as np
import pytest
import tensorflow as tf

from detection_ops.compat.object_detection.core import standard_fields
from detection_ops.compat.object_detection.data_decoders import (
    tf_example_decoder,
    tf_sequence_example_decoder,
)
from detection_ops.compat.object_detection.protos import input_reader_pb2
from detection_ops.compat.object_detection.utils import dataset_util

KEYS = standard_fields.InputDataFields
STORED = standard_fields.TfExampleFields
BOX = {"ymin": 0.0, "xmin": 0.25, "ymax": 0.5, "xmax": 1.0}
PIXELS = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)


def png(pixels):
    return tf.io.encode_png(pixels).numpy()


@pytest.fixture
def label_map(tmp_path):
    (tmp_path / "map.pbtxt").write_text('item { id: 3 name: "cat" }')
    return str(tmp_path / "map.pbtxt")


@pytest.fixture(params=["eager", "session"])
def decode(request):
    def eagerly(make_decoder, record):
        return make_decoder().decode(tf.constant(record))

    def in_a_session(make_decoder, record):
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            placeholder = tf.compat.v1.placeholder(tf.string, [])
            outputs = make_decoder().decode(placeholder)
            session.run(tf.compat.v1.tables_initializer())
            return session.run(outputs, {placeholder: record})

    return eagerly if request.param == "eager" else in_a_session


def test_an_example(decode, label_map):
    features = {
        STORED.image_encoded: dataset_util.bytes_feature(png(PIXELS)),
        STORED.height: dataset_util.int64_feature(2),
        STORED.width: dataset_util.int64_feature(3),
        STORED.object_class_text: dataset_util.bytes_list_feature([b"cat"]),
        STORED.object_is_crowd: dataset_util.int64_list_feature(np.array([1])),
        STORED.object_weight: dataset_util.float_list_feature(np.float32([0.5])),
        "image/object/mask": dataset_util.bytes_feature(png(PIXELS[..., :1])),
    }
    for side, value in BOX.items():
        features[getattr(STORED, f"object_bbox_{side}")] = dataset_util.float_feature(value)
    sample = decode(
        lambda: tf_example_decoder.TfExampleDecoder(True, input_reader_pb2.PNG_MASKS, label_map),
        tf.train.Example(features={"feature": features}).SerializeToString(),
    )
    for key, expected in {
        KEYS.image: PIXELS,
        KEYS.groundtruth_boxes: [list(BOX.values())],
        KEYS.groundtruth_classes: [3],
        KEYS.groundtruth_is_crowd: [True],
        KEYS.groundtruth_weights: [0.5],
        KEYS.groundtruth_instance_masks: [PIXELS[..., 0] > 0],
    }.items():
        np.testing.assert_array_equal(sample[key], expected)


def test_a_sequence(decode, label_map):
    frame = {
        "image/encoded": dataset_util.bytes_feature(png(PIXELS)),
        "image/source_id": dataset_util.bytes_feature(b"0"),
        "region/label/string": dataset_util.bytes_feature(b"cat"),
        "region/is_annotated": dataset_util.int64_feature(1),
        **{f"region/bbox/{side}": dataset_util.float_feature(x) for side, x in BOX.items()},
    }
    record = tf.train.SequenceExample()
    for key in (STORED.height, STORED.width):
        record.context.feature[key].int64_list.value.append(2)
    for key, feature in frame.items():
        record.feature_lists.feature_list[key].feature.extend([feature, feature])
    sample = decode(
        lambda: tf_sequence_example_decoder.TfSequenceExampleDecoder(label_map),
        record.SerializeToString(),
    )
    np.testing.assert_array_equal(sample[KEYS.groundtruth_classes], [[3], [3]])
    assert [len(sample[key]) for key in standard_fields.SEQUENCE_FIELDS] == [2] * 7


def test_every_sample_key_is_its_own_name():
    keys = {name: value for name, value in vars(KEYS).items() if not name.startswith("_")}
    assert len(keys) == 51
    assert list(keys) == list(keys.values())


def test_features_keep_their_kind_when_empty_and_refuse_text():
    assert dataset_util.float_list_feature([]).WhichOneof("kind") == "float_list"
    with pytest.raises(TypeError):
        dataset_util.bytes_feature("text")


def test_lists_of_examples(tmp_path):
    (tmp_path / "train.txt").write_bytes(b"\xef\xbb\xbfa_1 -1\r\n  b 1 2\nc")
    assert dataset_util.read_examples_list(str(tmp_path / "train.txt")) == ["a_1", "b", "c"]


def test_xml():
    xml = "<a><n>1</n><n>2</n><object><name>x</name></object><object><name/></object></a>"
    assert dataset_util.recursive_parse_xml_to_dict(ElementTree.fromstring(xml)) == {
        "a": {"n": "2", "object": [{"name": "x"}, {"name": None}]}
    }
