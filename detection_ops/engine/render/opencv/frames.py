"""Views whose values are known, as Python floats. Pairs are `(y, x)`, in pixels.

A nested image's view is composed while drawing, with the formulas of `affine`. That adds no op to
the graph, and floats are faster than NumPy.
"""

import math
from typing import Any, NamedTuple

from detection_ops.engine import affine
from detection_ops.engine.affine import Affine, Bounds
from detection_ops.engine.render.slots import Values
from detection_ops.engine.view import Sampling

Pair = tuple[Any, Any]


class Frame(NamedTuple):
    """A `View`, with its scale, its offset and its swap of the axes as one matrix."""

    size: Pair
    visible: Bounds
    matrix: Affine
    sampling: Sampling | None = None

    @classmethod
    def read(cls, view: Any, values: Values) -> "Frame":
        """Fills in the slots of a `View`."""
        (top, left), (bottom, right) = values[view.visible]
        along_y, along_x = (1, 1) if view.scale is None else values[view.scale]
        y, x = (0, 0) if view.offset is None else values[view.offset]
        is_swapped = view.swapped is not None and values[view.swapped]
        matrix = (0, along_x, x, along_y, 0, y) if is_swapped else (along_x, 0, x, 0, along_y, y)
        return cls(values[view.size], (top, left, bottom, right), matrix, view.sampling)

    @property
    def scale(self) -> Pair:
        a, b, _, c, d, _ = self.matrix
        return c + d, a + b

    @property
    def is_swapped(self) -> bool:
        return self.matrix[1] != 0

    def bounds(self) -> Bounds:
        """Rounds `visible` to whole pixels."""
        (height, width), (top, left, bottom, right) = self[:2]
        return (
            min(int(top + 0.5), height), min(int(left + 0.5), width),
            min(int(bottom + 0.5), height), min(int(right + 0.5), width),
        )  # fmt: skip

    def then(self, step: "Frame") -> "Frame":
        """Returns this view followed by `step`, which is a view of this one's canvas."""
        visible = affine.move_bounds(step.matrix, self.visible, step.visible)
        matrix = affine.compose(step.matrix, self.matrix)
        return Frame(step.size, visible, matrix, step.sampling or self.sampling)

    def crop(self, top: int, left: int, bottom: int, right: int) -> "Frame":
        """Returns the same view on a canvas that is cropped to these edges."""
        y0, x0, y1, x1 = self.visible
        visible = y0 - top, x0 - left, y1 - top, x1 - left
        matrix = affine.compose(affine.translation(-left, -top), self.matrix)
        return Frame((bottom - top, right - left), visible, matrix, self.sampling)


def invert(matrix: Affine) -> Affine:
    (a, b, x, c, d, y), k = affine.adjugate(matrix), 1 / affine.determinant(matrix)
    return a * k, b * k, x * k, c * k, d * k, y * k


def find_warped_bounds(back: Affine, source: Bounds, within: Bounds) -> Bounds:
    """Returns the pixels of `within` that `back` may map into `source`. They may be empty."""
    top, left, bottom, right = affine.move_bounds(invert(back), source, within)
    return math.floor(top), math.floor(left), math.ceil(bottom), math.ceil(right)
