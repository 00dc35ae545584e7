"""A picture is a source, a view of it and a color change, none of them carried out yet."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from detection_ops.engine.color import Color, mean_pixel
from detection_ops.engine.resample import Shrunk, Stored, convert, when
from detection_ops.engine.view import View, floats, pick
from detection_ops.images.codecs import EncodedImage

BLACK = np.array([0], np.float32)
MEAN = "mean"
"""The fill that stands for the image's mean color."""


class Source(Protocol):
    def draw(self, view: View, color: Color | None, dtype: tf.DType) -> tf.Tensor:
        """The `[H, W, C]` pixels of `view`, which holds no padding."""


@dataclasses.dataclass(frozen=True, eq=False)
class Picture:
    """Pixels to be.

    Attributes:
        source: Where the pixels come from.
        view: Where they go.
        dtype: The result's type.
        channels: The result's channel count.
        nearest: Whether values are labels, which must never be blended.
        color: The pending color change.
        fill: The padding's color in the result's units, `[C]` or `[1]`, or `MEAN`.
    """

    source: Source
    view: View
    dtype: tf.DType
    channels: int
    nearest: bool = False
    color: Color | None = None
    fill: Any = dataclasses.field(default_factory=lambda: BLACK)

    @classmethod
    def of(
        cls,
        image: EncodedImage | Shrunk | tf.Tensor,
        view: View | None = None,
        nearest: bool = False,
    ) -> "Picture":
        source = Stored(image, nearest)
        view = view or View.of(source.size)
        if isinstance(image, EncodedImage | Shrunk):
            return cls(source, view, tf.uint8, 3)
        return cls(source, view, image.dtype, image.shape[-1], nearest)

    def drawn_by(self, source: Source, view: View) -> "Picture":
        """A picture of the same type as this one from another source."""
        return Picture(source, view, self.dtype, self.channels, self.nearest)

    def nested(self) -> "Picture":
        """The same picture as the source of a new one, for a step that does not fold in."""
        return self.drawn_by(_Nested(self), View.of(self.view.size))

    def takes_fill(self, fill: Any) -> bool:
        if not self.view.pads or fill is self.fill:
            return True
        known = isinstance(fill, np.ndarray) and isinstance(self.fill, np.ndarray)
        return known and bool(np.all(fill == self.fill))

    def move(self, step: View, fill: Any = BLACK, folded: View | None = None) -> "Picture":
        """Follows `step`. `folded` is `self.view.then(step)`, if the caller has it already."""
        if step.pads and not self.takes_fill(fill):
            return self.nested().move(step, fill)
        if isinstance(fill, np.ndarray) and len(fill) not in (1, self.channels):
            raise ValueError(
                f"`fill` needs 1 or {self.channels} values for this image. "
                f"Received: fill={fill.tolist()}"
            )
        view = folded or self.view.then(step)
        return dataclasses.replace(self, view=view, fill=fill if step.pads else self.fill)

    def recolor(self, step: Color, dtype: tf.DType) -> "Picture":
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

    def render(self, dtype: tf.DType | None = None) -> tf.Tensor:
        """The `[H, W, C]` pixels. A float `dtype` saves the rounding of a uint8 picture."""
        dtype = self.dtype if dtype is None else dtype
        pixels = self.source.draw(self.view.content(), self.color, dtype)
        pixels.set_shape([None, None, self.channels])
        if self.view.pads:
            fill = mean_pixel(pixels) if self.fill is MEAN else self.fill
            pixels = _pad(pixels, self.view, fill)
        pixels.set_shape([*self.view.static_size, self.channels])
        return pixels

    @staticmethod
    def choose(index: tf.Tensor, pictures: Sequence["Picture"]) -> "Picture | None":
        """`pictures[index]` with nothing rendered, or None if they differ too much for that."""
        first = pictures[0]
        if len({(id(p.source), p.dtype, p.channels) for p in pictures}) > 1:
            return None
        if any(p.color is not first.color for p in pictures):
            colors = [p.color for p in pictures if p.color is not None]
            limits = {id(color.limits) for color in colors}
            if len(limits) > 1 or first.channels != 3 or any(not _is_rgb(c) for c in colors):
                return None
        padded = next((p for p in pictures if p.view.pads), first)
        fill = padded.fill
        if not all(p.takes_fill(fill) for p in pictures):
            if any(p.fill is MEAN for p in pictures):
                return None
            fill = pick(index, [p.fill + np.zeros(first.channels, np.float32) for p in pictures])
        view = View.choose(index, [p.view for p in pictures])
        if view is None:
            return None
        color = Color.choose(index, [p.color for p in pictures])
        return dataclasses.replace(first, view=view, color=color, fill=fill)


def _is_rgb(color: Color) -> bool:
    return not color.mixes or tuple(color.matrix.shape) == (3, 3)


@dataclasses.dataclass(frozen=True, eq=False)
class _Nested:
    picture: Picture

    def draw(self, view: View, color: Color | None, dtype: tf.DType) -> tf.Tensor:
        inner = self.picture.move(view)
        if color is None:
            return inner.render(dtype)
        folds = inner.color is None or color.folds_into(inner.color)
        padded = inner.view.pads and inner.fill is not MEAN
        if color.of_mean is not None and folds and padded and isinstance(inner.source, Stored):
            return _with_padding_in_mean(inner, inner.source, color, dtype)
        return convert(inner.render(tf.float32), color, dtype)


def _with_padding_in_mean(
    picture: Picture, source: Stored, color: Color, dtype: tf.DType
) -> tf.Tensor:
    """`color` on a padded picture in one pass, which leaves out the padding's own pixels."""
    content, earlier = picture.view.content(), picture.color or Color()
    pixels, finish = source.window(content)
    mean = mean_pixel(pixels)
    earlier = earlier.given_mean(mean)
    share = tf.reduce_prod(floats(content.size) / floats(picture.view.size))
    color = color.given_mean(share * earlier.of_pixel(mean) + (1 - share) * picture.fill)
    drawn = finish(earlier.then(color), dtype)
    drawn.set_shape([None, None, color.channels(picture.channels)])
    return _pad(drawn, picture.view, color.of_pixel(picture.fill))


def _pad(pixels: tf.Tensor, view: View, fill: Any) -> tf.Tensor:
    """Puts `pixels` on the view's canvas. Padding `[H, W * C]` is four times quicker."""
    channels = pixels.shape[-1]
    start, end = tf.unstack(view.bounds)
    rows = tf.reshape(pixels, (end - start) * [1, channels])
    margins = tf.stack([start, view.size - end], 1)
    value = convert(tf.convert_to_tensor(fill), None, pixels.dtype)
    if isinstance(fill, np.ndarray) and (fill == fill[0]).all():
        rows = tf.pad(rows, margins * [[1], [channels]], constant_values=value[0])
    else:
        value = tf.broadcast_to(value, [1, channels])
        top, bottom, left, right = tf.unstack(tf.reshape(margins, [4]))

        def block(height: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
            return tf.gather(tf.tile(value, [1, width]), tf.zeros([height], tf.int32))

        def widen(rows: tf.Tensor) -> tf.Tensor:
            height = tf.shape(rows)[0]
            return tf.concat([block(height, left), rows, block(height, right)], 1)

        def heighten(rows: tf.Tensor) -> tf.Tensor:
            return tf.concat([block(top, view.size[1]), rows, block(bottom, view.size[1])], 0)

        rows = when(top + bottom > 0, heighten, when(left + right > 0, widen, rows))
    return tf.reshape(rows, tf.concat([view.size, [channels]], 0))
