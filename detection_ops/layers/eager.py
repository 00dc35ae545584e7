"""Eager calls that repeat run as a graph, which takes a tenth of the time of op by op.

The graph is traced with sizes left open, and runs without Grappler, which would reorder sums: so
it gives the very values of the first call.
"""

import contextvars
import functools
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from detection_ops import _tf_compat, fields
from detection_ops.layers.context import as_seed

PLAIN_CALLS: float = 1
"""How many calls of one form run op by op. Tracing takes as long as twenty of them."""

_MOST_FORMS = 16
_FIXED = (fields.TRANSFORM, fields.TRUE_SHAPE, fields.ORIGINAL_SHAPE)

_inside: contextvars.ContextVar[bool] = contextvars.ContextVar("inside", default=False)
# By layer and form of call: the number of calls so far, or the graph, or None if there is none.
_known: "weakref.WeakKeyDictionary[Any, dict[str, Any]]" = weakref.WeakKeyDictionary()


def quick(call: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a layer's `call`. Its errors also reach the user as they are."""

    @functools.wraps(call)
    def wrapped(self: Any, x: Any, training: Any = False, seed: Any = None) -> Any:
        if _inside.get():
            return call(self, x, training, seed)
        token = _inside.set(True)
        try:
            if _is_plain(x, training) and (arguments := _arguments(self)) is not None:
                return _by_graph(functools.partial(call, self), self, arguments, x, training, seed)
            return call(self, x, training, seed)
        except Exception as error:
            _tf_compat.keep_message(error)
            raise
        finally:
            _inside.reset(token)

    return wrapped


def _is_plain(x: Any, training: Any) -> bool:
    if not tf.executing_eagerly() or tf.config.functions_run_eagerly():
        return False
    leaves = tf.nest.flatten(x, expand_composites=True)
    is_tensors = bool(leaves) and all(isinstance(leaf, tf.Tensor) for leaf in leaves)
    return is_tensors and isinstance(training, bool | None) and not _tf_compat.is_watched(leaves)


def _arguments(layer: Any) -> list[Any] | None:
    """What a graph depends on, which users may change; None if the layer runs code of theirs."""
    if not type(layer).__module__.startswith("detection_ops.") or hasattr(layer, "layer"):
        return None
    if not hasattr(layer, "argument_names"):
        return None
    inner = [_arguments(each) for each in getattr(layer, "layers", ())]
    own = [vars(layer).get(name) for name in _names(layer.__class__)]
    return None if None in inner else [id(layer), *own, *inner]


@functools.cache
def _names(cls: Any) -> list[str]:
    return [name for name in (*cls.argument_names(), "fields") if name != "layers"]


def _by_graph(call: Any, layer: Any, arguments: Any, x: Any, training: Any, seed: Any) -> Any:
    paths, leaves = _tf_compat.flat_paths(x), tf.nest.flatten(x)
    shapes = list(_open_shapes(layer, [path[-1] if path else None for path in paths], leaves))
    types = [(leaf.dtype.name, getattr(leaf, "ragged_rank", 0)) for leaf in leaves]
    form, graphs = repr((arguments, paths, shapes, types, training)), _known.setdefault(layer, {})
    graph = graphs[form] = graphs.pop(form, 0)
    if len(graphs) > _MOST_FORMS:
        graphs.pop(next(iter(graphs)), None)
    seed = as_seed(seed) if training else None
    if isinstance(graph, int) and graph < PLAIN_CALLS:
        result = call(x, training, seed)
        graphs[form] = graph + 1
        return result
    if isinstance(graph, int):
        specs = tf.nest.pack_sequence_as(x, list(map(_spec, leaves, shapes)))
        graph = graphs[form] = _traced(call, specs, bool(training))
    if graph is not None:
        tensors = tf.nest.flatten([leaves, [seed] if training else []], expand_composites=True)
        try:
            return _tf_compat.call_without_grappler(graph, tensors)
        except tf.errors.OpError:  # Op by op, it comes without a trace of the graph.
            pass
    return call(x, training, seed)


def _traced(call: Any, specs: Any, training: bool) -> Any:
    function = tf.function(lambda x, seed: call(x, training, seed), autograph=False)
    try:
        return function.get_concrete_function(
            specs, tf.TensorSpec([2], tf.int64) if training else None
        )
    except (TypeError, ValueError):  # It needs a size that was left open.
        return None


def _open_shapes(layer: Any, keys: list[Any], leaves: list[Any]) -> Iterator[list[int | None]]:
    """For each tensor: the batch size and the last axis are fixed, rows and image sizes open."""
    steps = (layer, *getattr(layer, "layers", ()))
    image_key = next((each.image_key for each in steps if hasattr(each, "image_key")), fields.IMAGE)
    image = leaves[keys.index(image_key) if image_key in keys else 0]
    lead = int(image.shape.rank in (1, 4))
    for key, leaf in zip(keys, leaves, strict=True):
        sizes = leaf.shape.as_list()
        is_masks = "mask" in str(key) and len(sizes) == lead + 3 and sizes[-1] != 1
        end = len(sizes) - (len(sizes) > lead + 1 and not is_masks)
        for axis in () if key in _FIXED else range(lead, end):
            sizes[axis] = 0 if sizes[axis] == 0 and axis > lead else None
        yield sizes


def _spec(leaf: Any, shape: list[int | None]) -> tf.TypeSpec:
    if isinstance(leaf, tf.RaggedTensor):
        return tf.RaggedTensorSpec(shape, leaf.dtype, leaf.ragged_rank, leaf.row_splits.dtype)
    return tf.TensorSpec(shape, leaf.dtype)
