"""The errors of `check`: what the reader refuses, and pixels that do not decode."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from detection_ops.audit.stored import StoredRecord
from detection_ops.decoding.reader import SampleReader
from detection_ops.decoding.validation import rules
from detection_ops.decoding.validation.report import Finding
from detection_ops.images import codecs, headers

_MOST_AT_ONCE = 8  # Each holds a decoded image.


class ErrorFinder:
    """Reads and decodes records on all cores, as training does, and explains those that fail."""

    def __init__(self, reader: SampleReader, *, framed: bool, needs_semantic: bool) -> None:
        self._allowed = None if needs_semantic else "semantic-missing"
        self._reader, self._framed = reader, framed
        self._records = _BulkDecoder(self._decode_record)
        self._images = _BulkDecoder(self._decode_image)

    def errors(self, records: Sequence[StoredRecord]) -> list[list[Finding]]:
        """Returns the errors of each record."""
        serialized = [record.serialized for record in records]
        failed = self._records.failing(serialized, [record.frame or 0 for record in records])
        by_frame: dict[int | None, list[int]] = {}
        for index in failed:
            by_frame.setdefault(records[index].frame, []).append(index)
        found: dict[int, list[Finding]] = {}
        for frame, indices in by_frame.items():
            chosen = [serialized[index] for index in indices]
            explained = self._reader.findings_of_all(chosen, frame=frame, decode=True)
            found.update(zip(indices, explained, strict=True))
        # The reader decodes only what is otherwise valid, which would leave an error for next time.
        undecodable = rules.UNDECODABLE.finding()
        unseen = [index for index in failed if undecodable not in found[index]]
        encoded = [records[index].encoded for index in unseen]
        for at in self._images.failing(encoded, [0] * len(unseen)):
            found[unseen[at]].append(undecodable)
        return [
            [x for x in found.get(index, []) if x.code != self._allowed]
            for index in range(len(records))
        ]

    def _decode_record(self, record: tf.Tensor, frame: tf.Tensor) -> tf.Tensor:
        return self._reader.read(record, frame=frame if self._framed else None).decode_all()

    def _decode_image(self, data: tf.Tensor, _: tf.Tensor) -> tf.Tensor:
        limit, use_io = self._reader.options.max_pixels, self._reader.options.use_tensorflow_io
        header = headers.read_header(data, max_pixels=limit, use_tensorflow_io=use_io)
        image = codecs.encoded_image(data, header, use_io)
        is_valid = tf.equal(header.error, headers.VALID)
        return tf.cond(is_valid, lambda: tf.size(image.decode()), lambda: tf.constant(0))


class _BulkDecoder:
    """Tries `decode(bytes, frame)` on many at once. The int32 it gives keeps its work alive."""

    def __init__(self, decode: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]) -> None:
        self._decode = decode

    def failing(self, contents: list[bytes], frames: list[int]) -> list[int]:
        if not contents:
            return []
        passed, _ = self._traced(tf.constant(contents), tf.constant(frames))
        return sorted(set(range(len(contents))) - set(passed.numpy().tolist()))

    @functools.cached_property
    def _traced(self) -> Any:
        signature = [tf.TensorSpec([None], dtype) for dtype in (tf.string, tf.int32)]
        passing = tf.function(self._passing, input_signature=signature, autograph=False)
        return passing.get_concrete_function()

    def _passing(self, contents: tf.Tensor, frames: tf.Tensor) -> Any:
        @tf.autograph.experimental.do_not_convert
        def one(index: tf.Tensor, content: tf.Tensor, frame: tf.Tensor) -> Any:
            return index, self._decode(content, frame)

        count = tf.size(contents)
        each = tf.data.Dataset.from_tensor_slices((tf.range(count), contents, frames))
        each = each.map(one, num_parallel_calls=min(os.cpu_count() or 1, _MOST_AT_ONCE))
        # With an element of its own, the batch exists even if nothing passes.
        each = tf.data.Dataset.from_tensors((-1, 0)).concatenate(each.ignore_errors())
        return each.batch(tf.cast(count + 1, tf.int64)).get_single_element()
