"""Reads all labels of a source once, for the options that need them before the first batch."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import fields, machine
from detection_ops.data.planner import Planner
from detection_ops.data.sources.base import BadRecordError, BaseSource, IndexedSource, Stream


class Survey:
    """The frames, aspect ratio and classes of each element. No image is decoded for it.

    Each method returns an array for each file. A bad element is reported when its turn comes, and
    here counts as one square image without objects.
    """

    def __init__(self, source: BaseSource, planner: Planner) -> None:
        if source.is_endless:
            raise ValueError(
                "`repeat_threshold`, `aspect_ratios` and evaluating sequences each needs a "
                "dataset that ends. Take out its `repeat`."
            )
        self._source, self._planner = source, planner
        self._counts = dict.fromkeys(source.files, 0)
        specs = tf.TensorSpec([], tf.int64), tf.TensorSpec([], tf.string)
        describe = tf.autograph.experimental.do_not_convert(self._describe)
        elements = tf.data.Dataset.from_generator(self._elements, output_signature=specs)
        described = elements.map(describe, machine.cores()).ignore_errors().ragged_batch(1024)
        blocks = [[*facts, each.values, each.row_lengths()] for *facts, each in described]
        columns = zip(*blocks, strict=True) if blocks else [[np.zeros(0, int)]] * 5
        self._valid, self._frames, self._ratios, self._classes, self._class_counts = map(
            np.concatenate, columns
        )
        if isinstance(source, Stream):
            source.counts |= self._counts

    def frames(self) -> dict[int, np.ndarray]:
        return self._by_file(self._frames)

    def groups(self, edges: Sequence[float]) -> dict[int, np.ndarray]:
        """Between which two of `edges` each image's width / height lies."""
        ratios = self._by_file(self._ratios).items()
        return {file: (own[:, None] >= np.array(edges, "f")).sum(1) for file, own in ratios}

    def repeat_factors(self, threshold: float) -> dict[int, np.ndarray]:
        """As in LVIS: how often each image should come in an epoch, by its rarest class."""
        if not self._has_classes:
            raise ValueError(f"`repeat_threshold` needs {fields.CLASSES} from the first step.")
        _, inverse, images = np.unique(self._classes, return_inverse=True, return_counts=True)
        factors = np.ones(len(self._valid))
        of_class = np.sqrt(threshold * len(factors) / images)
        owners = np.repeat(np.arange(len(factors)), self._class_counts)
        np.maximum.at(factors, owners, of_class[inverse])
        return self._by_file(factors)

    def _by_file(self, values: np.ndarray) -> dict[int, np.ndarray]:
        every = np.ones(sum(self._counts.values()))
        every[self._valid] = values
        ends = list(itertools.accumulate(self._counts.values()))
        return dict(zip(self._counts, np.split(every, ends[:-1]), strict=True))

    def _elements(self) -> Iterator[tuple[int, bytes]]:
        source: Any = self._source
        is_indexed, numbers = isinstance(source, IndexedSource), itertools.count()
        for file in source.files:
            for element in range(len(source)) if is_indexed else source.read(file):
                self._counts[file] += 1
                number = next(numbers)
                try:
                    element = source[element] if is_indexed else element
                except BadRecordError:
                    continue
                if isinstance(element, bytes):
                    yield number, element

    def _describe(self, number: tf.Tensor, element: tf.Tensor) -> tuple[tf.Tensor, ...]:
        planner = self._planner
        plan = planner.first_steps(
            element, None if planner.frame is None else max(planner.frame, 0)
        )
        frames = 1
        if planner.decoder and planner.takes_all_frames:
            frames = planner.decoder.reader.count_frames(element)
        self._has_classes = fields.CLASSES in plan.fields
        classes = tf.cast(plan.fields.get(fields.CLASSES, tf.zeros([0])), tf.int64)
        size = plan.fields.get(fields.TRUE_SHAPE, plan.size)
        return number, frames, tf.cast(size[1] / size[0], tf.float32), tf.unique(classes).y
