"""Feeds of Python objects and of datasets."""

import contextlib
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import asserts, machine, python_calls
from detection_ops.data import graphs
from detection_ops.data.graphs import Dataset, traced
from detection_ops.data.sources import Source, elements
from detection_ops.data.sources.feed import INDEX, IndexedFeed, StreamedFeed, as_damage
from detection_ops.errors import DataError

_EXAMPLES = 16


class Objects(IndexedFeed):
    """Anything with `__len__` and `__getitem__`. `layout` is for `elements.Converter`."""

    runs_python = True

    def __init__(self, sequence: Any, number: int, *layout: Any) -> None:
        self._sequence, self.number, self.count = sequence, number, len(sequence)
        self._is_source = isinstance(sequence, Source)
        self._name = sequence.name if self._is_source else f"the {type(sequence).__name__}"
        # Several iterators, and the partners of a mix, may read at the same time.
        self._turn = contextlib.nullcontext() if self._is_source else threading.Lock()
        examples, errors = [], []
        for index in np.unique(
            np.linspace(0, self.count - 1, min(self.count, _EXAMPLES), dtype=int)
        ):
            try:
                examples.append(_checked(sequence[int(index)]))
            except Exception as error:  # It is reported when its turn comes.
                errors.append(f" {self._name}, index {index}: {_cause(error)}")
        self._converter = None
        if not examples:
            raise DataError(f"The input has no usable record.{(errors or [' It is empty.'])[0]}")
        if not isinstance(examples[0], bytes):
            self._converter = elements.Converter(examples, *layout)
            self.spec = self._converter.spec
        self.lengths = [len(self._packed(each)[1].item()) for each in examples]

    def origin(self, place: tf.Tensor) -> tf.Tensor:
        return asserts.join(self._name, ", index ", place[INDEX])

    def read(self, places: Dataset) -> Dataset:
        @traced
        def item(place: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            specs = [tf.TensorSpec([], tf.bool), tf.TensorSpec([], tf.string)]
            failed, element = python_calls.call(self._get, [place[INDEX]], specs)
            return as_damage(place, failed), element

        return places.map(item, num_parallel_calls=machine.cores() if self._is_source else None)

    def _get(self, index: np.ndarray) -> tuple[bool, np.ndarray]:
        try:
            with self._turn:
                return self._packed(_checked(self._sequence[int(index)]))
        except Exception as error:
            return _failure(error)

    def _packed(self, element: Any) -> tuple[bool, np.ndarray]:
        try:
            if isinstance(element, bytes) != (self._converter is None):
                raise ValueError("it is not of the kind of the first: all are records, or none.")
            packed = self._converter.pack(element) if self._converter else element
        except ValueError as error:
            return _failure(error)
        return False, np.array(packed, object)


class FromDataset(StreamedFeed):
    """A `tf.data.Dataset` of records, or of any other tensors. It is read anew in each epoch."""

    def __init__(self, dataset: Dataset, number: int) -> None:
        self.number, spec = number, dataset.element_spec
        if not (isinstance(spec, tf.TensorSpec) and spec.dtype == tf.string):
            self.spec = spec
            dataset = dataset.map(traced(lambda *x: elements.pack(x)))
        elif spec.shape.rank:
            raise ValueError(f"The dataset must give one record at a time. Received: {spec}")
        self._dataset = dataset
        self.is_endless = tf.get_static_value(dataset.cardinality()) == -1
        if tf.executing_eagerly():
            self.lengths = [len(each) for each in dataset.take(4).as_numpy_iterator()]
            if not self.lengths:
                raise DataError("The input has no usable record. The dataset is empty.")
        else:
            self.lengths = [2**18]

    @property
    def runs_python(self) -> bool:  # type: ignore[override]
        variant = tf.data.experimental.to_variant(self._dataset)
        graph = tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=1)
        return tf.executing_eagerly() and b"PyFunc" in graph.numpy()

    def origin(self, place: tf.Tensor) -> tf.Tensor:
        return asserts.join("the dataset, index ", place[INDEX])

    def read(self, number: tf.Tensor, epoch: tf.Tensor) -> Dataset:
        @traced
        def item(index: tf.Tensor, element: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return tf.stack([epoch, number, index, 0, -1]), tf.reshape(element, [])

        return graphs.numbered(self._dataset).map(item)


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


def _failure(error: Exception) -> tuple[bool, np.ndarray]:
    text = f"{_cause(error)} [unreadable-element]"
    return True, np.array(text.encode(errors="replace"), object)
