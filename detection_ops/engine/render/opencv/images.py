"""Draws a `LazyImage` whose tensors are slots, with one function for each kind of source."""

import math
from typing import Any

import cv2
import numpy as np
import tensorflow as tf

from detection_ops.engine import affine, lazy
from detection_ops.engine.affine import Bounds
from detection_ops.engine.color import ColorTransform
from detection_ops.engine.render.opencv import colors, frames, resample
from detection_ops.engine.render.opencv.frames import Frame, Pair
from detection_ops.engine.render.opencv.resample import Destination
from detection_ops.engine.render.slots import Values
from detection_ops.engine.view import Sampling

TYPES = {tf.uint8: np.uint8, tf.float32: np.float32}


def draw(image: Any, values: Values, into: Destination, step: Frame | None = None) -> np.ndarray:
    """Returns the `[H, W, C]` pixels of the image, after a further `step` that adds no padding."""
    frame = Frame.read(image.view, values)
    if step is not None:
        frame = frame.then(step)
    out = resample.reuse_or_allocate(into, frame.size, image.channels, TYPES[image.dtype])
    top, left, bottom, right = bounds = frame.bounds() if image.view.pads else (0, 0, *frame.size)
    content = out[top:bottom, left:right]
    if content.size:
        _draw_content(image, frame.crop(*bounds), values, content)
    if margins := _find_margins(frame.size, bounds):
        if image.fill is lazy.MEAN:
            _pad(out, margins, cv2.mean(content) if content.size else (0,))
        else:
            _pad(out, margins, _to_cv_color(colors.read_array(image.fill, values)))
    return out


def _draw_content(image: Any, frame: Frame, values: Values, out: np.ndarray) -> None:
    """Draws `frame`, which has no padding, from the image's source and in its color."""
    source, color = image.source, image.color
    is_spared = color is not None and lazy.can_skip_padding(source, color)
    if is_spared and (bounds := _find_content(source.image, frame, values)):
        _draw_padded(source.image, frame, bounds, color, values, out)
        return
    if color is None:
        pixels = _SOURCES[type(source)](source, frame, values, out)
    else:
        color = colors.read(color, values)
        is_enlarged = type(source) is lazy.StoredImage and min(map(abs, frame.scale)) > 1
        if not (is_enlarged and image.dtype == tf.float32 and colors.is_scaling(color)):
            colors.write(color, _SOURCES[type(source)](source, frame, values, None), out)
            return
        # Normalising first touches fewer pixels, and the resize then writes into the batch.
        pixels = resample.draw_stored(source, frame, values, out, color)
    if pixels is not out:
        colors.scale(pixels, out)


def _draw_padded(
    image: Any, step: Frame, bounds: Bounds, color: Any, values: Values, out: np.ndarray
) -> None:
    """Recolors a padded image by its mean, without a pass over the padding."""
    shown = Frame.read(image.view, values).then(step).crop(*bounds)
    fill = colors.read_array(image.fill, values)
    fraction = math.prod(shown.size) / math.prod(step.size)
    earlier, later = colors.read(image.color, values), colors.read(color, values)
    offset = later.offset + later.of_mean @ np.resize((1 - fraction) * fill, image.channels)
    later = ColorTransform(later.matrix, offset, fraction * later.of_mean, later.limits)
    combined, content = earlier.then(later), out[bounds[0] : bounds[2], bounds[1] : bounds[3]]
    mean = colors.write(combined, resample.draw_stored(image.source, shown, values, None), content)
    if margins := _find_margins(step.size, bounds):
        changed = later.bind_mean(earlier.bind_mean(mean).apply(mean))
        _pad(out, margins, _to_cv_color(changed.apply(fill)))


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


def _draw_nested(source: Any, frame: Frame, values: Values, into: Destination) -> np.ndarray:
    return draw(source.image, values, into, frame)


def _draw_chosen(source: Any, frame: Frame, values: Values, into: Destination) -> np.ndarray:
    return draw(source.images[values[source.choice]], values, into, frame)


