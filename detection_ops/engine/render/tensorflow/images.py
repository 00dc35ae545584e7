"""Draws a `LazyImage`, with one function for each kind of source."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops.engine import affine, lazy
from detection_ops.engine.color import ColorTransform
from detection_ops.engine.lazy import MEAN, LazyImage
from detection_ops.engine.render.tensorflow import filters
from detection_ops.engine.render.tensorflow.colors import convert, mean_pixel
from detection_ops.engine.render.tensorflow.resample import apply_if, read_visible, reorient, tile
from detection_ops.engine.view import View, to_float


def draw_image(image: LazyImage, dtype: tf.DType | None = None) -> tf.Tensor:
    """Draws the `[H, W, C]` pixels. A float `dtype` skips the rounding of a uint8 image."""
    dtype = image.dtype if dtype is None else dtype
    pixels = _draw(image.source, image.view.crop_to_content(), image.color, dtype)
    pixels.set_shape([None, None, image.channels])
    if image.view.pads:
        pixels = _pad(pixels, image.view, mean_pixel(pixels) if image.fill is MEAN else image.fill)
    pixels.set_shape([*image.view.static_size, image.channels])
    return pixels


def map_image(image: LazyImage, change: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    return change(draw_image(image))


def blur(image: LazyImage, sigma: tf.Tensor) -> LazyImage:
    pixels = apply_if(sigma > 0, lambda x: filters.blur(x, sigma), draw_image(image))
    return LazyImage.wrap(pixels, View.from_size(image.view.size))


@functools.singledispatch
def _draw(source: Any, view: View, color: ColorTransform | None, dtype: tf.DType) -> tf.Tensor:
    """Draws `view`, which has no padding. This default handles a `StoredImage`."""
    return read_visible(source, view)[1](color, dtype)


@_draw.register
def _draw_nested(
    source: lazy.NestedImage, view: View, color: ColorTransform | None, dtype: tf.DType
) -> tf.Tensor:
    inner = source.image.move(view)
    if color is None:
        return draw_image(inner, dtype)
    if not lazy.can_skip_padding(source, color):
        return convert(draw_image(inner, tf.float32), color, dtype)
    assert isinstance(inner.source, lazy.StoredImage)
    content, earlier = inner.view.crop_to_content(), inner.color or ColorTransform()
    pixels, finish = read_visible(inner.source, content)
    mean = mean_pixel(pixels)
    earlier = earlier.bind_mean(mean)
    fraction = tf.reduce_prod(to_float(content.size) / to_float(inner.view.size))
    color = color.bind_mean(fraction * earlier.apply(mean) + (1 - fraction) * inner.fill)
    drawn = finish(earlier.then(color), dtype)
    drawn.set_shape([None, None, color.channels(inner.channels)])
    return _pad(drawn, inner.view, color.apply(inner.fill))


@_draw.register
def _draw_chosen(
    source: lazy.ChosenImage, view: View, color: ColorTransform | None, dtype: tf.DType
) -> tf.Tensor:
    options = map(lazy.NestedImage, source.images)
    draws = [functools.partial(_draw_nested, option, view, color, dtype) for option in options]
    return tf.switch_case(source.choice, draws)


@_draw.register
def _draw_warped(
    source: lazy.WarpedImage, view: View, color: ColorTransform | None, dtype: tf.DType
) -> tf.Tensor:
    image, matrix, fill = source
    step, back = affine.prepare_warp(image.view, matrix, view, detail=1.0)
    pixels = draw_image(image.move(step), tf.float32)
    # The op counts from pixel centres, and fills with one number for all channels.
    to_corner = tf.constant([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]], tf.float32)
    back = affine.invert(to_corner) @ back @ to_corner
    uniform = bool((fill == fill[0]).all())
    pixels = tf.raw_ops.ImageProjectiveTransformV3(
        images=convert(pixels, None if uniform else ColorTransform(offset=-fill), tf.float32)[None],
        transforms=tf.reshape(back, [1, 9])[:, :8],
        output_shape=tf.maximum(view.size, 1),
        fill_value=fill[0] if uniform else 0.0,
        interpolation="NEAREST" if image.nearest else "BILINEAR",
    )[0, : view.size[0], : view.size[1]]
    pixels.set_shape([None, None, image.channels])
    pixels = convert(pixels, None if uniform else ColorTransform(offset=fill), tf.float32)
    return convert(pixels, color, dtype)


@_draw.register
def _draw_mosaic(
    source: lazy.MosaicImage, view: View, color: ColorTransform | None, dtype: tf.DType
) -> tf.Tensor:
    upright = view.without_flips()
    centre = tf.cast(upright.points(to_float(source.centre)) + 0.5, tf.int32)
    edges = tf.stack([[0, 0], tf.clip_by_value(centre, 0, upright.size), upright.size])
    channels = source.images[0].channels
    tiles = []
    for index, image in enumerate(source.images):
        row, column = divmod(index, 2)
        start = tf.stack([edges[row, 0], edges[column, 1]])
        size = tf.stack([edges[row + 1, 0], edges[column + 1, 1]]) - start
        quarter = upright.then(View.from_size(size, offset=-to_float(start), cuts=True))
        tile = draw_image(image.move(quarter), dtype if color is None else tf.float32)
        tiles.append(tf.reshape(tile, size * [1, channels]))
    rows = tf.concat([tf.concat(tiles[:2], 1), tf.concat(tiles[2:], 1)], 0)
    pixels = tf.reshape(rows, tf.concat([upright.size, [channels]], 0))
    pixels.set_shape([None, None, channels])
    return convert(reorient(pixels, view), color, dtype)


@_draw.register
def _draw_blended(
    source: lazy.BlendedImage, view: View, color: ColorTransform | None, dtype: tf.DType
) -> tf.Tensor:
    first, second = (draw_image(image.move(view), tf.float32) for image in source[:2])
    return convert(first * source.fraction + second * (1 - source.fraction), color, dtype)


@_draw.register
def _draw_pasted(
    source: lazy.PastedImage, view: View, color: ColorTransform | None, dtype: tf.DType
) -> tf.Tensor:
    under, over = draw_image(source.under), draw_image(source.over)
    pixels = tf.where(source.cover[..., None], over, under)
    pixels.set_shape(under.shape)
    return _draw(lazy.StoredImage(pixels, source.under.nearest), view, color, dtype)


@_draw.register
def _draw_blurred(
    source: lazy.BlurredImage, view: View, color: ColorTransform | None, dtype: tf.DType
) -> tf.Tensor:
    return _draw(blur(*source).source, view, color, dtype)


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
            return tf.gather(tile(value, [1, width]), tf.zeros([height], tf.int32))

        def widen(rows: tf.Tensor) -> tf.Tensor:
            height = tf.shape(rows)[0]
            return tf.concat([block(height, left), rows, block(height, right)], 1)

        def heighten(rows: tf.Tensor) -> tf.Tensor:
            return tf.concat([block(top, view.size[1]), rows, block(bottom, view.size[1])], 0)

        rows = apply_if(top + bottom > 0, heighten, apply_if(left + right > 0, widen, rows))
    return tf.reshape(rows, tf.concat([view.size, [channels]], 0))
