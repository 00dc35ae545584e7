"""Layers that need real pixels. They render the image so far, and leave annotations alone.

The random ones are applied with `probability`, and do nothing outside training.
"""

import functools
import re
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from detection_ops import _tf_compat
from detection_ops.engine.plan import Plan
from detection_ops.engine.render.tensorflow import filters
from detection_ops.engine.render.tensorflow.resample import apply_if
from detection_ops.engine.view import round_to_int, to_float
from detection_ops.layers import arguments
from detection_ops.layers.arguments import Range, Values, optional
from detection_ops.layers.base import call_with_options
from detection_ops.layers.color import require_unnormalized
from detection_ops.layers.context import Context
from detection_ops.layers.sample_layer import SampleLayer

_GEOMETRIC = re.compile(
    r"Random(Flip|Rotation|Zoom|Translation|Shear|Crop|Perspective|Elastic).*|RandAugment|AugMix"
    r"|Mosaic|CenterCrop|Resizing|JitteredResize|(Cropping|ZeroPadding|UpSampling)2D|Permute"
)


class _RandomPixels(SampleLayer):
    geometric = False
    needs_pixels = True

    def __init__(self, probability: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.probability = arguments.fraction(probability, "probability")

    def _change(self, image: tf.Tensor, context: Context) -> tf.Tensor:
        raise NotImplementedError

    def _get_white_level(self, plan: Plan) -> float | tf.Tensor:
        """Returns the image's value that `_change` sees as 255."""
        require_unnormalized(self, plan)
        return plan.image.white_level()

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        acts, own = context.chance(self.probability), context.branch()
        change = functools.partial(self._change, context=own)
        change = functools.partial(filters.apply_in_byte_range, change, self._get_white_level(plan))
        return plan.map_image(lambda image: apply_if(acts, change, image))


class RandomGamma(_RandomPixels):
    """Makes each value `white * gain * (value / white) ** g`, with `g` from the range `gamma`.

    Args:
        gain: A factor on the result.
        probability: The probability that the layer is applied.

    Example:
        >>> image = np.uint8([[[0, 128, 255]]])
        >>> layers.RandomGamma(gamma=(2, 2))(image, training=True).numpy().tolist()
        [[[0, 64, 255]]]
    """

    def __init__(
        self,
        gamma: Range = (0.7, 1.5),
        *,
        gain: float = 1.0,
        probability: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(probability, **kwargs)
        self.gamma = arguments.factors(gamma, "gamma")
        self.gain = arguments.number(gain, "gain")

    def _change(self, image: tf.Tensor, context: Context) -> tf.Tensor:
        return filters.adjust_gamma(image, context.uniform((), *self.gamma), self.gain)


class RandomBlur(_RandomPixels):
    """A Gaussian blur, with a standard deviation in pixels from the range `sigma`.

    Args:
        probability: The probability that the layer is applied.

    Example:
        >>> layers.RandomBlur(sigma=(0.5, 1.5))(tf.zeros([20, 40, 3]), training=True).shape
        TensorShape([20, 40, 3])
    """

    not_compiled = "The size of its kernel is drawn at random."

    def __init__(
        self, sigma: Range = (0.1, 2.0), *, probability: float = 1.0, **kwargs: Any
    ) -> None:
        super().__init__(probability, **kwargs)
        self.sigma = arguments.factors(sigma, "sigma")

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        acts = context.chance(self.probability)
        return plan.blur(tf.where(acts, context.branch().uniform((), *self.sigma), 0.0))


class RandomNoise(_RandomPixels):
    """Adds Gaussian noise whose deviation, in 255ths of white, is from the range `stddev`.

    After `Normalize`, and for floats if the range ends at 1 or below, it is in the image's units.

    Args:
        factor: The range of a factor on the image, drawn for each value before the noise is added.
        patch_size: The range of the side of a random square, to which the noise is limited.
        probability: The probability that the layer is applied.

    Example:
        >>> noisy = layers.RandomNoise(stddev=(5, 5))(tf.zeros([200, 400, 3]), training=True)
        >>> round(float(np.std(noisy)))
        5
    """

    def __init__(
        self,
        stddev: Range = (0.0, 12.0),
        *,
        factor: Range | None = None,
        patch_size: Range | None = None,
        probability: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(probability, **kwargs)
        self.stddev = arguments.span(stddev, "stddev", 0)
        self.factor = optional(arguments.span, factor, "factor", 0)
        self.supports_jit &= patch_size is None
        self.patch_size = None
        if patch_size is not None:
            ends = arguments.span(patch_size, "patch_size", 0)
            self.patch_size = arguments.integers(ends, "patch_size", 0)

    def _get_white_level(self, plan: Plan) -> float | tf.Tensor:
        as_given = plan.state.normalised or (plan.image.dtype.is_floating and self.stddev[1] <= 1)
        return 255.0 if as_given else plan.image.white_level()

    def _change(self, image: tf.Tensor, context: Context) -> tf.Tensor:
        if self.patch_size is None:
            return self._add_noise(image, context)
        (least, most), size = self.patch_size, tf.shape(image)[:2]
        side = least + context.integer(most - least + 1)
        start = context.integer(size) - side // 2
        corners = tf.concat([tf.maximum(start, 0), tf.minimum(start + side, size)], 0)
        return filters.apply_in_window(image, corners, lambda part: self._add_noise(part, context))

    def _add_noise(self, image: tf.Tensor, context: Context) -> tf.Tensor:
        values, shape = to_float(image), tf.shape(image)
        if self.factor is not None:
            values *= tf.random.stateless_uniform(shape, context.seed(), *self.factor)
        if self.stddev[1]:
            noise = tf.random.stateless_normal(shape, context.seed())
            values += noise * context.uniform((), *self.stddev)
        return filters.cast_like(values, image)


class RandomJpegQuality(_RandomPixels):
    """Compresses as a JPEG of a quality from the range `quality`, ends included.

    Args:
        probability: The probability that the layer is applied.

    Example:
        >>> layers.RandomJpegQuality((10, 30))(tf.zeros([20, 40, 3]), training=True).shape
        TensorShape([20, 40, 3])
    """

    not_compiled = "XLA has no JPEG codec."

    def __init__(
        self, quality: Range = (30, 95), *, probability: float = 1.0, **kwargs: Any
    ) -> None:
        super().__init__(probability, **kwargs)
        self.quality = arguments.integers(arguments.span(quality, "quality", 0, 100), "quality", 0)

    def _change(self, image: tf.Tensor, context: Context) -> tf.Tensor:
        least, most = self.quality
        return filters.recompress(image, least + context.integer(most - least + 1))


class RandomErasing(_RandomPixels):
    """Paints rectangles over the image. What they cover keeps its annotations, as if occluded.

    Args:
        area: The range of a rectangle's area, as a fraction of the image's.
        aspect_ratio: The range of its width over its height, uniform in the logarithm.
        side: Instead of those two: squares whose side is this fraction of the image's shorter one.
        count: How many rectangles there may be; each appears with `probability`.
        fill: Their value, or one for each channel.

    Example:
        >>> erase = layers.RandomErasing(side=0.5, probability=1, fill=1)
        >>> np.sum(erase(tf.zeros([20, 40, 1]), training=True)).item()
        100.0
    """

    def __init__(
        self,
        *,
        area: Range = (0.02, 0.2),
        aspect_ratio: Range = (0.3, 3.3),
        side: float | None = None,
        count: int = 1,
        probability: float = 0.5,
        fill: Values = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(probability, **kwargs)
        self.area = arguments.factors(area, "area", 1)
        self.aspect_ratio = arguments.factors(aspect_ratio, "aspect_ratio")
        self.side = optional(arguments.fraction, side, "side")
        self.count = arguments.integer(count, "count")
        self.fill = arguments.fill(fill)

    def apply(self, plan: Plan, context: Context) -> Plan:
        if not context.training:
            return plan
        extent = to_float(plan.size)
        area = context.uniform([self.count, 1], *self.area) * tf.reduce_prod(extent)
        log_range = tf.unstack(tf.math.log(list(self.aspect_ratio)))
        stretch = context.uniform([self.count, 1], *log_range)
        sizes = tf.minimum(round_to_int(tf.sqrt(area * tf.exp(stretch * [-1.0, 1.0]))), plan.size)
        if self.side is not None:
            sizes = tf.fill([self.count, 2], tf.cast(self.side * tf.reduce_min(extent), tf.int32))
        sizes *= tf.cast(context.uniform([self.count, 1]) < self.probability, tf.int32)
        corners = context.integer(plan.size - sizes + 1)

        def erase(image: tf.Tensor) -> tf.Tensor:
            return filters.erase(image, corners, sizes, list(self.fill))

        return plan.map_image(lambda image: apply_if(tf.reduce_any(sizes > 0), erase, image))


class PixelsOnly(SampleLayer):
    """Applies any Keras image layer, or a function, to the image alone.

    The layer gets a float32 batch of one, and a uint8 image is rounded back. It must move no
    pixel, since annotations stay where they are: a geometric layer of Keras, or a change of size,
    is an error. Keras's random layers draw from the pipeline's seed.

    Args:
        layer: From float32 `[1, H, W, C]` to the same shape.

    Example:
        >>> image = np.uint8([[[0, 100, 255]]])
        >>> layers.PixelsOnly(lambda x: 255 - x)(image).numpy().tolist()
        [[[255, 155, 0]]]
    """

    geometric = False
    needs_pixels = True

    def __init__(self, layer: Callable[..., Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.layer = layer
        self.supports_jit &= getattr(layer, "supports_jit", False)

    def apply(self, plan: Plan, context: Context) -> Plan:
        seed = context.seed() if context.training else None
        is_layer = isinstance(self.layer, keras.layers.Layer) and context.training
        inner = _tf_compat.all_layers(self.layer) if is_layer else []
        if moving := next(filter(_moves_pixels, inner), None):
            raise ValueError(
                f"{type(moving).__name__} moves pixels, and inside PixelsOnly the annotations "
                "would stay behind. Use a geometric layer of this package, such as RandomFlip or "
                "RandomAffine, as a step of its own."
            )

        def change(image: tf.Tensor) -> tf.Tensor:
            batch = to_float(image)[None]
            if not all(layer.built for layer in inner):  # Building calls it, which takes draws.
                call_with_options(self.layer, batch, training=False)
            with _tf_compat.use_seed(inner, seed):
                batch = call_with_options(self.layer, batch, training=context.training, seed=seed)
            return filters.cast_like(to_float(tf.convert_to_tensor(batch))[0], image)

        return plan.map_image(change)


def _moves_pixels(layer: Any) -> bool:
    if isinstance(layer, SampleLayer):
        return layer.geometric
    of_keras = (cls for cls in type(layer).__mro__ if cls.__module__.startswith("keras"))
    return any(_GEOMETRIC.fullmatch(cls.__name__) for cls in of_keras)
