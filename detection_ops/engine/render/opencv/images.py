"""Draws a `LazyImage` whose tensors are slots, with one function for each kind of source."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from detection_ops.engine import affine, lazy
from detection_ops.engine.color import ColorTransform
from detection_ops.engine.render.opencv import colors, frames, resample
from detection_ops.engine.render.opencv.frames import Bounds, Frame, Pair
from detection_ops.engine.render.opencv.resample import Destination, Pixels
from detection_ops.engine.render.slots import Slot, Values

TYPES = {tf.uint8: np.uint8, tf.float32: np.float32}

Paint = Callable[[np.ndarray], Any]
"""Fills the whole array that it is given."""


def prepare(image: Any, values: Values, step: Frame | None = None) -> Pixels:
    """Returns a function that draws the image, after a further `step` that adds no padding."""
    frame = Frame.read(image.view, values)
    if step is not None:
        frame = frame.then(step)
    shape, dtype = (*frame.size, image.channels), TYPES[image.dtype]
    top, left, bottom, right = bounds = frame.bounds() if image.view.pads else (0, 0, *frame.size)
    part, margins, paint = np.s_[top:bottom, left:right], _find_margins(frame.size, bounds), None
    if top < bottom and left < right:
        paint = _make_painter(image, frame.crop(*bounds), values)
    fill = None if image.fill is lazy.MEAN else _to_cv_color(colors.read_array(image.fill, values))

    def draw(into: Destination) -> np.ndarray:
        out = np.empty(shape, dtype) if into is None or into.dtype != dtype else into
        if paint is not None:
            paint(out[part])
        if margins:
            _pad(out, margins, fill or (cv2.mean(out[part]) if paint else (0,)))
        return out

    return draw


def _make_painter(image: Any, frame: Frame, values: Values) -> Paint:
    """Prepares to draw `frame`, which has no padding, from the image's source and in its color."""
    source, color = image.source, image.color
    is_spared = color is not None and lazy.can_skip_padding(source, color)
    if is_spared and (bounds := _find_content(source.image, frame, values)):
        return _make_padded_painter(source.image, frame, bounds, color, values)
    if color is None:
        return _make_direct_painter(_SOURCES[type(source)](source, frame, values))
    color = colors.read(color, values)
    write = colors.make_writer(color, _count_channels(source, values))
    is_enlarged = type(source) is lazy.StoredImage and min(map(abs, frame.scale)) > 1
    if is_enlarged and image.dtype == tf.float32 and colors.is_scaling(color):
        # Normalising first touches fewer pixels, and the resize then writes into the batch.
        return _make_direct_painter(resample.prepare_stored(source.image, frame, values, write))
    pixels = _SOURCES[type(source)](source, frame, values)
    return lambda out: write(pixels(None), out)


def _make_direct_painter(pixels: Pixels) -> Paint:
    """Lets `pixels` write into the output, and copies them there if they did not."""
    return lambda out: (drawn := pixels(out)) is out or colors.COPY(drawn, out)


def _count_channels(source: Any, values: Values) -> int:
    if type(source) is lazy.StoredImage:
        return values[source.image].shape[2] if type(source.image) is Slot else 3
    return lazy.first_image(source).channels


def _make_padded_painter(
    image: Any, step: Frame, bounds: Bounds, color: Any, values: Values
) -> Paint:
    """Prepares to recolor a padded image by its mean, without a pass over the padding."""
    shown = Frame.read(image.view, values).then(step).crop(*bounds)
    pixels, margins = _prepare_stored(image.source, shown, values), _find_margins(step.size, bounds)
    fill = colors.read_array(image.fill, values)
    fraction = math.prod(shown.size) / math.prod(step.size)
    earlier, later = colors.read(image.color, values), colors.read(color, values)
    offset = later.offset + later.of_mean @ np.resize((1 - fraction) * fill, image.channels)
    later = ColorTransform(later.matrix, offset, fraction * later.of_mean, later.limits)
    combined, part = earlier.then(later), np.s_[bounds[0] : bounds[2], bounds[1] : bounds[3]]
    write = colors.make_writer(combined, combined.of_mean.shape[1])

    def paint(out: np.ndarray) -> None:
        mean = write(pixels(None), out[part])
        if margins:
            changed = later.bind_mean(earlier.bind_mean(mean).apply(mean))
            _pad(out, margins, _to_cv_color(changed.apply(fill)))

    return paint


def _find_content(image: Any, step: Frame, values: Values) -> Bounds | None:
    """Returns an image's bounds after `step`, if it is visible and padded with a fixed color."""
    if not image.view.pads or image.fill is lazy.MEAN:
        return None
    top, left, bottom, right = bounds = Frame.read(image.view, values).then(step).bounds()
    return bounds if top < bottom and left < right else None


def _find_margins(size: Pair, bounds: Bounds) -> list[Bounds]:
    """Returns the canvas outside `bounds` as OpenCV rectangles: left, top, width and height."""
    (height, width), (top, left, bottom, right) = size, bounds
    above, below = (0, 0, width, top), (0, bottom, width, height - bottom)
    beside = (0, top, left, bottom - top), (right, top, width - right, bottom - top)
    return [margin for margin in (above, below, *beside) if margin[2] and margin[3]]


def _pad(out: np.ndarray, margins: list[Bounds], fill: Any) -> None:
    for left, top, width, height in margins:  # Copying a row is twice as fast as filling it.
        cv2.rectangle(out, (left, top, width, 1), fill, cv2.FILLED)
        out[top + 1 : top + height, left : left + width] = out[top, left : left + width]


