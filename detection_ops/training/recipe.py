"""What a run trains with, and the defaults that are fitted to a dataset."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import keras
import numpy as np

from detection_ops import data, fields, layers, losses
from detection_ops.errors import DataError

STRIDE = 32
"""The largest stride of a backbone, to a multiple of which sizes are rounded."""

_MEASURED_IMAGES = 2000
Rate = Callable[[float], float]


@dataclasses.dataclass(kw_only=True)
class Recipe:
    """All of training but the data, the augmentations and the backbone.

    Attributes:
        losses: The loss of each output of the model, with its weight.
        schedule: For the number of steps in a run, the learning rate at each step.
        steps: The number of steps that a config asks for, or 0.
        suppression: The NMS, or None for CenterNet.
    """

    targets: layers.AnchorTargets | layers.CenterTargets
    losses: dict[str, tuple[keras.losses.Loss, float]]
    optimizer: keras.optimizers.Optimizer
    schedule: Callable[[int], Rate]
    suppression: layers.NonMaxSuppression | None
    steps: int = 0
    max_detections: int = 100


class Measurements(NamedTuple):
    """The `(height, width)` of some images and of their boxes, and each one's count of boxes."""

    images: np.ndarray
    boxes: np.ndarray
    counts: np.ndarray

    def boxes_at(self, size: Any) -> np.ndarray:
        """Returns the boxes after the images are letterboxed to `size`."""
        return self.boxes * (size / self.images).min(1).repeat(self.counts)[:, None]


def measure(source: Any, reading: layers.DecodeExample) -> Measurements:
    """Looks at up to 2,000 images, spread over `source`."""
    keys = (fields.BOXES, fields.IS_CROWD, fields.ORIGINAL_SHAPE)
    steps = [reading, lambda sample: tuple(sample[key] for key in keys)]
    every = math.ceil(data.count(source) / _MEASURED_IMAGES)
    batches = data.load(source, steps, batch_size=1, every_nth=every)
    images, boxes = [], []
    for corners, crowd, size in batches.as_numpy_iterator():
        sides = (corners[..., 2:] - corners[..., :2])[~crowd] * size
        images.append(size)
        boxes.append(sides[(sides > 0).all(1)])
    counts = np.array([len(each) for each in boxes])
    if not counts.any():
        raise DataError("The training images have no boxes. Check the annotations and the split.")
    return Measurements(np.concatenate(images), np.concatenate(boxes), counts)


def fit_size(found: Measurements, longer: int | None) -> tuple[int, int]:
    """Returns a size that fits nine in ten images. By default, small objects get 16 pixels."""
    if longer is None:
        small = np.quantile(np.sqrt(found.boxes_at(1).prod(1)), 0.05)
        longer = min(np.clip(16 / small, 320, 640), max(np.median(found.images.max(1)), 128))
    return scaled(np.quantile(found.images / found.images.max(1, keepdims=True), 0.9, 0), longer)


def scaled(shape: Any, longer: float) -> tuple[int, int]:
    """Scales `shape` to that longer side, and rounds up to multiples of `STRIDE`, from 64."""
    cells = [math.ceil(longer * side / max(shape) / STRIDE - 1e-6) for side in shape]
    return max(cells[0], 2) * STRIDE, max(cells[1], 2) * STRIDE


def fit_anchors(boxes: np.ndarray, classes: int) -> layers.AnchorTargets:
    """Returns anchors whose levels span the boxes' sizes, and whose ratios span their shapes."""
    small, large = np.quantile(np.sqrt(boxes.prod(1)), [0.02, 0.98])
    first = int(np.clip(math.log2(small / 1.5), 2, 4))  # The smallest boxes span more than a cell.
    scale = float(np.clip(2 * small / 2**first, 3, 8))
    last = int(np.clip(round(math.log2(large / scale)), first, 7))
    ratios = np.quantile(boxes[:, 1] / boxes[:, 0], [0.15, 0.5, 0.85])
    ratios = ratios if ratios[2] > 2 * ratios[0] else ratios[1:2]
    return layers.AnchorTargets(
        classes,
        "garden",
        levels=(first, last),
        scales=1,
        ratios=[float(f"{ratio:.2g}") for ratio in ratios],
        anchor_scale=round(scale, 1),
        matcher="atss",
        force_match=True,
    )


def augmentations(size: tuple[int, int]) -> list[Any]:
    """Returns steps that suit most data. In evaluation they letterbox the image to `size`."""
    return [
        layers.RandomFlip(),
        layers.Mosaic(size, layout="yolo", probability=0.5),
        layers.RandomAffine(scale=(0.7, 1.3), shift=0.1, size=size),
        layers.ColorJitter(brightness=0.2, contrast=0.3, saturation=0.4, hue=0.02),
        layers.FilterObjects(min_visible=0.5),
    ]


def default_batch_size(images: int) -> int:
    """A small dataset gains more from many steps than from large ones."""
    return 4 if images < 2000 else 16


def default_epochs(images: int) -> int:
    return int(np.clip(round(7000 / images), 12, 100))


def fit(found: Measurements, size: tuple[int, int], classes: int) -> Recipe:
    """Returns the default recipe."""
    targets = fit_anchors(found.boxes_at(size), classes)
    rows = max(100, int(found.counts.max()))
    return Recipe(
        targets=targets,
        losses={
            "class_logits": (losses.Focal(), 1.0),
            "box_codes": (losses.BoxIoU("giou", targets), 2.0),
        },
        optimizer=keras.optimizers.AdamW(weight_decay=0.05, global_clipnorm=10.0),
        schedule=lambda steps: cosine(2e-3, steps, 0.0, min(steps / 10, 500)),
        suppression=layers.NonMaxSuppression(0.5, 0.01, rows),
    )


def cosine(base: float, steps: int, start: float, warmup: float, hold: float = 0) -> Rate:
    """Rises from `start` to `base` over `warmup` steps, stays for `hold`, and is 0 from `steps`."""

    def rate(step: float) -> float:
        if step < warmup:
            return start + (base - start) * step / warmup
        done = (step - warmup - hold) / max(steps - warmup - hold, 1)
        return base * (1 + math.cos(math.pi * min(max(done, 0), 1))) / 2

    return rate
