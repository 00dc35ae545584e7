"""Views as Python numbers. Pairs are `(y, x)`, in pixels.

`View` builds ops, and leaves out those that a step cannot need. A nested image's view is composed
here instead, while drawing: that adds no op to the graph, and floats are faster than NumPy.
"""

import math
from typing import Any, NamedTuple

from detection_ops.engine.affine import Affine, adjugate, determinant
from detection_ops.engine.render.slots import Values
from detection_ops.engine.view import Sampling

Pair = tuple[Any, Any]
Bounds = tuple[int, int, int, int]
"""The top, left, bottom and right edges, in pixels."""

_ONE, _ZERO = (1.0, 1.0), (0.0, 0.0)


class Frame(NamedTuple):
    """The attributes of `View`, with `visible` as `(top, left, bottom, right)`."""

    size: Pair
    visible: tuple[float, float, float, float]
    scale: Pair = _ONE
    offset: Pair = _ZERO
    swapped: bool = False
    sampling: Sampling | None = None

    @classmethod
    def read(cls, view: Any, values: Values) -> "Frame":
        """Fills in the slots of a `View`."""
        (top, left), (bottom, right) = values[view.visible]
        return cls(
            values[view.size],
            (top, left, bottom, right),
            _ONE if view.scale is None else values[view.scale],
            _ZERO if view.offset is None else values[view.offset],
            view.swapped is not None and values[view.swapped],
            view.sampling,
        )

    @classmethod
    def from_size(cls, size: Pair, scale: Pair = _ONE, offset: Pair = _ZERO) -> "Frame":
        """Returns a frame that fills its canvas."""
        return cls(size, (0, 0, *size), scale, offset, False, None if scale is _ONE else Sampling())

    def bounds(self) -> Bounds:
        (height, width), (top, left, bottom, right) = self[:2]
        return (
            min(int(top + 0.5), height), min(int(left + 0.5), width),
            min(int(bottom + 0.5), height), min(int(right + 0.5), width),
        )  # fmt: skip

    def move_point(self, y: float, x: float) -> Pair:
        """Maps a position in the source to the canvas."""
        _, _, scale, offset, swapped, _ = self
        if swapped:
            y, x = x, y
        return y * scale[0] + offset[0], x * scale[1] + offset[1]

    def then(self, step: "Frame") -> "Frame":
        """Returns this view followed by `step`, which is a view of this one's canvas."""
        (y0, x0), (y1, x1) = step.move_point(*self.visible[:2]), step.move_point(*self.visible[2:])
        top, left, bottom, right = step.visible
        y0, y1 = sorted((min(max(y0, top), bottom), min(max(y1, top), bottom)))
        x0, x1 = sorted((min(max(x0, left), right), min(max(x1, left), right)))
        along_y, along_x = self.scale[::-1] if step.swapped else self.scale
        return Frame(
            step.size,
            (y0, x0, y1, x1),
            (along_y * step.scale[0], along_x * step.scale[1]),
            step.move_point(*self.offset),
            self.swapped != step.swapped,
            step.sampling or self.sampling,
        )

    def crop(self, top: int, left: int, bottom: int, right: int) -> "Frame":
        """Returns the same view on a canvas that is cropped to these edges."""
        _, (y0, x0, y1, x1), scale, (y, x), swapped, sampling = self
        visible = y0 - top, x0 - left, y1 - top, x1 - left
        size, offset = (bottom - top, right - left), (y - top, x - left)
        return Frame(size, visible, scale, offset, swapped, sampling)

    def to_affine(self) -> Affine:
        (along_y, along_x), (y, x) = self.scale, self.offset
        return (0, along_x, x, along_y, 0, y) if self.swapped else (along_x, 0, x, 0, along_y, y)


def invert(matrix: Affine) -> Affine:
    (a, b, x, c, d, y), k = adjugate(matrix), 1 / determinant(matrix)
    return a * k, b * k, x * k, c * k, d * k, y * k


def find_warped_bounds(back: Affine, source: Bounds, within: Bounds) -> Bounds:
    """Returns the pixels of `within` that `back` may map into `source`. They may be empty."""
    a, b, u, c, d, v = invert(back)
    corners = [(x, y) for y in source[::2] for x in source[1::2]]
    ys, xs = [c * x + d * y + v for x, y in corners], [a * x + b * y + u for x, y in corners]
    top, bottom = (min(max(y, within[0]), within[2]) for y in (min(ys), max(ys)))
    left, right = (min(max(x, within[1]), within[3]) for x in (min(xs), max(xs)))
    return math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right)
