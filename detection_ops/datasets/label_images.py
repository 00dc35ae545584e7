"""PNG files whose pixels are labels: semantic masks, and COCO's panoptic segments."""

import functools
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from detection_ops import fields
from detection_ops.datasets import images
from detection_ops.datasets.annotations import Semantic
from detection_ops.errors import DataError


class Segment(NamedTuple):
    """The pixels of one color in a file, as an object's mask."""

    path: str
    code: int

    def pixels(self) -> np.ndarray:
        return _read(self.path)[1] == self.code


def color_code(red: int, green: int, blue: int) -> int:
    return red + 256 * green + 65536 * blue


def _read(path: str) -> tuple[Any, Any]:
    """The file's indices or grey values, and its color codes. One of them may be None."""
    try:
        return _decoded(path, os.stat(path).st_mtime_ns)
    except images.UNREADABLE as error:
        raise DataError(f"{path} cannot be read: {error}") from None


@functools.lru_cache(maxsize=2)  # All objects of an image are in one file.
def _decoded(path: str, _: int) -> tuple[Any, Any]:
    with open(path, "rb") as stream:
        image = images.open_image(stream.read())
    if image.mode in ("1", "L", "I", "I;16"):
        return np.asarray(image).astype(np.int32), None
    codes = color_code(*np.asarray(image.convert("RGB")).astype(np.int32).transpose(2, 0, 1))
    return np.asarray(image).astype(np.int32) if image.mode == "P" else None, codes


def class_ids(
    given: Semantic, classes: Mapping[str, tuple[int, str]]
) -> tuple[np.ndarray, list[int]]:
    """The int32 `[H, W]` class ids, and the codes that name no class and are ignored."""
    indices, colors = _read(given.source) if isinstance(given.source, str) else (given.source, None)
    if indices is not None and given.by_index is None and given.by_color is None:
        return indices.astype(np.int32), []
    by_color = given.by_color or {}
    if colors is not None and (indices is None or np.isin(colors, [*by_color]).all()):
        codes, names = colors, by_color
    else:
        codes, names = indices, given.by_index or {}
    found, where = np.unique(codes, return_inverse=True)
    named = [names.get(code) for code in found.tolist()]
    ids = [fields.IGNORE if name is None else classes[name][0] if name else 0 for name in named]
    unknown = [code for code in found.tolist() if code not in names]
    return np.array(ids, np.int32)[where.reshape(codes.shape)], unknown