def _draw_warped(source: Any, frame: Frame, values: Values, into: Destination) -> np.ndarray:
    """Draws the source at the size that `affine.prepare_warp` gives, so no warp shrinks much."""
    image, (first, second, _), fill = source.image, values[source.matrix], _to_cv_color(source.fill)
    inner = Frame.read(image.view, values)
    total = affine.compose(frame.matrix, (*first, *second))
    native = max(1 / min(map(abs, inner.scale)), 1.0)
    zoom = min(math.sqrt(abs(affine.determinant(total))), native)
    size = height, width = max(round(inner.size[0] * zoom), 1), max(round(inner.size[1] * zoom), 1)
    # The step undoes a flip, which the warp then makes for nothing.
    y, x = map(math.copysign, size, inner.scale)
    resize = x / inner.size[1], 0, max(-x, 0), 0, y / inner.size[0], max(-y, 0)
    step = Frame(size, (0, 0, height, width), resize, Sampling())
    shown = _find_content(image, step, values)
    if shown and _to_cv_color(colors.read_array(image.fill, values)) == fill:
        step = step.crop(*shown)  # The warp makes the same padding for less.
    back = affine.compose(step.matrix, frames.invert(total))
    reach = -1, -1, step.size[0] + 1, step.size[1] + 1
    top, left, bottom, right = bounds = frames.find_warped_bounds(back, reach, (0, 0, *frame.size))
    a, b, x, c, d, y = affine.compose(back, affine.translation(left + 0.5, top + 0.5))
    upright = draw(image, values, None, step)
    out = resample.reuse_or_allocate(into, frame.size, image.channels, upright.dtype)
    _pad(out, _find_margins(frame.size, bounds), fill)
    if top < bottom and left < right:
        resample.warp(upright, (a, b, x - 0.5, c, d, y - 0.5), out[top:bottom, left:right], fill)
    return out


def _draw_mosaic(source: Any, frame: Frame, values: Values, into: Destination) -> np.ndarray:
    first, halves = source.images[0], []
    out = resample.reuse_or_allocate(into, frame.size, first.channels, TYPES[first.dtype])
    y, x = values[source.centre]
    _, _, x, _, _, y = affine.compose(frame.matrix, affine.translation(x, y))
    for side, middle, scale in zip(frame.size, (y, x), frame.scale, strict=True):
        edge = min(max(int((middle if scale > 0 else side - middle) + 0.5), 0), side)
        parts = ((0, edge), (edge, side)) if scale > 0 else ((side - edge, side), (0, side - edge))
        halves.append(parts)
    for index, image in enumerate(source.images):
        row, column = divmod(index, 2)[:: -1 if frame.is_swapped else 1]
        (top, bottom), (left, right) = halves[0][row], halves[1][column]
        size = bottom - top, right - left
        quarter = Frame(size, (0, 0, *size), affine.translation(-left, -top))
        draw(image, values, out[top:bottom, left:right], frame.then(quarter))
    return out


def _draw_blended(source: Any, frame: Frame, values: Values, into: Destination) -> np.ndarray:
    out, other = draw(source[0], values, into, frame), draw(source[1], values, None, frame)
    fraction = values[source.fraction]
    return cv2.addWeighted(out, fraction, other, 1 - fraction, 0, out)


def _draw_pasted(source: Any, frame: Frame, values: Values, into: Destination) -> np.ndarray:
    cover = np.asarray(values[source.cover]).view(np.uint8)
    pixels = cv2.copyTo(draw(source.over, values, None), cover, draw(source.under, values, None))
    return resample.draw_array(pixels, frame, into)


def _draw_blurred(source: Any, frame: Frame, values: Values, into: Destination) -> np.ndarray:
    pixels = draw(source.image, values, None)
    if sigma := values[source.sigma]:
        taps = (2 * math.ceil(3 * sigma) + 1,) * 2
        out = np.empty_like(pixels)
        pixels = cv2.GaussianBlur(pixels, taps, sigma, out, 0, cv2.BORDER_REPLICATE)
    return resample.draw_array(pixels, frame, into)


_SOURCES: dict[type, Any] = {
    lazy.StoredImage: resample.draw_stored,
    lazy.NestedImage: _draw_nested,
    lazy.ChosenImage: _draw_chosen,
    lazy.WarpedImage: _draw_warped,
    lazy.MosaicImage: _draw_mosaic,
    lazy.BlendedImage: _draw_blended,
    lazy.PastedImage: _draw_pasted,
    lazy.BlurredImage: _draw_blurred,
}
