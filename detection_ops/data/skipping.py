"""`on_error="skip"`: logs, counts and limits faults, in the process that takes the batches."""

import collections
import sys
from typing import Any

import tensorflow as tf

from detection_ops import asserts
from detection_ops.data import graphs
from detection_ops.data.graphs import Dataset, traced
from detection_ops.decoding.validation.report import Finding

GRACE = 100
"""Until the input ends, the share is taken of at least this many records."""

_END = -1


class Skipped:
    """What a dataset has passed over so far, in all its iterators. Reading runs a little ahead."""

    def __init__(self) -> None:
        with tf.init_scope(), tf.device("CPU"):
            self._times = tf.lookup.experimental.MutableHashTable(
                tf.string, tf.int64, 0, checkpoint=False, experimental_is_anonymous=True
            )

    @property
    def counts(self) -> dict[str, int]:
        """How often each cause was met, by its code. A bad record counts again in each epoch."""
        counts: collections.Counter[str] = collections.Counter()
        for text, times in self._rows():
            counts[Finding.from_text(text).code] += int(times)
        return dict(counts.most_common())

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def messages(self) -> list[str]:
        """Each fault once, with its file, record and cause."""
        return sorted(text.decode() for text, _ in self._rows())

    def __repr__(self) -> str:
        return f"Skipped({self.counts})"

    def _rows(self) -> list[tuple[bytes, int]]:
        return list(zip(*(column.numpy() for column in self._times.export()), strict=True))

    def _note(self, text: tf.Tensor) -> tf.Tensor:
        def log() -> tf.Tensor:
            line = asserts.join("detection_ops: skipped ", text)
            with tf.control_dependencies([tf.print(line, output_stream=sys.stderr)]):
                return tf.constant(True)

        times = self._times.lookup(text)
        logged = tf.cond(times > 0, lambda: tf.constant(True), log)
        with tf.control_dependencies([self._times.insert(text, times + 1)]):
            return tf.identity(logged)


def without_faults(elements: Dataset, skipped: Skipped, max_share: float, last_try: int) -> Dataset:
    """Takes the faults out of a `Sampler`'s elements, and raises when there are too many.

    An input that has given no sample before the epoch `last_try` is taken to have none.
    """

    def limit(seen: tf.Tensor, bad: tf.Tensor, latest: tf.Tensor, epoch: tf.Tensor) -> tf.Tensor:
        ended = tf.equal(epoch, _END)
        all_tried = ended | ((epoch >= last_try) & (seen >= GRACE))
        hopeless = all_tried & tf.equal(bad, seen) & (seen > 0)
        whole = tf.cast(tf.where(ended, seen, tf.maximum(seen, GRACE)), tf.float64)
        too_many = tf.cast(bad, tf.float64) / whole > max_share

        def message() -> tf.Tensor:
            share = asserts.join(
                bad, " of the ", seen, f" records read are bad, over max_bad_share={max_share}."
            )
            lead = tf.where(tf.equal(bad, seen), "The input has no usable record.", share)
            return asserts.join(lead, ' "detection-ops check" lists the faults. The last: ', latest)

        return asserts.require(~(hopeless | too_many), message, bad)

    @traced
    def tally(state: Any, element: Any) -> Any:
        (seen, bad, latest), (text, epoch, *sample) = state, element
        is_fault, is_record = tf.not_equal(text, ""), tf.not_equal(epoch, _END)
        seen += tf.cast(is_record, tf.int64)
        latest = tf.where(is_fault, text, latest)

        def judge() -> tf.Tensor:
            noted = tf.cond(is_fault, lambda: skipped._note(text), lambda: tf.constant(False))
            return limit(seen, bad + tf.cast(noted, tf.int64), latest, epoch)

        is_sample = is_record & ~is_fault
        return (seen, tf.cond(is_sample, lambda: bad, judge), latest), (is_sample, *sample)

    blanks = map(graphs.blank, elements.element_spec[2:])
    end = Dataset.from_tensors(("", tf.constant(_END, tf.int64), *blanks))
    ended = graphs.apply(
        tf.raw_ops.ConcatenateDataset, elements, elements.element_spec,
        another_dataset=tf.data.experimental.to_variant(end),
    )  # fmt: skip
    zero = tf.constant(0, tf.int64)
    kept = ended.scan((zero, zero, ""), tally).filter(traced(lambda is_sample, *_: is_sample))
    return kept.map(traced(lambda _, *sample: sample))
