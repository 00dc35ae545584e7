"""Trains KerasHub's RetinaNet on a dataset that has the splits train and val, and exports it.

    pip install ".[example]"
    python examples/train_keras_hub.py FOLDER OUTPUT

For a detector with less to set up, use "detection-ops train".
"""

import math
import sys

import keras
import keras_hub
import numpy as np

from detection_ops import callbacks, data, datasets, export, layers


def build_model(encoder: keras.Model, num_classes: int) -> keras.Model:
    """A light RetinaNet, whose pyramid has the strides 8 and 16."""
    model = keras_hub.models.RetinaNetObjectDetector(
        keras_hub.models.RetinaNetBackbone(encoder, min_level=3, max_level=4, use_p5=False),
        num_classes,
        "yxyx",
        pre_logits_num_conv_layers=0,
        preprocessor=None,  # The pipeline resizes and normalises.
        prediction_decoder=keras_hub.layers.NonMaxSuppression(
            "yxyx", from_logits=True, confidence_threshold=0.05
        ),
    )
    # Start from "no object, box as the anchor". KerasHub gives that prior to the box head instead.
    for head, bias in ((model.classification_head, -math.log(99)), (model.box_head, 0.0)):
        last = head.prediction_layer
        last.kernel.assign(0.02 * last.kernel)
        last.bias.assign(np.full(last.bias.shape, bias, np.float32))
    for layer in encoder.layers:
        if layer.name.startswith("stack3"):  # Stride 32 is not used.
            layer.trainable = False
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.9  # The default lags far behind in a short run.
    return model


def train(folder: str, output: str, size: int = 320, epochs: int = 12) -> keras.callbacks.History:
    photos = datasets.read(folder)
    pipeline = layers.Pipeline(
        [
            layers.DecodeExample(photos.label_map),
            layers.RandomFlip(),
            layers.ScaleJitter(size, scale=(0.8, 1.25)),
            layers.Normalize((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
            layers.PadObjects(100, truncate=True),
            layers.ToKerasTargets("yxyx"),
        ]
    )
    batches = data.load(
        photos, pipeline, batch_size=4, training=True, epochs=1, drop_remainder=True
    )
    encoder = keras_hub.models.ResNetBackbone.from_preset("hf://timm/resnet18.a1_in1k")
    model = build_model(encoder, photos.label_map.num_classes)
    steps = epochs * len(batches)
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - steps // 10, warmup_target=1e-3, warmup_steps=max(steps // 10, 1)
    )
    model.compile(
        optimizer=keras.optimizers.Adam(rate, global_clipnorm=10.0),
        box_loss=keras.losses.MeanAbsoluteError(reduction="sum"),
    )
    metrics = callbacks.CocoMetrics(datasets.read(folder, "val"), pipeline)
    history = model.fit(batches, epochs=epochs, callbacks=[metrics], shuffle=False)
    export.saved_model(pipeline, output, model=model)
    return history


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    train(sys.argv[1], sys.argv[2])
