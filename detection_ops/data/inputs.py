"""Turns `load`'s input into feeds, and chooses the order in which each is read."""

import dataclasses
import functools
import itertools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import fields
from detection_ops.data import sources
from detection_ops.data.graphs import Dataset, traced
from detection_ops.data.order import repeat_factors
from detection_ops.data.order.buffered import Buffered, buffer_size
from detection_ops.data.order.permuted import Permuted
from detection_ops.data.sources import elements, shards
from detection_ops.data.sources.feed import Feed, IndexedFeed, StreamedFeed, frames, typical_bytes
from detection_ops.data.sources.indexed import IndexedFiles
from detection_ops.data.sources.objects import FromDataset, Objects
from detection_ops.data.sources.streamed import StreamedFiles
from detection_ops.data.stages import Stages, decoder_of
from detection_ops.errors import DataError
from detection_ops.layers import Pipeline, ToSample
from detection_ops.records import framing

Order = Buffered | Permuted

_WELL_MIXED_FILES = 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class Choices:
    """The arguments of `load` that decide the order. `shuffle` is never None."""

    epochs: int | None
    shuffle: bool | int | str
    every_nth: int
    repeat_threshold: float | None
    context: tf.distribute.InputContext


class Inputs:
    """The feeds of some `sources.entries`.

    Attributes:
        feeds: All of them.
        damages: What indexing found, and no item stands for.
        can_stream: Whether the input is only indexed files, which can also be streamed.
    """

    def __init__(self, entries: list[Any], head: Pipeline, skip: bool, shuffle: Any) -> None:
        decoder = decoder_of(head)
        limit = decoder.reader.options.max_record_bytes if decoder else framing.MAX_RECORD_BYTES
        groups = _surveyed([entry for entry in entries if sources.is_paths(entry)], limit, skip)
        self._files = StreamedFiles([shard for group in groups for shard in group])
        ends = itertools.accumulate(map(len, groups))
        ranges = (range(end - len(group), end) for end, group in zip(ends, groups, strict=True))
        self._parts: list[tuple[Feed, Sequence[int]]] = []
        for number, entry in zip(itertools.count(-1, -1), entries, strict=False):
            if sources.is_paths(entry):
                own = next(ranges)
                group = self._files.shards[own.start : own.stop]
                seeks = shuffle is True and all(shard.can_seek for shard in group)
                feed: Feed = IndexedFiles(group, number, skip) if seeks else self._files
                self._parts.append((feed, own))
            elif sources.is_dataset(entry):
                self._parts.append((FromDataset(entry, number), [number]))
            else:
                if isinstance(entry, sources.Source) and decoder and not decoder.masks:
                    entry = entry._without_masks()
                self._parts.append((Objects(entry, number, *_layout(head)), [number]))
        own_feeds = [feed for feed, _ in self._parts if feed is not self._files]
        indexed = [feed for feed in own_feeds if isinstance(feed, IndexedFiles)]
        self.feeds = [self._files] * bool(groups) + own_feeds
        self.damages = [damage for feed in indexed for damage in feed.damages]
        self.can_stream = len(indexed) == len(entries)
        for feed in indexed:
            if not feed.count:
                raise DataError(f"The input has no usable record. {feed.damages[0]}")
        if not own_feeds and all(shard.damage for shard in self._files.shards):
            raise DataError(f"The input has no usable record. {self._files.shards[0].damage}")
        self._factors: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def orders(self, stages: Stages, choices: Choices, streamed: bool = False) -> list[Order]:
        """How this reader goes through each entry. `streamed` is for inputs that `can_stream`."""
        orders: list[Order] = []
        for part, (feed, numbers) in enumerate(self._parts):
            common: dict[str, Any] = {
                "seed": stages.seed,
                "epochs": choices.epochs,
                "every_nth": choices.every_nth,
                "partners": stages.inputs - 1,
            }
            if stages.decoder and stages.takes_all_frames:
                common["expand"] = functools.partial(frames, stages.decoder.reader)
            repeats = self._repeats(part, stages, choices.repeat_threshold)
            reader, readers = choices.context.input_pipeline_id, choices.context.num_input_pipelines
            if isinstance(feed, IndexedFeed) and not streamed:
                if repeats is not None:
                    common["factors"] = np.ones(feed.count)
                    common["factors"][repeats[0] % 2**40] = repeats[1]
                common |= {"shuffle": bool(choices.shuffle), "reader": reader, "readers": readers}
                orders.append(Permuted(feed=feed, **common))
                continue
            if isinstance(feed, IndexedFiles) and repeats is not None:
                starts, index = np.cumsum([0, *feed.counts]), repeats[0] % 2**40
                file = np.searchsorted(starts, index, "right") - 1
                repeats = repeat_factors.key_of(numbers[0] + file, index - starts[file]), repeats[1]
            if repeats is not None:
                common["expand"] = repeat_factors.repeater(repeats[0], repeats[1], stages.seed)
            stream = feed if isinstance(feed, StreamedFeed) else self._files
            size = choices.shuffle
            if isinstance(size, bool | str):
                buffers = len(self._parts) * min(stages.inputs, 2)
                size = buffer_size(stream.lengths_of(numbers), buffers) * bool(size)
            if choices.shuffle is True and not streamed:
                _warn_if_weak(stream, numbers, size)
            one = Buffered(feed=stream, files=numbers, buffer=size, **common)
            orders.append(one.shared(reader, readers))
        return orders

    def _repeats(self, part: int, stages: Stages, threshold: float | None) -> Any:
        """`repeat_factors.measure` of one entry, or None."""
        if not (stages.training and threshold):
            return None
        if part not in self._factors:
            feed, numbers = self._parts[part]
            if isinstance(feed, FromDataset) and feed.is_endless:
                raise ValueError("`repeat_threshold` needs a dataset that ends. Take out `repeat`.")
            with tf.init_scope():
                if isinstance(feed, IndexedFeed):
                    items = Permuted(feed=feed, seed=0, epochs=1, shuffle=False).items()
                else:
                    assert isinstance(feed, StreamedFeed)
                    read = traced(lambda number: feed.read(number, tf.constant(0, tf.int64)))
                    items = Dataset.range(numbers[0], numbers[-1] + 1).flat_map(read)
                self._factors[part] = repeat_factors.measure(items, stages, threshold)
        return self._factors[part]


