"""Draws a `LazyImage` of slots: one function for each of its sources."""

import math
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from detection_ops.engine import lazy
from detection_ops.engine.color import Color
from detection_ops.engine.render.opencv import colors, frames, resample
from detection_ops.engine.render.opencv.frames import Frame
from detection_ops.engine.render.slots import Values

TYPES = {tf.uint8: np.uint8, tf.float32: np.float32}

Into = np.ndarray | None
"""Where a source's pixels are to end up. It draws them there if they are of that type."""


def draw(image: Any, values: Values, out: Into = None, step: Frame | None = None) -> np.ndarray:
    """The `[H, W, C]` pixels, after a further `step` that adds no padding."""
    frame = Frame.read(image.view, values)
    if step is not None:
        frame = frame.then(step)
    height, width = frame.size
    if out is None:
        out = np.empty((height, width, image.channels), TYPES[image.dtype])
    top, left, bottom, right = bounds = frame.bounds() if image.view.pads else (0, 0, height, width)
    content = out[top:bottom, left:right]
    if content.size:
        _paint(image.source, frame.within(*bounds), image.color, values, content)
    if content.size == out.size:
        return out
    if image.fill is lazy.MEAN:
        return _padded(out, bounds, cv2.mean(content) if content.size else (0,) * 4)
    return _padded(out, bounds, _scalar(colors.array(image.fill, values)))


def _paint(source: Any, frame: Frame, color: Any, values: Values, out: np.ndarray) -> None:
    """Draws `frame`, which holds no padding, under a `Color` of slots or None."""
    if color is None:
        if (pixels := _SOURCES[type(source)](source, frame, values, out)) is not out:
            colors.convert(pixels, None, out)
    elif lazy.spares_padding(source, color) and (bounds := _content(source.image, frame, values)):
        inner, (top, left, bottom, right) = source.image, bounds
        shown = Frame.read(inner.view, values).then(frame).within(*bounds)
        pixels, fill = _stored(inner.source, shown, values, None), colors.array(inner.fill, values)
        mean, fraction = colors.mean_pixel(pixels), math.prod(shown.size) / math.prod(frame.size)
        earlier = colors.read(inner.color or Color(), values, lambda: mean)
        padded_mean = fraction * earlier.of_pixel(mean) + (1 - fraction) * fill
        color = colors.read(color, values, lambda: padded_mean)
        colors.convert(pixels, earlier.then(color), out[top:bottom, left:right])
        if fraction < 1:
            _padded(out, bounds, _scalar(color.of_pixel(fill)))
    else:
        pixels = _SOURCES[type(source)](source, frame, values, None)
        colors.convert(pixels, colors.read(color, values, lambda: colors.mean_pixel(pixels)), out)


def _content(image: Any, step: Frame, values: Values) -> frames.Bounds | None:
    """Where an image lies after `step`, if it shows there and has padding of a given color."""
    if not image.view.pads or image.fill is lazy.MEAN:
        return None
    top, left, bottom, right = bounds = Frame.read(image.view, values).then(step).bounds()
    return bounds if top < bottom and left < right else None


def _padded(out: np.ndarray, bounds: frames.Bounds, fill: Any) -> np.ndarray:
    (height, width, _), (top, left, bottom, right) = out.shape, bounds
    above, below = (0, 0, width, top), (0, bottom, width, height - bottom)
    beside = (0, top, left, bottom - top), (right, top, width - right, bottom - top)
    for margin in (above, below, *beside):
        if margin[2] and margin[3]:
            cv2.rectangle(out, margin, fill, cv2.FILLED)
    return out


def _scalar(fill: np.ndarray) -> list[float]:
    """One value for all channels or one for each, as OpenCV takes a color."""
    return fill.tolist() * (4 if len(fill) == 1 else 1)


def _stored(source: Any, frame: Frame, values: Values, into: Into) -> np.ndarray:
    return resample.stored(source.image, frame, values, into)


def _nested(source: Any, frame: Frame, values: Values, into: Into) -> np.ndarray:
    return draw(source.image, values, _if_for(source.image, into), frame)


