"""Samples that travel as plans, whose pixels are then drawn straight into their batch."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from detection_ops.data.batching import Batcher

if TYPE_CHECKING:
    from detection_ops.engine.render.opencv import Job

Tensors = Sequence[tf.Tensor]


class Late:
    """The layout of a planned sample: the batcher's tensors that are ready, then those of each job.

    Args:
        batcher: Of a result in which tensors stand in for pixels.
        jobs: What draws those, by their place among the result's tensors.

    Attributes:
        flat: The planned sample, in the graph that the result is from.
    """

    def __init__(self, batcher: Batcher, jobs: Mapping[int, "Job"]) -> None:
        self._batcher, self._jobs = batcher, jobs
        ready = [each for index, each in enumerate(batcher.flat) if index not in jobs]
        self.flat = [*ready, *(each for job in jobs.values() for each in job.tensors)]

    def _completed(self, flat: Tensors, draw: Callable[[int, "Job", Tensors], Any]) -> list[Any]:
        start = len(self._batcher.flat) - len(self._jobs)
        whole = list(flat[:start])
        for index, job in self._jobs.items():
            whole.insert(index, draw(index, job, flat[start : start + len(job.tensors)]))
            start += len(job.tensors)
        return whole

    def sample(self, flat: Tensors) -> list[tf.Tensor]:
        """The batcher's tensors for one planned sample."""
        return self._completed(flat, lambda at, job, own: self._batcher.packed(at, job.one(own)))

    def batch(
        self, columns: Tensors, ragged: bool, raise_for: Callable[[tf.Tensor], tf.Tensor]
    ) -> list[tf.Tensor]:
        """The batcher's columns. `raise_for` raises the error of the sample at an index."""

        def draw(index: int, job: "Job", own: Tensors) -> tf.Tensor:
            return job.batch(own, None if ragged else self._batcher.rows_of(index), raise_for)

        return self._completed(columns, draw)
