"""Lazy images and masks: plain data that describes what a renderer is to draw."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from detection_ops.engine.color import ColorTransform
from detection_ops.engine.view import View, image_size, pick, to_float
from detection_ops.images.codecs import EncodedImage
from detection_ops.images.masks import StoredMasks

RATIOS = (1, 2, 4, 8)
"""The factors by which a JPEG decoder can shrink an image. A level is an index into these."""

MAX_SCALE = 1.0001
"""The most that a shrunk image may be enlarged again: 1, with room for rounding."""

BLACK = np.array([0], np.float32)
MEAN = "mean"
"""The fill that stands for the image's mean color."""


def choose_level(scale: tf.Tensor) -> tf.Tensor:
    """Counts how often an image can be halved, up to 3 times, before a resize by `scale`."""
    return tf.reduce_sum(tf.cast(scale * to_float(RATIOS[1:]) <= MAX_SCALE, tf.int32))


@dataclasses.dataclass(frozen=True, eq=False)
class LazyImage:
    """An image whose crop, resize and color change are recorded but not yet applied.

    Attributes:
        source: Where the pixels come from.
        view: Where they go.
        dtype: The result's type.
        channels: The result's channel count.
        nearest: Whether values are labels, which must never be blended.
        color: The pending color change.
        fill: The padding's color in the result's units, `[C]` or `[1]`, or `MEAN`.
    """

    source: "ImageSource"
    view: View
    dtype: tf.DType
    channels: int
    nearest: bool = False
    color: ColorTransform | None = None
    fill: Any = dataclasses.field(default_factory=lambda: BLACK)

    @classmethod
    def wrap(cls, image: Any, view: View | None = None, nearest: bool = False) -> "LazyImage":
        """Wraps pixels or an encoded image, with no pending change."""
        source = StoredImage(image, nearest)
        view = view or View.from_size(source.size)
        if isinstance(image, EncodedImage):
            return cls(source, view, tf.uint8, 3)
        return cls(source, view, image.dtype, image.shape[-1], nearest)

    def with_source(self, source: "ImageSource", view: View) -> "LazyImage":
        """Returns an image of the same type as this one, from another source."""
        return LazyImage(source, view, self.dtype, self.channels, self.nearest)

    def nest(self) -> "LazyImage":
        """Makes this image the source of a new one, for a step that cannot be folded in."""
        return self.with_source(NestedImage(self), View.from_size(self.view.size))

    def white_level(self) -> float | tf.Tensor:
        """Returns the value of white: 255, the 16-bit maximum, or 1 for floats from 0 to 1."""
        if self.dtype in (tf.uint16, tf.int16):
            return float(self.dtype.max)
        if not self.dtype.is_floating:
            return 255.0
        if (pixels := self.source_pixels()) is None:
            return 255.0
        # Floats are never clipped, so an earlier step may have taken them past 1.
        top = to_float(tf.stop_gradient(tf.reduce_max(tf.abs(pixels))))
        return tf.where((top > 0) & (top <= 2), 1.0, 255.0)

    def source_pixels(self) -> tf.Tensor | None:
        """Returns the source tensor, which for a mix is the first image's, or None for a file."""
        source = self.source
        if not isinstance(source, StoredImage):
            return first_image(source).source_pixels()
        return source.image if isinstance(source.image, tf.Tensor) else None

    def accepts_fill(self, fill: Any) -> bool:
        if not self.view.pads or fill is self.fill:
            return True
        known = isinstance(fill, np.ndarray) and isinstance(self.fill, np.ndarray)
        return known and bool(np.all(fill == self.fill))

    def move(self, step: View, fill: Any = BLACK, folded: View | None = None) -> "LazyImage":
        """Applies `step`, which pads with `fill`. `folded` is `view.then(step)`, if known."""
        if step.pads and not self.accepts_fill(fill):
            return self.nest().move(step, fill)
        if isinstance(fill, np.ndarray) and len(fill) not in (1, self.channels):
            raise ValueError(
                f"`fill` needs 1 or {self.channels} values for this image. "
                f"Received: fill={fill.tolist()}"
            )
        view = folded or self.view.then(step)
        return dataclasses.replace(self, view=view, fill=fill if step.pads else self.fill)

    def recolor(self, step: ColorTransform, dtype: tf.DType) -> "LazyImage":
        """Changes the color of everything, the padding included."""
        counts_padding = self.view.pads and step.of_mean is not None
        if counts_padding or (self.color is not None and not step.folds_into(self.color)):
            return self.nest().recolor(step, dtype)
        changes_fill = self.view.pads and self.fill is not MEAN
        return dataclasses.replace(
            self,
            dtype=dtype,
            channels=step.channels(self.channels),
            color=step if self.color is None else self.color.then(step),
            fill=step.apply(self.fill) if changes_fill else self.fill,
        )

    @staticmethod
    def choose(index: tf.Tensor, images: Sequence["LazyImage"]) -> "LazyImage | None":
        """Returns `images[index]` without rendering, or None if they differ too much for that."""
        first = images[0]
        if len({(id(one.source), one.dtype, one.channels) for one in images}) > 1:
            return None
        if any(one.color is not first.color for one in images):
            colors = [one.color for one in images if one.color is not None]
            limits = {id(color.limits) for color in colors}
            if len(limits) > 1 or first.channels != 3 or any(not _is_rgb(c) for c in colors):
                return None
        padded = next((one for one in images if one.view.pads), first)
        fill = padded.fill
        if not all(one.accepts_fill(fill) for one in images):
            if any(one.fill is MEAN for one in images):
                return None
            fill = pick(index, [one.fill + np.zeros(first.channels, np.float32) for one in images])
        view = View.choose(index, [one.view for one in images])
        if view is None:
            return None
        color = ColorTransform.choose(index, [one.color for one in images])
        return dataclasses.replace(first, view=view, color=color, fill=fill)