def _if_for(image: Any, into: Into) -> Into:
    return into if into is not None and into.dtype == TYPES[image.dtype] else None


def _warped(source: Any, frame: Frame, values: Values, into: Into) -> np.ndarray:
    """The source is drawn at the size that `affine.before_warp` gives, so no warp shrinks much."""
    image, (first, second, _) = source.image, values[source.matrix]
    inner = Frame.read(image.view, values)
    total = frames.product(frame.affine(), (*first, *second))
    native = max(1 / min(map(abs, inner.scale)), 1.0)
    zoom = min(math.sqrt(abs(frames.determinant(total))), native)
    height, width = (max(round(side * zoom), 1) for side in inner.size)
    step = Frame.of((height, width), (height / inner.size[0], width / inner.size[1]))
    fill = _scalar(source.fill)
    shown = _content(image, step, values)
    if shown and _scalar(colors.array(image.fill, values)) == fill:
        step = step.within(*shown)  # The warp makes the same padding for less.
    back = frames.product(step.affine(), frames.inverse(total))
    pixels = draw(image, values, None, step)
    out = resample.room(into, frame.size, pixels)
    reach = -1, -1, step.size[0] + 1, step.size[1] + 1
    top, left, bottom, right = bounds = frames.reached(back, reach, (0, 0, *frame.size))
    if top < bottom and left < right:
        a, b, x, c, d, y = frames.product(back, (1, 0, left + 0.5, 0, 1, top + 0.5))
        content = out[top:bottom, left:right]
        resample.warp(pixels, (a, b, x - 0.5, c, d, y - 0.5), content.shape[:2], content, fill)
    return _padded(out, bounds, fill)


def _quartered(source: Any, frame: Frame, values: Values, into: Into) -> np.ndarray:
    first = source.images[0]
    if (out := _if_for(first, into)) is None:
        out = np.empty((*frame.size, first.channels), TYPES[first.dtype])
    halves = []
    centre = frame.point(*values[source.centre])
    for side, middle, scale in zip(frame.size, centre, frame.scale, strict=True):
        edge = min(max(int((middle if scale > 0 else side - middle) + 0.5), 0), side)
        parts = ((0, edge), (edge, side)) if scale > 0 else ((side - edge, side), (0, side - edge))
        halves.append(parts)
    for index, image in enumerate(source.images):
        row, column = divmod(index, 2)[:: -1 if frame.swapped else 1]
        (top, bottom), (left, right) = halves[0][row], halves[1][column]
        quarter = Frame.of((bottom - top, right - left), offset=(-top, -left))
        draw(image, values, out[top:bottom, left:right], frame.then(quarter))
    return out


def _blended(source: Any, frame: Frame, values: Values, into: Into) -> np.ndarray:
    first, second = (draw(image, values, None, frame) for image in source[:2])
    fraction, out = values[source.fraction], resample.room(into, frame.size, first)
    return cv2.addWeighted(first, fraction, second, 1 - fraction, 0, out)


def _pasted(source: Any, frame: Frame, values: Values, into: Into) -> np.ndarray:
    cover = np.asarray(values[source.cover]).view(np.uint8)
    pixels = cv2.copyTo(draw(source.over, values), cover, draw(source.under, values))
    return resample.resample(pixels, frame, into)


def _blurred(source: Any, frame: Frame, values: Values, into: Into) -> np.ndarray:
    pixels = draw(source.image, values)
    if (sigma := values[source.sigma]) > 0:
        taps, edge = 2 * math.ceil(3 * sigma) + 1, cv2.BORDER_REPLICATE
        pixels = cv2.GaussianBlur(pixels, (taps, taps), sigma, np.empty_like(pixels), sigma, edge)
    return resample.resample(pixels, frame, into)


_SOURCES = {
    lazy.Stored: _stored,
    lazy.Nested: _nested,
    lazy.Warped: _warped,
    lazy.Quartered: _quartered,
    lazy.Blended: _blended,
    lazy.Pasted: _pasted,
    lazy.Blurred: _blurred,
}
