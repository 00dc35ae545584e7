"""The order of an indexed source: the element at a position depends on that position alone."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops.data import graphs
from detection_ops.data.graphs import Dataset, traced
from detection_ops.data.sources.feed import IndexedFeed

_BLOCK = 256
_MOST_PIECES = 64


@dataclasses.dataclass(frozen=True, kw_only=True)
class Permuted:
    """The items of one source. Epochs lie end to end, and readers take their elements in turn.

    Attributes:
        feed: Where they come from.
        seed: Decides the order.
        epochs: How many, or None for no end.
        shuffle: Whether each epoch is a permutation of its own.
        every_nth: Takes one element in so many.
        reader: Which of `readers` this is.
        partners: How many further elements, of the whole source, each item brings for mixing.
        factors: How often each element comes in an epoch, on average; by default once.
        expand: Turns an item into several, such as its frames.
    """

    feed: IndexedFeed
    seed: int
    epochs: int | None
    shuffle: bool
    every_nth: int = 1
    reader: int = 0
    readers: int = 1
    partners: int = 0
    factors: np.ndarray | None = None
    expand: Callable[[tf.Tensor, tf.Tensor], Dataset] | None = None

    @property
    def epoch_length(self) -> int:
        if self.factors is None:
            return -(-self.feed.count // self.every_nth)
        return round(float(self.factors[:: self.every_nth].sum()))

    def length(self, reader: int) -> int:
        """How many items a reader gets in all."""
        total = graphs.ENDLESS if self.epochs is None else self.epochs * self.epoch_length
        return len(range(reader, total, self.readers))

    def items(self, start: Any = 0, *, in_pieces: bool = False) -> Dataset:
        """The items from this reader's `start`-th on. With partners, they have a leading axis.

        `in_pieces` cuts each epoch into pieces, which a dispatcher hands to its workers.
        """
        length = self.epoch_length
        pieces = min(-(-length // _BLOCK), _MOST_PIECES) if in_pieces else 1
        first = tf.cast(start, tf.int64) * self.readers + self.reader

        @traced
        def piece(number: tf.Tensor) -> Dataset:
            epoch = number // pieces
            ahead = first - epoch * length
            own = tf.maximum(ahead, ahead % self.readers) + number % pieces * self.readers
            indices, repeats = (x[own :: self.readers * pieces] for x in self._epoch(epoch))

            @traced
            def places(begin: tf.Tensor) -> tf.Tensor:
                index, part = indices[begin : begin + _BLOCK], repeats[begin : begin + _BLOCK]
                same = tf.ones_like(index)
                columns = [
                    epoch * same,
                    self.feed.number * same,
                    index,
                    part[:, None] * same,
                    -same,
                ]
                return tf.reshape(tf.stack(columns, -1), [-1, 5])

            return Dataset.range(0, tf.shape(indices, tf.int64)[0], _BLOCK).map(places).unbatch()

        end = graphs.ENDLESS if self.epochs is None else self.epochs * pieces
        items = self.feed.read(Dataset.range(first // length * pieces, end).flat_map(piece))
        if self.partners:
            items = items.batch(1 + self.partners, drop_remainder=True)
        expand = self.expand
        return items if expand is None else items.flat_map(traced(lambda *item: expand(*item)))

    def _epoch(self, epoch: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """For each item its element and partners, `[L, 1 + partners]`, and which repeat it is."""

        def uniform(purpose: str, *shape: int) -> tf.Tensor:
            seed = graphs.seed_for(self.seed, f"{purpose}/{self.feed.number}", epoch)
            return tf.random.stateless_uniform(shape, seed, dtype=tf.float64)

        length = self.epoch_length
        indices = tf.range(length, dtype=tf.int64)
        if self.shuffle:
            indices = tf.cast(tf.argsort(uniform("permutation", length)), tf.int64)
        repeats = tf.zeros_like(indices)
        if self.factors is not None:
            # Evenly spaced points at a random offset meet each element its factor, rounded up or
            # down, and keep all epochs the same length.
            edges = np.cumsum([0, *self.factors[:: self.every_nth]])
            edges = tf.constant(edges * (length / edges[-1]))
            points = tf.cast(indices, tf.float64) + uniform("repeats")
            indices = tf.searchsorted(edges[1:-1], points, "right", tf.int64)
            repeats = tf.cast(points - tf.gather(edges, indices), tf.int64)
        partners = uniform("partners", length, self.partners) * self.feed.count
        return tf.concat(
            [indices[:, None] * self.every_nth, tf.cast(partners, tf.int64)], 1
        ), repeats


def mixed(orders: Sequence[Permuted], weights: Sequence[float], start: Any) -> Dataset:
    """The items of all `orders` from the `start`-th on, evenly spread in proportion to `weights`.

    Turns go on past the end of an order, which then gives nothing in its own.
    """
    if len(orders) == 1:
        return orders[0].items(start)
    # Each order takes its fraction of the turns that those before it leave.
    fractions = [weight / math.fsum(weights[index:]) for index, weight in enumerate(weights)]

    def had(turns: tf.Tensor) -> tf.Tensor:
        """How many of the first `turns`, `[...]`, each order had: `[..., orders]`."""
        counts = []
        for fraction in fractions:
            counts.append(tf.cast(tf.cast(turns, tf.float64) * fraction + 0.5, tf.int64))
            turns = turns - counts[-1]
        return tf.stack(counts, -1)

    turn = tf.cast(start, tf.int64)
    if orders[0].epochs is not None:  # Finds the last turn before which only `start` items came.
        lengths = tf.constant([order.length(order.reader) for order in orders], tf.int64)

        def narrowed(found: tf.Tensor, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            fits = tf.reduce_sum(tf.minimum(had(found + step), lengths)) <= turn
            return found + step * tf.cast(fits, tf.int64), step // 2

        bounds = tf.constant(0, tf.int64), tf.constant(2**50, tf.int64)
        turn, _ = tf.while_loop(lambda _, step: step > 0, narrowed, bounds)

    @traced
    def choices(begin: tf.Tensor) -> tf.Tensor:
        counts = had(begin + tf.range(_BLOCK + 1, dtype=tf.int64))
        return tf.argmax(counts[1:] - counts[:-1], 1)

    chosen = Dataset.range(turn, graphs.ENDLESS, _BLOCK).map(choices).unbatch()
    items = [order.items(own) for order, own in zip(orders, tf.unstack(had(turn)), strict=True)]
    return Dataset.choose_from_datasets(items, chosen, stop_on_empty_dataset=False)
