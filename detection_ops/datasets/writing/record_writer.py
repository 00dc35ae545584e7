"""Writes records from examples that your own program supplies."""

import contextlib
import copy
import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from detection_ops import files
from detection_ops.datasets import images
from detection_ops.datasets.annotations import (
    Entry,
    Instance,
    Keypoints,
    Notes,
    Schema,
    SemanticMask,
    compute_bounds,
)
from detection_ops.datasets.boxes import check_format, to_corners
from detection_ops.datasets.lookup.outputs import list_record_files
from detection_ops.datasets.lookup.paths import check_split
from detection_ops.datasets.reading import classes as class_ids
from detection_ops.datasets.writing import example
from detection_ops.datasets.writing.output import ShardWriter, Written, stage_output
from detection_ops.decoding.label_map import LabelMap, as_label_map
from detection_ops.errors import DataError, UsageError


class RecordWriter:
    """Writes your own examples as records, with the same fixes as `convert`.

    Args:
        output: A folder or its URL.
        label_map: A label map, its path, `{id: name}`, or names, which get the ids 1, 2, ...
        box_format: "xyxy", "yxyx", "xywh" or "center_xywh" in pixels, or one of them after "rel_"
            for fractions of the image. Samples have "rel_yxyx". Keypoints follow the same axis
            order and unit.
        keypoint_names: The names of the keypoints, for the label map. By default they are numbered.
        max_side: Scales images with a longer side down to this many pixels.
        bit_depth: How many bits of a 16-bit image file are in use, as for `convert`.
        overwrite: Whether to replace the records and label map of an earlier run.

    Example:
        >>> with datasets.RecordWriter("pets", ["cat", "dog"], box_format="xyxy") as writer:
        ...     writer.add(np.zeros((240, 320, 3), np.uint8), [[10, 20, 200, 180]], ["cat"])
        >>> writer.result.objects
        {'train': 1}
    """

    def __init__(
        self,
        output: files.Path,
        label_map: files.Path | LabelMap | Mapping[int, str] | Sequence[str],
        *,
        box_format: str,
        keypoint_names: Sequence[str] = (),
        max_side: int | None = None,
        bit_depth: int | None = None,
        overwrite: bool = False,
    ) -> None:
        self._normalised = box_format.startswith("rel_")
        self._box_format = check_format(box_format).removeprefix("rel_")
        if len(set(keypoint_names)) < len(keypoint_names):
            raise UsageError(f"`keypoint_names` must all differ. Received: {keypoint_names!r}")
        if isinstance(label_map, list | tuple):
            label_map = dict(enumerate(label_map, 1))
        images.check_options(max_side, bit_depth)
        self._label_map = copy.copy(as_label_map(label_map))
        self._label_map.bit_depth = bit_depth or self._label_map.bit_depth
        # Where classes share a display name, only their own names tell them apart.
        shown, own = self._label_map.names, {n: x for x, n in self._label_map.ids.items()}
        self._names = shown if len(set(shown.values())) == len(shown) else own
        self._schema = Schema({}, keypoints=tuple(keypoint_names))
        self._names_keypoints = bool(keypoint_names)
        self._output, self._overwrite = output, overwrite
        self._max_side = max_side
        self._shards: ShardWriter | None = None
        self._result: Written | None = None
        self._has_semantic = False

    @property
    def result(self) -> Written:
        """The paths and counts. It is available after the `with` block."""
        if self._result is None:
            raise UsageError("The result exists only after the `with` block has ended well.")
        return self._result

    def __enter__(self) -> "RecordWriter":
        self._stack = contextlib.ExitStack()
        draft = self._stack.enter_context(
            stage_output(self._output, list_record_files, overwrite=self._overwrite)
        )
        self._shards = self._stack.enter_context(contextlib.closing(ShardWriter(draft)))
        self._notes, self._count, self._has_objects = Notes(), 0, False
        return self

    def __exit__(self, *failure: Any) -> None:
        shards, self._shards = self._shards, None
        if failure[0] is not None or shards is None:
            self._stack.__exit__(*failure)
            return
        with self._stack:
            if not shards.images:
                raise UsageError("No example was added, so nothing was written. Call `add`.")
            labels = self._label_map
            names = self._schema.keypoints
            if names and (self._names_keypoints or labels.num_keypoints != len(names)):
                first = min(number for number in labels.names if number)
                labels = labels.with_keypoints(dict.fromkeys(names, first))
            result = shards.finish(self._output, labels.to_text(), self._notes.sorted())
        self._result = result

    def add(
        self,
        image: Any,
        boxes: Any = (),
        classes: Any = (),
        *,
        masks: Any = None,
        keypoints: Any = None,
        oriented_boxes: Any = None,
        semantic: Any = None,
        is_crowd: Any = None,
        difficult: Any = None,
        split: str = "train",
        filename: str | None = None,
        source_id: str | int | None = None,
    ) -> None:
        """Adds one image with `N` objects, which may be 0.

        Args:
            image: A path, encoded bytes, a Pillow image, or `[H, W]` or `[H, W, 3]` uint8.
                Pixels are stored as PNG.
            boxes: `[N, 4]` in `box_format`, on the upright image.
            classes: `N` names, or `N` ids of the label map.
            masks: `[N, H, W]`, nonzero on the object. Give them for all images or for none.
            keypoints: `[N, K, 2]` with NaN for no point, or `[N, K, 3]` with COCO's visibility.
            oriented_boxes: `[N, 4, 2]` corners as pixels `(x, y)`, whatever `box_format` is.
                Without `boxes`, those around them are stored.
            semantic: `[H, W]` class ids up to 65,535, and 255 to ignore a pixel. Give them, and
                `oriented_boxes`, for all images or for none.
            is_crowd: `N` flags.
            difficult: `N` flags.
            split: The start of the file name that the record goes to.
            filename: By default that of the path, or else a running number.
            source_id: By default the file name.
        """
        if self._shards is None:
            raise UsageError("Call `add` inside `with RecordWriter(...) as writer:`.")
        check_split(split)
        if filename is None and isinstance(image, str | os.PathLike):
            filename = os.path.basename(image)
        origin = f"example {self._count}"
        try:
            with images.ignore_warnings():
                prepared = images.prepare(
                    _encode_image(image), self._max_side, self._label_map.bit_depth
                )
            corners = self._scale_corners(oriented_boxes, prepared)
            objects = self._parse_objects(
                boxes, classes, masks, keypoints, is_crowd, difficult, corners
            )
            labels = self._parse_semantic(semantic, prepared)
            if (
                objects
                and masks is not None
                and objects[0].mask.shape[::-1] != prepared.upright_size
            ):
                raise DataError(
                    f"`masks` must be as large as the image, {prepared.upright_size[::-1]}. "
                    f"Received: {objects[0].mask.shape}"
                )
            lookup = class_ids.look_up({o.name: "`classes`" for o in objects}, self._label_map, {})
            self._check_same_fields(objects)
        except DataError as error:
            raise type(error)(f"{origin}{f' ({filename})' if filename else ''}: {error}") from None
        name = filename or f"{self._count:06d}.{prepared.format}"
        entry = Entry(origin, name, objects, split=split)
        entry.normalised, entry.semantic = self._normalised, labels
        entry.source_id = None if source_id is None else str(source_id)
        schema = dataclasses.replace(self._schema, classes=lookup, semantic=labels is not None)
        self._shards.add(*example.build_framed_record(entry, prepared, schema, self._notes))
        self._count += 1

    def _scale_corners(self, oriented_boxes: Any, image: images.PreparedImage) -> np.ndarray | None:
        if oriented_boxes is None:
            return None
        corners = _to_array("oriented_boxes", oriented_boxes, float, (None, 4, 2))
        if not np.isfinite(corners).all() or (corners.size and 0 < corners.max() < 1):
            raise DataError("`oriented_boxes` must be finite pixels, not fractions.")
        return corners / image.upright_size if self._normalised else corners

    def _parse_semantic(self, given: Any, image: images.PreparedImage) -> SemanticMask | None:
        if self._count and self._has_semantic != (given is not None):
            raise DataError("it differs from the examples before it in having `semantic`.")
        self._has_semantic = given is not None
        if given is None:
            return None
        ids, size = np.asarray(given), image.upright_size[::-1]
        if ids.shape not in (size, (*size, 1)) or ids.dtype.kind not in "biu":
            raise DataError(
                f"`semantic` must be {size} integers. Received: {ids.shape} {ids.dtype}"
            )
        if ids.min() < 0 or ids.max() >= 2**16:
            raise DataError(
                "`semantic` must hold ids from 0 to 65,535, with 255 to ignore a pixel."
            )
        return SemanticMask(ids.reshape(size))

    def _parse_objects(
        self,
        boxes: Any,
        classes: Any,
        masks: Any,
        keypoints: Any,
        is_crowd: Any,
        difficult: Any,
        oriented: np.ndarray | None,
    ) -> list[Instance]:
        corners = to_corners(_to_array("boxes", boxes, float, (None, 4)), self._box_format).tolist()
        if oriented is not None and not corners:
            corners = [compute_bounds([each]) for each in oriented]
        count = len(corners)
        if self._normalised and any(max(box) > 2 for box in corners):
            raise DataError('`boxes` look like pixels. Take "rel_" out of `box_format`.')
        if not self._normalised and corners and all(0 < max(box) < 1 for box in corners):
            raise DataError('`boxes` look like fractions. Put "rel_" before `box_format`.')
        names = map(self._get_class_name, _to_array("classes", classes, object, (count,)).tolist())
        objects = [Instance(name, tuple(box)) for name, box in zip(names, corners, strict=True)]
        extras: dict[str, Any] = {}
        if oriented is not None:
            extras["corners"] = _to_array("oriented_boxes", oriented, float, (count, 4, 2))
        if masks is not None:
            extras["mask"] = _to_array("masks", masks, bool, (count, None, None))
        if keypoints is not None and count:
            extras["keypoints"] = self._parse_keypoints(keypoints, count)
        for key, flags in (("is_crowd", is_crowd), ("difficult", difficult)):
            if flags is not None:
                extras[key] = _to_array(key, flags, bool, (count,))
        return [o._replace(**{k: v[i] for k, v in extras.items()}) for i, o in enumerate(objects)]

    def _get_class_name(self, label: Any) -> str:
        if isinstance(label, str | bytes):
            return label if isinstance(label, str) else label.decode()
        if label not in self._label_map.names or label < 1:
            raise DataError(f"the label map has no class with id {label}. Ids count from 1.")
        return self._names[label]

    def _parse_keypoints(self, keypoints: Any, count: int) -> list[Keypoints]:
        names = self._schema.keypoints
        points = _to_array("keypoints", keypoints, float, (count, len(names) or None, None))
        if points.shape[2] not in (2, 3):
            raise DataError(f"`keypoints` must be [N, K, 2] or [N, K, 3]. Received: {points.shape}")
        places = points[..., 1::-1] if self._box_format == "yxyx" else points[..., :2]
        seen = points[..., 2:] if points.shape[2] == 3 else 2
        table = np.concatenate([places, seen * ~np.isnan(places).any(-1, keepdims=True)], -1)
        names = names or tuple(str(i) for i in range(points.shape[1]))
        return [Keypoints(names, row) for row in table]

    def _check_same_fields(self, objects: list[Instance]) -> None:
        """Raises unless the objects have the same fields as those of the earlier images."""
        if not objects:
            return
        first = objects[0]
        names = first.keypoints.names if first.keypoints else self._schema.keypoints
        schema = Schema({}, first.mask is not None, names, first.corners is not None)
        if self._has_objects and schema != self._schema:
            raise DataError(
                "it differs from the examples before it in having `masks` or `keypoints`, or "
                "`oriented_boxes`. Give them for every image with objects, or for none."
            )
        self._schema, self._has_objects = schema, True


