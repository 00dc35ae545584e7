"""Images and masks as plain data: what a renderer is to draw, with nothing drawn yet."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from detection_ops.engine.color import Color
from detection_ops.engine.view import View, floats, image_size, pick
from detection_ops.images.codecs import EncodedImage
from detection_ops.images.masks import StoredMasks

RATIOS = (1, 2, 4, 8)
"""By how much a JPEG decoder can shrink an image. A level is an index into these."""

MAX_SCALE = 1.0001
"""The most that a shrunk image may be enlarged again: 1, with room for rounding."""

BLACK = np.array([0], np.float32)
MEAN = "mean"
"""The fill that stands for the image's mean color."""


def level_for(scale: tf.Tensor) -> tf.Tensor:
    """How often an image can be halved, up to 3 times, and keep the detail that `scale` shows."""
    return tf.reduce_sum(tf.cast(scale * floats(RATIOS[1:]) <= MAX_SCALE, tf.int32))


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
    color: Color | None = None
    fill: Any = dataclasses.field(default_factory=lambda: BLACK)

    @classmethod
    def of(cls, image: Any, view: View | None = None, nearest: bool = False) -> "LazyImage":
        """The unchanged image of what `Stored` takes."""
        source = Stored(image, nearest)
        view = view or View.of(source.size)
        if isinstance(image, EncodedImage):
            return cls(source, view, tf.uint8, 3)
        return cls(source, view, image.dtype, image.shape[-1], nearest)

    def drawn_by(self, source: "ImageSource", view: View) -> "LazyImage":
        """An image of the same type as this one from another source."""
        return LazyImage(source, view, self.dtype, self.channels, self.nearest)

    def nested(self) -> "LazyImage":
        """The same image as the source of a new one, for a step that does not fold in."""
        return self.drawn_by(Nested(self), View.of(self.view.size))

    def white(self) -> float | tf.Tensor:
        """The value of white: the most that 16 bits hold, 1 for floats that end there, or 255."""
        if self.dtype in (tf.uint16, tf.int16):
            return float(self.dtype.max)
        if not self.dtype.is_floating:
            return 255.0
        if (pixels := self.given_pixels()) is None:
            return 255.0
        # Floats are never clipped, so an earlier step may have taken them past 1.
        top = floats(tf.stop_gradient(tf.reduce_max(tf.abs(pixels))))
        return tf.where((top > 0) & (top <= 2), 1.0, 255.0)

    def given_pixels(self) -> tf.Tensor | None:
        """The tensor that the image, or the first of a mix, is drawn from. None for a file."""
        source = self.source
        if not isinstance(source, Stored):
            return first_image(source).given_pixels()
        return source.image if isinstance(source.image, tf.Tensor) else None

    def takes_fill(self, fill: Any) -> bool:
        if not self.view.pads or fill is self.fill:
            return True
        known = isinstance(fill, np.ndarray) and isinstance(self.fill, np.ndarray)
        return known and bool(np.all(fill == self.fill))

    def move(self, step: View, fill: Any = BLACK, folded: View | None = None) -> "LazyImage":
        """Follows `step`, which pads with `fill`. `folded` is `view.then(step)`, if known."""
        if step.pads and not self.takes_fill(fill):
            return self.nested().move(step, fill)
        if isinstance(fill, np.ndarray) and len(fill) not in (1, self.channels):
            raise ValueError(
                f"`fill` needs 1 or {self.channels} values for this image. "
                f"Received: fill={fill.tolist()}"
            )
        view = folded or self.view.then(step)
        return dataclasses.replace(self, view=view, fill=fill if step.pads else self.fill)

    def recolor(self, step: Color, dtype: tf.DType) -> "LazyImage":
        """Changes the color of everything, the padding included."""
        counts_padding = self.view.pads and step.of_mean is not None
        if counts_padding or (self.color is not None and not step.folds_into(self.color)):
            return self.nested().recolor(step, dtype)
        changes_fill = self.view.pads and self.fill is not MEAN
        return dataclasses.replace(
            self,
            dtype=dtype,
            channels=step.channels(self.channels),
            color=step if self.color is None else self.color.then(step),
            fill=step.of_pixel(self.fill) if changes_fill else self.fill,
        )

    @staticmethod
    def choose(index: tf.Tensor, images: Sequence["LazyImage"]) -> "LazyImage | None":
        """`images[index]` with nothing rendered, or None if they differ too much for that."""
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
        if not all(one.takes_fill(fill) for one in images):
            if any(one.fill is MEAN for one in images):
                return None
            fill = pick(index, [one.fill + np.zeros(first.channels, np.float32) for one in images])
        view = View.choose(index, [one.view for one in images])
        if view is None:
            return None
        color = Color.choose(index, [one.color for one in images])
        return dataclasses.replace(first, view=view, color=color, fill=fill)


