"""Filters on `[H, W, C]` pixels that no color matrix can express. Each keeps the image's type."""

from collections.abc import Callable, Sequence

import tensorflow as tf

from detection_ops.engine.render.tensorflow.colors import convert
from detection_ops.engine.view import to_float


def cast_like(values: tf.Tensor, image: tf.Tensor) -> tf.Tensor:
    """Casts float32 `values` to the type of `image`, with clipping and rounding for integers."""
    if image.dtype.is_integer:
        values = tf.clip_by_value(values, image.dtype.min, image.dtype.max)
    return convert(values, None, image.dtype)


def apply_in_byte_range(
    change: Callable[[tf.Tensor], tf.Tensor], white: float | tf.Tensor, image: tf.Tensor
) -> tf.Tensor:
    """Applies `change`, which expects values from 0 to 255, to an image that ends at `white`."""
    if isinstance(white, float) and white == 255:
        return change(image)
    return cast_like(change(to_float(image) * (255 / white)) * (white / 255), image)


def apply_in_window(
    image: tf.Tensor, corners: tf.Tensor, change: Callable[[tf.Tensor], tf.Tensor]
) -> tf.Tensor:
    """Applies `change` only within the int32 `(top, left, bottom, right)` of `corners`."""
    start, end = tf.split(corners, 2)
    part = change(image[start[0] : end[0], start[1] : end[1]])
    return tf.raw_ops.TensorStridedSliceUpdate(
        input=image, begin=start, end=end, strides=[1, 1], value=part
    )


def _to_uint8(image: tf.Tensor) -> tf.Tensor:
    if image.dtype == tf.uint8:
        return image
    return convert(tf.clip_by_value(to_float(image), 0.0, 255.0), None, tf.uint8)


def _map_values(image: tf.Tensor, change: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    return cast_like(change(to_float(image)), image)


def adjust_gamma(image: tf.Tensor, exponent: tf.Tensor, gain: float) -> tf.Tensor:
    def curve(values: tf.Tensor) -> tf.Tensor:
        # Several times quicker than tf.pow, which is not vectorised.
        return 255 * gain * tf.exp(exponent * tf.math.log(tf.maximum(values, 1e-20) / 255))

    return _map_values(image, curve)


def blur(image: tf.Tensor, sigma: tf.Tensor) -> tf.Tensor:
    """Applies a Gaussian blur with a radius of `3 * sigma`, and repeats the edge pixels."""
    return cast_like(_blur_floats(to_float(image), sigma), image)


def _blur_floats(values: tf.Tensor, sigma: tf.Tensor) -> tf.Tensor:
    radius = tf.cast(tf.math.ceil(3 * sigma), tf.int32)
    weights = tf.nn.softmax(-0.5 * (to_float(tf.range(-radius, radius + 1)) / sigma) ** 2)
    height, width, channels = tf.unstack(tf.shape(values))
    ys, xs = (tf.clip_by_value(tf.range(-radius, n + radius), 0, n - 1) for n in (height, width))
    rows = tf.reshape(tf.gather(values, xs, axis=1), [height, -1])

    def convolve(shifted: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
        return tf.while_loop(
            lambda tap, _: tap <= 2 * radius,
            lambda tap, total: (tap + 1, total + weights[tap] * shifted(tap)),
            (tf.constant(1), weights[0] * shifted(tf.constant(0))),
            shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, None])),
            parallel_iterations=1,
        )[1]

    across = convolve(lambda tap: tf.slice(rows, [0, tap * channels], [-1, width * channels]))
    tall = tf.gather(across, ys)
    down = convolve(lambda tap: tf.slice(tall, [tap, 0], [height, -1]))
    result = tf.reshape(down, tf.shape(values))
    result.set_shape(values.shape)
    return result


