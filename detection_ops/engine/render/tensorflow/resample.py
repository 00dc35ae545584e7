"""Reads the window of a stored image that a view shows, and resizes it once."""

import contextvars
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import _tf_compat
from detection_ops.asserts import wrap_rare_branch
from detection_ops.engine.color import ColorTransform
from detection_ops.engine.lazy import RATIOS, ShrunkImage, StoredImage, choose_level
from detection_ops.engine.render.tensorflow.colors import convert
from detection_ops.engine.view import (
    Sampling,
    View,
    cond,
    cover_with_pixels,
    image_size,
    round_to_int,
    to_float,
)
from detection_ops.images.codecs import EncodedImage

_TOLERANCE = 0.1  # Of a pixel: how far pixels may land from where the view puts them.
_MAX_EXTENSION = 16
_BAND_ROWS = 64

shrink_in_bands: contextvars.ContextVar[bool] = contextvars.ContextVar("in_bands", default=False)
"""If set, uint8 images are shrunk a band of rows at a time, for runtimes that copy slowly."""

Finish = Callable[[ColorTransform | None, tf.DType], tf.Tensor]


def reorient(pixels: tf.Tensor, view: View) -> tf.Tensor:
    """Transposes and mirrors `[H, W, C]` pixels as `view` does."""
    channels = pixels.shape[-1]
    if view.swapped is not None:
        pixels = apply_if(view.swapped, lambda x: tf.transpose(x, [1, 0, 2]), pixels)
    if view.flips:
        for axis, mirrored in enumerate(tf.unstack(view.full_scale < 0)):
            pixels = apply_if(mirrored, functools.partial(tf.reverse, axis=[axis]), pixels)
    pixels.set_shape([None, None, channels])
    return pixels


def apply_if(
    condition: tf.Tensor, change: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor
) -> tf.Tensor:
    """Returns `change(x)` if `condition` is true, and otherwise `x`."""
    # XLA cannot take the gradient of a branch inside a loop.
    if _tf_compat.is_compiling() and tf.get_static_value(condition) is None:
        return tf.where(condition, change(x), x)
    return cond(condition, lambda: change(x), lambda: x)


def tile(values: tf.Tensor, times: Any) -> tf.Tensor:
    """Does what `tf.tile` does, also for uint16, for which that has no kernel."""
    if values.dtype != tf.uint16:
        return tf.tile(values, times)
    return tf.bitcast(tf.tile(tf.bitcast(values, tf.int16), times), tf.uint16)


