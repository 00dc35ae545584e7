"""Layers that set the image's size. A `fill` is in the image's units at that step."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from detection_ops.engine.plan import Plan
from detection_ops.engine.render import xla
from detection_ops.engine.view import Sampling, View, round_to_int, to_float
from detection_ops.layers import arguments
from detection_ops.layers.arguments import Range, Size, Values, optional
from detection_ops.layers.context import Context
from detection_ops.layers.sample_layer import RANDOM_SIZE, SampleLayer, Zoom

_MIN_SNAPPED_WINDOW = 200


def fit_size(size: tf.Tensor, canvas: Any) -> tf.Tensor:
    """Scales `size`, at its aspect ratio, until it just fits in `canvas`. Returns float32."""
    return to_float(size) * tf.reduce_min(to_float(canvas) / to_float(size))


def letterbox(
    plan: Plan,
    size: Any,
    fill: Values = 0,
    sampling: Sampling | None = None,
    center: bool = False,
    enlarge: bool = True,
) -> Plan:
    inner = tf.maximum(round_to_int(fit_size(plan.size, size)), 1)
    inner = inner if enlarge else tf.minimum(inner, plan.size)
    offset = tf.floor((to_float(size) - to_float(inner)) / 2) if center else None
    return plan.place(size, resize=inner, offset=offset, fill=fill, sampling=sampling, cuts=False)


def _truncate(size: tf.Tensor) -> tf.Tensor:
    return tf.maximum(tf.cast(size, tf.int32), 1)


class Resizer(SampleLayer):
    def __init__(self, method: str, sampling: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.method, self.sampling = method, sampling
        self._sampling = Sampling(method, sampling)
        self.supports_jit &= method in xla.METHODS

    def max_zoom(self, training: bool) -> Zoom | None:
        # Only the default resize reads a shrunk image as it reads the whole one.
        return self._default_max_zoom(training) if self._sampling == Sampling() else None

    def _default_max_zoom(self, training: bool) -> Zoom | None:
        return None


class Resize(Resizer):
    """Stretches the image to `height` by `width`.

    Args:
        method: "bilinear", "nearest", "bicubic" or "area".
        sampling: "half_pixel", "tf1" (the Object Detection API's: no half-pixel centres, no DCT
            scaling) or "tf1_corners" (corners aligned).

    Example:
        >>> layers.Resize(8, 12)(tf.zeros([20, 40, 3])).shape
        TensorShape([8, 12, 3])
    """

    def __init__(
        self,
        height: int,
        width: int,
        *,
        method: str = "bilinear",
        sampling: str = "half_pixel",
        **kwargs: Any,
    ) -> None:
        super().__init__(method, sampling, **kwargs)
        self.height = arguments.integer(height, "height")
        self.width = arguments.integer(width, "width")

    def apply(self, plan: Plan, context: Context) -> Plan:
        return plan.place(resize=(self.height, self.width), sampling=self._sampling)

    def _default_max_zoom(self, training: bool) -> Zoom:
        return Zoom(shorter=max(self.height, self.width))


class RandomResize(Resizer):
    """Stretches the image to one of `sizes`, the same for a whole batch and on all replicas.

    Outside training it takes the middle one, by area.

    Args:
        sizes: Each is a side or `(height, width)`. One that is listed twice is twice as likely.
        widths: A width for each of `sizes`, which are then heights. Configs write pairs so.
        method: "bilinear", "nearest", "bicubic" or "area".
        sampling: As for `Resize`.

    Example:
        >>> resize, batch = layers.RandomResize([8, (12, 16), 24]), tf.zeros([2, 20, 40, 3])
        >>> sorted({tuple(resize(batch, True, seed).shape[1:3]) for seed in range(9)})
        [(8, 8), (12, 16), (24, 24)]
    """

    not_compiled = RANDOM_SIZE
    not_on_workers = "They do not know which batch a sample will be in."

    def __init__(
        self,
        sizes: Sequence[Size],
        *,
        widths: Sequence[int] | None = None,
        method: str = "bilinear",
        sampling: str = "half_pixel",
        **kwargs: Any,
    ) -> None:
        super().__init__(method, sampling, **kwargs)
        if not hasattr(sizes, "__len__") or not len(sizes):
            raise arguments.refuse("sizes", "a list of sides or of (height, width) pairs", sizes)
        self.sizes, own = zip(*(arguments.size(size, "sizes") for size in sizes), strict=True)
        given = own if widths is None else arguments.integers(widths, "widths")
        if widths is not None and (own != self.sizes or len(given) != len(own)):
            raise arguments.refuse("widths", "one number for each height in `sizes`", widths)
        self.widths = None if given == self.sizes else given

    def apply(self, plan: Plan, context: Context) -> Plan:
        sizes = sorted(zip(self.sizes, self.widths or self.sizes, strict=True), key=math.prod)
        size = sizes[len(sizes) // 2]
        if context.training and len(set(sizes)) > 1:
            size = tf.gather(sizes, context.for_batch().integer(len(sizes)))
        return plan.place(resize=size, sampling=self._sampling)

    def _default_max_zoom(self, training: bool) -> Zoom:
        return Zoom(shorter=max([*self.sizes, *(self.widths or ())]))


class Letterbox(Resizer):
    """Scales the image to fit `size`, a side or `(height, width)`, and pads bottom and right.

    Args:
        center: Whether to pad both sides evenly instead. An odd pixel goes to the bottom or right.
        enlarge: Whether an image that already fits is scaled up, or only padded.
        fill: The padding's value, or one for each channel.
        method: "bilinear", "nearest", "bicubic" or "area".
        sampling: As for `Resize`.

    Example:
        >>> sample = {"image": tf.zeros([20, 40, 3]), "groundtruth_boxes": [[0.0, 0.0, 1.0, 1.0]]}
        >>> result = layers.Letterbox(32)(sample)
        >>> result["groundtruth_boxes"].numpy().tolist()
        [[0.0, 0.0, 0.5, 1.0]]
    """

    def __init__(
        self,
        size: Size,
        center: bool = False,
        enlarge: bool = True,
        *,
        fill: Values = 0,
        method: str = "bilinear",
        sampling: str = "half_pixel",
        **kwargs: Any,
    ) -> None:
        super().__init__(method, sampling, **kwargs)
        self.size = arguments.size(size)
        self.center = arguments.one_of(center, "center", (False, True))
        self.enlarge = arguments.one_of(enlarge, "enlarge", (False, True))
        self.fill = arguments.fill(fill)

    def apply(self, plan: Plan, context: Context) -> Plan:
        size = tuple(self.size)
        return letterbox(plan, size, self.fill, self._sampling, self.center, self.enlarge)

    def _default_max_zoom(self, training: bool) -> Zoom:
        return Zoom(longer=max(self.size))


class ScaleJitter(Resizer):
    """Letterboxes to `size` times a factor from `scale`, then crops at random or pads to `size`.

    Outside training it is `Letterbox(size)`.

    Args:
        fill: The padding's value, or one for each channel.
        method: "bilinear", "nearest", "bicubic" or "area".
        sampling: As for `Resize`.

    Example:
        >>> layers.ScaleJitter(64, scale=(0.1, 2.0))(tf.zeros([20, 40, 3]), training=True).shape
        TensorShape([64, 64, 3])
    """

    def __init__(
        self,
        size: Size,
        scale: Range = (0.1, 2.0),
        *,
        fill: Values = 0,
        method: str = "bilinear",
        sampling: str = "half_pixel",
        **kwargs: Any,
    ) -> None:
        super().__init__(method, sampling, **kwargs)
        self.size = arguments.size(size)
        self.scale = arguments.factors(scale, "scale")
        self.fill = arguments.fill(fill)

    def apply(self, plan: Plan, context: Context) -> Plan:
        size = tuple(self.size)
        if not context.training:
            return letterbox(plan, size, self.fill, self._sampling)
        extent, canvas = to_float(plan.size), to_float(size)
        draws = context.uniform([3])
        factor = self.scale[0] + draws[0] * (self.scale[1] - self.scale[0])
        zoom = tf.reduce_min(canvas / extent) * factor
        half_pixel = self.sampling == "half_pixel"
        resized = tf.maximum(tf.floor(extent * zoom + (0.5 if half_pixel else 1e-4)), 1.0)
        scale, room, unit = resized / extent, resized - canvas, 1.0
        if half_pixel:
            # A window of whole source pixels spares the renderer two copies. On a wide one, that
            # changes the zoom by a quarter of a percent at most.
            window = tf.round(canvas / zoom)
            snaps = (window >= _MIN_SNAPPED_WINDOW) & (window < extent)
            scale = tf.where(snaps, canvas / window, scale)
            room, unit = tf.where(snaps, extent - window, room) + 1, tf.where(snaps, scale, 1.0)
        offset = -unit * tf.floor(draws[1:] * tf.maximum(room, 0.0))
        step = View.from_size(
            size, scale=scale, offset=offset, sampling=self._sampling, cuts=True, pads=True
        )
        return plan.move(step, fill=self.fill)

    def _default_max_zoom(self, training: bool) -> Zoom:
        most = self.scale[1] if training else 1
        return Zoom(max(most, 1), longer=max(self.size) * min(most, 1))


class ResizeShortestSide(Resizer):
    """Scales the shorter side to `min_size`, or less if the longer would pass `max_size`.

    Args:
        min_size: A side, or several: training picks one at random, evaluation the largest.
        max_size: The limit on the longer side, or None for no limit.
        pad: Whether to pad to a square of `max_size`.
        fill: The padding's value, or one for each channel.
        method: "bilinear", "nearest", "bicubic" or "area".
        sampling: As for `Resize`.

    Example:
        >>> layers.ResizeShortestSide(10, max_size=100)(tf.zeros([20, 40, 3])).shape
        TensorShape([10, 20, 3])
    """

    def __init__(
        self,
        min_size: Size = 800,
        max_size: int | None = 1333,
        *,
        pad: bool = False,
        fill: Values = 0,
        method: str = "bilinear",
        sampling: str = "half_pixel",
        **kwargs: Any,
    ) -> None:
        super().__init__(method, sampling, **kwargs)
        self.min_size = arguments.integers(min_size, "min_size")
        self.max_size = None
        if max_size is not None or pad:
            self.max_size = arguments.integer(max_size, "max_size", max(self.min_size))
        self.pad = bool(pad)
        self.supports_jit &= self.pad or len(self.min_size) == 1
        self.fill = arguments.fill(fill)

    def apply(self, plan: Plan, context: Context) -> Plan:
        side = to_float(max(self.min_size))
        if context.training and len(self.min_size) > 1:
            side = tf.gather(to_float(list(self.min_size)), context.integer(len(self.min_size)))
        size = to_float(plan.size)
        factor = side / tf.reduce_min(size)
        if self.max_size is not None:
            factor = tf.minimum(factor, self.max_size / tf.reduce_max(size))
        return plan.place(
            (self.max_size, self.max_size) if self.pad else None,
            resize=tf.maximum(round_to_int(size * factor), 1),
            fill=self.fill,
            sampling=self._sampling,
            cuts=False,
        )

    def _default_max_zoom(self, training: bool) -> Zoom:
        return Zoom(shorter=max(self.min_size))


class LimitSize(Resizer):
    """Keeps the image's sides within limits. New sides are rounded down.

    It enlarges an image whose shorter side is under `min_side`, and shrinks one whose longer side
    is over `max_side`, which wins. Other images keep their size.

    Args:
        method: "bilinear", "nearest", "bicubic" or "area".
        sampling: As for `Resize`.

    Example:
        >>> layers.LimitSize(max_side=30)(tf.zeros([20, 40, 3])).shape
        TensorShape([15, 30, 3])
    """

    def __init__(
        self,
        *,
        min_side: int | None = None,
        max_side: int | None = None,
        method: str = "bilinear",
        sampling: str = "half_pixel",
        **kwargs: Any,
    ) -> None:
        super().__init__(method, sampling, **kwargs)
        if min_side is None and max_side is None:
            raise ValueError("LimitSize needs `min_side` or `max_side`. Received: neither")
        self.min_side = optional(arguments.integer, min_side, "min_side")
        self.max_side = optional(arguments.integer, max_side, "max_side")

    def apply(self, plan: Plan, context: Context) -> Plan:
        size = to_float(plan.size)
        factor = tf.maximum((self.min_side or 0) / tf.reduce_min(size), 1.0)
        if self.max_side is not None:
            factor = tf.minimum(factor, self.max_side / tf.reduce_max(size))
        return plan.place(resize=_truncate(size * factor), sampling=self._sampling)


class RandomScale(Resizer):
    """Resizes by a factor from `scale`; sides are rounded down. Does nothing outside training.

    Args:
        max_pixels: The range of a limit on the result's area, which lowers the factor.
        method: "bilinear", "nearest", "bicubic" or "area".
        sampling: As for `Resize`.

    Example:
        >>> layers.RandomScale((2, 2))(tf.zeros([20, 40, 3]), training=True).shape
        TensorShape([40, 80, 3])
    """

    not_compiled = RANDOM_SIZE

    def __init__(
        self,
        scale: Range = (0.5, 2.0),
        *,
        max_pixels: Range | None = None,
        method: str = "bilinear",
        sampling: str = "half_pixel",
        **kwargs: Any,
    ) -> None:
        super().__init__(method, sampling, **kwargs)
        self.scale = arguments.factors(scale, "scale")
        self.max_pixels = optional(arguments.span, max_pixels, "max_pixels", 1)

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        size, factor = to_float(plan.size), context.uniform((), *self.scale)
        if self.max_pixels is not None:
            limit = context.uniform((), *self.max_pixels)
            factor = tf.minimum(factor, tf.sqrt(limit / tf.reduce_prod(size)))
        return plan.place(resize=_truncate(size * factor), sampling=self._sampling)

    def _default_max_zoom(self, training: bool) -> Zoom:
        return Zoom(max(self.scale[1], 1) if training else 1, reshapes=False)


class DownsampleMasks(SampleLayer):
    """Delivers instance masks at `1 / stride` of the image's size, rounded up.

    Args:
        stride: How many pixels of the image one pixel of a mask spans.

    Example:
        >>> key = "groundtruth_instance_masks"
        >>> sample = {"image": tf.zeros([20, 40, 3]), key: tf.ones([2, 20, 40], tf.uint8)}
        >>> layers.DownsampleMasks(4)(sample)[key].shape
        TensorShape([2, 5, 10])
    """

    def __init__(self, stride: int = 4, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stride = arguments.integer(stride, "stride")

    def apply(self, plan: Plan, context: Context) -> Plan:
        return plan.with_state(mask_stride=self.stride)

    def max_zoom(self, training: bool) -> float:
        return 1