def _encode_image(image: Any) -> bytes:
    if isinstance(image, str | os.PathLike):
        return files.read_bytes(image)
    if isinstance(image, bytes | bytearray):
        return bytes(image)
    pixels = np.asarray(
        images.to_upright_pixels(image) if isinstance(image, Image.Image) else image
    )
    if pixels.ndim == 0 and isinstance(pixels.item(), bytes):
        return pixels.item()
    shaped = pixels.size and pixels.ndim > 1 and pixels.shape[2:] in ((), (1,), (3,), (4,))
    if pixels.dtype != np.uint8 or not shaped:
        raise DataError(
            f"`image` must be [H, W] or [H, W, 3] uint8. Received: {pixels.shape} {pixels.dtype}"
        )
    return images.encode(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels, "png")


def _to_array(name: str, value: Any, dtype: type, shape: tuple[int | None, ...]) -> np.ndarray:
    wanted = f"`{name}` must have the shape {list(shape)}, with one row for each box."
    try:
        found: np.ndarray = np.asarray(value).astype(dtype)
    except (TypeError, ValueError) as error:
        raise DataError(f"{wanted} {error}") from None
    if found.shape == (0,) and not shape[0]:
        return found.reshape([size or 0 for size in shape])
    if found.ndim != len(shape) or any(
        size not in (None, actual) for size, actual in zip(shape, found.shape, strict=True)
    ):
        raise DataError(f"{wanted} Received: {list(found.shape)}")
    return found
