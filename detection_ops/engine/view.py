"""Views: axis-aligned maps from a source image to a canvas. Pairs are `(y, x)`, in pixels."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

METHODS = ("bilinear", "nearest", "bicubic", "area")
CONVENTIONS = ("half_pixel", "tf1", "tf1_corners")

EDGE_ERROR = 0.01
"""The float32 rounding error to allow at the edge of a window, in source pixels."""


@dataclasses.dataclass(frozen=True)
class Sampling:
    """The interpolation method and the pixel convention of a resize."""

    method: str = "bilinear"
    convention: str = "half_pixel"

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise ValueError(f"`method` must be one of {METHODS}. Received: method={self.method!r}")
        if self.convention not in CONVENTIONS:
            raise ValueError(
                f"`sampling` must be one of {CONVENTIONS}. Received: sampling={self.convention!r}"
            )


def to_float(value: Any) -> tf.Tensor:
    """Casts to float32. A constant stays a constant, or tf.data would cast it for each sample."""
    if not tf.is_tensor(value):
        return tf.constant(value, tf.float32)
    if value.dtype == tf.float32 or (known := _get_static_pair(value)) is None:
        return tf.cast(value, tf.float32)
    return tf.constant(known.astype(np.float32))


def _get_static_pair(value: tf.Tensor) -> np.ndarray | None:
    is_pair = tf.is_symbolic_tensor(value) and value.shape.is_compatible_with([2])
    return tf.get_static_value(value) if is_pair else None


def round_to_int(value: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.round(value), tf.int32)


def image_size(image: tf.Tensor) -> tf.Tensor:
    """Returns the int32 `(height, width)` of `[H, W, ...]`, as a constant if it is known."""
    known = image.shape[:2]
    return tf.constant(known.as_list()) if known.is_fully_defined() else tf.shape(image)[:2]


def cover_with_pixels(corners: tf.Tensor, size: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the start and end of the whole pixels between two opposite `[2, 2]` corners.

    The window lies inside an image of float32 `size`, and holds at least one pixel.
    """
    start = tf.floor(tf.reduce_min(corners, 0) + EDGE_ERROR)
    start = tf.maximum(tf.minimum(start, size - 1), 0.0)
    end = tf.math.ceil(tf.reduce_max(corners, 0) - EDGE_ERROR)
    return start, tf.maximum(tf.minimum(end, size), start + 1)


