"""Puts one run's dataset together: order, executor, skipping, batching, and the way to resume."""

import dataclasses
import functools
import warnings
import zlib
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from detection_ops import machine
from detection_ops.data import errors, graphs, resuming
from detection_ops.data import service as remote
from detection_ops.data.executor import Executor
from detection_ops.data.graphs import Dataset, traced
from detection_ops.data.inputs import Choices, Inputs, Order
from detection_ops.data.order import buffered, permuted
from detection_ops.data.order.permuted import Permuted
from detection_ops.data.sources.feed import IndexedFeed
from detection_ops.data.stages import Stages
from detection_ops.engine.render import tensorflow as reference
from detection_ops.layers import Pipeline


@dataclasses.dataclass
class Run:
    """The checked arguments of `load`. `tail` is the steps on whole batches."""

    stages: Stages
    executor: Executor
    tail: Pipeline
    choices: Choices
    weights: list[float] | None
    batch_size: int
    start_step: int
    drop_remainder: bool
    ragged: bool
    aspect_ratios: list[float] | None
    max_bad_fraction: float
    service: str | None

    def __post_init__(self) -> None:
        context = self.choices.context
        self.skipped, self._reader = errors.Skipped(), context.input_pipeline_id
        # Each step takes a batch for every replica that this reader feeds.
        self._replicas = max(context.num_replicas_in_sync // context.num_input_pipelines, 1)
        self._first_batch = self.start_step * self._replicas
        self._late = self.stages.late is not None and self.aspect_ratios is None

    def batches(self, inputs: Inputs) -> Dataset:
        self.stages.batcher.plan_memory(self.batch_size, self.ragged)
        for damage in inputs.damages * self.stages.skip:
            with tf.init_scope():
                self.skipped.note(tf.constant(str(damage).encode(errors="replace")))
        orders = inputs.orders(self.stages, self.choices)
        indexed = [each for each in orders if isinstance(each, Permuted) and each.expand is None]
        in_turn = self.weights is None and len(orders) > 1
        if len(indexed) < len(orders) or in_turn or self.service is not None:
            if not self._late:
                return graphs.opaque(self._streamed(orders))
            return resuming.or_streamed(self._streamed(orders, late=True), self._streamed(orders))
        if self.aspect_ratios is None:
            batches = self._by_position(indexed)
        else:  # Samples wait in groups, so a position does not say what comes next.
            start = self._first_batch * self.batch_size
            batches = self._batches(self._indexed(indexed, start), self._last_try(indexed, start))
        if not inputs.can_stream:
            return graphs.opaque(batches)
        return resuming.or_streamed(
            batches, self._streamed(inputs.orders(self.stages, self.choices, streamed=True))
        )

    def _streamed(self, orders: Sequence[Order], late: bool = False) -> Dataset:
        """Iterator checkpoints hold the structure of these datasets, so it must stay as it is."""
        epoch, position = 0, self._first_batch * self.batch_size
        if len(orders) == 1 and isinstance(orders[0], buffered.Buffered):
            epoch, position = orders[0].seek(position)
        items = [order.items(epoch, in_pieces=self.service is not None) for order in orders]
        if self.service is None:
            results = self.executor(_checked(orders, self._joined(items).skip(position)), late)
        else:
            made = (graphs.tuned(self.executor(each, is_saved=False)) for each in items)
            served = [remote.from_workers(each, self.service) for each in made]
            results = _checked(orders, self._joined(served))
        last_try = epoch + self.choices.context.num_input_pipelines + 1
        return self._batches(results, last_try, late=late)

    def _joined(self, parts: Sequence[Dataset]) -> Dataset:
        if self.weights is None:
            return functools.reduce(Dataset.concatenate, parts)
        return buffered.mixed(parts, self.weights, self.stages.seed, self._reader)

    def _indexed(self, orders: Sequence[Permuted], start: Any, late: bool = False) -> Dataset:
        items = _checked(orders, permuted.mixed(orders, self.weights or [], start))
        if (length := self._even_length(orders)) is not None:
            items = items.take(tf.maximum(tf.constant(length, tf.int64) - start, 0))
        return self.executor(items, late, is_saved=False)

    def _even_length(self, orders: Sequence[Permuted]) -> int | None:
        """How many items this reader may take in training, if more would be a step of its own."""
        if not self.stages.training or self.choices.epochs is None:
            return None
        lengths = [sum(o.length(reader) for o in orders) for reader in range(orders[0].readers)]
        step = self.batch_size * self._replicas
        steps = [n // step if self.drop_remainder else -(-n // step) for n in lengths]
        if self.drop_remainder and self._replicas > 1:  # A step is whole if no replica is short.
            return min(steps) * step
        last = lengths[self._reader] % step
        if min(steps) == max(steps) and 0 < last <= step - self.batch_size:
            warnings.warn(
                "The last step leaves a replica without records, which makes a mean loss and batch "
                "normalisation NaN. Pass drop_remainder=True, or leave out `epochs`.",
                stacklevel=2,
            )
        if min(steps) == max(steps) or not min(steps):
            return None
        most = min(steps) * step
        if not self.drop_remainder and lengths[self._reader] > most:
            warnings.warn(
                f"The last {lengths[self._reader] - most} of this reader's records are left out, "
                "so that all readers make the same number of steps.",
                stacklevel=2,
            )
        return most

    def _last_try(self, orders: Sequence[Permuted], start: Any) -> Any:
        readers = orders[0].readers
        return start * readers // sum(order.epoch_length for order in orders) + readers + 1

    def _by_position(self, orders: Sequence[Permuted]) -> Dataset:
        """A position is the first item's number, the items taken since, and the batches in all."""

        def batches_from(position: tf.Tensor) -> Dataset:
            first, taken, number = tf.unstack(position)
            # Skipping reorders a chunk, so that is run again from its start.
            again = taken % self.executor.chunk_size if self.stages.skip else 0
            start = first + taken - again
            results = self._indexed(orders, start, self._late)
            if self.stages.skip:
                results = results.skip(again)

            def after(index: tf.Tensor, counts: Sequence[tf.Tensor]) -> tf.Tensor:
                more = counts[0][-1] if counts else (index + 1 - number) * self.batch_size
                return tf.stack([first, taken + more, index + 1])

            return self._batches(results, self._last_try(orders, start), number, after, self._late)

        facts = [(order.epoch_length, order.readers, order.reader) for order in orders]
        run = zlib.crc32(repr([facts, self.weights, self.stages.seed, self.batch_size]).encode())
        start = [self._first_batch * self.batch_size, 0, self._first_batch]
        # A call into Python holds a thread while it waits, which must not be one of the model's.
        threads = 0 if self.stages.renderer is reference else machine.cores() + 1
        return resuming.by_position(batches_from, start, run, threads)

    def _batches(
        self,
        results: Dataset,
        last_try: Any,
        number: Any = None,
        after: Any = None,
        late: bool = False,
    ) -> Dataset:
        """From the executor's results. With `after`, each batch has its position before it."""
        stages, batcher, edges = self.stages, self.stages.batcher, self.aspect_ratios
        if stages.skip:
            results = errors.without_errors(
                results, self.skipped, self.max_bad_fraction, last_try, counted=bool(after)
            )
        if late:
            batches = self._drawn(results.batch(self.batch_size, self.drop_remainder))
        elif edges is None:
            batches = batcher.batch(results, self.batch_size, self.drop_remainder)
        else:
            batches = batcher.batch_by_aspect(results, self.batch_size, self.drop_remainder, edges)

        @traced
        def finish(index: tf.Tensor, flat: Any) -> Any:
            seed = graphs.seed_for(stages.seed, "batch", index, self._reader)
            batch = batcher.unpack(flat[: len(batcher.flat)], self.ragged)
            batch = self.tail.call(batch, stages.training, seed if stages.training else None)
            return batch if after is None else (after(index, flat[len(batcher.flat) :]), batch)

        if number is None:
            batches = batches.enumerate(self._first_batch)
        else:
            batches = Dataset.zip(Dataset.range(number, graphs.ENDLESS), batches)
        if late:
            return batches.map(finish).prefetch(1)
        is_ready = batcher.stacks and edges is None
        if batcher.pads_masks and not self.ragged:  # They are too large to keep a batch waiting.
            return (batches if is_ready else batches.prefetch(1)).map(finish)
        if is_ready and not (self.tail.layers or batcher.has_masks):  # Finishing takes no time.
            return batches.map(finish)
        return batches.map(finish).prefetch(1)

    def _drawn(self, planned: Dataset) -> Dataset:
        def draw(*columns: tf.Tensor) -> list[tf.Tensor]:
            assert self.stages.late is not None
            *_, places, stored = columns
            raise_for = lambda at: self.executor.raise_for(places[at], stored[at])  # noqa: E731
            return self.stages.late.batch(columns, self.ragged, raise_for)

        return graphs.mapped(planned, graphs.trace(draw, planned.element_spec, False))


def _checked(orders: Sequence[Order], items: Dataset) -> Dataset:
    """`items`, after raising any problem of a whole source."""
    for order in orders:
        if isinstance(order.feed, IndexedFeed) and (texts := order.feed.problems()) is not None:
            items = graphs.raising(texts, items.element_spec).concatenate(items)
    return items
