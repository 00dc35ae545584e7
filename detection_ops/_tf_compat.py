"""All uses of private TensorFlow and Keras APIs, each with the reason that it is needed."""

import contextlib
import functools
import inspect
import itertools
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf
from google.protobuf.internal import decoder
from tensorflow.core.framework import tensor_pb2
from tensorflow.python.eager import context, execute, record
from tensorflow.python.framework import op_callbacks

_BLOCKING = re.compile("(If|Case|Call)$|^_|PyFunc|Dataset|Iterator|Queue|Mutex|Collective")
_SEEDING = threading.RLock()


def flat_paths(nest: Any) -> list[tuple[Any, ...]]:
    """Returns the path of each leaf of `tf.nest.flatten(nest)`. `tf.nest` has no such call."""
    return list(tf.__internal__.nest.yield_flat_paths(nest))


def convert_like_caller(function: Callable[..., Any]) -> Callable[..., Any]:
    """Makes AutoGraph treat a user's function as it treats the code that called us."""
    autograph = tf.__internal__.autograph
    return autograph.tf_convert(function, autograph.control_status_ctx(), convert_by_default=False)


def make_uninlined(function: Callable[..., Any]) -> Any:
    """Returns a `tf.function` that stays one op in its caller's graph.

    It is marked as tf.data's own, so that Grappler does not run separately on each branch and loop.
    """
    attributes = {"_noinline": True, "_tf_data_function": True}
    return tf.function(function, autograph=False, experimental_attributes=attributes)


class CpuFunction:
    """A function that is traced once, and that any thread may then call on the CPU.

    TensorFlow's single-threaded executor takes a third of the time for a small op. It blocks a
    thread of the pool at each branch or call, which can deadlock, so it runs only plain loops.

    Attributes:
        concrete: The traced function.
        op_types: The types of its ops, including nested ones.
    """

    def __init__(self, function: Callable[..., Any], *specs: tf.TensorSpec) -> None:
        def with_whole_loops(*tensors: tf.Tensor) -> Any:
            results = function(*tensors)
            for op in tf.compat.v1.get_default_graph().get_operations():
                if op.type.endswith("While"):
                    op._clear_attr("_lower_using_switch_merge")
            return results

        self.concrete = tf.function(
            with_whole_loops, specs, autograph=False
        ).get_concrete_function()
        graph = self.concrete.graph.as_graph_def()
        inner = [node for each in graph.library.function for node in each.node_def]
        self.op_types = {node.op for node in (*graph.node, *inner)}
        is_plain = not any(_BLOCKING.search(kind) for kind in self.op_types)
        is_plain &= not any(node.op.endswith("While") for node in inner)
        self._executor = "SINGLE_THREADED_EXECUTOR" if is_plain else None

    def __call__(self, *tensors: tf.Tensor) -> Any:
        with tf.device("CPU"), tf.experimental.function_executor_type(self._executor):
            return self.concrete._call_flat(list(tensors), self.concrete.captured_inputs)


def keep_readable(variable: Any) -> None:
    """Lets `read_integer` work during Keras's `fit` on JAX, which empties all variables."""
    if hasattr(variable, "_direct_assign") and not tf.is_tensor(variable.value):
        assign = type(variable)._direct_assign

        def assign_and_note(value: Any) -> None:
            assign(variable, value)
            variable.last_value = int(value)

        variable._direct_assign, variable.last_value = assign_and_note, int(variable.value)


def read_integer(value: Any) -> int:
    """Returns an integer, or the value of a TensorFlow or Keras variable."""
    value = getattr(value, "last_value", value)
    with eager_mode():
        return value if isinstance(value, int) else int(value.numpy())


def is_fit_endless() -> bool:
    """Returns whether the `fit` that called a callback reads an endless dataset. Keras hides it."""
    frame = inspect.currentframe()
    while frame and not (frame.f_code.co_name == "fit" and "epoch_iterator" in frame.f_locals):
        frame = frame.f_back
    cardinality = getattr(frame and frame.f_locals.get("x"), "cardinality", 0)
    return int(cardinality() if callable(cardinality) else cardinality) == -1


def explain_restoring(iterator_class: Any, text: str) -> dict[str, Any]:
    """Returns the method with which an iterator's subclass raises `text` for a wrong state."""

    def restore(self: Any, tensors: Any) -> Any:
        try:
            return iterator_class._restore_from_tensors(self, tensors)
        except tf.errors.OpError as error:
            raise type(error)(None, None, text) from None

    return {"_restore_from_tensors": restore}


class IteratorPart(NamedTuple):
    """The state of one dataset within an iterator: the names of its values, and their bytes."""

    keys: list[str]
    packed: bytes

    def read(self, types: Sequence[tf.DType]) -> dict[str, Any]:
        packed, shapes = tf.io.parse_tensor(self.packed, tf.variant), [None] * len(types)
        values = tf.raw_ops.UncompressElement(
            compressed=packed, output_types=types, output_shapes=shapes
        )
        return {key: value.numpy() for key, value in zip(self.keys, values, strict=True)}