def _to_cv_color(fill: np.ndarray) -> list[float]:
    """Converts one value, or one for each channel, to the form that OpenCV takes."""
    return fill.tolist() * (4 if len(fill) == 1 else 1)


def _prepare_stored(source: Any, frame: Frame, values: Values) -> Pixels:
    return resample.prepare_stored(source.image, frame, values)


def _prepare_nested(source: Any, frame: Frame, values: Values) -> Pixels:
    return prepare(source.image, values, frame)


def _prepare_chosen(source: Any, frame: Frame, values: Values) -> Pixels:
    return prepare(source.images[values[source.choice]], values, frame)


def _prepare_warped(source: Any, frame: Frame, values: Values) -> Pixels:
    """Draws the source at the size that `affine.prepare_warp` gives, so no warp shrinks much."""
    image, (first, second, _), fill = source.image, values[source.matrix], _to_cv_color(source.fill)
    inner = Frame.read(image.view, values)
    total = affine.compose(frame.to_affine(), (*first, *second))
    native = max(1 / min(map(abs, inner.scale)), 1.0)
    zoom = min(math.sqrt(abs(affine.determinant(total))), native)
    height, width = (max(round(side * zoom), 1) for side in inner.size)
    # The step undoes a flip, which the warp then makes for nothing.
    y, x = map(math.copysign, (height, width), inner.scale)
    scale, offset = (y / inner.size[0], x / inner.size[1]), (max(-y, 0), max(-x, 0))
    step = Frame.from_size((height, width), scale, offset)
    shown = _find_content(image, step, values)
    if shown and _to_cv_color(colors.read_array(image.fill, values)) == fill:
        step = step.crop(*shown)  # The warp makes the same padding for less.
    back = affine.compose(step.to_affine(), frames.invert(total))
    pixels = prepare(image, values, step)
    reach = -1, -1, step.size[0] + 1, step.size[1] + 1
    top, left, bottom, right = bounds = frames.find_warped_bounds(back, reach, (0, 0, *frame.size))
    a, b, x, c, d, y = affine.compose(back, (1, 0, left + 0.5, 0, 1, top + 0.5))
    warp = resample.make_warp((a, b, x - 0.5, c, d, y - 0.5), (bottom - top, right - left), fill)
    margins = _find_margins(frame.size, bounds)

    def draw(into: Destination) -> np.ndarray:
        out = resample.reuse_or_allocate(into, frame.size, upright := pixels(None))
        _pad(out, margins, fill)
        if top < bottom and left < right:
            warp(upright, out[top:bottom, left:right])
        return out

    return draw


def _prepare_mosaic(source: Any, frame: Frame, values: Values) -> Pixels:
    halves, tiles, centre = [], [], frame.move_point(*values[source.centre])
    for side, middle, scale in zip(frame.size, centre, frame.scale, strict=True):
        edge = min(max(int((middle if scale > 0 else side - middle) + 0.5), 0), side)
        parts = ((0, edge), (edge, side)) if scale > 0 else ((side - edge, side), (0, side - edge))
        halves.append(parts)
    for index, image in enumerate(source.images):
        row, column = divmod(index, 2)[:: -1 if frame.swapped else 1]
        (top, bottom), (left, right) = halves[0][row], halves[1][column]
        quarter = frame.then(Frame.from_size((bottom - top, right - left), offset=(-top, -left)))
        tiles.append((prepare(image, values, quarter), np.s_[top:bottom, left:right]))
    like = np.empty((0, 0, image.channels), TYPES[image.dtype])

    def draw(into: Destination) -> np.ndarray:
        out = resample.reuse_or_allocate(into, frame.size, like)
        for tile, part in tiles:
            tile(out[part])
        return out

    return draw


def _prepare_blended(source: Any, frame: Frame, values: Values) -> Pixels:
    first, second = (prepare(image, values, frame) for image in source[:2])
    fraction = values[source.fraction]

    def draw(into: Destination) -> np.ndarray:
        out = first(into)
        return cv2.addWeighted(out, fraction, second(None), 1 - fraction, 0, out)

    return draw


def _prepare_pasted(source: Any, frame: Frame, values: Values) -> Pixels:
    under, over = prepare(source.under, values), prepare(source.over, values)
    cover = np.asarray(values[source.cover]).view(np.uint8)
    pasted = lambda _: cv2.copyTo(over(None), cover, under(None))  # noqa: E731
    return resample.prepare(pasted, cover.shape, frame)


def _prepare_blurred(source: Any, frame: Frame, values: Values) -> Pixels:
    sharp, sigma = prepare(source.image, values), values[source.sigma]
    taps = (2 * math.ceil(3 * sigma) + 1,) * 2

    def blur(_: Destination) -> np.ndarray:
        pixels = sharp(None)
        return cv2.GaussianBlur(pixels, taps, sigma, np.empty_like(pixels), 0, cv2.BORDER_REPLICATE)

    return resample.prepare(blur if sigma else sharp, values[source.image.view.size], frame)


_SOURCES = {
    lazy.StoredImage: _prepare_stored,
    lazy.NestedImage: _prepare_nested,
    lazy.ChosenImage: _prepare_chosen,
    lazy.WarpedImage: _prepare_warped,
    lazy.MosaicImage: _prepare_mosaic,
    lazy.BlendedImage: _prepare_blended,
    lazy.PastedImage: _prepare_pasted,
    lazy.BlurredImage: _prepare_blurred,
}
