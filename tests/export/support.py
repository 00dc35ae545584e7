"""A detector whose right answers are known: it finds the red and the green rectangle."""

import keras
import numpy as np
import tensorflow as tf

from detection_ops import layers

NAMES = {1: "red", 3: "grün"}
RED, GREEN = (0.2, 0.1, 0.6, 0.4), (0.5, 0.55, 0.9, 0.95)
STD = 127.5


def pipeline(*steps, **options):
    return layers.Pipeline(
        [
            layers.DecodeExample(NAMES, **options),
            layers.RandomFlip(),
            *(steps or [layers.ScaleJitter(160)]),
            layers.Normalize(127.5, STD),
            layers.PadObjects(100),
            layers.ToKerasTargets("xywh"),
        ]
    )


def painted(height, width, boxes=(RED, GREEN)):
    image = np.zeros((height, width, 3), np.uint8)
    for channel, box in enumerate(boxes):
        top, left, bottom, right = np.rint(np.multiply(box, [height, width] * 2)).astype(int)
        image[top:bottom, left:right, channel] = 255
    return image


@keras.saving.register_keras_serializable("tests")
class Finder(keras.layers.Layer):
    """Gives "xywh" boxes around what is bright in channels 1 and 0, the surer one last."""

    def build(self, input_shape):
        self.sureness = self.add_weight(shape=[2], initializer=keras.initializers.Constant(0.9))
        self.sureness.assign([0.6, 0.9])

    def call(self, images):
        bright = tf.cast(tf.gather(images, [1, 0], axis=3) > 0, tf.float32)
        rows, columns = tf.reduce_max(bright, 2), tf.reduce_max(bright, 1)
        starts = [tf.cast(tf.argmax(each, 1), tf.float32) for each in (columns, rows)]
        sizes = [tf.reduce_sum(each, 1) for each in (columns, rows)]
        seen = tf.reduce_max(rows, 1)
        return {
            "boxes": tf.stack(starts + sizes, -1),
            "confidence": seen * self.sureness,
            "labels": tf.where(seen > 0, [2, 0], -1),
        }


def finder():
    images = keras.Input((None, None, 3))
    return keras.Model(images, Finder()(images))


def convolutional(size=160):
    """Untrained, with a score for each of three classes and weights enough to quantise."""
    keras.utils.set_random_seed(0)
    images = keras.Input((size, size, 3))
    features = keras.layers.Conv2D(16, 32, 32)(images)
    boxes, scores = (
        keras.layers.Reshape((-1, count))(
            keras.layers.Conv2D(count, 1, activation="sigmoid")(features)
        )
        for count in (4, 3)
    )
    return keras.Model(images, {"boxes": boxes * (size / 2), "scores": scores})


def call(loaded, signature, batch):
    outputs = loaded.signatures[signature](input_tensor=tf.constant(batch))
    return {key: value.numpy() for key, value in outputs.items()}


def grey_levels(a, b):
    assert a.shape == b.shape
    return np.abs(np.float32(a) - b).mean() * STD
