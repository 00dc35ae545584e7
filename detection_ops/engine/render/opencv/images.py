"""Draws a `LazyImage` of slots: one function for each of its sources."""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from detection_ops.engine import affine, lazy
from detection_ops.engine.color import Color
from detection_ops.engine.render.opencv import colors, frames, resample
from detection_ops.engine.render.opencv.frames import Bounds, Frame, Pair
from detection_ops.engine.render.opencv.resample import Into, Pixels
from detection_ops.engine.render.slots import Slot, Values

TYPES = {tf.uint8: np.uint8, tf.float32: np.float32}

Paint = Callable[[np.ndarray], Any]
"""Draws on all of the array that it is given."""


def prepared(image: Any, values: Values, step: Frame | None = None) -> Pixels:
    """The image after a further `step` that adds no padding. It uses any array of its type."""
    frame = Frame.read(image.view, values)
    if step is not None:
        frame = frame.then(step)
    shape, dtype = (*frame.size, image.channels), TYPES[image.dtype]
    top, left, bottom, right = bounds = frame.bounds() if image.view.pads else (0, 0, *frame.size)
    part, margins, paint = np.s_[top:bottom, left:right], _margins(frame.size, bounds), None
    if top < bottom and left < right:
        paint = _painter(image.source, frame.within(*bounds), image.color, values)
    fill = None if image.fill is lazy.MEAN else _scalar(colors.array(image.fill, values))

    def draw(into: Into) -> np.ndarray:
        out = np.empty(shape, dtype) if into is None or into.dtype != dtype else into
        if paint is not None:
            paint(out[part])
        if margins:
            _pad(out, margins, fill or (cv2.mean(out[part]) if paint else (0,)))
        return out

    return draw


def _painter(source: Any, frame: Frame, color: Any, values: Values) -> Paint:
    """Draws `frame`, which holds no padding, under a `Color` of slots or None."""
    is_spared = color is not None and lazy.spares_padding(source, color)
    if is_spared and (bounds := _content(source.image, frame, values)):
        return _beside_padding(source.image, frame, bounds, color, values)
    pixels = _SOURCES[type(source)](source, frame, values)
    if color is None:
        return lambda out: (drawn := pixels(out)) is out or colors.COPY(drawn, out)
    write = colors.writer(colors.read(color, values), _channels(source, values))
    return lambda out: write(pixels(None), out)


def _channels(source: Any, values: Values) -> int:
    if type(source) is lazy.Stored:
        return values[source.image].shape[2] if type(source.image) is Slot else 3
    return lazy.first_image(source).channels


def _beside_padding(image: Any, step: Frame, bounds: Bounds, color: Any, values: Values) -> Paint:
    """Colors the content of a stored image by a mean that its padding counts towards."""
    shown = Frame.read(image.view, values).then(step).within(*bounds)
    pixels, margins = _stored(image.source, shown, values), _margins(step.size, bounds)
    fill, fraction = colors.array(image.fill, values), math.prod(shown.size) / math.prod(step.size)
    earlier, later = colors.read(image.color, values), colors.read(color, values)
    offset = later.offset + later.of_mean @ np.resize((1 - fraction) * fill, image.channels)
    later = Color(later.matrix, offset, fraction * later.of_mean, later.limits)
    whole, part = earlier.then(later), np.s_[bounds[0] : bounds[2], bounds[1] : bounds[3]]
    write = colors.writer(whole, whole.of_mean.shape[1])

    def paint(out: np.ndarray) -> None:
        mean = write(pixels(None), out[part])
        if margins:
            changed = later.given_mean(earlier.given_mean(mean).of_pixel(mean))
            _pad(out, margins, _scalar(changed.of_pixel(fill)))

    return paint


def _content(image: Any, step: Frame, values: Values) -> Bounds | None:
    """Where an image lies after `step`, if it shows there and has padding of a given color."""
    if not image.view.pads or image.fill is lazy.MEAN:
        return None
    top, left, bottom, right = bounds = Frame.read(image.view, values).then(step).bounds()
    return bounds if top < bottom and left < right else None


def _margins(size: Pair, bounds: Bounds) -> list[Bounds]:
    """The rest of a canvas, as OpenCV's rectangles: left, top, width and height."""
    (height, width), (top, left, bottom, right) = size, bounds
    above, below = (0, 0, width, top), (0, bottom, width, height - bottom)
    beside = (0, top, left, bottom - top), (right, top, width - right, bottom - top)
    return [margin for margin in (above, below, *beside) if margin[2] and margin[3]]


def _pad(out: np.ndarray, margins: list[Bounds], fill: Any) -> None:
    for margin in margins:
        cv2.rectangle(out, margin, fill, cv2.FILLED)