def decode_shrunk(image: EncodedImage, level: tf.Tensor) -> tf.Tensor:
    """Decodes a whole image, halved `level` times."""
    size = -(-image.size // tf.gather(RATIOS, level))
    return read_window(image, tf.zeros([2], tf.int32), size, level)


def read_visible(source: StoredImage, view: View) -> tuple[tf.Tensor, Finish]:
    """Returns the stored pixels that `view` shows, and a function that draws the view from them."""
    if isinstance(source.image, EncodedImage) and source.image.cache is not None:
        source = source._replace(image=source.image.cache.in_graph(source.image))
    if isinstance(source.image, ShrunkImage):
        view = dataclasses.replace(view, sampling=Sampling())
    elif not view.moves:
        decoded = source.image.decode() if isinstance(source.image, EncodedImage) else source.image
        return decoded, functools.partial(convert, decoded)
    sampling = view.sampling
    if sampling is not None and source.nearest:
        sampling = dataclasses.replace(sampling, method="nearest")
    scale, offset = view.full_scale, view.full_offset
    extent = view.orient(to_float(source.size))
    level = None
    if sampling == Sampling():
        level = choose_level(tf.reduce_max(tf.abs(scale)))
        if isinstance(source.image, ShrunkImage):
            level = tf.maximum(level, source.image.level)
        ratio = tf.gather(to_float(RATIOS), level)
        scale, extent = scale * ratio, tf.math.ceil(extent / ratio)

    start, end = tf.zeros([2]), extent
    if view.cuts:
        start, end = cover_with_pixels((view.visible - offset) / scale, extent)
    corner, size = (tf.cast(view.orient(pair), tf.int32) for pair in (start, end - start))
    pixels = reorient(read_window(source.image, corner, size, level), view)
    if sampling is None:
        pixels = _crop(pixels, tf.zeros([2], tf.int32), view.size)
        return pixels, functools.partial(convert, pixels)
    landing = dataclasses.replace(view, scale=scale, swapped=None).corners(tf.stack([start, end]))
    return pixels, functools.partial(_fit, pixels, landing, tf.abs(scale), view.size, sampling)


def read_window(
    image: Any, corner: tf.Tensor, size: tf.Tensor, level: tf.Tensor | None
) -> tf.Tensor:
    """Reads a window of the image shrunk by `2 ** level`, in the shrunk image's coordinates."""
    if isinstance(image, ShrunkImage):
        return _pool_window(image.pixels, corner, size, level - image.level)
    if not isinstance(image, EncodedImage):
        return _pool_window(image, corner, size, level)
    crop = tf.concat([corner, size], 0)
    decode = functools.partial(tf.io.decode_and_crop_jpeg, image.data, crop, channels=3)
    ratios = RATIOS[:1] if level is None else RATIOS
    branches: list[Callable[[], tf.Tensor]] = [
        functools.partial(decode, ratio=ratio) for ratio in ratios
    ]

    def decode_other() -> tf.Tensor:
        decoded = image.decode()
        return wrap_rare_branch(lambda: _pool_window(decoded, corner, size, level))()

    branches.append(decode_other)
    index = tf.where(image.is_jpeg, 0 if level is None else level, len(ratios))
    pixels = tf.switch_case(index, branches)
    pixels.set_shape([None, None, 3])
    return pixels


def _crop(pixels: tf.Tensor, corner: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Crops `[H, W, C]` by copying whole rows. A window that covers everything is not copied."""
    channels = pixels.shape[-1]
    rows = tf.reshape(pixels, tf.shape(pixels)[:2] * [1, channels])
    window = tf.slice(rows, corner * [1, channels], size * [1, channels])
    return tf.reshape(window, tf.concat([size, [channels]], 0))


def _pool_window(
    image: tf.Tensor, corner: tf.Tensor, size: tf.Tensor, level: tf.Tensor | None
) -> tf.Tensor:
    """Averages pixels as a JPEG decoder's DCT scaling does, so that both kinds of input agree."""
    if level is None:
        return _crop(image, corner, size)
    ratio = tf.gather(RATIOS, level)
    stored = tf.minimum(size * ratio, image_size(image) - corner * ratio)

    def halve(pixels: tf.Tensor) -> tf.Tensor:
        return _resize(pixels, tf.shape(pixels)[:2] // 2, Sampling())  # The exact 2x2 mean.

    def pool(pixels: tf.Tensor) -> tf.Tensor:
        margins = tf.stack([tf.zeros([2], tf.int32), size * ratio - stored])
        pixels = halve(_extend(tf.cast(pixels, tf.float32), margins))
        for further in (2, 3):
            pixels = apply_if(level >= further, halve, pixels)
        return convert(pixels, None, image.dtype)

    if shrink_in_bands.get() and image.dtype == tf.uint8:
        return _pool_in_bands(image, corner, size, ratio)
    return apply_if(level > 0, pool, _crop(image, corner * ratio, stored))


def _pool_in_bands(
    image: tf.Tensor, corner: tf.Tensor, size: tf.Tensor, ratio: tf.Tensor
) -> tf.Tensor:
    """Averages a uint8 image, with only one band of rows in float32 at a time.

    The image enters no branch, since LiteRT would copy it for each.
    """
    channels, extent = image.shape[-1], image_size(image)
    width = size[1] * channels
    columns = tf.minimum(corner[1] * ratio + tf.range(size[1] * ratio), extent[1] - 1)
    of_channel = tf.gather(
        np.eye(channels, dtype=np.float32), tf.range(ratio * channels) % channels
    )

    def pool_band(first: Any, count: Any) -> tf.Tensor:
        ys = tf.minimum((corner[0] + first) * ratio + tf.range(count * ratio), extent[0] - 1)
        rows = tf.reshape(to_float(tf.gather(image, ys)), [count, ratio, extent[1] * channels])
        sums = tf.reshape(tf.reduce_sum(rows, 1), [count, extent[1], channels])
        sums = tf.reshape(tf.gather(sums, columns, axis=1), [count * size[1], ratio * channels])
        means = tf.matmul(sums, of_channel) / to_float(ratio * ratio)
        return convert(tf.reshape(means, [count, width]), None, tf.uint8)

    def append_band(done: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        count = tf.minimum(size[0] - done, _BAND_ROWS // ratio)
        return done + count, tf.concat([rows, pool_band(done, count)], 0)

    if (known := tf.get_static_value(ratio)) is not None:
        rows = _crop(image, corner, size) if known == 1 else pool_band(0, size[0])
    else:  # The loop is skipped at a ratio of 1. Otherwise it starts from one spare row.
        done = tf.where(ratio > 1, 0, size[0])
        first = tf.gather(image, corner[0] + tf.range(tf.maximum(done, 1)))
        first = tf.reshape(first, [-1, extent[1] * channels])
        first = tf.slice(first, [0, corner[1] * channels], [-1, width])
        shapes = (tf.TensorShape([]), tf.TensorShape([None, None]))
        rows = tf.while_loop(lambda done, _: done < size[0], append_band, (done, first), shapes)[1]
        rows = rows[-size[0] :]
    return tf.reshape(rows, [size[0], size[1], channels])


def _extend(pixels: tf.Tensor, margins: tf.Tensor) -> tf.Tensor:
    """Repeats the edge pixels: `margins` is `[[top, left], [bottom, right]]`."""
    top, left, bottom, right = tf.unstack(tf.reshape(margins, [4]))
    height, width, _ = tf.unstack(tf.shape(pixels))
    channels = pixels.shape[-1]
    rows = tf.reshape(pixels, [height, width * channels])

    def widen(rows: tf.Tensor) -> tf.Tensor:
        first, last = rows[:, :channels], rows[:, -channels:]
        return tf.concat([tile(first, [1, left]), rows, tile(last, [1, right])], 1)

    def heighten(rows: tf.Tensor) -> tf.Tensor:
        return tf.gather(rows, tf.clip_by_value(tf.range(-top, height + bottom), 0, height - 1))

    rows = apply_if(top + bottom > 0, heighten, apply_if(left + right > 0, widen, rows))
    return tf.reshape(rows, [height + top + bottom, width + left + right, channels])


def _fit(
    pixels: tf.Tensor,
    landing: tf.Tensor,
    scale: tf.Tensor,
    size: tf.Tensor,
    sampling: Sampling,
    color: ColorTransform | None,
    dtype: tf.DType,
) -> tf.Tensor:
    """Resizes `pixels` so that their corners land on `landing`, and keeps `size` from (0, 0).

    A resize maps whole pixels to whole pixels, so a corner that lands between two would shift the
    image by up to half a pixel. Repeating the edge a few times finds a corner that does not.
    """
    overhang = (landing - to_float(size) * [[0.0], [1.0]]) * [[-1.0], [1.0]]
    tolerance = _TOLERANCE * tf.maximum(scale, 1.0)

    def realign() -> tuple[tf.Tensor, tf.Tensor]:
        repeats = tf.reshape(tf.range(_MAX_EXTENSION, dtype=tf.float32), [-1, 1, 1])
        reach = overhang + repeats * scale
        error = tf.abs(reach - tf.maximum(tf.round(reach), 0.0))
        best = tf.argmin(tf.maximum(error, tolerance) + 1e-4 * repeats, 0, tf.int32)
        margins = tf.maximum(round_to_int(overhang + to_float(best) * scale), 0)
        # The cap matters only where one source pixel is larger than the whole output.
        return _extend(pixels, best), tf.minimum(margins, size + 10 * _MAX_EXTENSION)

    aligned = tf.reduce_all(tf.abs(overhang) <= tolerance)
    padded, margins = cond(aligned, lambda: (pixels, tf.zeros([2, 2], tf.int32)), realign)
    before, after = tf.unstack(margins)
    target = tf.maximum(size + before + after, 1)
    current = tf.shape(padded)[:2]

    def resize(values: tf.Tensor) -> tf.Tensor:
        return _resize(tf.cast(values, tf.float32), target, sampling)

    if not dtype.is_floating or color is None:

        def resize_and_convert() -> tf.Tensor:
            values = resize(padded)
            if sampling.method == "bicubic" and dtype.is_integer:  # It overshoots.
                values = tf.clip_by_value(values, dtype.min, dtype.max)
            return convert(values, color, dtype)

        same = tf.reduce_all(tf.equal(current, target))
        result = cond(same, lambda: convert(padded, color, dtype), resize_and_convert)
    else:
        # Color commutes with the resize, so it goes where the pixels are fewer.
        result = cond(
            tf.reduce_prod(current) <= tf.reduce_prod(target),
            lambda: apply_if(
                tf.reduce_any(tf.not_equal(current, target)),
                resize,
                convert(padded, color, tf.float32),
            ),
            lambda: convert(resize(padded), color, tf.float32),
        )
    return tf.cast(_crop(result, before, size), dtype)


def _resize(pixels: tf.Tensor, size: tf.Tensor, sampling: Sampling) -> tf.Tensor:
    """Resizes float32 pixels. That is faster than uint8 even with the cast, and LiteRT has it."""
    options = {"align_corners": sampling.convention == "tf1_corners"}
    if sampling.method != "area":
        options["half_pixel_centers"] = sampling.convention == "half_pixel"
    op = {
        "bilinear": tf.raw_ops.ResizeBilinear,
        "nearest": tf.raw_ops.ResizeNearestNeighbor,
        "bicubic": tf.raw_ops.ResizeBicubic,
        "area": tf.raw_ops.ResizeArea,
    }[sampling.method]
    return tf.squeeze(op(images=tf.expand_dims(pixels, 0), size=size, **options), 0)
