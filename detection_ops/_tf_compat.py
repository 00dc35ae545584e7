"""The only home of private TensorFlow and Keras APIs, each with the reason that it is needed."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context, execute, record
from tensorflow.python.framework import op_callbacks


def flat_paths(nest: Any) -> list[tuple[Any, ...]]:
    """The keys that lead to each leaf of `tf.nest.flatten(nest)`. `tf.nest` has no such call."""
    return list(tf.__internal__.nest.yield_flat_paths(nest))


def converted_like_caller(function: Callable[..., Any]) -> Callable[..., Any]:
    """Has AutoGraph treat a user's function as it treats the code that called us."""
    autograph = tf.__internal__.autograph
    return autograph.tf_convert(function, autograph.control_status_ctx(), convert_by_default=False)


def never_inlined(function: Callable[..., Any]) -> Any:
    """A `tf.function` that stays one op in its caller's graph.

    Marked as tf.data's own, it spares Grappler a separate run over each branch and loop in it.
    """
    attributes = {"_noinline": True, "_tf_data_function": True}
    return tf.function(function, autograph=False, experimental_attributes=attributes)


def dataset_function(function: Callable[..., Any], optimised: bool = True) -> Any:
    """A `tf.function` marked as tf.data's own, which Grappler then optimises only once.

    tf.data runs one that is not `optimised` as it is. Grappler would copy all the functions that it
    refers to in each of its passes, which takes a second for one that only makes datasets.
    """
    attributes = {"_tf_data_function": True}
    if not optimised:  # On a CPU, this attribute has no other effect.
        attributes["experimental_ints_on_device"] = True
    return tf.function(function, autograph=False, experimental_attributes=attributes)


def eager_mode() -> Any:
    """A context that runs ops at once. Unlike `tf.init_scope`, it also leaves a v1 graph."""
    return tf.__internal__.eager_context.eager_mode()


def is_compiling() -> bool:
    """Whether the graph that is being traced is for XLA, which needs fixed shapes and no text."""
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


def is_watched(tensors: Sequence[tf.Tensor]) -> bool:
    """Whether a `GradientTape` records what is done with any of them."""
    return record.should_record_backprop(tensors)


def call_without_grappler(concrete: Any, tensors: Sequence[tf.Tensor]) -> Any:
    """Runs a concrete function on flat tensors, as it was traced. The public switch is global."""
    current = context.context()
    earlier = current.function_call_options
    config = _without_grappler(earlier.config_proto_serialized)
    current.function_call_options = context.FunctionCallOptions(earlier.executor_type, config)
    try:
        return concrete._call_flat(tensors, concrete.captured_inputs)
    finally:
        current.function_call_options = earlier


@functools.cache
def _without_grappler(serialized: bytes) -> Any:
    config = tf.compat.v1.ConfigProto.FromString(serialized)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


def keep_message(error: Exception) -> None:
    """Has Keras raise `error` as it is, not between a heading and a list of all arguments."""
    error._keras_call_info_injected = True  # type: ignore[attr-defined]


def is_trackable(value: Any) -> bool:
    """Whether a SavedModel can hold `value`. The class that says so is not exported."""
    return isinstance(value, tf.__internal__.tracking.Trackable)


def bound_port(server: Any) -> int:
    """The port that a tf.data service server took. A worker has no public way to tell."""
    return server._server.bound_port()


def all_layers(layer: Any) -> list[Any]:
    """A Keras layer and every layer inside it. `.layers` exists only on models, one level deep."""
    return layer._flatten_layers()


def keep_inputs_as_given(layer: Any) -> None:
    """Keras would convert a layer's inputs to its backend's arrays, which fails in tf.data."""
    layer._convert_input_args = False
    layer._allow_non_tensor_positional_args = True


def saved_model_names(content: bytes) -> set[str]:
    """The signatures and attributes of a `saved_model.pb`, read without loading the model."""
    from tensorflow.core.protobuf import saved_model_pb2

    return {
        name
        for graph in saved_model_pb2.SavedModel.FromString(content).meta_graphs
        for root in graph.object_graph_def.nodes[:1]
        for name in (*graph.signature_def, *(child.local_name for child in root.children))
    }


def litert_schema() -> Any:
    """The classes of LiteRT's file format, which TensorFlow does not export."""
    from tensorflow.lite.python import schema_py_generated

    return schema_py_generated


def quantized_in_part(content: bytes, inputs: Iterable[Any], kept: Sequence[str]) -> bytes:
    """A LiteRT model in int8, but for the ops whose results are named in `kept`.

    The converter can spare no op, and calibrates only on `inputs` of one shape.
    """
    from tensorflow.lite.python import convert
    from tensorflow.lite.python.optimize import calibrator

    measuring = calibrator.Calibrator(calibrator.add_intermediate_tensors(content))
    for each in inputs:
        measuring._feed_tensors([[each]].__iter__, resize_input=True)
    return convert.mlir_quantize(measuring.calibrate([].__iter__), denylisted_nodes=list(kept))


@contextlib.contextmanager
def folding_constants() -> Iterator[None]:
    """While tracing, small ops on constants give constants, so that sizes and branches are known.

    LiteRT's converter folds too, but gives up on a long chain of shapes.
    """

    def folded(kind: str, inputs: Any, _: Any, outputs: Any, **more: Any) -> Any:
        if more.get("graph") is None or not inputs or not outputs or outputs[0].op._is_stateful:
            return None
        is_small = all((each.shape.num_elements() or 0) <= 4096 for each in outputs)
        if (
            not is_small
            or any(each.op.type != "Const" for each in inputs)
            or kind.endswith(("If", "While", "Call"))
        ):
            return None
        values = [tf.get_static_value(each) for each in inputs]
        op = outputs[0].op
        attributes = tuple(
            x for each in op.op_def.attr for x in (each.name, op.get_attr(each.name))
        )
        with eager_mode():
            given = [tf.constant(value, x.dtype) for value, x in zip(values, inputs, strict=True)]
            found = execute.quick_execute(kind, len(outputs), given, attributes, context.context())
        return [tf.constant(each.numpy(), each.dtype) for each in found]

    op_callbacks.add_op_callback(folded)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(folded)
