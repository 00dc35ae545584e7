"""Trains KerasHub's RetinaNet on a folder of Pascal VOC data, exports it and scores the export.

    pip install ".[example]"
    python examples/train_retinanet.py FOLDER --output retinanet

FOLDER needs the splits train, val and test. The sizes here suit the BCCD blood cells and a CPU.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import keras
import keras_hub
import numpy as np

from detection_ops import callbacks, data, datasets, evaluation, export, layers
from detection_ops.errors import DataError, UsageError

SIZE = (256, 320)
BATCH_SIZE = 4
BOX_FORMAT = "yxyx"
BACKBONE = "hf://timm/resnet18.a1_in1k"
IMAGENET = {"mean": (123.675, 116.28, 103.53), "std": (58.395, 57.12, 57.375)}


def build_pipeline(label_map: str) -> layers.Pipeline:
    """The one pipeline that trains, evaluates and serves."""
    return layers.Pipeline(
        [
            layers.DecodeExample(label_map),
            layers.RandomFlip(),
            layers.ScaleJitter(SIZE, scale=(0.8, 1.25)),
            layers.ColorJitter(brightness=0.1, contrast=0.1, saturation=0.1),
            layers.FilterObjects(min_visible=0.3),
            layers.Normalize(**IMAGENET),
            layers.PadObjects(100, truncate=True),
            layers.ToKerasTargets(BOX_FORMAT),
        ]
    )


def build_model(num_classes: int, steps: int) -> keras.Model:
    """A light RetinaNet: ResNet-18 up to stride 16, two pyramid levels, heads of one layer."""
    backbone = keras_hub.models.RetinaNetBackbone(
        keras_hub.models.ResNetBackbone.from_preset(BACKBONE),
        min_level=3,
        max_level=4,
        use_p5=False,
    )
    anchors = keras_hub.layers.AnchorGenerator(
        BOX_FORMAT, min_level=3, max_level=4, num_scales=3, aspect_ratios=[1.0], anchor_size=3
    )
    model = keras_hub.models.RetinaNetObjectDetector(
        backbone,
        num_classes,
        BOX_FORMAT,
        anchor_generator=anchors,
        pre_logits_num_conv_layers=0,
        preprocessor=None,  # The pipeline resizes and normalises.
        prediction_decoder=keras_hub.layers.NonMaxSuppression(
            BOX_FORMAT, from_logits=True, confidence_threshold=0.05
        ),
    )
    # Start from "no object, box as the anchor". KerasHub gives that prior to the box head instead.
    for head, bias in ((model.classification_head, -math.log(99)), (model.box_head, 0.0)):
        last = head.prediction_layer
        last.kernel.assign(0.02 * last.kernel)
        last.bias.assign(np.full(last.bias.shape, bias, np.float32))
    for layer in backbone.image_encoder.layers:
        if layer.name.startswith("stack3"):  # Stride 32 is not used.
            layer.trainable = False
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.9  # The default lags far behind in a run this short.
    warmup = steps // 10
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, steps - warmup, warmup_target=1e-3, warmup_steps=max(warmup, 1)
    )
    model.compile(
        optimizer=keras.optimizers.Adam(rate, global_clipnorm=10.0),
        box_loss=keras.losses.MeanAbsoluteError(reduction="sum"),
    )
    return model


def run(folder: Path, output: Path, epochs: int, steps: int | None) -> int:
    started = time.perf_counter()
    keras.utils.set_random_seed(0)
    records = datasets.convert(folder, output / "records", overwrite=True)
    print(records)
    if missing := sorted({"train", "val", "test"} - records.files.keys()):
        raise DataError(f"{folder} has no {missing[0]} split. List it in ImageSets/Main.")

    pipeline = build_pipeline(records.label_map)
    per_epoch = steps or max(data.count(records.files["train"]) // BATCH_SIZE, 1)
    epochs = 1 if steps else epochs
    model = build_model(pipeline.layers[0].label_map.num_classes, epochs * per_epoch)
    model.fit(
        data.load(records.files["train"], pipeline, batch_size=BATCH_SIZE, training=True),
        steps_per_epoch=per_epoch,
        epochs=epochs,
        callbacks=[] if steps else [callbacks.CocoMetrics(records.files["val"], pipeline, every=3)],
        shuffle=False,  # data.load has done that.
        verbose=2,
    )
    model.save(output / "model.keras")
    in_process = callbacks.CocoMetrics(records.files["test"], pipeline).evaluate(model)

    datasets.to_coco(records.files["test"], output / "coco", overwrite=True)
    photos, saved = sorted((output / "coco" / "test").iterdir()), output / "saved_model"
    export.saved_model(pipeline, saved, model=model, samples=photos[:2])

    # As "detection-ops evaluate --model saved_model --input test-* --html report.html" does.
    result = evaluation.evaluate(saved, records.files["test"])
    print(result)
    (output / "report.html").write_text(result.to_html(), encoding="utf-8")
    exported = result.scores
    command = ["predict", *photos[:6], "--model", saved, "--output", output / "predictions"]
    subprocess.run([sys.executable, "-m", "detection_ops", *command], check=True)

    scores = {"in_process": in_process, "exported": exported}
    (output / "scores.json").write_text(json.dumps(scores, indent=2).replace("NaN", "null"))
    for name, found in scores.items():
        print(f"test, {name.replace('_', ' ')}: AP50 {found['AP50']:.3f}, AP {found['AP']:.3f}")
    print(f"The mistakes are in {output / 'report.html'}")
    print(f"Took {time.perf_counter() - started:.0f} s, and {time.process_time():.0f} s of CPU")
    if any(abs(in_process[name] - exported[name]) > 0.01 for name in ("AP", "AP50")):
        print("The export does not score as the model does.", file=sys.stderr)
        return 1
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="the dataset")
    parser.add_argument("--output", type=Path, default=Path("retinanet"), help="where to write")
    parser.add_argument("--epochs", type=int, default=12)
    parser.add_argument("--steps", type=int, help="train for this many steps only, as a trial")
    given = parser.parse_args()
    if given.epochs < 1 or (given.steps is not None and given.steps < 1):
        parser.error("--epochs and --steps must be at least 1")
    try:
        return run(given.folder, given.output, given.epochs, given.steps)
    except (DataError, UsageError) as error:
        print(error, file=sys.stderr)
        return 1 if isinstance(error, DataError) else 2


if __name__ == "__main__":
    sys.exit(main())
