import subprocess
import sys

import pytest
import tensorflow as tf

from detection_ops.errors import DataError
from detection_ops.records import framing, tf_example

FEATURES = {
    "é": (tf_example.BYTES, [b"\xff", b""]),
    "floats": (tf_example.FLOATS, [0.5, -2.0]),
    "ints": (tf_example.INTS, [-1, 2**40]),
}


def test_tensorflow_reads_what_is_written_and_back(tmp_path):
    (tmp_path / "ours").write_bytes(framing.frame(tf_example.serialized(FEATURES)))
    [stored] = tf.data.TFRecordDataset(str(tmp_path / "ours")).as_numpy_iterator()
    example = tf.train.Example.FromString(stored)
    for key, (kind, values) in FEATURES.items():
        assert getattr(example.features.feature[key], kind).value == values
    with tf.io.TFRecordWriter(str(tmp_path / "theirs")) as writer:
        writer.write(example.SerializeToString())
    [found] = tf_example.read(str(tmp_path / "theirs"))
    assert found == {key: values for key, (_, values) in FEATURES.items()}


def test_other_bytes_are_named(tmp_path):
    (tmp_path / "a").write_bytes(
        framing.frame(tf_example.serialized(FEATURES)) + framing.frame(b"\x0a\x7f")
    )
    with pytest.raises(DataError, match="a, record 1: these bytes are not"):
        list(tf_example.read(str(tmp_path / "a")))


def test_records_need_no_tensorflow():
    code = "import sys; from detection_ops.records import framing, schema, tf_example; "
    subprocess.run(
        [sys.executable, "-c", code + "sys.exit('tensorflow' in sys.modules)"], check=True
    )
