"""Draws a `LazyImage`: one function for each of its sources."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops.engine import affine, lazy
from detection_ops.engine.color import Color
from detection_ops.engine.lazy import MEAN, LazyImage
from detection_ops.engine.render.tensorflow import filters
from detection_ops.engine.render.tensorflow.colors import convert, mean_pixel
from detection_ops.engine.render.tensorflow.resample import reorient, tiled, when, window
from detection_ops.engine.view import View, floats


def draw_image(image: LazyImage, dtype: tf.DType | None = None) -> tf.Tensor:
    """The `[H, W, C]` pixels. A float `dtype` saves the rounding of a uint8 image."""
    dtype = image.dtype if dtype is None else dtype
    pixels = _draw(image.source, image.view.content(), image.color, dtype)
    pixels.set_shape([None, None, image.channels])
    if image.view.pads:
        pixels = _pad(pixels, image.view, mean_pixel(pixels) if image.fill is MEAN else image.fill)
    pixels.set_shape([*image.view.static_size, image.channels])
    return pixels


def map_image(image: LazyImage, change: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    return change(draw_image(image))


def blurred(image: LazyImage, sigma: tf.Tensor) -> LazyImage:
    pixels = when(sigma > 0, lambda x: filters.blur(x, sigma), draw_image(image))
    return LazyImage.of(pixels, View.of(image.view.size))


@functools.singledispatch
def _draw(source: Any, view: View, color: Color | None, dtype: tf.DType) -> tf.Tensor:
    """The pixels of `view`, which holds no padding. A `Stored` image is the usual source."""
    return window(source, view)[1](color, dtype)


@_draw.register
def _nested(source: lazy.Nested, view: View, color: Color | None, dtype: tf.DType) -> tf.Tensor:
    inner = source.image.move(view)
    if color is None:
        return draw_image(inner, dtype)
    if not lazy.spares_padding(source, color):
        return convert(draw_image(inner, tf.float32), color, dtype)
    assert isinstance(inner.source, lazy.Stored)
    content, earlier = inner.view.content(), inner.color or Color()
    pixels, finish = window(inner.source, content)
    mean = mean_pixel(pixels)
    earlier = earlier.given_mean(mean)
    fraction = tf.reduce_prod(floats(content.size) / floats(inner.view.size))
    color = color.given_mean(fraction * earlier.of_pixel(mean) + (1 - fraction) * inner.fill)
    drawn = finish(earlier.then(color), dtype)
    drawn.set_shape([None, None, color.channels(inner.channels)])
    return _pad(drawn, inner.view, color.of_pixel(inner.fill))


@_draw.register
def _chosen(source: lazy.Chosen, view: View, color: Color | None, dtype: tf.DType) -> tf.Tensor:
    draws = [functools.partial(_nested, lazy.Nested(x), view, color, dtype) for x in source.images]
    return tf.switch_case(source.choice, draws)


@_draw.register
def _warped(source: lazy.Warped, view: View, color: Color | None, dtype: tf.DType) -> tf.Tensor:
    image, matrix, fill = source
    step, back = affine.before_warp(image.view, matrix, view, detail=1.0)
    pixels = draw_image(image.move(step), tf.float32)
    # The op counts from pixel centres, and fills with one number for all channels.
    to_corner = tf.constant([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]], tf.float32)
    back = affine.invert(to_corner) @ back @ to_corner
    uniform = bool((fill == fill[0]).all())
    pixels = tf.raw_ops.ImageProjectiveTransformV3(
        images=convert(pixels, None if uniform else Color(offset=-fill), tf.float32)[None],
        transforms=tf.reshape(back, [1, 9])[:, :8],
        output_shape=tf.maximum(view.size, 1),
        fill_value=fill[0] if uniform else 0.0,
        interpolation="NEAREST" if image.nearest else "BILINEAR",
    )[0, : view.size[0], : view.size[1]]
    pixels.set_shape([None, None, image.channels])
    pixels = convert(pixels, None if uniform else Color(offset=fill), tf.float32)
    return convert(pixels, color, dtype)


@_draw.register
def _quartered(
    source: lazy.Quartered, view: View, color: Color | None, dtype: tf.DType
) -> tf.Tensor:
    upright = view.upright()
    centre = tf.cast(upright.points(floats(source.centre)) + 0.5, tf.int32)
    edges = tf.stack([[0, 0], tf.clip_by_value(centre, 0, upright.size), upright.size])
    channels = source.images[0].channels
    tiles = []
    for index, image in enumerate(source.images):
        row, column = divmod(index, 2)
        start = tf.stack([edges[row, 0], edges[column, 1]])
        size = tf.stack([edges[row + 1, 0], edges[column + 1, 1]]) - start
        quarter = upright.then(View.of(size, offset=-floats(start), cuts=True))
        tile = draw_image(image.move(quarter), dtype if color is None else tf.float32)
        tiles.append(tf.reshape(tile, size * [1, channels]))
    rows = tf.concat([tf.concat(tiles[:2], 1), tf.concat(tiles[2:], 1)], 0)
    pixels = tf.reshape(rows, tf.concat([upright.size, [channels]], 0))
    pixels.set_shape([None, None, channels])
    return convert(reorient(pixels, view), color, dtype)


@_draw.register
def _blended(source: lazy.Blended, view: View, color: Color | None, dtype: tf.DType) -> tf.Tensor:
    first, second = (draw_image(image.move(view), tf.float32) for image in source[:2])
    return convert(first * source.fraction + second * (1 - source.fraction), color, dtype)


@_draw.register
def _pasted(source: lazy.Pasted, view: View, color: Color | None, dtype: tf.DType) -> tf.Tensor:
    under, over = draw_image(source.under), draw_image(source.over)
    pixels = tf.where(source.cover[..., None], over, under)
    pixels.set_shape(under.shape)
    return _draw(lazy.Stored(pixels, source.under.nearest), view, color, dtype)


@_draw.register
def _blurred(source: lazy.Blurred, view: View, color: Color | None, dtype: tf.DType) -> tf.Tensor:
    return _draw(blurred(*source).source, view, color, dtype)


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
            return tf.gather(tiled(value, [1, width]), tf.zeros([height], tf.int32))

        def widen(rows: tf.Tensor) -> tf.Tensor:
            height = tf.shape(rows)[0]
            return tf.concat([block(height, left), rows, block(height, right)], 1)

        def heighten(rows: tf.Tensor) -> tf.Tensor:
            return tf.concat([block(top, view.size[1]), rows, block(bottom, view.size[1])], 0)

        rows = when(top + bottom > 0, heighten, when(left + right > 0, widen, rows))
    return tf.reshape(rows, tf.concat([view.size, [channels]], 0))
