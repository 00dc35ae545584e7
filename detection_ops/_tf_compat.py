"""The only home of private TensorFlow and Keras APIs, each with the reason that it is needed."""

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


class CpuFunction:
    """A function that is traced once, and that any thread may then call on the CPU.

    TensorFlow's single-threaded executor takes a third of the time for a small op. It blocks a
    thread of the pool at each branch or call, which can deadlock, so it runs only plain loops.

    Attributes:
        concrete: The traced function.
        op_types: Those of its ops, at any depth.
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
    """Has `read_integer` work during Keras's `fit` on JAX, which empties all variables."""
    if hasattr(variable, "_direct_assign") and not tf.is_tensor(variable.value):
        assign = type(variable)._direct_assign

        def assign_and_note(value: Any) -> None:
            assign(variable, value)
            variable.last_value = int(value)

        variable._direct_assign, variable.last_value = assign_and_note, int(variable.value)


def read_integer(value: Any) -> int:
    """An integer, or what a variable of TensorFlow or Keras holds."""
    value = getattr(value, "last_value", value)
    with eager_mode():
        return value if isinstance(value, int) else int(value.numpy())


def is_fit_endless() -> bool:
    """Whether a callback's caller, `fit`, reads a dataset without end. Keras does not tell it."""
    frame = inspect.currentframe()
    while frame and not (frame.f_code.co_name == "fit" and "epoch_iterator" in frame.f_locals):
        frame = frame.f_back
    cardinality = getattr(frame and frame.f_locals.get("x"), "cardinality", 0)
    return int(cardinality() if callable(cardinality) else cardinality) == -1


def explain_restoring(iterator_class: Any, text: str) -> dict[str, Any]:
    """The method by which an iterator's subclass raises `text` for a state that does not fit."""

    def restore(self: Any, tensors: Any) -> Any:
        try:
            return iterator_class._restore_from_tensors(self, tensors)
        except tf.errors.OpError as error:
            raise type(error)(None, None, text) from None

    return {"_restore_from_tensors": restore}


class IteratorPart(NamedTuple):
    """What one dataset within an iterator saved: the names of its values, and those, packed."""

    keys: list[str]
    packed: bytes

    def read(self, types: Sequence[tf.DType]) -> dict[str, Any]:
        packed, shapes = tf.io.parse_tensor(self.packed, tf.variant), [None] * len(types)
        values = tf.raw_ops.UncompressElement(
            compressed=packed, output_types=types, output_shapes=shapes
        )
        return {key: value.numpy() for key, value in zip(self.keys, values, strict=True)}


def iterator_state(prefix: str, key: str) -> dict[str, IteratorPart]:
    """An iterator in a checkpoint, by each dataset's path. Its format has no public reader."""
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


@contextlib.contextmanager
def seeded(layers: Sequence[Any], seed: Any) -> Iterator[None]:
    """Has Keras layers draw from `seed`, an int64 `[2]`, and not from their own variables."""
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