def sharpen(image: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """Scales each pixel's distance from a slightly blurred image."""
    soft = _blur_floats(to_float(image), tf.constant(0.6))
    return cast_like(soft + factor * (to_float(image) - soft), image)


def sharpen_3x3(image: tf.Tensor, factor: tf.Tensor) -> tf.Tensor:
    """Sharpens as Pillow does, with a smaller blur that leaves the outermost pixels alone."""
    values = to_float(image)
    rows = values[:-2] + values[1:-1] + values[2:]
    detail = (9 * values[1:-1, 1:-1] - rows[:, :-2] - rows[:, 1:-1] - rows[:, 2:]) / 13
    detail = tf.pad(detail, [[1, 1], [1, 1], [0, 0]])[: tf.shape(image)[0], : tf.shape(image)[1]]
    return cast_like(values + (factor - 1) * tf.ensure_shape(detail, image.shape), image)


def recompress(image: tf.Tensor, quality: tf.Tensor) -> tf.Tensor:
    encoded = tf.raw_ops.EncodeJpegVariableQuality(images=_to_uint8(image), quality=quality)
    return tf.cast(tf.io.decode_jpeg(encoded, channels=image.shape[-1]), image.dtype)


def erase(
    image: tf.Tensor, corners: tf.Tensor, sizes: tf.Tensor, fill: Sequence[float]
) -> tf.Tensor:
    """Paints the rectangles given by int32 `[n, 2]` `corners` and `sizes`."""
    height, width, channels = tf.unstack(tf.shape(image))
    along = [tf.range(height), tf.range(width * channels) // channels]
    ys, xs = (
        to_float((along[i] >= corners[:, i, None]) & (along[i] < (corners + sizes)[:, i, None]))
        for i in (0, 1)
    )
    paint = cast_like(tf.tile(tf.broadcast_to(to_float(fill), [channels]), [width]), image)
    rows = tf.where(tf.matmul(ys, xs, transpose_a=True) > 0, paint, tf.reshape(image, [height, -1]))
    erased = tf.reshape(rows, tf.shape(image))
    erased.set_shape(image.shape)
    return erased


def solarize(image: tf.Tensor, threshold: tf.Tensor) -> tf.Tensor:
    """Inverts the values from `threshold` up."""
    return _map_values(image, lambda values: tf.where(values < threshold, values, 255 - values))


def brighten_shadows(image: tf.Tensor, added: tf.Tensor) -> tf.Tensor:
    """Adds to the values under 128."""
    return _map_values(image, lambda values: tf.where(values < 128, values + added, values))


def posterize(image: tf.Tensor, dropped_bits: tf.Tensor) -> tf.Tensor:
    step = 2.0**dropped_bits
    return _map_values(image, lambda values: tf.floor(values / step) * step)


def autocontrast(image: tf.Tensor) -> tf.Tensor:
    """Stretches each channel to the range 0 to 255."""
    low = to_float(tf.reduce_min(tf.reduce_min(image, 0), 0))
    span = to_float(tf.reduce_max(tf.reduce_max(image, 0), 0)) - low
    gain, low = tf.where(span > 0, 255 / span, 1.0), tf.where(span > 0, low, 0.0)
    return _map_values(image, lambda values: (values - low) * gain)


def equalize(image: tf.Tensor) -> tf.Tensor:
    """Flattens each channel's histogram."""
    channels = image.shape[-1]
    bins = tf.cast(_to_uint8(image), tf.int32) + 256 * tf.range(channels)
    counts = tf.math.bincount(tf.reshape(bins, [-1]), minlength=256 * channels)
    counts = tf.reshape(counts, [channels, 256])
    darker = tf.cumsum(counts, 1, exclusive=True)
    step = tf.reduce_max(tf.where(counts > 0, darker, 0), 1, keepdims=True) // 255
    spread = (darker + step // 2) // tf.maximum(step, 1)
    curves = to_float(tf.where(step > 0, spread, tf.range(256)))
    return tf.gather(cast_like(tf.minimum(tf.reshape(curves, [-1]), 255.0), image), bins)
