"""Datasets whose errors start with our sentence, not with TensorFlow's path through the graph."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from detection_ops.errors import own_words

_METHODS = (
    "apply", "batch", "cache", "concatenate", "enumerate", "filter", "map", "padded_batch",
    "prefetch", "ragged_batch", "rebatch", "repeat", "shard", "shuffle", "skip", "take",
    "take_while", "unbatch", "with_options",
)  # fmt: skip


def with_plain_errors(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The same dataset, changed in Python only. Those that its methods make are alike."""
    if not hasattr(dataset, "has_plain_errors"):
        dataset.__class__ = _dataset_class(dataset.__class__)
    return dataset


def _then(method: Callable[..., Any], finish: Callable[[Any], Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return finish(method(*args, **kwargs))

    return wrapped


@functools.cache
def _dataset_class(base: Any) -> type:
    def if_dataset(result: Any) -> Any:
        return with_plain_errors(result) if isinstance(result, tf.data.Dataset) else result

    def plain_iterator(iterator: Any) -> Any:
        iterator.__class__ = _iterator_class(iterator.__class__)
        return iterator

    methods = {name: _then(getattr(base, name), if_dataset) for name in _METHODS}
    methods["__iter__"] = _then(base.__iter__, plain_iterator)
    return type(base.__name__, (base,), methods | {"has_plain_errors": True})


@functools.cache
def _iterator_class(base: Any) -> type:
    def plain(method: Callable[[Any], Any]) -> Callable[[Any], Any]:
        @tf.autograph.experimental.do_not_convert
        def wrapped(self: Any) -> Any:
            try:
                return method(self)
            except tf.errors.InvalidArgumentError as error:
                raise type(error)(None, None, own_words(error.message)) from None

        return wrapped

    names = ("__next__", "get_next", "get_next_as_optional")
    return type(base.__name__, (base,), {name: plain(getattr(base, name)) for name in names})
