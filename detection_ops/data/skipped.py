"""Counts and limits the errors that `on_error="skip"` passes over."""

import collections
import sys
import threading

from detection_ops.data.sources.base import BadRecordError

GRACE = 100
"""Until the input ends, the fraction of bad records is taken of at least this many."""

_adding = threading.Lock()  # As an attribute, it would keep `Skipped` from being copied.


class Skipped:
    """What a dataset has passed over in the batches that all its iterators have given."""

    def __init__(self) -> None:
        self._times: collections.Counter[str] = collections.Counter()

    @property
    def counts(self) -> dict[str, int]:
        """How often each cause was met, by its code. A bad record counts again in each epoch."""
        counts: collections.Counter[str] = collections.Counter()
        for text, times in self._times.copy().items():
            counts[text.rpartition("[")[2].removesuffix("]")] += times
        return dict(counts.most_common())

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def messages(self) -> list[str]:
        """Each error once, with its file, record and cause."""
        return sorted(self._times.copy())

    def __repr__(self) -> str:
        return f"Skipped({self.counts})"

    def add(self, text: str, times: int = 1) -> None:
        """Counts an error, and prints it the first time."""
        text = text.encode(errors="replace").decode()
        with _adding:  # Each iterator has a thread of its own.
            if text not in self._times:
                print(f"detection_ops: skipped {text}", file=sys.stderr, flush=True)
            self._times[text] += times


def check_limit(bad: int, seen: int, has_ended: bool, max_fraction: float, latest: str) -> None:
    """Raises if `bad` of the `seen` records are too many."""
    if has_ended and bad == seen:
        raise too_many("The input has no usable record.", latest)
    if bad / (seen if has_ended else max(seen, GRACE)) > max_fraction:
        lead = f"{bad} of the {seen} records read are bad, over max_bad_share={max_fraction}."
        raise too_many(lead, latest)


def too_many(lead: str, latest: str) -> BadRecordError:
    return BadRecordError(f'{lead} "detection-ops check" lists the errors. The last: {latest}')
