"""An export replaces our own exports, and anything else only when it is told to."""

import shutil
import zipfile

import pytest
import tensorflow as tf

from detection_ops import export, layers
from detection_ops.cli.main import main
from detection_ops.errors import UsageError
from detection_ops.evaluation.predictions import Export
from detection_ops.export import flatbuffer, lite, onnx_model, overwriting, saved
from tests.release.scenarios import STORED

PIPELINE = layers.Pipeline([layers.Normalize()])
NAMED = layers.Pipeline([layers.DecodeExample({1: "cat"}), PIPELINE])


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


def test_an_export_of_the_first_release_that_was_saved_again_is_spared(tmp_path):
    zipfile.ZipFile(STORED / "saved_model.zip").extractall(tmp_path)
    assert saved._is_own(str(tmp_path / "saved_model.pb"))
    model = tf.saved_model.load(str(tmp_path))
    model.head = tf.Variable(2.0)
    tf.saved_model.save(model, str(tmp_path))
    before = contents(tmp_path)
    with pytest.raises(UsageError, match="did not write"):
        export.saved_model(PIPELINE, tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_an_export_keeps_its_names_when_saved_again_but_not_when_wrapped(tmp_path):
    export.saved_model(NAMED, tmp_path / "m", verbose=False)
    model = tf.saved_model.load(str(tmp_path / "m"))
    assert Export(model).names == {1: "cat"}

    def wrap(signature):
        spec = signature.structured_input_signature[1]["input_tensor"]
        return tf.function(lambda x: signature(input_tensor=x), [spec], autograph=False)

    wrapped = {name: wrap(each) for name, each in model.signatures.items()}
    for name, signatures in (("again", dict(model.signatures)), ("wrapped", wrapped)):
        tf.saved_model.save(model, str(tmp_path / name), signatures)
        with pytest.raises(UsageError, match="did not write"):
            export.saved_model(PIPELINE, tmp_path / name)
    assert Export(tmp_path / "again").names == {1: "cat"}
    with pytest.warns(UserWarning, match="built around"):
        assert Export(tmp_path / "wrapped").names == {}


def test_a_litert_export_that_was_edited_is_spared(tmp_path):
    export.litert(PIPELINE, path := tmp_path / "m.tflite", verbose=False)
    overwriting.check_target(path, "LiteRT", lite._is_own, False)
    model = flatbuffer.unpack(path.read_bytes())
    flatbuffer.add_buffer(model, b"other weights")
    path.write_bytes(flatbuffer.pack(model))
    with pytest.raises(UsageError, match="--overwrite"):
        export.litert(PIPELINE, path)


def test_an_onnx_export_that_was_edited_or_merged_is_no_longer_ours(tmp_path):
    onnx = pytest.importorskip("onnx")
    export.onnx(NAMED, path := tmp_path / "m.onnx", verbose=False)
    overwriting.check_target(path, "ONNX", onnx_model.has_our_producer, False)
    assert Export(path).names == {1: "cat"}
    model = onnx.load(path)
    model.graph.node.append(onnx.helper.make_node("Neg", ["image"], ["negative"]))
    onnx.save(model, path)
    with pytest.raises(UsageError, match="--overwrite"):
        export.onnx(PIPELINE, path)
    given, result = (onnx.helper.make_tensor_value_info(x, 1, [None] * 4) for x in "xy")
    graph = onnx.helper.make_graph([onnx.helper.make_node("Abs", "x", "y")], "g", [given], [result])
    head = onnx.helper.make_model(
        graph, ir_version=model.ir_version, opset_imports=model.opset_import
    )
    onnx.save(onnx.compose.merge_models(model, head, [("image", "x")]), path)
    with pytest.warns(UserWarning, match="built around"):
        assert Export(path).names == {}


def test_a_litert_file_with_only_our_names_is_not_ours(tmp_path):
    spec = tf.TensorSpec([None, None, None, 3], tf.uint8)
    serve = tf.function(lambda input_tensor: tf.cast(input_tensor, tf.float32), [spec])
    tf.saved_model.save(tf.Module(), str(tmp_path), {"image_tensor": serve})
    assert not lite._is_own(tf.lite.TFLiteConverter.from_saved_model(str(tmp_path)).convert())
    assert lite._is_own((STORED / "detector.tflite").read_bytes())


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