def _scalar(fill: np.ndarray) -> list[float]:
    """One value for all channels or one for each, as OpenCV takes a color."""
    return fill.tolist() * (4 if len(fill) == 1 else 1)


def _stored(source: Any, frame: Frame, values: Values) -> Pixels:
    return resample.stored(source.image, frame, values)


def _nested(source: Any, frame: Frame, values: Values) -> Pixels:
    return prepared(source.image, values, frame)


def _chosen(source: Any, frame: Frame, values: Values) -> Pixels:
    return prepared(source.images[values[source.choice]], values, frame)


def _warped(source: Any, frame: Frame, values: Values) -> Pixels:
    """The source is drawn at the size that `affine.before_warp` gives, so no warp shrinks much."""
    image, (first, second, _), fill = source.image, values[source.matrix], _scalar(source.fill)
    inner = Frame.read(image.view, values)
    total = affine.compose(frame.affine(), (*first, *second))
    native = max(1 / min(map(abs, inner.scale)), 1.0)
    zoom = min(math.sqrt(abs(affine.determinant(total))), native)
    height, width = (max(round(side * zoom), 1) for side in inner.size)
    step = Frame.of((height, width), (height / inner.size[0], width / inner.size[1]))
    shown = _content(image, step, values)
    if shown and _scalar(colors.array(image.fill, values)) == fill:
        step = step.within(*shown)  # The warp makes the same padding for less.
    back = affine.compose(step.affine(), frames.inverse(total))
    pixels = prepared(image, values, step)
    reach = -1, -1, step.size[0] + 1, step.size[1] + 1
    top, left, bottom, right = bounds = frames.reached(back, reach, (0, 0, *frame.size))
    a, b, x, c, d, y = affine.compose(back, (1, 0, left + 0.5, 0, 1, top + 0.5))
    warp = resample.warper((a, b, x - 0.5, c, d, y - 0.5), (bottom - top, right - left), fill)
    margins = _margins(frame.size, bounds)

    def draw(into: Into) -> np.ndarray:
        out = resample.room(into, frame.size, upright := pixels(None))
        _pad(out, margins, fill)
        if top < bottom and left < right:
            warp(upright, out[top:bottom, left:right])
        return out

    return draw


def _quartered(source: Any, frame: Frame, values: Values) -> Pixels:
    halves, tiles, centre = [], [], frame.point(*values[source.centre])
    for side, middle, scale in zip(frame.size, centre, frame.scale, strict=True):
        edge = min(max(int((middle if scale > 0 else side - middle) + 0.5), 0), side)
        parts = ((0, edge), (edge, side)) if scale > 0 else ((side - edge, side), (0, side - edge))
        halves.append(parts)
    for index, image in enumerate(source.images):
        row, column = divmod(index, 2)[:: -1 if frame.swapped else 1]
        (top, bottom), (left, right) = halves[0][row], halves[1][column]
        quarter = frame.then(Frame.of((bottom - top, right - left), offset=(-top, -left)))
        tiles.append((prepared(image, values, quarter), np.s_[top:bottom, left:right]))
    like = np.empty((0, 0, image.channels), TYPES[image.dtype])

    def draw(into: Into) -> np.ndarray:
        out = resample.room(into, frame.size, like)
        for tile, part in tiles:
            tile(out[part])
        return out

    return draw


def _blended(source: Any, frame: Frame, values: Values) -> Pixels:
    first, second = (prepared(image, values, frame) for image in source[:2])
    fraction = values[source.fraction]

    def draw(into: Into) -> np.ndarray:
        out = first(into)
        return cv2.addWeighted(out, fraction, second(None), 1 - fraction, 0, out)

    return draw


def _pasted(source: Any, frame: Frame, values: Values) -> Pixels:
    under, over = prepared(source.under, values), prepared(source.over, values)
    cover = np.asarray(values[source.cover]).view(np.uint8)
    pasted = lambda _: cv2.copyTo(over(None), cover, under(None))  # noqa: E731
    return resample.resampled(pasted, cover.shape, frame)


def _blurred(source: Any, frame: Frame, values: Values) -> Pixels:
    sharp, sigma = prepared(source.image, values), values[source.sigma]
    taps = (2 * math.ceil(3 * sigma) + 1,) * 2

    def blurred(_: Into) -> np.ndarray:
        pixels = sharp(None)
        return cv2.GaussianBlur(pixels, taps, sigma, np.empty_like(pixels), 0, cv2.BORDER_REPLICATE)

    return resample.resampled(blurred if sigma else sharp, values[source.image.view.size], frame)


_SOURCES = {
    lazy.Stored: _stored,
    lazy.Nested: _nested,
    lazy.Chosen: _chosen,
    lazy.Warped: _warped,
    lazy.Quartered: _quartered,
    lazy.Blended: _blended,
    lazy.Pasted: _pasted,
    lazy.Blurred: _blurred,
}
