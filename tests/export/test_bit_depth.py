"""An export scales 16-bit files as `convert` scaled the images that the model was trained on."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import datasets, evaluation, export, layers
from detection_ops.records import tf_example
from tests.datasets.support import make, records, voc

DEEP = np.linspace(0, 4095, 100 * 200).astype(np.uint16).reshape(100, 200, 1)


@pytest.fixture
def converted(tmp_path):
    source = make(tmp_path / "in", {"a.xml": voc(), "a.png": tf.io.encode_png(DEEP).numpy()})
    return datasets.convert(source, tmp_path / "records", bit_depth=12)


@pytest.mark.slow
def test_files_and_records_get_the_pixels_of_training(tmp_path, converted):
    layers_ = [layers.DecodeExample(converted.label_map)]
    pipeline = keras.saving.deserialize_keras_object(
        keras.saving.serialize_keras_object(layers.Pipeline(layers_))
    )
    export.saved_model(pipeline, tmp_path / "m", samples=tmp_path / "in/a.png", verbose=False)
    served = tf.saved_model.load(str(tmp_path / "m")).signatures
    raw, [scaled] = (tmp_path / "in/a.png").read_bytes(), records(converted)[0]["encoded"]
    for signature, given in (
        ("encoded_image_string_tensor", [raw, scaled]),
        ("tf_example", [tf_example.serialize({"image/encoded": (tf_example.BYTES, [raw])})]),
    ):
        images = served[signature](input_tensor=tf.constant(given))["image"].numpy()
        assert (images == DEEP // 16).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "name"), [(export.saved_model, "m"), (export.litert, "m.tflite")]
)
def test_predict_takes_the_depth_from_the_export(tmp_path, converted, write, name):
    def brightness(images):
        scores = tf.reduce_mean(images, [1, 2, 3])[:, None] / 255
        boxes = tf.ones_like(scores)[..., None] * [0.1, 0.1, 0.5, 0.5]
        return {"boxes": boxes, "scores": scores, "labels": tf.zeros_like(scores, tf.int32)}

    options = {"model": brightness, "box_format": "rel_xyxy", "label_map": converted.label_map}
    write(layers.Normalize(0, 1), tmp_path / name, verbose=False, **options)
    [found] = evaluation.predict(tmp_path / name, tmp_path / "in/a.png")
    np.testing.assert_allclose(found["detection_scores"], [0.5], atol=0.01)
