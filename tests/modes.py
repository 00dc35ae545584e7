"""Runs a function of tensors in each of TensorFlow's execution modes."""

import tempfile

import numpy as np
import pytest
import tensorflow as tf

UNKNOWN_SHAPES = ("dynamic", "dataset", "saved_model")
"""The modes that trace with every size unknown, and keep assertions."""
WITHOUT_XLA = ("eager", "static", *UNKNOWN_SHAPES)
ALL = (*WITHOUT_XLA, "xla", "xla_dynamic")

every_mode = pytest.mark.parametrize("mode", ALL)
every_mode_but_xla = pytest.mark.parametrize("mode", WITHOUT_XLA)


def exhaustive(*values):
    """A further case of a test, which only `make test-all` runs."""
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def build(mode, fn, *examples, signature=None):
    """Returns `fn` as `mode` runs it, for arguments like `examples`, or of `signature`."""
    if mode == "eager":
        return lambda *args: fn(*as_tensors(args))
    if signature is None:
        spec = tf.type_spec_from_value if mode in ("static", "xla") else unknown_sizes
        signature = tf.nest.map_structure(spec, as_tensors(examples))
    if mode == "dataset":
        return lambda *args: _through_a_dataset(fn, signature, as_tensors(args))
    function = tf.function(
        lambda *args: fn(*args),
        input_signature=signature,
        autograph=False,
        jit_compile=mode.startswith("xla"),
    )
    if mode == "saved_model":
        module = tf.Module()
        module.function = function
        with tempfile.TemporaryDirectory() as folder:
            tf.saved_model.save(module, folder)
            loaded = tf.saved_model.load(folder)
        return lambda *args: loaded.function(*as_tensors(args))
    return lambda *args: function(*as_tensors(args))


def run(mode, fn, *args):
    """Returns `fn(*args)`. An argument is an array, a tensor, or a nest of them."""
    return build(mode, fn, *args)(*args)


def as_tensors(nest):
    def convert(value):
        return value if isinstance(value, tf.RaggedTensor) else tf.convert_to_tensor(value)

    return tf.nest.map_structure(convert, nest)


def unknown_sizes(tensor):
    """The spec of `tensor` with only its rank known."""
    shape = [None] * tensor.shape.rank
    if isinstance(tensor, tf.RaggedTensor):
        return tf.RaggedTensorSpec(shape, tensor.dtype, tensor.ragged_rank)
    return tf.TensorSpec(shape, tensor.dtype)


def _through_a_dataset(fn, signature, args):
    # tf.data packs lists into tensors, so only flat tuples go through it.
    source = tf.data.Dataset.from_generator(
        lambda: [tuple(tf.nest.flatten(args))], output_signature=tuple(tf.nest.flatten(signature))
    )
    structure = []

    @tf.autograph.experimental.do_not_convert
    def step(*flat):
        structure.append(fn(*tf.nest.pack_sequence_as(signature, flat)))
        return tuple(tf.nest.flatten(structure[-1]))

    (results,) = source.map(step)
    return tf.nest.pack_sequence_as(structure[-1], list(results))


def assert_same(actual, expected):
    """Checks values and shape, where NumPy alone would broadcast a scalar."""
    assert tuple(actual.shape) == np.shape(expected)
    np.testing.assert_array_equal(actual, expected)


def litert(fn, *signature, quantize=False):
    """Converts `fn` to LiteRT builtins. Returns a function from arrays to a list of arrays."""
    interpreter_module = pytest.importorskip("ai_edge_litert.interpreter")
    specs = [tf.TensorSpec(s.shape, s.dtype, f"x{i}") for i, s in enumerate(signature)]

    def named(*args):
        return {f"y{i:03}": y for i, y in enumerate(tf.nest.flatten(fn(*args)))}

    module = tf.Module()
    module.function = tf.function(named, input_signature=specs, autograph=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [module.function.get_concrete_function()], module
    )
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    if quantize:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    model = converter.convert()

    def call(*args):
        runner = interpreter_module.Interpreter(model_content=model).get_signature_runner()
        inputs = {
            spec.name: np.asarray(arg, spec.dtype.as_numpy_dtype)
            for spec, arg in zip(specs, args, strict=True)
        }
        return [value for _, value in sorted(runner(**inputs).items())]

    return call