def _surveyed(groups: list[list[str]], limit: int, skip: bool) -> list[list[shards.Shard]]:
    """Looks at all files. Without `skip`, empty ones are left out and other damage raises."""
    found = iter(
        shards.survey([path for group in groups for path in group], limit) if groups else []
    )
    surveyed = [list(itertools.islice(found, len(group))) for group in groups]
    if skip:
        return surveyed
    for group in surveyed:
        damages = [shard.damage for shard in group if shard.damage]
        group[:] = [shard for shard in group if not shard.damage]
        for damage in damages:
            if damage.code != framing.EMPTY or not group:
                raise framing.DamagedFileError(damage)
        if damages:
            more = f", nor do {len(damages) - 1} more files" * (len(damages) > 1)
            warnings.warn(
                f"{damages[0].path} holds no record{more}. Reading the others.", stacklevel=5
            )
    return surveyed


def _layout(head: Pipeline) -> tuple[str, elements.Specs, bool]:
    """What `elements.Converter` can know from the pipeline's first step."""
    first = next(iter(head.layers), None)
    if isinstance(first, ToSample):
        return first.image, first.specs(), True
    return fields.IMAGE, elements.SAMPLE, False


def _warn_if_weak(feed: StreamedFeed, numbers: Sequence[int], buffer: int) -> None:
    if not isinstance(feed, StreamedFiles) or len(numbers) >= _WELL_MIXED_FILES:
        return
    records = sum(map(feed.size, numbers)) // typical_bytes(feed.lengths_of(numbers))
    if records <= 2 * buffer and any(feed.shards[number].compression for number in numbers):
        records = sum(feed.length(number) or 0 for number in numbers)  # They unpack to more.
    if records > 2 * buffer:
        warnings.warn(
            f"{feed.shards[numbers[0]].path}: compressed and remote files are read from their "
            f"start, so about {records:,} records are shuffled only {buffer:,} at a time. If they "
            "are sorted, that costs accuracy. For a full shuffle, unpack them to a local disk. Or "
            f'write them in random order to {_WELL_MIXED_FILES} or more files. shuffle="buffer" '
            "accepts this order, and turns this warning off.",
            stacklevel=5,
        )
