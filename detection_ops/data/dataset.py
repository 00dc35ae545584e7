"""Wraps a loader as a `tf.data.Dataset` whose only state is the position."""

import functools
import secrets
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import _tf_compat, machine, python_calls
from detection_ops.data import threads
from detection_ops.data.loader import Loader, Position
from detection_ops.data.orders import ENDLESS
from detection_ops.data.sources.base import BadRecordError
from detection_ops.engine.render import buffers
from detection_ops.errors import strip_op_names

STATE_SIZE = 5
"""An iterator's state is int64 `[5]`: the `Position`, the run's fingerprint, and a token."""

_NOT_STARTED = -1
_OTHER_PROCESS = (
    "A dataset from `data.load` makes its batches in the process that called `load`, for as long "
    "as it is kept there. To have the workers of a tf.data service make them, pass their "
    "dispatcher's address to `load` as `service=`."
)
_OTHER_RUN = (
    "This iterator checkpoint is from a run with other files, or another seed, batch size or "
    "number of readers. Restore it with the same ones, or leave it out for `start_step`."
)
_OTHER_RELEASE = (
    "This checkpoint holds an iterator of an earlier release, or of another dataset. Restore the "
    "rest without the iterator, and pass `start_step=data.saved_step(path)` to `data.load`. "
    'If that run streamed local files, pass `shuffle="buffer"` too.'
)
_SAME_LENGTH = ("map", "prefetch", "with_options", "enumerate", "shuffle")
_METHODS = (
    *_SAME_LENGTH, "apply", "batch", "cache", "concatenate", "filter", "padded_batch",
    "ragged_batch", "rebatch", "repeat", "shard", "skip", "take", "take_while", "unbatch",
)  # fmt: skip

_traced = tf.autograph.experimental.do_not_convert
# A graph passes on only the text of an error, by which a loop in Python finds it again.
_foreign_error: dict[str, BaseException] = {}
_pullers = threads.ThreadPool(ENDLESS)


class _Iterators:
    """The loader's running generators, one for each iterator.

    A generator is found by the token in the iterator's state. It is dropped when TensorFlow lets go
    of that state's array. A state that was restored finds none, and starts one at its position.
    """

    def __init__(self, loader: Loader, fingerprint: int, leaves: list[tf.TensorSpec]) -> None:
        self._loader, self._fingerprint = loader, fingerprint
        self._running: dict[int, Iterator[Any]] = {}
        self.nothing = [np.empty(0, leaf.dtype.as_numpy_dtype) for leaf in leaves]

    def next(self, state: np.ndarray) -> list[Any]:
        """The new state, an error's text, and the batch. `StopIteration` ends the dataset."""
        *numbers, fingerprint, token = state.tolist()
        position, error, arrays = Position(*numbers), "", self.nothing
        batches = self._running.pop(token, None)
        state, token = buffers.empty([STATE_SIZE], np.int64), secrets.randbits(63)
        try:
            if fingerprint != self._fingerprint:
                raise BadRecordError(_OTHER_RUN)
            if position.step == _NOT_STARTED:
                position = self._loader.first_position()
            batches = batches or self._loader.batches(position)
            position, arrays = next(batches)
            self._running[token] = batches
            weakref.finalize(state, _forget, weakref.ref(self), token).atexit = False
        except StopIteration:
            raise
        except Exception as failure:
            error = " ".join(strip_op_names(getattr(failure, "message", str(failure))).split("\n"))
            if not isinstance(failure, BadRecordError):
                _foreign_error.clear()
                _foreign_error[error := error or repr(failure)] = failure
            position = position._replace(batch=position.batch + 1)
        state[:] = *position, fingerprint, token
        return [state, np.array(error.encode(errors="replace"), object), *arrays]


def _forget(owner: weakref.ref, token: int) -> None:
    if iterators := owner():
        iterators._running.pop(token, None)


