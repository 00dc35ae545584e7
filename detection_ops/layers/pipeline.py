"""`Pipeline`: runs steps in order, and renders their result once."""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import Any

from detection_ops.engine import batching
from detection_ops.engine.plan import Plan
from detection_ops.fields import Table
from detection_ops.layers import composer
from detection_ops.layers.base import TensorLayer, call_with_options
from detection_ops.layers.context import Context, add_salt, as_seed
from detection_ops.layers.keras_targets import ToKerasTargets
from detection_ops.layers.sample_layer import SampleLayer, Zoom


class LayerGroup(SampleLayer, composer.Group):
    """A layer that is made of `layers`."""

    def __init__(self, layers: Iterable[Callable[..., Any]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.layers = _check_layers(layers)
        steps = composer.as_steps(self.layers)
        self.needs_pixels = any(step.needs_pixels for step in steps)
        self.supports_jit &= all(
            isinstance(layer, TensorLayer) and layer.supports_jit for layer in self.layers
        )

    def _compile_only_at_one_size(self) -> None:
        inner = composer.as_steps(composer.flatten(self.layers, composer.Group))
        self.supports_jit &= not any(step.geometric and step.resizes for step in inner)

    def max_zoom(self, training: bool) -> float | Zoom | None:
        inner = composer.flatten(self.layers)
        zooms = [
            each.max_zoom(training) if isinstance(each, SampleLayer) else None for each in inner
        ]
        factors = [max(zoom, 1) for zoom in zooms if isinstance(zoom, float | int)]
        return math.prod(factors) if len(factors) == len(zooms) else None


class Pipeline(LayerGroup, composer.Chain):
    """Runs layers in order. They extend one plan, and the pixels are rendered once at its end.

    Called as `pipeline(x, training=False, seed=None)`. `x` is a record (if the first layer is
    `DecodeExample`), a sample, an image, or a batch of them; a batch of different sizes is padded
    to its largest. With `training=False` each random layer does its evaluation step instead.

    Args:
        layers: Layers of this package, and any Keras layers or functions from a sample to a
            sample. Those get the rendered sample, and `training` and `seed` if they take them.

    Example:
        >>> pipeline = layers.Pipeline([layers.RandomFlip(), layers.Letterbox(32)])
        >>> sample = {"image": tf.zeros([20, 40, 3]), "groundtruth_boxes": [[0.0, 0.0, 1.0, 0.5]]}
        >>> pipeline(sample)["groundtruth_boxes"].numpy().tolist()
        [[0.0, 0.0, 0.5, 0.5]]
    """

    geometric = False

    def flat_layers(self) -> list[Any]:
        """Lists the layers, with those of nested pipelines in their place."""
        return composer.flatten(self.layers)

    def _leading_batch_layer(self) -> TensorLayer | None:
        first = next(iter(self.flat_layers()), None)
        return first if isinstance(first, TensorLayer) and first.takes_batches else None

    def _select_input(self, x: Any) -> Any:
        first = self._leading_batch_layer()
        return first._select_input(x) if first else super()._select_input(x)

    def _as_tensors(self, x: Any) -> Any:
        first = self._leading_batch_layer()
        return first._as_tensors(x) if first else super()._as_tensors(x)

    def field_table(self) -> Table:
        return composer.field_table(self)

    def split(self) -> tuple["Pipeline", list[Any]]:
        """Returns the leading steps that work on one sample at a time, and the later layers."""
        layers = self.flat_layers()
        head = list(itertools.takewhile(lambda layer: not _takes_batches(layer), layers))
        rest = [x.after(head) if type(x) is ToKerasTargets else x for x in layers[len(head) :]]
        return Pipeline(head, fields=self.field_table().values()), rest

    def call(self, x: Any, training: bool = False, seed: Any = None) -> Any:
        if not any(map(_takes_batches, self.flat_layers())):
            return super().call(x, training, seed) if self.layers else x
        head, (first, *rest) = self.split()
        x = head.call(x, training, seed)
        seed = add_salt(as_seed(seed), "later") if training else None
        x = call_with_options(first, x, training=training, seed=seed)
        if isinstance(first, TensorLayer) and not (batching.is_sample(x) or hasattr(x, "dtype")):
            for layer in rest:  # It is no longer a sample, so there is nothing to plan.
                seed = _derive_seed(seed)
                x = call_with_options(layer, x, training=training, seed=seed)
            return x
        return Pipeline(rest, fields=head.fields).call(x, training, _derive_seed(seed))

    def apply(self, plan: Plan, context: Context) -> Plan:
        return composer.run(composer.as_steps(self.flat_layers()), plan, context)


def _derive_seed(seed: Any) -> Any:
    """Returns the seed for the next steps. A salt alone would cancel when it is added again."""
    return None if seed is None else composer.element_seeds(add_salt(seed, "next"), 1)[0]


def _check_layers(layers: Any) -> list[Any]:
    if not isinstance(layers, Iterable) or callable(layers):
        raise ValueError(f"`layers` must be a list of layers. Received: layers={layers!r}")
    listed = list(layers)
    for layer in listed:
        if isinstance(layer, type) or not callable(layer):
            raise ValueError(
                "Each step must be a layer, such as RandomFlip(), or a function. "
                f"Received: {layer!r}"
            )
    return listed


def _takes_batches(layer: Any) -> bool:
    return getattr(layer, "takes_batches", False)
