"""Extracts one image's detections from an export's outputs, and draws them."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from PIL import Image

from detection_ops import fields, files
from detection_ops.datasets import images
from detection_ops.decoding.label_map import as_label_map
from detection_ops.drawing import samples, scenes

Arrays = dict[str, np.ndarray]

KEYPOINT_THRESHOLD = 0.2
_PLACES = {fields.DETECTION_BOXES, fields.DETECTION_KEYPOINTS, fields.DETECTION_ORIENTED_BOXES}
_PER_DETECTION = (
    fields.DETECTION_BOXES, fields.DETECTION_SCORES, fields.DETECTION_CLASSES,
    fields.DETECTION_NAMES, fields.DETECTION_MASKS, fields.DETECTION_MASKS_REFRAMED,
    fields.DETECTION_KEYPOINTS, fields.DETECTION_KEYPOINT_SCORES, fields.DETECTION_ORIENTED_BOXES,
)  # fmt: skip


def draw_detections(
    image: Any,
    detections: Mapping[str, Any],
    *,
    label_map: Any = None,
    score_threshold: float = 0.3,
    skeleton: samples.Edges | None = None,
    box_format: str | None = None,
) -> np.ndarray:
    """Returns uint8 `[H, W, 3]`: a copy of `image` with boxes, names, scores, masks and keypoints.

    Args:
        image: The `[H, W, C]` pixels that the export was given, or the image's file.
        detections: For that image, with or without the batch axis of 1: a result of
            `evaluation.predict`, an export's outputs, or those of `layers.NonMaxSuppression`.
        label_map: A path, a `LabelMap` or `{id: name}`. By default `detection_class_names`.
        score_threshold: Detections below it are left out, as are keypoints below 0.2.
        skeleton: Pairs of keypoints to join. By default COCO's, if there are 17.
        box_format: For the output of NMS: "rel_yxyx" (the default), "rel_xyxy", "yxyx" or "xyxy".

    Example:
        >>> found = {"detection_boxes": [[0.1, 0.1, 0.9, 0.5]], "detection_scores": [0.9]}
        >>> audit.draw_detections(np.zeros((60, 80, 3)), found | {"detection_classes": [1]}).shape
        (60, 80, 3)
    """
    if isinstance(image, str | os.PathLike):
        image = images.decode_rgb(files.read_bytes(os.path.expanduser(image)))
    [plain], _ = scenes.to_scenes(np.asarray(image))
    size = plain.pixels.shape[:2]
    if {"boxes", "scores", "labels"} <= detections.keys():
        detections = _from_nms(detections, box_format, size)
    found = select_image(detections)
    found = filter_by_score(found, score_threshold, {})
    scores = found.get(fields.DETECTION_KEYPOINT_SCORES)
    scene = scenes.Scene(
        plain.pixels, "", found[fields.DETECTION_BOXES], found[fields.DETECTION_CLASSES],
        masks=np.array([*iterate_masks(found, *size)]) if has_masks(found) else None,
        keypoints=found.get(fields.DETECTION_KEYPOINTS),
        visible=None if scores is None else scores >= KEYPOINT_THRESHOLD,
        scores=found[fields.DETECTION_SCORES], corners=found.get(fields.DETECTION_ORIENTED_BOXES),
    )  # fmt: skip
    names = collect_names(found) if label_map is None else as_label_map(label_map).names
    picture: Image.Image = samples.paint(scene, names, max(size), skeleton=skeleton)
    return np.array(picture)


def _from_nms(kept: Mapping[str, Any], box_format: str | None, size: Any) -> dict[str, Any]:
    """Converts the output of NMS to the keys and the normalised `(y, x)` of an export."""
    if box_format not in (None, "rel_yxyx", "rel_xyxy", "yxyx", "xyxy"):
        raise ValueError(
            f'`box_format` must name corners, such as "xyxy". Received: {box_format!r}'
        )
    if box_format is None and np.max(kept["boxes"], initial=0) > 2:
        raise ValueError('These boxes are in pixels. Pass box_format="xyxy" or "yxyx".')
    found = {f"detection_{key}": np.asarray(value) for key, value in kept.items()}
    order = -1 if box_format in ("xyxy", "rel_xyxy") else 1
    unit = size if box_format in ("xyxy", "yxyx") else 1
    for key in found.keys() & _PLACES:
        found[key] = (found[key].reshape(-1, 2)[:, ::order] / unit).reshape(found[key].shape)
    if "masks" in kept:  # They span the whole image, at any resolution.
        masks = found.pop(fields.DETECTION_MASKS) > 0.5
        ys, xs = (np.arange(n) * own // n for n, own in zip(size, masks.shape[-2:], strict=True))
        found[fields.DETECTION_MASKS_REFRAMED] = masks[..., ys[:, None], xs]
    if "box_masks" in kept:
        found[fields.DETECTION_MASKS] = found["detection_box_masks"]
    found[fields.DETECTION_CLASSES] = np.add(kept["labels"], 1)
    return found | {fields.NUM_DETECTIONS: kept.get(fields.NUM_DETECTIONS, [])}


def select_image(outputs: Mapping[str, Any], index: int | None = None) -> Arrays:
    """Returns the detections of image `index` without padding. A single image needs no index."""
    if missing := [key for key in _PER_DETECTION[:3] if key not in outputs]:
        raise ValueError(
            f'Detections need "{missing[0]}". Pass the outputs of an export with a model. '
            f"Received: the keys {sorted(outputs)}"
        )
    found = {key: np.asarray(outputs[key]) for key in _PER_DETECTION if key in outputs}
    counts = np.ravel(outputs.get(fields.NUM_DETECTIONS, []))
    if (boxes := found[fields.DETECTION_BOXES]).ndim == 3:
        if index is None and len(boxes) != 1:
            raise ValueError(f"Pass the detections of one image. Received: a batch of {len(boxes)}")
        found = {key: value[index or 0] for key, value in found.items()}
    count = int(counts[index or 0]) if counts.size else None
    found[fields.DETECTION_BOXES] = found[fields.DETECTION_BOXES].reshape(-1, 4)
    return {key: value[:count] for key, value in found.items()}


def filter_by_score(found: Arrays, threshold: float, by_id: Mapping[int, float]) -> Arrays:
    """Keeps the detections whose score reaches their class's threshold, or else `threshold`."""
    least = [by_id.get(int(number), threshold) for number in found[fields.DETECTION_CLASSES]]
    kept = found[fields.DETECTION_SCORES].astype(np.float32) >= np.array(least, np.float32)
    return {key: value[kept] for key, value in found.items()}


