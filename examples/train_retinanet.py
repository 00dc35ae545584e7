"""Trains KerasHub's RetinaNet on a folder of Pascal VOC data, exports it and scores the export.

    pip install ".[example]"
    python examples/train_retinanet.py FOLDER --output retinanet

FOLDER needs the splits train, val and test. The sizes here suit the BCCD blood cells and a CPU.
"""

import argparse
import contextlib
import io
import json
import math
import os
import sys
import time
from pathlib import Path
from typing import Any

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import keras
import keras_hub
import numpy as np
import tensorflow as tf
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detection_ops import audit, callbacks, data, datasets, export, layers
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


def serve(saved: Path, truth: COCO, folder: Path) -> dict[int, dict[str, np.ndarray]]:
    """Sends each image's bytes to the reloaded model. This needs TensorFlow alone."""
    loaded = tf.saved_model.load(str(saved))
    detect = loaded.signatures["encoded_image_string_tensor"]
    answers = {}
    for key, image in truth.imgs.items():
        outputs = detect(input_tensor=tf.constant([(folder / image["file_name"]).read_bytes()]))
        count = int(outputs.pop("num_detections")[0])
        answers[key] = {name: value[0, :count].numpy() for name, value in outputs.items()}
    return answers


def score(truth: COCO, answers: dict[int, Any]) -> dict[str, float]:
    results = []
    for key, found in answers.items():
        image = truth.imgs[key]
        boxes = found["detection_boxes"] * np.tile([image["height"], image["width"]], 2)
        for (top, left, bottom, right), label, value in zip(
            boxes, found["detection_classes"], found["detection_scores"], strict=True
        ):
            results.append([key, left, top, right - left, bottom - top, value, label])
    if not results:
        return {"AP": 0.0, "AP50": 0.0}
    scorer = COCOeval(truth, truth.loadRes(np.array(results)), "bbox")
    scorer.evaluate()
    scorer.accumulate()
    scorer.summarize()
    return {"AP": float(scorer.stats[0]), "AP50": float(scorer.stats[1])}


def draw(truth: COCO, answers: dict[int, Any], folder: Path, label_map: str) -> Image.Image:
    pictures, names = [], []
    for key, found in list(answers.items())[:6]:
        names.append(truth.imgs[key]["file_name"])
        sure = found["detection_scores"] >= 0.5
        sample = {
            "image": np.asarray(Image.open(folder / names[-1]).convert("RGB")),
            "groundtruth_boxes": found["detection_boxes"][sure],
            "groundtruth_classes": found["detection_classes"][sure],
        }
        scores = found["detection_scores"][sure]
        pictures.append(audit.draw(sample, label_map=label_map, scores=scores))
    return audit.grid(pictures, captions=names, columns=3)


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
    photos = output / "coco" / "test"
    export.saved_model(
        pipeline, output / "saved_model", model=model, samples=sorted(photos.iterdir())[:2]
    )
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools reports every step.
        truth = COCO(output / "coco" / "test.json")
        answers = serve(output / "saved_model", truth, photos)
        exported = score(truth, answers)
    draw(truth, answers, photos, records.label_map).save(output / "detections.png")

    scores = {"in_process": in_process, "exported": exported}
    (output / "scores.json").write_text(json.dumps(scores, indent=2).replace("NaN", "null"))
    for name, found in scores.items():
        print(f"test, {name.replace('_', ' ')}: AP50 {found['AP50']:.3f}, AP {found['AP']:.3f}")
    print(f"Drew {output / 'detections.png'}")
    print(f"Took {time.perf_counter() - started:.0f} s, and {time.process_time():.0f} s of CPU")
    if any(abs(in_process[name] - value) > 0.01 for name, value in exported.items()):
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
