"""The renderer for graphs that XLA compiles, where no shape may depend on a value.

The reference cuts out a window of any size and resizes it. Here every pixel of the canvas looks up
its own source pixels, so a random zoom or shift changes only indices.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from detection_ops.engine import lazy
from detection_ops.engine.lazy import MEAN, RATIOS, LazyImage, LazyMasks
from detection_ops.engine.render import lookups
from detection_ops.engine.render import tensorflow as reference
from detection_ops.engine.render.tensorflow.colors import convert
from detection_ops.engine.view import Sampling, View, cover_with_pixels, to_float

METHODS = ("bilinear", "nearest")

blur, defer = reference.blur, reference.defer


def draw_image(image: LazyImage, dtype: tf.DType | None = None) -> tf.Tensor:
    """Draws the `[H, W, C]` pixels."""
    source, view, color = image.source, image.view, image.color
    dtype = image.dtype if dtype is None else dtype
    if isinstance(source, lazy.NestedImage):
        inner = source.image.move(dataclasses.replace(view, pads=False))
        pixels = draw_image(inner, dtype if color is None else tf.float32)
    elif isinstance(source, lazy.StoredImage) and isinstance(source.image, tf.Tensor):
        pixels = _draw_stored(source, view) if view.moves else source.image
    else:
        return reference.draw_image(image, dtype)  # XLA then names the op that it lacks.
    shown = _content_mask(view)[..., None]

    def mean(values: tf.Tensor) -> tf.Tensor:
        total = tf.reduce_sum(tf.where(shown, to_float(values), 0.0), [0, 1])
        return total / tf.maximum(tf.reduce_sum(to_float(shown)), 1.0)

    pixels = convert(pixels, color and color.bind_mean(mean(pixels)), dtype)
    if view.pads:
        fill = mean(pixels) if image.fill is MEAN else tf.convert_to_tensor(image.fill)
        pixels = tf.where(shown, pixels, convert(fill, None, dtype))
    pixels.set_shape([*view.static_size, image.channels])
    return pixels


def draw_masks(masks: LazyMasks) -> tf.Tensor:
    """Draws the `[N, H, W]` masks."""
    source, view = masks.source, masks.view
    if not (isinstance(source, lazy.DenseMasks) and view.moves) or view.swapped is not None:
        return reference.draw_masks(masks)
    ys, xs = lookups.find_nearest(view, source.size, tf.shape(source.masks)[1:], with_padding=True)
    drawn = tf.gather(tf.gather(tf.gather(source.masks, masks.rows), ys, axis=1), xs, axis=2)
    drawn = tf.where(_content_mask(view), drawn, tf.zeros([], drawn.dtype))
    drawn.set_shape(masks.static_shape)
    return drawn


def map_image(image: LazyImage, change: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
    return change(draw_image(image))


def map_batch(fn: Callable[[Any], Any], batch: Any) -> Any:
    """Calls `fn` on each element of a nest of dense tensors, and stacks the results.

    The gradient runs `fn` again, since XLA cannot read back shapes that a loop has stored.
    """
    traced = _trace_for_element(fn, batch)
    if traced.variables or not _float_leaves(batch):
        return _map_in_loop(traced, batch)

    def backward(pair: Any) -> list[tf.Tensor]:
        element, later = pair
        with tf.GradientTape() as tape:
            tape.watch(_float_leaves(element))
            results = _float_leaves(traced(element))
        found = tape.gradient(results, _float_leaves(element), later, unconnected_gradients="zero")
        return [tf.convert_to_tensor(each) for each in found]

    @tf.custom_gradient
    def attach_gradient(*_: tf.Tensor) -> Any:
        def gradient(*later: tf.Tensor) -> list[tf.Tensor]:
            return _map_in_loop(backward, (batch, [*map(tf.convert_to_tensor, later)]))

        return [tf.stop_gradient(each) for each in _float_leaves(stacked)], gradient

    stacked = tf.nest.map_structure(tf.stop_gradient, _map_in_loop(traced, batch))
    changed = iter(attach_gradient(*_float_leaves(batch)) if _float_leaves(stacked) else ())
    return tf.nest.map_structure(lambda x: next(changed) if x.dtype.is_floating else x, stacked)


def _trace_for_element(fn: Callable[[Any], Any], batch: Any) -> Any:
    specs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape[1:], x.dtype), batch)
    return tf.function(fn, autograph=False).get_concrete_function(specs)


def _map_in_loop(fn: Callable[[Any], Any], batch: Any) -> Any:
    """Maps in a plain loop. XLA knows the results' shapes even where tracing does not."""
    traced = _trace_for_element(fn, batch)
    results = tf.nest.map_structure(tf.TensorSpec.from_tensor, traced.structured_outputs)
    step = tf.autograph.experimental.do_not_convert(lambda element: traced(element))
    return tf.map_fn(step, batch, fn_output_signature=results)


