"""Reads PNG files whose pixels are labels: semantic masks and COCO's panoptic segments."""

import functools
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from detection_ops import fields
from detection_ops.datasets import images
from detection_ops.datasets.annotations import SemanticMask
from detection_ops.errors import DataError

_GREY = 0x010101  # A grey value times this is its color code.


class Segment(NamedTuple):
    """An object's mask, given as the pixels of a PNG file that have one code."""

    path: str
    code: int

    def pixels(self) -> np.ndarray:
        return read_codes(self.path) == self.code


def pack_color(red: Any, green: Any, blue: Any) -> Any:
    return red + 256 * green + 65536 * blue


def read_codes(path: str) -> np.ndarray:
    """Returns `[H, W]` int32: a file's packed colors, or the values of a grey file."""
    return _read(path)[0]


def _read(path: str) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Returns a file's codes, its colors, and its palette indices or grey values, if any."""
    try:
        return _decode(path, os.stat(path).st_mtime_ns)
    except images.UNREADABLE as error:
        raise DataError(f"{path} cannot be read: {error}") from None


@functools.lru_cache(maxsize=2)  # All objects of an image are in one file.
def _decode(path: str, _: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    with open(path, "rb") as stream:
        image = images.open_image(stream.read())
    if image.mode in ("1", "L", "I", "I;16"):
        values = np.asarray(image).astype(np.int32)
        grey = values * (255 if image.mode == "1" else 1)
        return values, np.where(grey < 256, grey * _GREY, -1), values
    colors = pack_color(*np.asarray(image.convert("RGB")).astype(np.int32).transpose(2, 0, 1))
    return colors, colors, np.asarray(image).astype(np.int32) if image.mode == "P" else None


def read_class_names(given: SemanticMask) -> tuple[list[str | None], np.ndarray, list[int]]:
    """Returns a mask's class names, `[H, W]` indices into them, and its unknown values."""
    _, colors, indices = _read(given.source)
    by_index, by_color = given.by_index or {}, given.by_color or {}
    values = colors if indices is None else indices
    found, first, where = np.unique(values, return_index=True, return_inverse=True)
    names, unknown = [], []
    for value, color in zip(found.tolist(), colors.ravel()[first].tolist(), strict=True):
        index = value if indices is not None else value // _GREY if value % _GREY == 0 else None
        if color in by_color and (given.colors_first or indices is None):
            names.append(by_color[color])
        else:
            names.append(by_index.get(index))
            unknown += [value] if index not in by_index else []
    return names, where.reshape(values.shape), unknown


def read_class_ids(
    given: SemanticMask, classes: Mapping[str, tuple[int, str]]
) -> tuple[np.ndarray, list[int]]:
    """Returns a mask's int32 `[H, W]` class ids, and its unknown values, which are ignored."""
    if given.by_index is None and given.by_color is None:
        ids = _read(given.source)[2] if isinstance(given.source, str) else given.source
        if ids is not None:
            return ids.astype(np.int32), []
    names, where, unknown = read_class_names(given)
    ids = [fields.IGNORE if name is None else classes[name][0] if name else 0 for name in names]
    return np.array(ids, np.int32)[where], unknown