def collect_names(found: Arrays) -> dict[int, str]:
    pairs = zip(
        found[fields.DETECTION_CLASSES], found.get(fields.DETECTION_NAMES, ()), strict=False
    )
    return {
        int(number): name.decode(errors="replace") if isinstance(name, bytes) else str(name)
        for number, name in pairs
        if len(name)
    }


def has_masks(found: Arrays) -> bool:
    return fields.DETECTION_MASKS_REFRAMED in found or fields.DETECTION_MASKS in found


def iterate_masks(found: Arrays, height: int, width: int) -> Iterator[np.ndarray]:
    """Yields each detection's bool `[height, width]` mask."""
    if fields.DETECTION_MASKS_REFRAMED in found:
        masks = found[fields.DETECTION_MASKS_REFRAMED]
        return (_restore_mask_size(mask, height, width) for mask in masks)
    from detection_ops.ops.masks import paste_binary_mask

    masks, boxes = found[fields.DETECTION_MASKS], found[fields.DETECTION_BOXES]
    pairs = zip(masks.astype(np.float32), boxes.astype(np.float32), strict=True)
    size = np.array([height, width], np.int32)
    return (paste_binary_mask(mask, box, size).numpy().view(bool) for mask, box in pairs)


def _restore_mask_size(mask: np.ndarray, height: int, width: int) -> np.ndarray:
    """Takes a batch's padding off a whole-image mask, and enlarges one that an export shrank."""
    if max(mask.shape) >= max(height, width):
        return mask[:height, :width] > 0.5
    shape = np.array([height, width])
    rows, columns = np.maximum(shape * max(mask.shape) // shape.max(), 1)
    picture = Image.fromarray(np.uint8(mask[:rows, :columns] > 0.5) * np.uint8(255))
    return np.asarray(picture.resize((width, height), Image.Resampling.BILINEAR)) > 127