def read_iterator_state(prefix: str, key: str) -> dict[str, IteratorPart]:
    """Reads a checkpointed iterator, keyed by dataset path. Its format has no public reader."""
    [parts] = tf.raw_ops.RestoreV2(
        prefix=prefix, tensor_names=[key], shape_and_slices=[""], dtypes=[tf.variant]
    )
    content = tensor_pb2.TensorProto.FromString(
        tf.io.serialize_tensor(parts).numpy()
    ).tensor_content
    sizes, at, found = [], 0, {}
    for _ in range(len(parts)):
        size, at = decoder._DecodeVarint(content, at)  # type: ignore[attr-defined]
        sizes.append(size)
    for size in sizes:
        part = tensor_pb2.VariantTensorDataProto.FromString(content[at : (at := at + size)])
        name, *keys = part.metadata.decode(errors="replace").split("@@")
        packed = b"".join(tensor.SerializeToString() for tensor in part.tensors[:1])
        found[name] = IteratorPart([key.rpartition(":")[2] for key in keys], packed)
    return found


def eager_mode() -> Any:
    """Returns a context that runs ops eagerly. Unlike `tf.init_scope`, it leaves a v1 graph too."""
    return tf.__internal__.eager_context.eager_mode()


def is_compiling() -> bool:
    """Returns whether the graph being traced is for XLA, which needs fixed shapes and no text."""
    return not tf.executing_eagerly() and tf.__internal__.get_enclosing_xla_context() is not None


def is_watched(tensors: Sequence[tf.Tensor]) -> bool:
    """Returns whether a `GradientTape` watches any of the tensors."""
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
    """Makes Keras raise `error` as it is, without a heading and a list of all arguments."""
    error._keras_call_info_injected = True  # type: ignore[attr-defined]


def is_trackable(value: Any) -> bool:
    """Returns whether a SavedModel can hold `value`. The class for that is not exported."""
    return isinstance(value, tf.__internal__.tracking.Trackable)


def bound_port(server: Any) -> int:
    """Returns the port of a tf.data service server. A worker has no public way to tell."""
    return server._server.bound_port()


def all_layers(layer: Any) -> list[Any]:
    """Lists a Keras layer and all layers inside it. `.layers` covers one level of a model only."""
    return layer._flatten_layers()


@contextlib.contextmanager
def use_seed(layers: Sequence[Any], seed: Any) -> Iterator[None]:
    """Makes Keras layers draw from `seed`, an int64 `[2]`, and not from their own variables."""
    import keras

    generators = [
        value
        for layer in layers
        for value in vars(layer).values()
        if isinstance(value, keras.random.SeedGenerator)
    ]
    draws = itertools.count()

    def next_seed(ordered: bool = True) -> tf.Tensor:
        return tf.cast(tf.random.fold_in(seed, next(draws)), tf.int32)

    with _SEEDING if generators else contextlib.nullcontext():
        try:
            for generator in generators:
                generator.next = next_seed
            for layer in layers:  # In tf.data under another backend, Keras would make a new one.
                if hasattr(layer, "_get_seed_generator") and hasattr(layer, "generator"):
                    vars(layer)["_backend_generators"] = {"tensorflow": layer.generator}
            yield
        finally:
            for generator in generators:
                vars(generator).pop("next", None)
            for layer in layers:
                vars(layer).pop("_backend_generators", None)


def keep_inputs_as_given(layer: Any) -> None:
    """Stops Keras from converting a layer's inputs to backend arrays, which fails in tf.data."""
    layer._convert_input_args = False
    layer._allow_non_tensor_positional_args = True


def read_saved_model_outline(content: bytes) -> tuple[set[str], dict[str, str], Any]:
    """Reads a `saved_model.pb` without loading the model.

    Returns:
        The names of its attributes, the name of each signature's function, and its `GraphDef`.
    """
    from tensorflow.core.protobuf import saved_model_pb2

    graph = saved_model_pb2.SavedModel.FromString(content).meta_graphs[0]
    nodes = graph.object_graph_def.nodes
    attributes = {child.local_name: nodes[child.node_id] for child in nodes[0].children}
    signatures = {
        child.local_name: nodes[child.node_id].bare_concrete_function.concrete_function_name
        for child in attributes["signatures"].children
    }
    return set(attributes), signatures, graph.graph_def


def litert_schema() -> Any:
    """Returns the classes of LiteRT's file format, which TensorFlow does not export."""
    from tensorflow.lite.python import schema_py_generated

    return schema_py_generated


def quantize_partly(content: bytes, inputs: Iterable[Any], kept: Sequence[str]) -> bytes:
    """Quantises a LiteRT model to int8, except for the ops whose results are named in `kept`.

    The public converter cannot skip an op, and calibrates only on `inputs` of one shape.
    """
    from tensorflow.lite.python import convert
    from tensorflow.lite.python.optimize import calibrator

    measuring = calibrator.Calibrator(calibrator.add_intermediate_tensors(content))
    for each in inputs:
        measuring._feed_tensors([[each]].__iter__, resize_input=True)
    return convert.mlir_quantize(measuring.calibrate([].__iter__), denylisted_nodes=list(kept))


@contextlib.contextmanager
def fold_constants() -> Iterator[None]:
    """Evaluates small ops on constants while tracing, so that sizes and branches are known.

    LiteRT's converter folds too, but gives up on a long chain of shapes.
    """

    def fold(kind: str, inputs: Any, _: Any, outputs: Any, **more: Any) -> Any:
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

    op_callbacks.add_op_callback(fold)
    try:
        yield
    finally:
        op_callbacks.remove_op_callback(fold)
