"""The base of all layers: input conversion on any backend, configs and symbolic shapes."""

import contextlib
import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from detection_ops import _tf_compat, fields
from detection_ops.engine import rows
from detection_ops.layers import eager


class TensorLayer(keras.layers.Layer):
    """A Keras layer of TensorFlow ops. It keeps each argument as an attribute of that name."""

    takes_batches = False
    """Whether a `Pipeline` calls it on whole batches, rather than on one sample at a time."""

    not_compiled: str | None = None
    """The reason why XLA can never compile this layer, or None."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("detection_ops."):
            keras.saving.register_keras_serializable("detection_ops")(cls)
            if "call" in vars(cls):
                cls.call = eager.trace_when_repeated(cls.call)

    def __init__(self, **kwargs: Any) -> None:
        kwargs.setdefault("autocast", False)  # Boxes stay float32 under mixed precision.
        super().__init__(**kwargs)
        _tf_compat.keep_inputs_as_given(self)
        self.built = True
        self.supports_jit = self.not_compiled is None

    @tf.autograph.experimental.do_not_convert
    def __call__(self, x: Any, training: Any = None, seed: Any = None, **kwargs: Any) -> Any:
        if isinstance(training, Mapping) or (tf.is_tensor(training) and training.dtype != tf.bool):
            x, training = (x, training), None  # Dataset.map spreads a pair over the arguments.
        x = self._select_input(x)
        options = {"training": training, "seed": seed}
        kwargs |= {name: value for name, value in options.items() if value is not None}
        if any(isinstance(leaf, keras.KerasTensor) for leaf in tf.nest.flatten(x)):
            return super().__call__(x, **kwargs)
        if not isinstance(x, Mapping):
            return super().__call__(self._as_tensors(x), **kwargs)
        tensors, others = {}, {}
        for key, value in x.items():
            try:
                tensors[key] = as_tensor(value)
            except (TypeError, ValueError):
                others[key] = value
        result = super().__call__(tensors, **kwargs)
        return others | result if isinstance(result, dict) else result

    def _select_input(self, x: Any) -> Any:
        """Returns the part of an input that the layer reads."""
        return x

    def _as_tensors(self, x: Any) -> Any:
        """Converts an input that is not a dict."""
        return as_tensor(x)

    def _require_keys(self, x: Any, needed: Sequence[str]) -> None:
        if not isinstance(x, Mapping) or any(key not in x for key in needed):
            raise ValueError(
                f"{type(self).__name__} takes a sample with {needed}. Received: {describe_input(x)}"
            )

    def build(self, input_shape: Any) -> None:
        """Builds nothing. Keras's default would call the layer on floats to look for weights."""

    def compute_output_spec(self, x: Any, **kwargs: Any) -> Any:
        """Returns the shapes that hold in both modes, since a model may be called in either."""
        training = bool(kwargs.pop("training", False))
        leaves = tf.nest.flatten((x, kwargs))
        symbolic = [i for i, leaf in enumerate(leaves) if isinstance(leaf, keras.KerasTensor)]

        if any(leaves[i].ragged or leaves[i].dtype == "string" for i in symbolic):
            self.supports_jit = False

        def trace(mode: bool) -> Any:
            def call(*tensors: Any) -> Any:
                given = dict(zip(symbolic, tensors, strict=True))
                filled = [given.get(i, leaf) for i, leaf in enumerate(leaves)]
                inputs, options = tf.nest.pack_sequence_as((x, kwargs), filled)
                return self.call(inputs, training=mode, **options)

            specs = [_to_spec(leaves[i]) for i in symbolic]
            function = tf.function(call, autograph=False)
            return function.get_concrete_function(*specs).structured_outputs

        results = [trace(training)]
        # A model that only evaluates need not be able to train.
        with contextlib.suppress(ValueError):
            other = trace(not training)
            tf.nest.assert_same_structure(results[0], other)
            results.append(other)
        return tf.nest.map_structure(_to_keras_tensor, *results)

    @classmethod
    def argument_names(cls) -> list[str]:
        """Lists the constructor's own arguments, without those of every Keras layer."""
        parameters = list(inspect.signature(cls.__init__).parameters.values())[1:]
        return [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]

    def get_config(self) -> dict[str, Any]:
        config = {
            "name": self.name,
            "trainable": self.trainable,
            "dtype": keras.dtype_policies.serialize(self.dtype_policy),
        }
        for name in self.argument_names():
            if not hasattr(self, name):
                raise ValueError(
                    f"To be saved, {type(self).__name__} must keep its argument `{name}` as "
                    f"self.{name}, or define get_config."
                )
            config[name] = to_config_value(getattr(self, name))
        return config

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return cls(**{name: _from_config_value(value) for name, value in config.items()})


def as_tensor(value: Any) -> Any:
    return value if isinstance(value, tf.RaggedTensor) else tf.convert_to_tensor(value)


def to_dense(value: Any, padding: int | None = None) -> tf.Tensor:
    """Pads a ragged tensor, by default with zeros. A dense tensor is returned as it is."""
    if not isinstance(value, tf.RaggedTensor):
        return value
    return value.to_tensor(None if padding is None else tf.cast(padding, value.dtype))


def describe_input(x: Any) -> str:
    """Names the keys or else the type of an input, for an error."""
    return f"the keys {sorted(x)}" if isinstance(x, Mapping) else type(x).__name__


def count_objects(sample: Mapping[str, Any]) -> tf.Tensor:
    """Returns the number of rows that are not padding, for a sample or each image of a batch."""
    classes = sample[fields.CLASSES]
    if fields.NUM_BOXES in sample:
        return sample[fields.NUM_BOXES]
    if isinstance(classes, tf.RaggedTensor):
        return classes.row_lengths()
    if classes.shape.rank == 2:
        return rows.count_unpadded(to_dense(sample[fields.BOXES]), classes)
    return tf.size(classes)


def call_with_options(layer: Callable[..., Any], x: Any, **options: Any) -> Any:
    """Calls any layer or function, with those of `options` that it takes."""
    is_layer = isinstance(layer, keras.layers.Layer)
    taken = inspect.signature(layer.call if is_layer else layer).parameters  # type: ignore[attr-defined]
    return layer(x, **{name: value for name, value in options.items() if name in taken})


def to_config_value(value: Any) -> Any:
    """Converts `value` to a form that JSON can hold."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if isinstance(value, Mapping):
        return {str(key): to_config_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_config_value(item) for item in value]
    if callable(value):
        return keras.saving.serialize_keras_object(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _from_config_value(value: Any) -> Any:
    if isinstance(value, list):
        return [_from_config_value(item) for item in value]
    if isinstance(value, dict) and "class_name" in value and "config" in value:
        return keras.saving.deserialize_keras_object(value)
    return value


def _to_spec(tensor: keras.KerasTensor) -> tf.TypeSpec:
    if not tensor.ragged:
        return tf.TensorSpec(tensor.shape, tensor.dtype)
    unknown = [axis for axis, size in enumerate(tensor.shape) if size is None]
    rank = getattr(tensor, "ragged_rank", None) or max([1, *unknown])
    return tf.RaggedTensorSpec(tensor.shape, tensor.dtype, rank)


def _to_keras_tensor(tensor: Any, *alike: Any) -> keras.KerasTensor:
    shape = tensor.shape.most_specific_compatible_shape(alike[0].shape) if alike else tensor.shape
    ragged = isinstance(tensor, tf.RaggedTensor)
    return keras.KerasTensor(shape.as_list(), tensor.dtype.name, ragged=ragged)
