"""`on_error="skip"`: logs, counts and limits errors, in the process that takes the batches."""

import collections
import sys
from typing import Any

import tensorflow as tf

from detection_ops import asserts
from detection_ops.data import graphs
from detection_ops.data.graphs import Dataset, traced
from detection_ops.data.sources.feed import DAMAGED_FILE
from detection_ops.decoding.validation.report import Finding
from detection_ops.records import framing

GRACE = 100
"""Until the input ends, the fraction is taken of at least this many records."""

_END = -1
_MOST_LOST_IN_A_ROW = 1000
_IN_A_ROW = 2**40  # A tally's count of bad records has the lost ones in a row in its high bits.


class Skipped:
    """What a dataset has passed over so far, in all its iterators. Reading runs a little ahead."""

    def __init__(self) -> None:
        with tf.init_scope(), tf.device("CPU"):
            self._times = tf.lookup.experimental.MutableHashTable(
                tf.string, tf.int64, 0, checkpoint=False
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
        """Each error once, with its file, record and cause."""
        return sorted(text.decode() for text, _ in self._rows())

    def __repr__(self) -> str:
        return f"Skipped({self.counts})"

    def _rows(self) -> list[tuple[bytes, int]]:
        return list(zip(*(column.numpy() for column in self._times.export()), strict=True))

    def note(self, text: tf.Tensor) -> tf.Tensor:
        """Counts an error, and prints it the first time."""

        def log() -> tf.Tensor:
            line = asserts.join("detection_ops: skipped ", text)
            with tf.control_dependencies([tf.print(line, output_stream=sys.stderr)]):
                return tf.constant(True)

        times = self._times.lookup(text)
        logged = tf.cond(times > 0, lambda: tf.constant(True), log)
        with tf.control_dependencies([self._times.insert(text, times + 1)]):
            return tf.identity(logged)


def without_errors(
    results: Dataset, skipped: Skipped, max_fraction: float, last_try: Any, counted: bool = False
) -> Dataset:
    """Takes the errors out of an `Executor`'s results, and raises when there are too many.

    An input that has given no sample before the epoch `last_try` is taken to have none. With
    `counted`, each sample ends in the number of results so far.
    """

    def limit(seen: tf.Tensor, tally: tf.Tensor, latest: tf.Tensor, epoch: tf.Tensor) -> tf.Tensor:
        bad, is_gone = tally % _IN_A_ROW, tally // _IN_A_ROW >= _MOST_LOST_IN_A_ROW
        ended = tf.equal(epoch, _END)
        all_tried = ended | ((epoch >= last_try) & (seen >= GRACE))
        hopeless = is_gone | (all_tried & tf.equal(bad, seen) & (seen > 0))
        whole = tf.cast(tf.where(ended, seen, tf.maximum(seen, GRACE)), tf.float64)
        too_many = tf.cast(bad, tf.float64) / whole > max_fraction

        def message() -> tf.Tensor:
            fraction = asserts.join(
                bad, " of the ", seen, f" records read are bad, over max_bad_share={max_fraction}."
            )
            lead = tf.where(
                hopeless | tf.equal(bad, seen), "The input has no usable record.", fraction
            )
            return asserts.join(lead, ' "detection-ops check" lists the errors. The last: ', latest)

        return asserts.require(~(hopeless | too_many), message, tally)

    @traced
    def count(state: Any, result: Any) -> Any:
        (seen, tally, latest), (text, epoch, *sample) = state, result
        is_error, is_record = tf.not_equal(text, ""), tf.not_equal(epoch, _END)
        latest = tf.where(is_error, text, latest)

        def has_code(code: str) -> tf.Tensor:
            return tf.cast(tf.strings.regex_full_match(text, rf"(?s).*\[{code}\]"), tf.int64)

        def other() -> tuple[tf.Tensor, tf.Tensor]:
            noted = tf.cond(is_error, lambda: skipped.note(text), lambda: tf.constant(False))
            bad = tf.cast(noted, tf.int64) - has_code(framing.EMPTY)  # It loses no record.
            more = tally + bad + has_code(DAMAGED_FILE) * _IN_A_ROW
            return seen + bad, limit(seen + bad, more, latest, epoch)

        is_sample = is_record & ~is_error
        seen, tally = tf.cond(is_sample, lambda: (seen + 1, tally % _IN_A_ROW), other)
        return (seen, tally, latest), (is_sample, *sample, *[seen] * counted)

    blanks = map(graphs.blank, results.element_spec[2:])
    end = Dataset.from_tensors(("", tf.constant(_END, tf.int64), *blanks))
    ended = graphs.apply(
        tf.raw_ops.ConcatenateDataset, results, results.element_spec,
        another_dataset=tf.data.experimental.to_variant(end),
    )  # fmt: skip
    zero = tf.constant(0, tf.int64)
    kept = ended.scan((zero, zero, ""), count).filter(traced(lambda is_sample, *_: is_sample))
    return kept.map(traced(lambda _, *sample: sample))
