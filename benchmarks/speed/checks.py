"""Whether a library's batch is the batch that a workload asks for."""

import dataclasses
from typing import Any

import numpy as np

from .workloads import BATCH, Photo, Workload

# Libraries resample differently, so pixels are compared as means of blocks.
BLOCK = 8
GREY_LEVELS = 3.0
BOX_PIXELS = 1.5
MASK_OUTSIDE_BOX = 0.02


@dataclasses.dataclass
class Batch:
    images: Any  # [B, H, W, 3]
    boxes: Any  # [B, N, 4] (xmin, ymin, xmax, ymax) in pixels
    labels: Any  # [B, N], padded with -1
    masks: Any = None  # [B, N, H, W]
    centred: bool = False  # Whether a letterbox is padded on both sides.
    source_ids: Any = None  # Which photos it holds, if not the first ones in order.


def fitted(photo: Photo, size: int) -> tuple[int, int]:
    """The height and width of a photo inside its letterbox."""
    scale = size / max(photo.height, photo.width)
    return max(round(photo.height * scale), 1), max(round(photo.width * scale), 1)


def reference(photos: list[Photo], size: int) -> np.ndarray:
    """The photos' letterboxes, by Pillow, which no contender uses."""
    from PIL import Image

    images = np.zeros((len(photos), size, size, 3), np.uint8)
    for canvas, photo in zip(images, photos, strict=True):
        with Image.open(photo.path) as image:
            height, width = fitted(photo, size)
            resized = image.convert("RGB").resize((width, height), Image.Resampling.BILINEAR)
            canvas[:height, :width] = resized
    return images


def problems(batch: Batch, workload: Workload, photos: list[Photo], expected: Any) -> list[str]:
    """What is wrong with a first batch. `expected` is `reference`, or empty for random work."""
    size, images = workload.size, batch.images
    if images.shape != (BATCH, size, size, 3) or images.dtype != workload.dtype:
        return [f"images are {images.dtype} {images.shape}"]
    found = []
    levels = images[:, ::2, ::2] * np.float32(workload.std) + np.float32(workload.mean)
    if not (-1 <= levels.min() < 64 and 160 < levels.max() <= 256):
        found.append(f"grey levels run from {levels.min():.0f} to {levels.max():.0f}")
    boxes = batch.boxes[batch.labels >= 0]
    if not len(boxes):
        found.append("no boxes")
    elif boxes.min() < -BOX_PIXELS or boxes.max() > size + BOX_PIXELS:
        found.append("boxes pass the image's edge")
    if workload.masks:
        found += _mask_faults(batch, size)
    if len(expected):
        ids = [photo.source_id for photo in photos]
        order = range(BATCH) if batch.source_ids is None else [*map(ids.index, batch.source_ids)]
        shown = [photos[index] for index in order], [expected[index] for index in order]
        found += _letterbox_faults(batch, workload, *shown)
    return found


def _mask_faults(batch: Batch, size: int) -> list[str]:
    masks, real = batch.masks, batch.labels >= 0
    if masks.shape != (BATCH, real.sum(1).max(), size, size) or masks.dtype != np.uint8:
        return [f"masks are {masks.dtype} {masks.shape}"]
    if masks.max(initial=0) != 1:
        return [f"the masks' largest value is {masks.max(initial=0)}"]
    inside = 0
    for image, row in np.argwhere(real):
        x0, y0, x1, y1 = np.maximum(batch.boxes[image, row] + [-3, -3, 4, 4], 0).astype(int)
        inside += np.count_nonzero(masks[image, row, y0:y1, x0:x1])
    outside = 1 - inside / np.count_nonzero(masks)
    return [f"{outside:.0%} of the masks lie off their boxes"] if outside > MASK_OUTSIDE_BOX else []


def _letterbox_faults(
    batch: Batch, workload: Workload, photos: list[Photo], expected: list[np.ndarray]
) -> list[str]:
    levels, pixels = 0.0, 0.0
    for index, (photo, canvas) in enumerate(zip(photos, expected, strict=False)):
        height, width = fitted(photo, workload.size)
        wanted = canvas[:height, :width]
        top, left = ((workload.size - side) // 2 * batch.centred for side in (height, width))
        image = batch.images[index, top : top + height, left : left + width]
        error = image * np.float32(workload.std) + np.float32(workload.mean) - wanted
        error = error[: height // BLOCK * BLOCK, : width // BLOCK * BLOCK]
        blocks = error.reshape(height // BLOCK, BLOCK, width // BLOCK, BLOCK, 3).mean((1, 3))
        levels = max(levels, float(np.abs(blocks).mean()))
        boxes = batch.boxes[index][batch.labels[index] >= 0]
        if len(boxes) != len(photo.boxes):
            return [f"photo {index} has {len(boxes)} of its {len(photo.boxes)} boxes"]
        true = np.reshape(photo.boxes, (-1, 4)) * ([width, height] * 2) + [left, top] * 2
        pixels = max(pixels, float(np.abs(boxes - true).max(initial=0)))
    found = [f"pixels are {levels:.1f} grey levels off"] if levels > GREY_LEVELS else []
    return found + ([f"boxes are {pixels:.1f} pixels off"] if pixels > BOX_PIXELS else [])
