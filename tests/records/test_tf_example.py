import subprocess
import sys

import tensorflow as tf

from detection_ops.records import framing, tf_example

FEATURES = {
    "é": (tf_example.BYTES, [b"\xff", b""]),
    "floats": (tf_example.FLOATS, [0.5, -2.0]),
    "ints": (tf_example.INTS, [-1, 2**40]),
}


def test_tensorflow_reads_what_is_written_and_back(tmp_path):
    (tmp_path / "ours").write_bytes(framing.frame(tf_example.serialize(FEATURES)))
    [stored] = tf.data.TFRecordDataset(str(tmp_path / "ours")).as_numpy_iterator()
    example = tf.train.Example.FromString(stored)
    for key, (kind, values) in FEATURES.items():
        assert getattr(example.features.feature[key], kind).value == values
    [(_, features)] = tf_example.parse(example.SerializeToString())
    found = tf_example.Record(features)
    assert {key: found.values(key) for key in found.keys} == {k: v[1] for k, v in FEATURES.items()}
    assert found.values("ints", tf_example.FLOATS) == found.values("absent") == []


def test_a_frame_has_the_context_and_its_own_features():
    sequence = tf.train.SequenceExample()
    sequence.context.feature["image/width"].int64_list.value.append(8)
    for content in (b"first", b"second"):
        frames = sequence.feature_lists.feature_list["image/encoded"].feature
        frames.add().bytes_list.value.append(content)
    records = [tf_example.Record(x) for _, x in tf_example.parse(sequence.SerializeToString(), 0)]
    found = [(record.encoded, record.values("image/width")) for record in records]
    assert found == [(b"first", [8]), (b"second", [8])]


def test_other_bytes_have_no_features():
    assert list(tf_example.parse(b"\x0a\x7f")) == [(None, {})]


def test_records_need_no_tensorflow():
    code = "import sys; from detection_ops.records import framing, schema, tf_example; "
    subprocess.run(
        [sys.executable, "-c", code + "sys.exit('tensorflow' in sys.modules)"], check=True
    )