def _float_leaves(nest: Any) -> list[tf.Tensor]:
    return [each for each in tf.nest.flatten(nest) if each.dtype.is_floating]


def _content_mask(view: View) -> tf.Tensor:
    """Returns a bool `[H, W]` that is true where the canvas is not padding."""
    start, end = tf.unstack(view.bounds)
    ys, xs = (
        (tf.range(view.size[axis]) >= start[axis]) & (tf.range(view.size[axis]) < end[axis])
        for axis in (0, 1)
    )
    return ys[:, None] & xs


def _draw_stored(source: lazy.StoredImage, view: View) -> tf.Tensor:
    """Draws the whole canvas, and fills its padding with the nearest edge pixel."""
    sampling = view.sampling or Sampling("nearest")
    if source.nearest:
        sampling = dataclasses.replace(sampling, method="nearest")
    if sampling.method not in METHODS or view.swapped is not None:
        what = "a quarter turn" if sampling.method in METHODS else f'method="{sampling.method}"'
        raise ValueError(f"XLA cannot compile {what}. Pass jit_compile=False.")
    pixels, ratio, top = source.image, tf.constant(1.0), tf.constant(0)
    extent = to_float(tf.shape(pixels)[:2])
    if sampling == Sampling():
        level = lazy.choose_level(tf.reduce_max(tf.abs(view.full_scale)))
        pixels, tops = _build_pyramid(pixels)
        ratio, top = tf.gather(to_float(RATIOS), level), tf.gather(tops, level)
        extent = tf.math.ceil(extent / ratio)
    scale, offset = view.full_scale * ratio, view.full_offset
    first, last = cover_with_pixels((view.visible - offset) / scale, extent)
    for axis in (0, 1):
        shift = to_float(top) if axis == 0 else 0.0
        along = functools.partial(
            _to_stored_index, first[axis] + shift, last[axis] + shift, scale[axis] < 0
        )
        count, step = last[axis] - first[axis], tf.abs(scale[axis])
        edge = tf.minimum(first[axis] * scale[axis], last[axis] * scale[axis]) + offset[axis]
        at = _sample_positions(to_float(tf.range(view.size[axis])) - edge, step, count, sampling)
        before = tf.gather(pixels, along(tf.floor(at)), axis=axis)
        if sampling.method == "nearest":
            pixels = before
            continue
        before, after = to_float(before), tf.gather(pixels, along(tf.floor(at) + 1), axis=axis)
        weights = tf.reshape(at - tf.floor(at), [-1, 1, 1][: 3 - axis])
        pixels = before + weights * (to_float(after) - before)
    return pixels


def _sample_positions(
    at: tf.Tensor, scale: tf.Tensor, count: tf.Tensor, sampling: Sampling
) -> tf.Tensor:
    """Maps the output pixels `at` of a resize to positions among `count` source pixels."""
    nudge = 2e-4 if sampling.method == "nearest" else 0.0
    rounding = 0.5 + nudge if nudge else 0.0
    if sampling.convention == "tf1":
        return at / scale + nudge
    if sampling.convention == "tf1_corners":
        return at * (count - 1) / tf.maximum(count * scale - 1, 1.0) + rounding
    return (at + 0.5) / scale - 0.5 + rounding


def _to_stored_index(
    first: tf.Tensor, end: tf.Tensor, mirrored: tf.Tensor, at: tf.Tensor
) -> tf.Tensor:
    """Maps the pixels `at` of a window to indices in the stored image."""
    index = tf.where(mirrored, end - 1 - at, first + at)
    return tf.cast(tf.clip_by_value(index, first, end - 1), tf.int32)


def _build_pyramid(pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Stacks the image at each of `RATIOS` vertically, and also returns each level's first row.

    A branch for each would be less work, but XLA cannot take its gradient inside a loop.
    """
    size, levels = tf.shape(pixels)[:2], [pixels]
    means, covered = pixels, (size + RATIOS[-1] - 1) // RATIOS[-1] * RATIOS[-1]
    for axis in (0, 1):
        means = tf.gather(means, tf.minimum(tf.range(covered[axis]), size[axis] - 1), axis=axis)
    for ratio in RATIOS[1:]:
        blocks = [covered[0] // ratio, 2, covered[1] // ratio, 2, pixels.shape[-1]]
        means = tf.reduce_mean(tf.reshape(to_float(means), blocks), [1, 3])
        level = convert(means, None, pixels.dtype)[:, : size[1]]
        levels.append(tf.pad(level, [[0, 0], [0, size[1] - tf.shape(level)[1]], [0, 0]]))
    return tf.concat(levels, 0), tf.cumsum([tf.shape(level)[0] for level in levels], exclusive=True)
