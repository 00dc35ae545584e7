import csv

import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import callbacks, data, layers
from detection_ops.errors import DataError
from tests.decoding.records import encode, record
from tests.export import support
from tests.export.support import GREEN, RED, painted


def write(path, *images):
    """An image is its size, the boxes painted on it, its annotated boxes and further features."""
    with tf.io.TFRecordWriter(str(path)) as writer:
        for size, shown, boxes, more in images:
            labels = {"object/class/text": None, "object/class/label": [1, 3][: len(boxes)]}
            writer.write(
                record({"encoded": encode(painted(*size, shown)), **labels, **more}, boxes)
            )
    return path


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return write(
        tmp_path_factory.mktemp("scored") / "val.tfrecord",
        ((320, 640), [RED, GREEN], [RED, GREEN], {}),
        ((640, 320), [RED], [RED, GREEN], {}),  # The green one cannot be found.
        ((320, 320), [RED], [RED, GREEN], {"object/is_crowd": [0, 1]}),
        ((30, 20), [], [], {}),
    )


@pytest.fixture(scope="module")
def metrics(records):
    """The pipeline drops every object and shrinks the images, but the truth stays whole."""
    pipeline = support.pipeline(layers.Letterbox(160), layers.FilterObjects(min_size=999))
    return callbacks.CocoMetrics(records, pipeline, batch_size=3, every=2)


def test_scores_are_those_of_the_source_images(metrics):
    scores = metrics.evaluate(support.finder())
    half = 51 / 101  # COCO reads precision at 101 recalls.
    assert scores["AP/red"] == pytest.approx(1)
    assert scores["AP/grün"] == pytest.approx(half)
    assert scores["AP"] == scores["AP50"] == pytest.approx((1 + half) / 2)
    assert scores["AP_large"] == scores["AP"]
    assert np.isnan(scores["AP_small"])

    def blind(images):
        return tf.zeros([tf.shape(images)[0], 1, 4]), images[:, 0, :1, 0]

    assert metrics.evaluate(blind)["AP"] == 0


@pytest.mark.slow
def test_the_choice_and_numbering_of_classes_applies(records):
    steps = [layers.RemapClasses({1: 3, 3: 1}), layers.FilterObjects(classes=[3])]
    scores = callbacks.CocoMetrics(records, support.pipeline(*steps)).evaluate(support.finder())
    assert {name: value for name, value in scores.items() if "/" in name} == {"AP/red": 0}


@pytest.mark.slow
def test_in_fit(records, metrics, tmp_path):
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.finder = support.Finder()

        def call(self, images):
            return self.finder(images)

        def compute_loss(self, x, y, y_pred, sample_weight, **kwargs):
            return keras.ops.sum(y_pred["confidence"])

    pipeline, model = support.pipeline(), Model()
    model.compile(keras.optimizers.SGD(0.01))
    seen = []
    history = model.fit(
        data.load(records, pipeline, batch_size=2, training=True),
        steps_per_epoch=data.count(records) // 2,
        epochs=5,
        callbacks=[
            metrics,
            keras.callbacks.CSVLogger(tmp_path / "log.csv"),
            keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: seen.append(dict(logs))),
        ],
        shuffle=False,
        verbose=0,
    ).history
    expected = [0.75, 0.75, np.nan, 0.75, 0.75]
    np.testing.assert_allclose([logs["val_AP50"] for logs in seen], expected, atol=0.01)
    np.testing.assert_allclose(history["val_AP50"], expected, atol=0.01)
    with open(tmp_path / "log.csv") as stream:
        logged = [float(row["val_AP50"]) for row in csv.DictReader(stream)]
    np.testing.assert_allclose(logged, expected, atol=0.01)


@pytest.mark.slow
def test_records_without_objects_are_refused(tmp_path):
    with pytest.raises(DataError, match="no object to score"):
        callbacks.CocoMetrics(write(tmp_path / "r", ((8, 8), [], [], {})), support.pipeline())


def test_a_fit_that_would_never_end_its_first_epoch_is_refused(records):
    pipeline = layers.Pipeline([layers.DecodeExample(), layers.Resize(8, 8)])
    endless = data.load(records, pipeline, batch_size=2, training=True).map(
        lambda x: (x["image"], [0.0, 0.0])
    )
    model = keras.Sequential([keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    coco = callbacks.CocoMetrics(records, pipeline)
    with pytest.raises(ValueError, match=r"Pass `epochs=1` to `data\.load`, or `steps_per_epoch`"):
        model.fit(endless, shuffle=False, verbose=0, callbacks=[coco])
