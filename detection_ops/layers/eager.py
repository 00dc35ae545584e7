"""Runs repeated eager calls as a graph, which takes a tenth of the time of running op by op.

The graph is traced with unknown sizes. It runs without Grappler, which would reorder sums, so it
gives exactly the values of the first call.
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
"""How many calls with one signature run op by op. Tracing takes as long as twenty of them."""

_MAX_SIGNATURES = 16
_FIXED = (fields.TRANSFORM, fields.TRUE_SHAPE, fields.ORIGINAL_SHAPE)

_inside: contextvars.ContextVar[bool] = contextvars.ContextVar("inside", default=False)
# By layer and signature: the number of calls so far, or the graph, or None if tracing failed.
_graphs: "weakref.WeakKeyDictionary[Any, dict[str, Any]]" = weakref.WeakKeyDictionary()


def trace_when_repeated(call: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps a layer's `call`, and also keeps Keras from rewording its errors."""

    @functools.wraps(call)
    def wrapper(self: Any, x: Any, training: Any = False, seed: Any = None) -> Any:
        if _inside.get():
            return call(self, x, training, seed)
        token = _inside.set(True)
        try:
            if _can_trace(x, training) and (arguments := _graph_key(self)) is not None:
                return _call_as_graph(
                    functools.partial(call, self), self, arguments, x, training, seed
                )
            return call(self, x, training, seed)
        except Exception as error:
            _tf_compat.keep_message(error)
            raise
        finally:
            _inside.reset(token)

    return wrapper


def _can_trace(x: Any, training: Any) -> bool:
    if not tf.executing_eagerly() or tf.config.functions_run_eagerly():
        return False
    leaves = tf.nest.flatten(x, expand_composites=True)
    is_tensors = bool(leaves) and all(isinstance(leaf, tf.Tensor) for leaf in leaves)
    return is_tensors and isinstance(training, bool | None) and not _tf_compat.is_watched(leaves)


def _graph_key(layer: Any) -> list[Any] | None:
    """Returns the settings that a graph depends on, or None if the layer runs a user's code."""
    if not type(layer).__module__.startswith("detection_ops.") or hasattr(layer, "layer"):
        return None
    if not hasattr(layer, "argument_names"):
        return None
    inner = [_graph_key(each) for each in getattr(layer, "layers", ())]
    own = [vars(layer).get(name) for name in _argument_names(layer.__class__)]
    return None if None in inner else [id(layer), *own, *inner]


@functools.cache
def _argument_names(cls: Any) -> list[str]:
    return [name for name in (*cls.argument_names(), "fields") if name != "layers"]


def _call_as_graph(call: Any, layer: Any, arguments: Any, x: Any, training: Any, seed: Any) -> Any:
    paths, leaves = _tf_compat.flat_paths(x), tf.nest.flatten(x)
    shapes = list(_relax_shapes(layer, [path[-1] if path else None for path in paths], leaves))
    types = [(leaf.dtype.name, getattr(leaf, "ragged_rank", 0)) for leaf in leaves]
    signature = repr((arguments, paths, shapes, types, training))
    graphs = _graphs.setdefault(layer, {})
    graph = graphs[signature] = graphs.pop(signature, 0)
    if len(graphs) > _MAX_SIGNATURES:
        graphs.pop(next(iter(graphs)), None)
    seed = as_seed(seed) if training else None
    if isinstance(graph, int) and graph < PLAIN_CALLS:
        result = call(x, training, seed)
        graphs[signature] = graph + 1
        return result
    if isinstance(graph, int):
        specs = tf.nest.pack_sequence_as(x, list(map(_to_spec, leaves, shapes)))
        graph = graphs[signature] = _trace(call, specs, bool(training))
    if graph is not None:
        tensors = tf.nest.flatten([leaves, [seed] if training else []], expand_composites=True)
        try:
            return _tf_compat.call_without_grappler(graph, tensors)
        except tf.errors.OpError:  # Run op by op, it raises a shorter error.
            pass
    return call(x, training, seed)


def _trace(call: Any, specs: Any, training: bool) -> Any:
    function = tf.function(lambda x, seed: call(x, training, seed), autograph=False)
    try:
        return function.get_concrete_function(
            specs, tf.TensorSpec([2], tf.int64) if training else None
        )
    except (TypeError, ValueError):  # It needs a size that was left open.
        return None


def _relax_shapes(layer: Any, keys: list[Any], leaves: list[Any]) -> Iterator[list[int | None]]:
    """Yields each tensor's shape with unknown row counts and image sizes."""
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


def _to_spec(leaf: Any, shape: list[int | None]) -> tf.TypeSpec:
    if isinstance(leaf, tf.RaggedTensor):
        return tf.RaggedTensorSpec(shape, leaf.dtype, leaf.ragged_rank, leaf.row_splits.dtype)
    return tf.TensorSpec(shape, leaf.dtype)
