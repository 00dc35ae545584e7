"""Items through the pipeline, in parallel, so that a failure can be traced to its record.

A graph cannot catch an error: it can only drop the element. So items go in chunks, and a chunk
that yields fewer samples than it has items goes on into a diagnosis, which otherwise never runs.
"""

import functools
from typing import Any

import tensorflow as tf

from detection_ops import asserts
from detection_ops.data import diagnosis, graphs, records, shards
from detection_ops.data.batches import Batcher
from detection_ops.data.cache import image_cache
from detection_ops.data.graphs import Dataset
from detection_ops.data.records import EPOCH, PART, Records
from detection_ops.decoding import bulk
from detection_ops.layers import DecodeExample, Pipeline, composer
from detection_ops.layers.context import Input

CHUNK_BYTES = 10 * 2**20
READY_BYTES = 10 * 2**20

# Starting a chunk costs about as much as a sample, and a fault makes it run a second time.
_CHUNK_ITEMS, _CHUNK_ITEMS_WHEN_SKIPPING = 256, 24
_READY_ITEMS = 16


class Sampler:
    """Traces the per-sample steps of a pipeline once, and runs them on any dataset of items.

    Attributes:
        inputs: How many records a sample takes.
        packing: How samples are laid out as flat tensors.
        spec: That of an element: those tensors. With `skip`, a fault's text ("" if there is none)
            and the item's epoch come before them.
    """

    packing: Batcher

    def __init__(
        self, head: Pipeline, source: Records, *, training: bool, seed: int, skip: bool, cache: Any
    ) -> None:
        self.head, self.source = head, source
        self.training, self.seed, self.skip = training, seed, skip
        self.decoder = decoder_of(head)
        self.cached = None if cache is None else image_cache(cache, head, training)
        self.inputs = composer.inputs_needed([head]) if training else 1
        self.takes_all_frames = not training and getattr(self.decoder, "frame", None) is not None
        leading = [self.inputs] if self.inputs > 1 else []
        self.item_spec = tf.TensorSpec([*leading, 5], tf.int64), tf.TensorSpec(leading, tf.string)
        self.chunk_spec = [tf.TensorSpec([None, *x.shape], x.dtype) for x in self.item_spec]
        self._bulk = _bulk_reader(self.decoder)
        if self._bulk:
            read = graphs.trace(self._read_item, self.item_spec)
            self._stages = [read, graphs.trace(self._from_rows, graphs.output_spec(read))]
        else:
            self._stages = [graphs.trace(self._from_item, self.item_spec)]
        self.spec = graphs.output_spec(self._stages[-1])

    def each(self, items: Dataset) -> Dataset:
        """The samples, one record at a time. A bad item raises an error that need not name it."""
        return functools.reduce(graphs.mapped, self._stages, items)

    def __call__(self, items: Dataset) -> Dataset:
        """One element for each item. Without `skip`, a bad one raises."""
        record_bytes = self.inputs * shards.typical_record_bytes(self.source.shards)
        most = _CHUNK_ITEMS_WHEN_SKIPPING if self.skip else _CHUNK_ITEMS
        size = min(max(CHUNK_BYTES // record_bytes, 1), most)
        ready = min(max(READY_BYTES // self.packing.sample_bytes, 1), _READY_ITEMS)
        cores = graphs.cores()
        explain = diagnosis.explainer(self)
        read_chunk = self._bulk and graphs.trace(self._read_chunk, self.chunk_spec)

        def chunk(places: tf.Tensor, stored: tf.Tensor) -> Dataset:
            whole = Dataset.from_tensors((places, stored))
            each, threads = Dataset.from_tensor_slices((places, stored)), min(cores + 1, size)
            if self._bulk:
                singly = graphs.mapped(each, self._stages[0], threads)
                each = graphs.unbatched(graphs.mapped(whole, read_chunk).ignore_errors())
                each = each.concatenate(singly).take(tf.shape(places, tf.int64)[0])
            good = graphs.mapped(each, self._stages[-1], threads)
            good = good.ignore_errors() if self.skip else graphs.until_error(good)
            rest = graphs.flat_mapped(whole, explain, self.spec)
            return good.concatenate(rest).take(tf.shape(places, tf.int64)[0])

        # One thread reads. If they took turns, malloc would keep a shuffle buffer's room for each.
        chunks = items.prefetch(max(size // 32, 1)).batch(size)
        if self.skip and self.inputs > 1:  # A sample with a bad partner comes last in its chunk.
            chunks = chunks.flat_map(_cut_at_epochs)
        return graphs.flat_map_ahead(
            chunks, chunk, self.spec, ahead=-(-cores // size), buffer=ready
        )

    def input_of(self, place: tf.Tensor, record: tf.Tensor) -> Input:
        """What the pipeline gets for one record."""
        frame = place[PART] if self.takes_all_frames else None
        if self.decoder is None:  # A parser of the user's own might accept anything.
            damage = functools.partial(self.source.damage, place)
            record = asserts.require(~records.is_damage(place), damage, record)
        return Input(
            record, functools.partial(self.source.origin, place), frame, self.cached, terse=True
        )

    def _parts(self, value: tf.Tensor) -> list[tf.Tensor]:
        """One for each record of an item."""
        return tf.unstack(value, self.inputs) if self.inputs > 1 else [value]

    def _read_chunk(self, places: tf.Tensor, stored: tf.Tensor) -> list[tf.Tensor]:
        assert self._bulk is not None
        columns = self._bulk.read_all(tf.reshape(stored, [-1]))
        return [places, *(tf.reshape(each, [-1, *stored.shape[1:]]) for each in columns)]

    def _read_item(self, place: tf.Tensor, record: tf.Tensor) -> list[tf.Tensor]:
        assert self._bulk is not None
        rows = [self._bulk.read_one(each) for each in self._parts(record)]
        return [place, *(map(tf.stack, zip(*rows, strict=True)) if len(rows) > 1 else rows[0])]

    def _from_rows(self, place: tf.Tensor, *columns: tf.Tensor) -> list[tf.Tensor]:
        assert self._bulk is not None
        places, given = self._parts(place), []
        for each, *row in zip(places, *map(self._parts, columns), strict=True):
            one = self.input_of(each, tf.constant(""))
            given.append(one._replace(parsed=self._bulk.finish(row, one.origin)))
        return self._sample(places[0], given)

    def _from_item(self, place: tf.Tensor, record: tf.Tensor) -> list[tf.Tensor]:
        places = self._parts(place)
        return self._sample(places[0], list(map(self.input_of, places, self._parts(record))))

    def _sample(self, place: tf.Tensor, given: list[Input]) -> list[tf.Tensor]:
        result: Any = given[0].value
        plan = None
        if self.head.layers:
            seed = records.seed_of(place, self.seed, "sample") if self.training else None
            result, plan = composer.process(
                self.head, given.__getitem__, self.training, seed, False
            )
        self.packing = Batcher(result, plan, self.head.field_table())
        return [*([tf.constant(""), place[EPOCH]] if self.skip else []), *self.packing.flat]


@graphs.traced
def _cut_at_epochs(places: tf.Tensor, stored: tf.Tensor) -> Dataset:
    """A chunk of items with partners, in parts that end where a later epoch begins."""
    epochs = places[:, 0, EPOCH]
    count = tf.size(epochs, tf.int64)
    earlier = tf.where(tf.sequence_mask(tf.range(count), count), epochs, -tf.ones_like(epochs))
    starts = tf.where(epochs > tf.reduce_max(earlier, 1))[:, 0]
    parts = Dataset.from_tensor_slices((starts, tf.concat([starts[1:], [count]], 0)))
    return parts.map(graphs.traced(lambda start, end: (places[start:end], stored[start:end])))


def _bulk_reader(decoder: DecodeExample | None) -> bulk.BulkReader | None:
    if decoder is None or decoder.frame is not None or not bulk.can_read(decoder.reader.options):
        return None
    # A subclass may look at the record itself.
    return bulk.BulkReader(decoder.reader) if type(decoder) is DecodeExample else None


def decoder_of(head: Pipeline) -> DecodeExample | None:
    first = next(iter(head.layers), None)
    return first if isinstance(first, DecodeExample) else None
