"""Converts samples and batches, as tensors or arrays, to scenes that can be drawn."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from detection_ops import fields
from detection_ops.decoding.label_map import LabelMap

_PER_OBJECT = {
    "boxes": fields.BOXES,
    "classes": fields.CLASSES,
    "crowds": fields.IS_CROWD,
    "masks": fields.MASKS,
    "keypoints": fields.KEYPOINTS,
    "visible": fields.KEYPOINT_VISIBILITIES,
    "scores": "scores",
    "corners": fields.ORIENTED_BOXES,
}


@dataclasses.dataclass(frozen=True)
class Scene:
    """One image, `[H, W, 3]` uint8, and its `N` real objects. What a sample lacks is None."""

    pixels: np.ndarray
    name: str
    boxes: np.ndarray
    classes: np.ndarray | None = None
    crowds: np.ndarray | None = None
    masks: np.ndarray | None = None
    keypoints: np.ndarray | None = None
    visible: np.ndarray | None = None
    scores: np.ndarray | None = None
    corners: np.ndarray | None = None
    labels: np.ndarray | None = None  # The semantic mask.


def find_steps(pipeline: Any, kind: Any) -> list[Any]:
    """Lists the layers of `kind` in a pipeline, a layer or a list, including nested ones."""
    from detection_ops.layers import composer

    given = pipeline if isinstance(pipeline, list | tuple) else [pipeline]
    return [step for step in composer.flatten(given, composer.Group) if isinstance(step, kind)]


def find_label_map(pipeline: Any) -> LabelMap | None:
    """Returns the label map of a pipeline's reader, or None if classes are remapped later."""
    if pipeline is None:
        return None
    from detection_ops import layers

    steps = find_steps(pipeline, layers.DecodeExample | layers.RemapClasses)
    return steps[-1].label_map if steps and isinstance(steps[-1], layers.DecodeExample) else None


def to_scenes(x: Any, pipeline: Any = None, scores: Any = None) -> tuple[list[Scene], bool]:
    """Returns the scenes of an image, a sample or a batch, and whether it was a batch."""
    x, scalings = _undo_targets(x, pipeline)
    sample = dict(x) if isinstance(x, Mapping) else {fields.IMAGE: x}
    if fields.IMAGE not in sample or isinstance(x, tuple):
        received = f"the keys {sorted(x)}" if isinstance(x, Mapping) else "a tuple"
        raise ValueError(
            'Pass an image, a sample with an "image", or Keras targets with the `pipeline` that '
            f"made them. Received: {received}"
        )
    if scores is not None:
        sample["scores"] = scores
    per_image = (fields.IMAGE, fields.NUM_BOXES, fields.FILENAME, fields.SEMANTIC_MASK)
    wanted = (*per_image, *_PER_OBJECT.values())
    arrays = {key: _to_array(sample[key]) for key in wanted if key in sample}
    image = arrays[fields.IMAGE]
    if image.ndim == 4 or (image.ndim == 1 and image.dtype == object):
        rows = [{key: value[i] for key, value in arrays.items()} for i in range(len(image))]
        return [_to_scene(row, scalings) for row in rows], True
    return [_to_scene(arrays, scalings)], False


def _undo_targets(x: Any, pipeline: Any) -> tuple[Any, list[tuple[Any, Any]]]:
    """Turns Keras targets back into a sample, and lists each `(mean, std)` that was applied."""
    if pipeline is None:
        return x, []
    from detection_ops import layers

    scalings = []
    for layer in find_steps(pipeline, layers.Normalize | layers.ToKerasTargets):
        if isinstance(layer, layers.Normalize):
            scalings.append((np.array(layer.mean), np.array(layer.std)))
        elif isinstance(x, tuple):
            if "boxes" not in x[1]:
                raise ValueError(
                    f"The targets of {type(layer).__name__} hold no boxes to draw. Draw a batch "
                    "of the pipeline without that layer."
                )
            labels = {fields.SEMANTIC_MASK: x[1]["semantic_mask"]} if layer.semantic else {}
            if layer.oriented_boxes:  # Corners are in the units of keypoints.
                points = x[0], {**x[1], "keypoints": x[1]["oriented_boxes"]}
                points[1].pop("keypoint_visibilities", None)
                back = layers.FromKerasTargets(layer.box_format, keypoints=True)(points)
                labels[fields.ORIENTED_BOXES] = back[fields.KEYPOINTS]
            x = labels | layers.FromKerasTargets(
                layer.box_format, masks=layer.masks, keypoints=layer.keypoints
            )(x)
    return x, scalings


def _to_array(value: Any) -> np.ndarray:
    return np.asarray(value.numpy() if hasattr(value, "numpy") else value)


def _to_scene(sample: dict[str, Any], scalings: list[tuple[Any, Any]]) -> Scene:
    objects = {name: np.asarray(sample[key]) for name, key in _PER_OBJECT.items() if key in sample}
    count = max(map(len, objects.values()), default=0)
    objects["boxes"] = objects.get("boxes", np.full((count, 4), np.nan)).reshape(-1, 4)
    real = np.arange(len(objects["boxes"]))
    if fields.NUM_BOXES in sample:
        real = real[: int(sample[fields.NUM_BOXES])]
    for name, values in objects.items():
        if 0 < len(values) < len(real):
            raise ValueError(
                f"Each object needs a row of {name}. Received: {len(values)} for {len(real)} boxes"
            )
    objects = {name: rows for name, rows in objects.items() if len(rows) or name == "boxes"}
    if "classes" in objects and fields.NUM_BOXES not in sample:
        real = real[objects["classes"][real] >= 0]
    title = np.asarray(sample.get(fields.FILENAME, "")).item()
    return Scene(
        _to_rgb(np.asarray(sample[fields.IMAGE]), scalings),
        title.decode(errors="replace") if isinstance(title, bytes) else str(title),
        labels=sample.get(fields.SEMANTIC_MASK),
        **{name: rows[real] for name, rows in objects.items()},
    )


def _to_rgb(image: np.ndarray, scalings: list[tuple[Any, Any]]) -> np.ndarray:
    if image.ndim not in (2, 3) or not image.size:
        raise ValueError(f"An image is [H, W, C], with pixels. Received: shape={image.shape}")
    image = np.atleast_3d(image)
    if image.dtype != np.uint8:
        known = bool(scalings) or image.dtype.kind in "iu"
        image = np.nan_to_num(image.astype(np.float32))
        for mean, std in reversed(scalings):
            image = image * std + mean
        image = np.rint(image if known else _rescale_to_bytes(image)).clip(0, 255).astype(np.uint8)
    return image[..., :3] if image.shape[2] >= 3 else image[..., :1].repeat(3, 2)


def _rescale_to_bytes(image: np.ndarray) -> np.ndarray:
    """Maps the nearest usual range onto 0..255, or else the image's own."""
    least, most = float(image.min()), float(image.max())
    for low, high in ((0, 1), (-1, 1), (0, 255)):
        slack = 0.01 * (high - low)
        if low - slack <= least and most <= high + slack:
            break
    else:
        return (image - least) * (255 / (most - least or 1))
    return (image - low) * (255 / (high - low))