def cond(condition: Any, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Any:
    """Does what `tf.cond` does, but adds no op if the condition is known when tracing."""
    known = tf.get_static_value(condition)
    if known is None:
        return tf.cond(condition, then, otherwise)
    return then() if known else otherwise()


def pick(index: tf.Tensor, options: Sequence[Any]) -> Any:
    """Returns `options[index]` for small values of one shape. Equal constants stay constants."""
    if all(option is options[0] for option in options):
        return options[0]
    tensors = [tf.convert_to_tensor(option) for option in options]
    known = [tf.get_static_value(tensor) for tensor in tensors]
    if all(value is not None and (value == known[0]).all() for value in known):
        return tensors[0]
    return tf.gather(tf.stack(tensors), index)


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    """Sends source position `p` to `scale * p + offset`, after swapping y and x if `swapped`.

    A geometric step is a view of the previous canvas, and `then` folds a chain into one view.
    None and False mean "known not to happen", which keeps the ops for it out of the graph.

    Attributes:
        size: int32 `[2]`, the canvas.
        visible: float32 `[2, 2]`, the top-left and bottom-right corners of the part of the canvas
            that shows the source. The rest is padding.
        scale: float32 `[2]`, negative along a mirrored axis.
        offset: float32 `[2]`.
        swapped: Scalar bool.
        sampling: Set if the view may resize.
        flips: Whether it may mirror an axis.
        cuts: Whether it may leave out a part of the source.
        pads: Whether it may hold padding.
    """

    size: tf.Tensor
    visible: tf.Tensor
    scale: tf.Tensor | None = None
    offset: tf.Tensor | None = None
    swapped: tf.Tensor | None = None
    sampling: Sampling | None = None
    flips: bool = False
    cuts: bool = False
    pads: bool = False

    @classmethod
    def from_size(cls, size: Any, **parts: Any) -> "View":
        """Returns a view that fills a canvas of `size`. Without `parts`, it is the identity."""
        size = tf.cast(size, tf.int32) if tf.is_tensor(size) else tf.stack(size)
        known, ends = _get_static_pair(size), np.array([[0], [1]], np.float32)
        visible = to_float(size) * ends if known is None else to_float(known * ends)
        return cls(size, visible, **parts)

    @property
    def moves(self) -> bool:
        return self.pads or self.cuts or self.flips or self.sampling is not None

    @property
    def static_size(self) -> list[int | None]:
        known = tf.get_static_value(self.size)
        return [None, None] if known is None else known.tolist()

    @property
    def bounds(self) -> tf.Tensor:
        """The corners of `visible`, rounded to int32 `[2, 2]`."""
        nearest = tf.cast(self.visible + 0.5, tf.int32)
        return tf.minimum(nearest, self.size)

    def orient(self, pairs: tf.Tensor) -> tf.Tensor:
        """Turns `[..., 2]` pairs from the source's axis order to the canvas's, or back."""
        if self.swapped is None:
            return pairs
        return tf.where(self.swapped, tf.reverse(pairs, [-1]), pairs)

    def points(self, points: tf.Tensor) -> tf.Tensor:
        """Maps `[..., 2]` source positions to the canvas."""
        points = self.orient(points)
        if self.scale is not None:
            points = points * self.scale
        return points if self.offset is None else points + self.offset

    def corners(self, corners: tf.Tensor) -> tf.Tensor:
        """Maps `[..., 2, 2]` rectangles to the canvas, and keeps the top-left corner first."""
        moved = self.points(corners)
        if not self.flips:
            return moved
        return tf.where(self.full_scale < 0, tf.reverse(moved, [-2]), moved)

    @property
    def full_scale(self) -> tf.Tensor:
        return tf.ones([2]) if self.scale is None else self.scale

    @property
    def full_offset(self) -> tf.Tensor:
        return tf.zeros([2]) if self.offset is None else self.offset

    def then(self, step: "View") -> "View":
        """Returns this view followed by `step`, which is a view of this one's canvas."""
        visible = step.corners(self.visible)
        if step.cuts:
            low, high = tf.unstack(step.visible)
            visible = tf.minimum(tf.maximum(visible, low), high)
        scale = step.scale
        if self.scale is not None:
            scale = step.orient(self.scale) if scale is None else step.orient(self.scale) * scale
        swapped = self.swapped if step.swapped is None else step.swapped
        if self.swapped is not None and step.swapped is not None:
            swapped = tf.not_equal(self.swapped, step.swapped)
        return View(
            size=step.size,
            visible=visible,
            scale=scale,
            offset=step.offset if self.offset is None else step.points(self.offset),
            swapped=swapped,
            sampling=step.sampling or self.sampling,
            flips=self.flips or step.flips,
            cuts=self.cuts or step.cuts,
            pads=self.pads or step.pads,
        )

    def resize_step(self, size: Any, sampling: Sampling | None = None) -> "View":
        """Returns the step that stretches this view's canvas to `size`."""
        step = View.from_size(size, sampling=sampling or Sampling())
        return dataclasses.replace(step, scale=to_float(step.size) / to_float(self.size))

    def crop_to_content(self) -> "View":
        """Returns the same view on a canvas that holds only the visible part."""
        if not self.pads:
            return self
        start, end = tf.unstack(self.bounds)
        return dataclasses.replace(
            self,
            size=end - start,
            visible=self.visible - to_float(start),
            offset=self.full_offset - to_float(start),
            pads=False,
        )

    def without_flips(self) -> "View":
        """Returns this view without its mirroring and transposing."""
        scale, size = self.full_scale, to_float(self.size)
        mirrored = scale < 0
        visible = tf.where(mirrored, size - tf.reverse(self.visible, [0]), self.visible)
        return dataclasses.replace(
            self,
            size=self.orient(self.size),
            visible=self.orient(visible),
            scale=self.orient(tf.abs(scale)),
            offset=self.orient(tf.where(mirrored, size - self.full_offset, self.full_offset)),
            swapped=None,
            flips=False,
        )

    def normalize(self, source_size: tf.Tensor) -> "View":
        """Returns the same map between coordinates that run from 0 to 1 on both sides."""
        size = to_float(self.size)
        return dataclasses.replace(
            self,
            scale=self.full_scale * self.orient(to_float(source_size)) / size,
            offset=None if self.offset is None else self.offset / size,
        )

    def matrix(self) -> tf.Tensor:
        """Returns the map as a float32 `[3, 3]` matrix on `(x, y, 1)`."""
        sy, sx = tf.unstack(self.full_scale)
        ty, tx = tf.unstack(self.full_offset)
        entries = tf.stack([sx, 0.0, tx, 0.0, sy, ty, 0.0, 0.0, 1.0])
        if self.swapped is not None:
            transposed = tf.gather(entries, [1, 0, 2, 4, 3, 5, 6, 7, 8])
            entries = tf.where(self.swapped, transposed, entries)
        return tf.reshape(entries, [3, 3])

    @staticmethod
    def choose(index: tf.Tensor, views: Sequence["View"]) -> "View | None":
        """Returns `views[index]`, or None if they differ in their sampling."""
        if all(view is views[0] for view in views):
            return views[0]
        samplings = {view.sampling for view in views} - {None}
        if len(samplings) > 1:
            return None
        swaps = [view.swapped for view in views]
        return View(
            size=pick(index, [view.size for view in views]),
            visible=pick(index, [view.visible for view in views]),
            scale=pick(index, [view.full_scale for view in views]),
            offset=pick(index, [view.full_offset for view in views]),
            swapped=None
            if all(swap is None for swap in swaps)
            else pick(index, [False if swap is None else swap for swap in swaps]),
            sampling=next(iter(samplings), None),
            flips=any(view.flips for view in views),
            cuts=any(view.cuts for view in views),
            pads=any(view.pads for view in views),
        )
