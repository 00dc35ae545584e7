"""`Pipeline`: steps in order, rendered once."""

import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from detection_ops.engine import batching
from detection_ops.engine.plan import Plan
from detection_ops.fields import IMAGE, NUM_BOXES
from detection_ops.layers import sample_layer
from detection_ops.layers.base import TensorLayer, call_with_options
from detection_ops.layers.context import Context, Input, as_seed, inputs_needed, salted
from detection_ops.layers.sample_layer import SampleLayer


class Pipeline(SampleLayer):
    """Runs layers in order. They extend one plan, and the pixels are rendered once at its end.

    Called as `pipeline(x, training=False, seed=None)`. `x` is a record (if the first layer is
    `DecodeExample`), a sample, an image, or a batch of them; a batch of different sizes is padded
    to its largest. With `training=False` each random layer does its fixed counterpart.

    Args:
        layers: Layers of this package, and any Keras layers or functions from a sample to a
            sample. Those get the rendered sample, and `training` and `seed` if they take them.
    """

    geometric = False

    def __init__(self, layers: Iterable[Callable[..., Any]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.layers = checked_layers(layers)

    def sublayers(self) -> Sequence[Any]:
        return self.layers

    def flat_layers(self) -> list[Any]:
        """The layers, with those of nested pipelines in their place."""
        return [
            inner
            for layer in self.layers
            for inner in (layer.flat_layers() if isinstance(layer, Pipeline) else [layer])
        ]

    def split(self) -> tuple["Pipeline", list[Any]]:
        """The leading steps that work on one sample at a time, and the layers after them."""
        layers = self.flat_layers()
        head = list(itertools.takewhile(lambda layer: not _takes_batches(layer), layers))
        return Pipeline(head, fields=self.field_table().values()), layers[len(head) :]

    @property
    def reads_records(self) -> bool:  # type: ignore[override]
        return any(step.reads_records for step in self._steps()[:1])

    @property
    def needs_pixels(self) -> bool:  # type: ignore[override]
        return any(step.needs_pixels for step in self._steps())

    def _steps(self) -> list[Any]:
        return [as_step(layer) for layer in self.flat_layers()]

    def inputs_needed(self, before: int) -> int:
        return inputs_needed(self._steps(), before)

    def call(self, x: Any, training: bool = False, seed: Any = None) -> Any:
        if not any(map(_takes_batches, self.flat_layers())):
            return super().call(x, training, seed) if self.layers else x
        head, (whole, *rest) = self.split()
        x = head.call(x, training, seed)
        seed = salted(as_seed(seed), "later") if training else None
        x = call_with_options(whole, x, training=training, seed=seed)
        if isinstance(whole, TensorLayer) and not (batching.is_sample(x) or hasattr(x, "dtype")):
            for layer in rest:  # It is no longer a sample, so there is nothing to plan.
                x = call_with_options(layer, x, training=training, seed=seed)
            return x
        return Pipeline(rest, fields=head.fields).call(x, training, seed)

    def apply(self, plan: Plan, context: Context) -> Plan:
        return context.run(self._steps(), plan)

    def begin(self, given: Input, context: Context) -> Plan:
        first = next(iter(self._steps()), None)
        return super().begin(given, context) if first is None else first.begin(given, context)

    def process(
        self, inputs: Callable[[int], Input], training: bool, seed: Any, pad_masks: bool = True
    ) -> tuple[Any, Plan]:
        steps = self._steps()
        last: list[_Foreign] = []
        while steps and isinstance(steps[-1], _Foreign):  # These may return anything.
            last.insert(0, steps.pop())
        context = Context(training, seed, self.field_table(), inputs)
        given = inputs(0)
        plan = context.start(steps) if steps else sample_layer.plan_of(given, context.table)
        plan = plan.replace(rows_vary=plan.rows_vary or bool(last))
        result = plan.render(pad_masks=pad_masks or bool(last))
        for step in last:
            result = step.call(result, dataclasses.replace(context, history=(self,)))
        return result, plan


def checked_layers(layers: Any) -> list[Any]:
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


def as_step(layer: Any) -> Any:
    return layer if isinstance(layer, SampleLayer) else _Foreign(layer)


def _takes_batches(layer: Any) -> bool:
    return getattr(layer, "takes_batches", False)


class _Foreign:
    """Any other layer or function as a step: it gets the rendered sample."""

    geometric = False
    needs_pixels = True
    reads_records = False

    def __init__(self, layer: Callable[..., Any]) -> None:
        self.layer = layer

    def inputs_needed(self, before: int) -> int:
        return before

    def begin(self, given: Input, context: Context) -> Plan:
        return sample_layer.plan_of(given, context.table)

    def call(self, sample: Any, context: Context) -> Any:
        seed = context.seed() if context.training else None
        x = sample[IMAGE] if context.is_bare and batching.is_sample(sample) else sample
        return call_with_options(self.layer, x, training=context.training, seed=seed)

    def apply(self, plan: Plan, context: Context) -> Plan:
        sample = plan.replace(gives_shares=True, max_objects=None, min_rows=None).render()
        sample.pop(NUM_BOXES, None)
        result = self.call(sample, context)
        if context.is_bare and hasattr(result, "dtype"):
            result = sample | {IMAGE: result}
        if not batching.is_sample(result):
            raise ValueError(
                f"A step that others follow must return a sample, a dict with an image. Received: "
                f"{type(result).__name__} from {self.layer!r}"
            )
        fresh = sample_layer.plan_of(Input(result, plan.name), plan.table)
        return fresh.replace(
            geometric=plan.geometric,
            gives_shares=plan.gives_shares,
            rows_vary=True,
            max_objects=plan.max_objects,
            min_rows=plan.min_rows,
            mask_stride=plan.mask_stride,
            boxes_from_masks=plan.boxes_from_masks,
        )