def _is_rgb(color: Color) -> bool:
    return not color.mixes or tuple(color.matrix.shape) == (3, 3)


class Shrunk(NamedTuple):
    """The `pixels` of an image of `size` after `level` halvings, which stand in for it."""

    pixels: tf.Tensor
    size: tf.Tensor
    level: tf.Tensor


class Stored(NamedTuple):
    """An encoded image, or `[H, W, C]` pixels. With `nearest` they are labels."""

    image: EncodedImage | Shrunk | tf.Tensor
    nearest: bool = False

    @property
    def size(self) -> tf.Tensor:
        image = self.image
        return image.size if isinstance(image, EncodedImage | Shrunk) else image_size(image)


class Nested(NamedTuple):
    """An image with its padding and color, to which a step was added that does not fold in."""

    image: LazyImage


class Warped(NamedTuple):
    """`image` under the affine `matrix`, with `fill` wherever that leaves a gap."""

    image: LazyImage
    matrix: tf.Tensor
    fill: np.ndarray


class Quartered(NamedTuple):
    """Four images on one canvas, in reading order, each shown in its quarter around `centre`."""

    images: Sequence[LazyImage]
    centre: tf.Tensor


class Blended(NamedTuple):
    """`fraction` of `first` and the rest of `second`, which lie on one canvas."""

    first: LazyImage
    second: LazyImage
    fraction: tf.Tensor


class Pasted(NamedTuple):
    """`over` where the bool `[H, W]` `cover` is true and `under` elsewhere, on one canvas."""

    under: LazyImage
    over: LazyImage
    cover: tf.Tensor


class Blurred(NamedTuple):
    """`image` under a Gaussian blur of `sigma` pixels, or as it is where that is 0."""

    image: LazyImage
    sigma: tf.Tensor


class Chosen(NamedTuple):
    """`images[choice]`. The others are never decoded."""

    images: Sequence[LazyImage]
    choice: tf.Tensor


ImageSource = Stored | Nested | Warped | Quartered | Blended | Pasted | Blurred | Chosen


def first_image(source: Any) -> LazyImage:
    """The first that a source other than `Stored` is made of."""
    return source.images[0] if isinstance(source, Quartered | Chosen) else source[0]


def spares_padding(source: ImageSource, color: Color) -> bool:
    """Whether `color` takes the mean of a padded image, and can without a pass over its padding."""
    if not isinstance(source, Nested) or color.of_mean is None:
        return False
    inner = source.image
    folds = inner.color is None or color.folds_into(inner.color)
    return folds and inner.view.pads and inner.fill is not MEAN and isinstance(inner.source, Stored)


@dataclasses.dataclass(frozen=True, eq=False)
class LazyMasks:
    """The ascending `rows` of a source of instance masks, seen through `view`.

    Nothing is decoded or copied until they are rendered, so dropped objects cost nothing.
    """

    source: "MaskSource"
    view: View
    rows: tf.Tensor

    @classmethod
    def of(cls, masks: tf.Tensor, view: View) -> "LazyMasks":
        """`[N, h, w]` masks, at any resolution, of the canvas that `view` leaves unmoved."""
        count = masks.shape[0] if masks.shape[0] is not None else tf.shape(masks)[0]
        return cls(DenseMasks(masks, view.size), view, tf.range(count))

    @property
    def static_shape(self) -> list[int | None]:
        """What is known of the drawn masks. Stored ones that never moved keep their resolution."""
        if not self.view.moves and isinstance(self.source, DenseMasks | EncodedMasks):
            return [None] * 3
        return [self.rows.shape[0], *self.view.static_size]

    def move(self, step: View, folded: View | None = None) -> "LazyMasks":
        return dataclasses.replace(self, view=folded or self.view.then(step))

    def resized(self, size: tf.Tensor) -> "LazyMasks":
        """At `size`, whatever resolution they are stored at."""
        return self.move(self.view.resized(size, self.view.sampling))

    def take(self, rows: tf.Tensor) -> "LazyMasks":
        return dataclasses.replace(self, rows=tf.gather(self.rows, rows))


class DenseMasks(NamedTuple):
    """`[N, h, w]` masks, at any resolution, of an image of `size`."""

    masks: tf.Tensor
    size: tf.Tensor


class EncodedMasks(NamedTuple):
    """Masks of an image of `size`. A function gives that of a row as uint8, 0 for not covered."""

    files: StoredMasks | Callable[[tf.Tensor], tf.Tensor]
    size: tf.Tensor


class WarpedMasks(NamedTuple):
    """`masks` under the affine `matrix`."""

    masks: LazyMasks
    matrix: tf.Tensor


class JoinedMasks(NamedTuple):
    """The rows of all `parts`, which lie on one canvas."""

    parts: Sequence[LazyMasks]


MaskSource = DenseMasks | EncodedMasks | WarpedMasks | JoinedMasks
Lazy = LazyImage | LazyMasks
