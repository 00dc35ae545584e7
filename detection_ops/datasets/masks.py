"""Converts instance masks between polygons, COCO's run-length encodings and pixels."""

from typing import Any, NamedTuple

import numpy as np
from hotcoco import mask as coco_mask
from PIL import Image

from detection_ops.errors import DataError

Size = tuple[int, int]  # (width, height)

_LONGEST_OUTLINE = 100  # times the way round the image


class Patch(NamedTuple):
    """A rectangular part of a mask. `rle` is COCO's encoding of the transposed patch."""

    left: int
    top: int
    rle: dict[str, Any]

    def box(self) -> tuple[float, float, float, float]:
        top, left, bottom, right = compute_box(self.rle)
        return self.left + left, self.top + top, self.left + right, self.top + bottom


class LayeredMask(NamedTuple):
    """A mask painted in steps. Each has a `Patch` or polygons, and whether it adds or erases."""

    steps: list[tuple[Any, bool]]

    @classmethod
    def of(cls, mask: Any) -> "LayeredMask":
        return mask if isinstance(mask, LayeredMask) else cls([(mask, True)])

    def draw(self, size: Size) -> np.ndarray:
        canvas = Image.new("1", size)
        for shape, adds in self.steps:
            if not isinstance(shape, Patch):
                place, pixels = (0, 0), _from_polygons(shape, size, size)
            elif max(map(abs, shape[:2])) >= 2**30 or np.prod(shape.rle["size"]) > 4 * np.prod(
                size
            ):
                raise DataError("a part of the mask is far larger than the image, or far outside")
            else:
                place, pixels = shape[:2], from_rle(shape.rle).T
            canvas.paste(int(adds), place, Image.fromarray(pixels))
        return np.asarray(canvas.convert("L")) > 0


def rasterise(mask: Any, source: Size, unit: Size, size: Size) -> np.ndarray:
    """Draws a mask as `[H, W]` of `size`. It is bool, unless `mask` is an array of labels.

    Args:
        mask: See `Instance.mask`.
        source: The size of the annotated image, which pixel masks must have.
        unit: The polygon coordinates of the bottom right corner.
        size: The size to draw at.
    """
    if isinstance(mask, list):
        return _from_polygons(mask, unit, size)
    mask = mask.draw(source) if isinstance(mask, LayeredMask) else mask
    mask = mask.pixels() if hasattr(mask, "pixels") else mask
    height, width = mask["size"] if isinstance(mask, dict) else mask.shape
    if (width, height) != source:
        raise DataError(f"the mask is {width}x{height} and the image {source[0]}x{source[1]}")
    pixels = from_rle(mask) if isinstance(mask, dict) else mask
    if size == source:
        return pixels
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.NEAREST))


def from_rle(rle: dict[str, Any]) -> np.ndarray:
    """Decodes counts given as a list or as COCO's compressed string to `[H, W]` bool."""
    runs = _read_runs(rle)
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(rle["size"][::-1]).T


def compute_box(rle: dict[str, Any]) -> tuple[float, float, float, float]:
    """Returns the (xmin, ymin, xmax, ymax) of a run-length encoding, in pixels."""
    checked = {"size": rle["size"], "counts": _read_runs(rle)}
    x, y, width, height = coco_mask.toBbox(coco_mask.frPyObjects(checked, *rle["size"])).tolist()
    return x, y, x + width, y + height


def _read_runs(rle: dict[str, Any]) -> list[int]:
    height, width = rle["size"]
    if height * width >= 2**31:
        raise DataError(f"the mask is {width}x{height}, and the limit is 2**31 pixels")
    runs = _decompress(rle["counts"]) if isinstance(rle["counts"], str) else rle["counts"]
    if sum(runs) != height * width or min(runs, default=0) < 0 or min(height, width) < 1:
        raise DataError(f"the run lengths of the mask do not add up to {width}x{height}")
    return runs


def to_rle(pixels: np.ndarray) -> dict[str, Any]:
    """Encodes `[H, W]` bool with compressed counts."""
    rle = coco_mask.encode(np.asfortranarray(pixels, np.uint8))
    return {"size": list(pixels.shape), "counts": rle["counts"].decode("ascii")}


def _decompress(text: str) -> list[int]:
    """Decodes COCO's counts: signed, 5 bits per character, and differences from the fourth."""
    runs: list[int] = []
    value = shift = 0
    for character in text:
        code = ord(character) - 48
        value |= (code & 0x1F) << shift
        shift += 5
        if shift > 40:
            raise DataError("a run length of the mask is above the limit of 8 characters")
        if not code & 0x20:
            value -= (1 << shift) if code & 0x10 else 0
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def _from_polygons(polygons: list[Any], unit: Size, size: Size) -> np.ndarray:
    extent = np.array(size, float)
    scaled = [np.reshape(polygon, (-1, 2)) * (extent / unit) for polygon in polygons]
    # Drawing walks along every edge, so a stray vertex would cost gigabytes.
    if not all((np.abs(points) <= 10 * extent + 1000).all() for points in scaled):
        raise DataError("a polygon has a point that is far outside the image or not a number")
    length = sum(np.abs(np.diff(points, axis=0, append=points[:1])).sum() for points in scaled)
    if length > _LONGEST_OUTLINE * 2 * extent.sum() + 10_000:
        raise DataError(f"the polygon is over the limit of {_LONGEST_OUTLINE} image perimeters")
    outlines = [points.ravel().tolist() for points in scaled if len(points) >= 3]
    if not outlines:
        raise DataError("the polygon has fewer than 3 points")
    rle = coco_mask.merge(coco_mask.frPyObjects(outlines, size[1], size[0]))
    return coco_mask.decode(rle).view(bool)
