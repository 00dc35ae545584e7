"""Iterators whose checkpoint is a position, and the way on from one that holds buffers."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from detection_ops import asserts
from detection_ops.data import graphs
from detection_ops.data.graphs import Dataset, traced

_OTHER_RUN = (
    "This iterator checkpoint is from a run with other files, or another seed, batch size or "
    "number of readers. Restore it with the same ones, or leave it out for `start_step`."
)


def by_position(
    batches_from: Callable[[tf.Tensor], Dataset], start: list[int], run: int, threads: int = 0
) -> Dataset:
    """The batches that `batches_from(start)` gives, in a dataset that saves only its position.

    `batches_from` gives pairs: the int64 position after a batch, and that batch. `run` stands for
    all else that decides the batches. With `threads`, they are made on a pool of their own.

    A checkpoint holds every buffer of the datasets that it reaches. So the real work has an
    iterator of its own, which a `scan` reads from and opens anew whenever its state was restored.
    """
    specs: list[Any] = []

    def opened(position: tf.Tensor) -> Dataset:
        pairs = batches_from(position)
        specs.append(pairs.element_spec)
        return pairs

    open_at = graphs.trace_nested(opened, [tf.TensorSpec([len(start)], tf.int64)])
    # A dataset's ragged tensors travel as one variant each, so only TensorFlow can unpack them.
    layout, types = tf.OptionalSpec(specs[0]), graphs.types(specs[0])

    def as_optional(variant: tf.Tensor) -> Any:
        return tf.nest.pack_sequence_as(layout, [variant], expand_composites=True)

    def iterate(_: tf.Tensor) -> Dataset:
        iterator, now = tf.raw_ops.AnonymousIteratorV3(**types), tf.timestamp()

        def step(position: tf.Tensor, saved_run: tf.Tensor, since: tf.Tensor, turn: Any) -> Any:
            def reopen() -> tf.Tensor:
                at = asserts.require(tf.equal(saved_run, run), lambda: _OTHER_RUN, position)
                pairs = graphs.flat_mapped(Dataset.from_tensors(at), open_at, specs[0])
                variant = tf.data.experimental.to_variant(
                    graphs.tuned(graphs.opaque(pairs), threads=threads)
                )
                made = tf.raw_ops.MakeIterator(dataset=variant, iterator=iterator)
                with tf.control_dependencies([made]):
                    return tf.identity(now)

            since = tf.cond(tf.equal(since, now), lambda: since, reopen)
            with tf.control_dependencies([since]):
                variant = tf.raw_ops.IteratorGetNextAsOptional(iterator=iterator, **types)
            found = as_optional(variant)
            after = tf.cond(found.has_value(), lambda: found.get_value()[0], lambda: position)
            return after, saved_run, since, found.has_value(), variant

        state = [tf.constant(start, tf.int64), tf.constant(run, tf.int64), tf.zeros([], tf.float64)]
        found = graphs.while_flagged(
            graphs.scanned(Dataset.range(graphs.ENDLESS), state, step, False)
        )
        return found.map(traced(lambda variant: as_optional(variant).get_value()[1]))

    return graphs.flat_map(Dataset.range(1), iterate)


def or_streamed(batches: Dataset, streamed: Dataset) -> Dataset:
    """`batches`, unless a checkpoint of `graphs.opaque(streamed)` is restored, which then goes on.

    That checkpoint has the number 0 as the input of its outermost `flat_map`. Ours has -1.
    """
    either = traced(lambda number: tf.cond(number < 0, lambda: batches, lambda: streamed))
    return Dataset.range(-1, 1, 2).flat_map(either)
