"""The reader's verdict on many records at once, pixels included."""

import os
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from detection_ops.audit.stored import Stored
from detection_ops.decoding.reader import SampleReader
from detection_ops.decoding.verdicts import Finding

_MOST_AT_ONCE = 8  # Each holds a decoded image.


class Screen:
    """Reads and decodes records on all cores, as training does, and explains those that fail."""

    def __init__(self, reader: SampleReader, *, framed: bool) -> None:
        self._reader, self._framed = reader, framed
        signature = [tf.TensorSpec([None], dtype) for dtype in (tf.string, tf.int32)]
        traced = tf.function(self._sound, input_signature=signature, autograph=False)
        self._traced = traced.get_concrete_function()

    def faults(self, records: Sequence[Stored]) -> list[list[Finding]]:
        """Returns the faults of each record."""
        serialized = tf.constant([record.serialized for record in records])
        frames = tf.constant([record.frame or 0 for record in records])
        sound = set(self._traced(serialized, frames)[0].numpy().tolist())
        failed: dict[int | None, list[int]] = {}
        for index, record in enumerate(records):
            if index not in sound:
                failed.setdefault(record.frame, []).append(index)
        found: dict[int, list[Finding]] = {}
        for frame, indices in failed.items():
            chosen = [records[index].serialized for index in indices]
            explained = self._reader.findings_of_all(chosen, frame=frame, decode=True)
            found.update(zip(indices, explained, strict=True))
        return [found.get(index, []) for index in range(len(records))]

    def _sound(self, records: tf.Tensor, frames: tf.Tensor) -> Any:
        """The indices of the records that read and decode, after a -1."""

        def decode(index: tf.Tensor, record: tf.Tensor, frame: tf.Tensor) -> Any:
            parsed = self._reader.read(record, frame=frame if self._framed else None)
            # TensorFlow would skip a decoder whose result goes nowhere.
            sizes = [tf.size(each) for each in (parsed.image.decode(), *parsed.fields.values())]
            if masks := parsed.masks:
                rows = tf.range(tf.size(masks.rows))
                decoded = tf.map_fn(
                    lambda row: tf.size(masks.decode(row)), rows, parallel_iterations=1
                )
                sizes.append(tf.reduce_max(decoded))
            return index, tf.reduce_max(sizes)

        count = tf.size(records)
        each = tf.data.Dataset.from_tensor_slices((tf.range(count), records, frames))
        each = each.map(
            tf.autograph.experimental.do_not_convert(decode),
            num_parallel_calls=min(os.cpu_count() or 1, _MOST_AT_ONCE),
        )
        # With an element of its own, the batch exists even if no record is sound.
        each = tf.data.Dataset.from_tensors((-1, 0)).concatenate(each.ignore_errors())
        return each.batch(tf.cast(count + 1, tf.int64)).get_single_element()
