"""Items through the pipeline, in parallel, so that a failure can be traced to its record.

A graph cannot catch an error: it can only drop the element. So items go in chunks, and a chunk
that yields fewer samples than it has items goes on into a diagnosis, which otherwise never runs.
"""

import tensorflow as tf

from detection_ops.data import diagnosis, graphs
from detection_ops.data.graphs import Dataset
from detection_ops.data.sources.feed import EPOCH, typical_bytes
from detection_ops.data.stages import Stages

CHUNK_BYTES = 10 * 2**20
READY_BYTES = 10 * 2**20

# Starting a chunk costs about as much as a sample, and an error makes it run a second time.
_CHUNK_ITEMS, _CHUNK_ITEMS_WHEN_SKIPPING = 256, 24
_READY_ITEMS = 16


class Executor:
    """Runs `stages` on any dataset of items. Without `skip`, a bad item raises.

    Attributes:
        chunk_size: Each so many items give as many results, with `skip` those of bad ones last.
    """

    def __init__(self, stages: Stages) -> None:
        self._stages = stages
        item_bytes = stages.inputs * typical_bytes([n for f in stages.feeds for n in f.lengths])
        most = _CHUNK_ITEMS_WHEN_SKIPPING if stages.skip else _CHUNK_ITEMS
        self.chunk_size = min(max(CHUNK_BYTES // item_bytes, 1), most)
        self._explain = diagnosis.explainer(stages)
        self._read = stages.bulk and graphs.trace(stages.read_chunk, stages.chunk_spec)
        self._run = graphs.trace_nested(self._chunk, stages.chunk_spec)

    def __call__(self, items: Dataset) -> Dataset:
        stages, size = self._stages, self.chunk_size
        # One thread reads. If they took turns, malloc would keep a shuffle buffer's room for each.
        chunks = items.prefetch(max(size // 32, 1)).batch(size)
        if (
            stages.skip and stages.inputs > 1
        ):  # A sample with a bad partner comes last in its chunk.
            chunks = chunks.flat_map(_cut_at_epochs)
        ready = min(max(READY_BYTES // stages.batcher.sample_bytes, 1), _READY_ITEMS)
        ahead = -(-graphs.cores() // size)
        return graphs.flat_map_ahead(chunks, self._run, stages.spec, ahead=ahead, buffer=ready)

    def _chunk(self, places: tf.Tensor, stored: tf.Tensor) -> Dataset:
        stages, threads = self._stages, min(graphs.cores() + 1, self.chunk_size)
        whole, count = Dataset.from_tensors((places, stored)), tf.shape(places, tf.int64)[0]
        each = Dataset.from_tensor_slices((places, stored))
        if self._read:
            singly = graphs.mapped(each, stages.functions[0], threads)
            each = graphs.unbatched(graphs.mapped(whole, self._read).ignore_errors())
            each = each.concatenate(singly).take(count)
        good = graphs.mapped(each, stages.functions[-1], threads)
        good = good.ignore_errors() if stages.skip else graphs.until_error(good)
        return good.concatenate(graphs.flat_mapped(whole, self._explain, stages.spec)).take(count)


@graphs.traced
def _cut_at_epochs(places: tf.Tensor, stored: tf.Tensor) -> Dataset:
    """A chunk of items with partners, in parts that end where a later epoch begins."""
    epochs = places[:, 0, EPOCH]
    count = tf.size(epochs, tf.int64)
    earlier = tf.where(tf.sequence_mask(tf.range(count), count), epochs, -tf.ones_like(epochs))
    starts = tf.where(epochs > tf.reduce_max(earlier, 1))[:, 0]
    parts = Dataset.from_tensor_slices((starts, tf.concat([starts[1:], [count]], 0)))
    return parts.map(graphs.traced(lambda start, end: (places[start:end], stored[start:end])))
