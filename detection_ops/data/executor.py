"""Items through the pipeline, in parallel, so that a failure can be traced to its record.

A graph cannot catch an error: it can only drop the element. So items go in chunks, and a chunk
that yields fewer samples than it has items goes on into a diagnosis, which otherwise never runs.
"""

from typing import Any

import tensorflow as tf

from detection_ops import machine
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
        self._item_bytes = item_bytes
        self._runs: dict[tuple[bool, bool], Any] = {}

    def __call__(self, items: Dataset, late: bool = False, is_saved: bool = True) -> Dataset:
        """The results. With `late` they are those of `stages.planner`, each with its item last.

        `is_saved` tells that iterator checkpoints exist which hold this dataset's structure.
        """
        # Planned samples keep their records until they are drawn, so fewer are read ahead.
        stages, size = self._stages, -(-self.chunk_size // (2 if late else 1))
        # In those checkpoints, records with masks or keypoints are read singly.
        singly = is_saved and not late and stages.bulk is not None and stages.bulk.has_extras
        if (way := (late, singly)) not in self._runs:
            run = lambda places, stored: self._chunk(places, stored, *way)  # noqa: E731
            self._runs[way] = graphs.trace_nested(run, stages.chunk_spec)
        # One thread reads. If they took turns, malloc would keep a shuffle buffer's room for each.
        chunks = items.prefetch(max(size // 32, 1)).batch(size)
        if (
            stages.skip and stages.inputs > 1
        ):  # A sample with a bad partner comes last in its chunk.
            chunks = chunks.flat_map(_cut_at_epochs)
        each = 2 * self._item_bytes if late else stages.batcher.sample_bytes
        ready = min(max(READY_BYTES // each, 1), _READY_ITEMS)
        ahead = -(-machine.cores() // size)
        spec = (*graphs.output_spec(stages.planner), *stages.item_spec) if late else stages.spec
        return graphs.flat_map_ahead(chunks, self._runs[way], spec, ahead=ahead, buffer=ready)

    def raise_for(self, places: tf.Tensor, stored: tf.Tensor) -> tf.Tensor:
        """Raises the error of a bad item. The result is an int32 that is never there."""
        chunk = Dataset.from_tensors((places[None], stored[None]))
        return self._errors(chunk, tf.TensorSpec([], tf.int32)).get_single_element()

    def _errors(self, chunks: Dataset, spec: Any) -> Dataset:
        """A dataset that could have elements of `spec`, but raises the error of a bad chunk."""
        explained = graphs.flat_mapped(chunks, self._explain, self._stages.spec)
        return graphs.raising(explained.map(graphs.traced(lambda *_: diagnosis.PASSING)), spec)

    def _chunk(self, places: tf.Tensor, stored: tf.Tensor, late: bool, singly: bool) -> Dataset:
        stages, threads = self._stages, min(machine.cores() + 1, self.chunk_size)
        whole, count = Dataset.from_tensors((places, stored)), tf.shape(places, tf.int64)[0]
        each = items = Dataset.from_tensor_slices((places, stored))
        read, sample = stages.functions[0], stages.functions[-1]
        if singly:
            sample = graphs.trace(
                lambda *item: stages.functions[-1](*read(*item)), stages.item_spec
            )
        elif self._read:
            one_by_one = graphs.mapped(each, read, threads)
            each = graphs.unbatched(graphs.mapped(whole, self._read).ignore_errors())
            each = each.concatenate(one_by_one).take(count)
        if late:
            planned = graphs.until_error(graphs.mapped(each, stages.planner, threads))
            good = graphs.side_by_side(planned, items)
            return good.concatenate(self._errors(whole, good.element_spec)).take(count)
        good = graphs.mapped(each, sample, threads)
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
