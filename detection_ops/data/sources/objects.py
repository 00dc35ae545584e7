"""Python sequences and `tf.data` datasets as sources."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops.data.sources import Source, elements
from detection_ops.data.sources.base import BadRecordError, IndexedSource, Stream
from detection_ops.errors import DataError

_EXAMPLES = 16


class SequenceSource(IndexedSource):
    """Anything with `__len__` and `__getitem__`. `layout` is for `elements.Converter`."""

    def __init__(self, sequence: Any, number: int, *layout: Any) -> None:
        self._sequence, self.files, self._count = sequence, [number], len(sequence)
        is_source = isinstance(sequence, Source)
        self._name = sequence.name if is_source else f"the {type(sequence).__name__}"
        self._lock = contextlib.nullcontext() if is_source else threading.Lock()
        examples, errors = [], []
        spread = np.linspace(0, self._count - 1, min(self._count, _EXAMPLES), dtype=int)
        for index in np.unique(spread).tolist():
            try:
                examples.append(_checked(sequence[index]))
            except Exception as error:  # It is reported when its turn comes.
                errors.append(f" {self.name(number, index)}: {_cause(error)}")
        self._converter = None
        if not examples:
            raise DataError(f"The input has no usable record.{(errors or [' It is empty.'])[0]}")
        if not isinstance(examples[0], bytes):
            self._converter = elements.Converter(examples, *layout)
            self.spec = self._converter.spec
        with contextlib.suppress(ValueError):
            self.lengths = [
                len(self._converter.pack(x) if self._converter else x) for x in examples
            ]

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> bytes:
        try:
            with self._lock:
                element = _checked(self._sequence[index])
                if isinstance(element, bytes) != (self._converter is None):
                    raise ValueError(
                        "it is not of the kind of the first: all are records, or none."
                    )
                return self._converter.pack(element) if self._converter else element
        except Exception as error:
            name = self.name(self.files[0], index)
            raise BadRecordError(f"{name}: {_cause(error)} [unreadable-element]") from None

    def name(self, file: int, index: int) -> str:
        return f"{self._name}, index {index}"


class DatasetSource(Stream):
    """A `tf.data.Dataset` of records, or of any other tensors. It is read anew in each epoch."""

    def __init__(self, dataset: tf.data.Dataset, number: int) -> None:
        if tf.is_symbolic_tensor(tf.data.experimental.to_variant(dataset)):
            raise ValueError("Make the dataset that `load` reads outside the tf.function.")
        self.files, spec = [number], dataset.element_spec
        if not (isinstance(spec, tf.TensorSpec) and spec.dtype == tf.string):
            self.spec = spec
            dataset = dataset.map(tf.autograph.experimental.do_not_convert(_pack))
        elif spec.shape.rank:
            raise ValueError(f"The dataset must give one record at a time. Received: {spec}")
        self.dataset, known = dataset, int(dataset.cardinality())
        self.is_countable, self.is_endless = known >= 0, known == tf.data.INFINITE_CARDINALITY
        self.counts = {number: known} if self.is_countable else {}
        self.lengths = [len(each) for each in dataset.take(4).as_numpy_iterator()]
        if not self.lengths:
            raise DataError("The input has no usable record. The dataset is empty.")

    def name(self, file: int, index: int) -> str:
        return f"the dataset, index {index}"

    def read(self, file: int) -> Iterator[bytes]:
        return self.dataset.as_numpy_iterator()


def _pack(*element: Any) -> tf.Tensor:
    return elements.pack(element)


def _checked(element: Any) -> Any:
    """A record as bytes, or a dict."""
    if hasattr(element, "dtype") and not element.shape:
        element = element.numpy() if tf.is_tensor(element) else element.item()
    if not isinstance(element, bytes | Mapping):
        raise ValueError(f"it is a {type(element).__name__}, not a record (bytes) or a dict.")
    return bytes(element) if isinstance(element, bytes) else element


def _cause(error: Exception) -> str:
    is_sentence = type(error) is ValueError or isinstance(error, DataError)
    return str(error) if is_sentence else f"reading it raised {type(error).__name__}: {error}"
