"""An export replaces our own exports, and anything else only when it is told to."""

import shutil
import zipfile

import pytest
import tensorflow as tf

from detection_ops import export, layers
from detection_ops.cli.main import main
from detection_ops.errors import UsageError
from tests.release.scenarios import STORED

PIPELINE = layers.Pipeline([layers.Normalize()])


def write_foreign_model(folder):
    """It has the signature of the Object Detection API's exports."""
    model = tf.Module()
    model.kernel = tf.Variable([1.0, 2.0])
    spec = tf.TensorSpec([2], name="input_tensor")
    model.serve = tf.function(lambda input_tensor: input_tensor * model.kernel, [spec])
    tf.saved_model.save(model, str(folder), model.serve)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_models_of_other_tools_are_spared(tmp_path):
    write_foreign_model(tmp_path / "m")
    converted = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "m")).convert()
    (tmp_path / "m.tflite").write_bytes(converted)
    (tmp_path / "cut.tflite").write_bytes(converted[:40])
    (tmp_path / "m.onnx").write_bytes(b"\x08\x08\x12\x07pytorch")
    before = contents(tmp_path)
    for write, name in (
        (export.saved_model, "m"),
        (export.litert, "m.tflite"),
        (export.litert, "cut.tflite"),
        (export.onnx, "m.onnx"),
    ):
        with pytest.raises(UsageError, match=r"detection_ops (did not write|wrote).*--overwrite"):
            write(PIPELINE, tmp_path / name)
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_overwrite_replaces_them(tmp_path):
    write_foreign_model(tmp_path / "m")
    words = ["export", "--config", "letterbox_640", "--output", str(tmp_path / "m")]
    assert (main(words), main([*words, "--overwrite"])) == (2, 0)
    assert "tf_example" in tf.saved_model.load(str(tmp_path / "m")).signatures


@pytest.mark.slow
def test_exports_of_the_first_release_and_of_this_one_are_replaced(tmp_path):
    zipfile.ZipFile(STORED / "saved_model.zip").extractall(tmp_path / "m")
    shutil.copyfile(STORED / "detector.tflite", tmp_path / "m.tflite")
    for write, name in ((export.saved_model, "m"), (export.litert, "m.tflite")):
        before = contents(tmp_path)
        write(PIPELINE, tmp_path / name)
        assert contents(tmp_path) != before
    for write, name in [(export.litert, "m.tflite"), *[(export.onnx, "m.onnx")] * 2]:
        assert write(PIPELINE, tmp_path / name).path == str(tmp_path / name)
