"""Draws the README's picture, and the gallery page with a picture for each layer.

Usage: python tools/draw_gallery.py DOCS_FOLDER
"""

import sys
import tempfile
from pathlib import Path

import albumentations
import keras
import numpy as np
import tensorflow as tf

from detection_ops import audit, config, data, datasets, layers

CALLS = {
    "Size": [
        "Resize(200, 200)",
        "RandomResize([120, 180, 240])",
        "Letterbox(320)",
        "ScaleJitter(320, (0.4, 2.0))",
        "ResizeShortestSide((120, 180, 240), 400)",
        "LimitSize(max_side=200)",
        "RandomScale((0.3, 1.0))",
        "DownsampleMasks(16)",
    ],
    "Crops and padding": [
        "RandomCrop()",
        "SSDRandomCrop()",
        "RandomIoUCrop()",
        "RandomAspectCrop(1.0)",
        "RandomSquareCrop()",
        "RandomTile(160)",
        "RandomPad(fill=114)",
        "RandomCropPad(RandomCrop(), fill=114)",
        "RandomAspectPad(1.0, fill=114)",
        "PadToMultiple(256)",
    ],
    "Flips and turns": [
        "RandomFlip(1.0, [0])",
        "RandomRotation90(1.0)",
        "RandomAffine(30, scale=(0.7, 1.3), shear=10, shift=0.1)",
    ],
    "Color and pixels": [
        "ColorJitter(brightness=0.2, contrast=0.4, saturation=0.7, hue=0.2)",
        "Grayscale(3)",
        "ReorderChannels()",
        "RandomGamma((0.3, 3.0))",
        "RandomBlur((2.0, 6.0))",
        "RandomNoise((30.0, 60.0))",
        "RandomJpegQuality((1, 8))",
        "RandomErasing(count=3, probability=0.8)",
        "PixelsOnly(keras.layers.RandomInvert((1.0, 1.0)))",
    ],
    "Mixing": ["Mosaic(480)", "MixUp()", "CopyPaste()", "RandomSelfConcat(0.7, 0.7)"],
    "Control and objects": [
        "RandomApply(Grayscale(3), 0.5)",
        "RandomChoice([RandomCrop(), RandomPad(), RandomRotation90(1.0)])",
        "RandAugment(2, 0.7)",
        "AutoAugment('v0')",
        "Albumentations([A.ElasticTransform(400, 20, p=1), A.RandomShadow(p=1)])",
        "RandomJitterBoxes(0.5)",
        "FilterObjects(classes=[1, 2])",
        "RemapClasses({1: 4, 2: 4, 3: 4})",
    ],
}
HEAD = """# Gallery

In each picture the first image is the input, and the others are three draws in training. The
shapes come from `datasets.draw_shapes`; each has a box, a mask and a keypoint at its box's centre.
`make docs` draws this page. Layers that change nothing visible, such as `Normalize` and
`PadObjects`, have no picture.
"""


def page() -> str:
    parts = [HEAD]
    for title, calls in CALLS.items():
        parts.append(f"## {title}\n")
        parts += [f"`{call}`\n\n![{_name(call)}](gallery/{_name(call)}.jpg)\n" for call in calls]
    return "\n".join(parts)


def _name(call: str) -> str:
    return call.partition("(")[0]


def _with_centres(sample: dict) -> dict:
    boxes = sample["groundtruth_boxes"]
    return sample | {"groundtruth_keypoints": (boxes[:, None, :2] + boxes[:, None, 2:]) / 2}


def _strip(call: str, samples: list[dict], label_map: str):
    layer = eval(call, {**vars(layers), "keras": keras, "A": albumentations})
    results = [samples[0]]
    for seed in range(3):
        inputs = [samples[0], *samples[1 + seed :]]
        given = lambda i, inputs=inputs: layers.context.Input(inputs[i])  # noqa: E731
        results.append(
            layers.composer.process(layer, given, True, tf.constant([seed, 1], tf.int64))[0]
        )
    # One scale for all, so that a change of size shows.
    sides = np.array([max(result["image"].shape[:2]) for result in results])
    sizes = np.maximum(240 * sides // sides.max(), 64).tolist()
    drawn = [
        audit.draw(result, label_map=label_map, size=size, labels="lasses" in call)
        for result, size in zip(results, sizes, strict=True)
    ]
    return audit.grid(drawn, columns=4)


def main(docs: Path) -> None:
    (docs / "gallery").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        shapes = datasets.draw_shapes(folder, count=8)
        files, decode = shapes.files["train"], layers.DecodeExample(shapes.label_map, masks=True)
        samples = [_with_centres(decode(record)) for record in tf.data.TFRecordDataset(files)]
        for call in (call for calls in CALLS.values() for call in calls):
            strip = _strip(call, samples, shapes.label_map)
            strip.save(docs / "gallery" / f"{_name(call)}.jpg", quality=80)
        pipeline = config.load("jitter_640", label_map=shapes.label_map).pipeline
        batch = next(iter(data.load(files, pipeline, batch_size=4, training=True, seed=2)))
        del batch["filename"], batch["source_id"]
        audit.draw(batch, pipeline=pipeline, size=240, columns=4).save(docs / "batch.png")
    (docs / "gallery.md").write_text(page(), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