def _is_rgb(color: ColorTransform) -> bool:
    return not color.mixes or tuple(color.matrix.shape) == (3, 3)


class ShrunkImage(NamedTuple):
    """The `pixels` of an image of `size` that was halved `level` times, as a cache holds it."""

    pixels: tf.Tensor
    size: tf.Tensor
    level: tf.Tensor


class StoredImage(NamedTuple):
    """An encoded image, or `[H, W, C]` pixels. If `nearest` is set, the pixels are labels."""

    image: EncodedImage | ShrunkImage | tf.Tensor
    nearest: bool = False

    @property
    def size(self) -> tf.Tensor:
        image = self.image
        return image.size if isinstance(image, EncodedImage | ShrunkImage) else image_size(image)


class NestedImage(NamedTuple):
    """An image whose padding and color must be applied before the next step."""

    image: LazyImage


class WarpedImage(NamedTuple):
    """`image` warped by the affine `matrix`, with `fill` in the gaps."""

    image: LazyImage
    matrix: tf.Tensor
    fill: np.ndarray


class MosaicImage(NamedTuple):
    """Four images on one canvas, in reading order. Each shows in its quarter around `centre`."""

    images: Sequence[LazyImage]
    centre: tf.Tensor


class BlendedImage(NamedTuple):
    """A blend of two images on one canvas, in which `first` has the weight `fraction`."""

    first: LazyImage
    second: LazyImage
    fraction: tf.Tensor


class PastedImage(NamedTuple):
    """Two images on one canvas: `over` where the bool `[H, W]` `cover` is true, else `under`."""

    under: LazyImage
    over: LazyImage
    cover: tf.Tensor


class BlurredImage(NamedTuple):
    """`image` with a Gaussian blur of `sigma` pixels. A `sigma` of 0 leaves it unchanged."""

    image: LazyImage
    sigma: tf.Tensor


class ChosenImage(NamedTuple):
    """The image `images[choice]`. The others are never decoded."""

    images: Sequence[LazyImage]
    choice: tf.Tensor


ImageSource = (
    StoredImage
    | NestedImage
    | WarpedImage
    | MosaicImage
    | BlendedImage
    | PastedImage
    | BlurredImage
    | ChosenImage
)


def first_image(source: Any) -> LazyImage:
    """Returns the first input of any source but a `StoredImage`."""
    return source.images[0] if isinstance(source, MosaicImage | ChosenImage) else source[0]


def can_skip_padding(source: ImageSource, color: ColorTransform) -> bool:
    """Returns whether `color` needs a padded image's mean, and can get it from the content."""
    if not isinstance(source, NestedImage) or color.of_mean is None:
        return False
    inner = source.image
    folds = inner.color is None or color.folds_into(inner.color)
    has_fixed_padding = inner.view.pads and inner.fill is not MEAN
    return folds and has_fixed_padding and isinstance(inner.source, StoredImage)


@dataclasses.dataclass(frozen=True, eq=False)
class LazyMasks:
    """The ascending `rows` of a source of instance masks, seen through `view`.

    Nothing is decoded or copied until they are rendered, so dropped objects cost nothing.
    """

    source: "MaskSource"
    view: View
    rows: tf.Tensor

    @classmethod
    def wrap(cls, masks: tf.Tensor, view: View) -> "LazyMasks":
        """Wraps `[N, h, w]` masks of any resolution. `view` must be their image's identity view."""
        count = masks.shape[0] if masks.shape[0] is not None else tf.shape(masks)[0]
        return cls(DenseMasks(masks, view.size), view, tf.range(count))

    @property
    def static_shape(self) -> list[int | None]:
        """The static shape of the result. Stored masks that never moved keep their resolution."""
        if not self.view.moves and isinstance(self.source, DenseMasks | EncodedMasks):
            return [None] * 3
        return [self.rows.shape[0], *self.view.static_size]

    def move(self, step: View, folded: View | None = None) -> "LazyMasks":
        return dataclasses.replace(self, view=folded or self.view.then(step))

    def resize(self, size: tf.Tensor) -> "LazyMasks":
        """Resizes the masks to `size`, whatever resolution they are stored at."""
        return self.move(self.view.resize_step(size, self.view.sampling))

    def take(self, rows: tf.Tensor) -> "LazyMasks":
        return dataclasses.replace(self, rows=tf.gather(self.rows, rows))


class DenseMasks(NamedTuple):
    """`[N, h, w]` masks, at any resolution, of an image of `size`."""

    masks: tf.Tensor
    size: tf.Tensor


class EncodedMasks(NamedTuple):
    """Encoded masks of an image of `size`. `files` may be a function from a row to a uint8 mask."""

    files: StoredMasks | Callable[[tf.Tensor], tf.Tensor]
    size: tf.Tensor


class WarpedMasks(NamedTuple):
    """`masks` warped by the affine `matrix`."""

    masks: LazyMasks
    matrix: tf.Tensor


class JoinedMasks(NamedTuple):
    """The masks of all `parts`, which lie on one canvas."""

    parts: Sequence[LazyMasks]


MaskSource = DenseMasks | EncodedMasks | WarpedMasks | JoinedMasks
Lazy = LazyImage | LazyMasks