def as_dataset(loader: Loader, spec: Any, fingerprint: int, is_shared: bool) -> tf.data.Dataset:
    """The batches of `loader`, of the structure `spec`. One that `is_shared` is a reader's part."""
    leaves = tf.nest.flatten(spec, expand_composites=True)
    iterators = _Iterators(loader, fingerprint, leaves)
    # Before TensorFlow 2.22, a function that a graph calls is never freed.
    alive, nothing = weakref.ref(iterators), iterators.nothing

    def next_batch(state: np.ndarray) -> list[Any]:
        return own.next(state) if (own := alive()) else [state, _OTHER_PROCESS, *nothing]

    specs = [tf.TensorSpec([STATE_SIZE], tf.int64), tf.TensorSpec([], tf.string)]
    specs += [tf.TensorSpec(None, leaf.dtype) for leaf in leaves]

    def step(state: tf.Tensor, turn: tf.Tensor) -> list[tf.Tensor]:
        return python_calls.call(next_batch, [state], specs, _OTHER_PROCESS)

    @_traced
    def restructure(error: tf.Tensor, *flat: tf.Tensor) -> Any:
        with tf.control_dependencies([tf.raw_ops.Assert(condition=error == "", data=[error])]):
            flat = tuple(tf.identity_n(flat))
        for tensor, leaf in zip(flat, leaves, strict=True):
            tensor.set_shape(leaf.shape)
        return tf.nest.pack_sequence_as(spec, flat, expand_composites=True)

    # Unlike `Dataset.scan`, the op lets its function end the dataset, and then keeps its state.
    function = _tf_compat.CpuFunction(step, specs[0], tf.TensorSpec([], tf.int64)).concrete
    with tf.device("CPU"):
        scanned = tf.raw_ops.ScanDataset(
            input_dataset=tf.data.experimental.to_variant(tf.data.Dataset.range(ENDLESS)),
            initial_state=[tf.constant([0, 0, _NOT_STARTED, fingerprint, 0], tf.int64)],
            other_arguments=[],
            f=function,
            output_types=[each.dtype for each in specs[1:]],
            output_shapes=[each.shape for each in specs[1:]],
            preserve_cardinality=False,
        )
    dataset = tf.data.experimental.from_variant(scanned, tuple(specs[1:])).map(restructure)
    length, is_exact = loader.length()
    if is_exact:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(length))
    dataset = _patch(with_options(dataset, is_shared), None if is_exact else length)
    dataset.skipped, dataset.kept_alive = loader.skipped, (iterators, function)
    return dataset


def with_options(dataset: tf.data.Dataset, is_shared: bool) -> tf.data.Dataset:
    options = tf.data.Options()
    # Every buffer is sized already. Tuning and rewriting would only add memory and start-up time.
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    # Without any rewrite, a strategy's iterator reads freed memory when it is dropped.
    options.experimental_optimization.noop_elimination = True
    policy = tf.data.experimental.AutoShardPolicy
    options.experimental_distribute.auto_shard_policy = policy.OFF if is_shared else policy.DATA
    options.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.IGNORE
    # Waiting for a batch holds a thread, which must not be one of those that make it.
    options.threading.private_threadpool_size = machine.cores() + 1
    return dataset.with_options(options)


def _patch(dataset: Any, length: int | None) -> Any:
    """Gives a dataset, and those that its methods make, a `length` and iterators of our class."""
    if not hasattr(dataset, "whole_length"):
        dataset.__class__ = _dataset_class(dataset.__class__)
    dataset.whole_length = length
    return dataset


@functools.cache
def _dataset_class(base: Any) -> type:
    def patching(name: str) -> Callable[..., Any]:
        @functools.wraps(method := getattr(base, name))
        def wrapped(self: Any, *args: Any, **kwargs: Any) -> Any:
            result = method(self, *args, **kwargs)
            length = self.whole_length if name in _SAME_LENGTH else None
            return _patch(result, length) if isinstance(result, tf.data.Dataset) else result

        return wrapped

    def cardinality(self: Any) -> tf.Tensor:
        if self.whole_length is None:
            return base.cardinality(self)
        return tf.constant(self.whole_length, tf.int64)

    def iterate(self: Any) -> Any:
        iterator = base.__iter__(self)
        iterator.__class__ = _iterator_class(iterator.__class__)
        return iterator

    methods = {name: patching(name) for name in _METHODS}
    return type(base.__name__, (base,), methods | {"cardinality": cardinality, "__iter__": iterate})


@functools.cache
def _iterator_class(base: Any) -> type:
    """An iterator whose errors start with our sentence, and that Ctrl-C interrupts."""

    def plain(method: Callable[[Any], Any]) -> Callable[[Any], Any]:
        @_traced
        def wrapped(self: Any) -> Any:
            try:
                if tf.executing_eagerly() and threading.current_thread() is threading.main_thread():
                    return _pullers.call(method, self)
                return method(self)
            except tf.errors.InvalidArgumentError as error:
                text = strip_op_names(error.message)
                raise _foreign_error.pop(text, type(error)(None, None, text)) from None

        return wrapped

    names = ("__next__", "get_next", "get_next_as_optional")
    methods = {name: plain(getattr(base, name)) for name in names}
    return type(
        base.__name__, (base,), methods | _tf_compat.explain_restoring(base, _OTHER_RELEASE)
    )
