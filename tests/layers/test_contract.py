"""What every layer promises: what its NumPy reference gives, in every mode and after saving."""

import functools
import json
import pickle
import subprocess
import sys
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import layers
from tests import modes
from tests.layers import references
from tests.layers.cases import CASES, EMPTY, PARTNERS, SAMPLE
from tests.layers.painting import to_numpy

SEED = 3
BATCHED_ALREADY = (
    "BatchToSpaceND", "DecodeAnchors", "DecodeCenters", "MapFn", "NonMaxSuppression",
    "SpaceToBatchND",
)  # fmt: skip
IN_GRAPHS = [name for name in CASES if name != "Albumentations"]  # It trains in Python.

RELOAD = """
import pathlib, pickle, sys
import numpy as np, tensorflow as tf
path = pathlib.Path(sys.argv[1])
if path.suffix == ".keras":
    import keras
    from detection_ops import layers
    held = keras.saving.load_model(path).layers
    calls = {each.name: lambda x, each=each: each(x, training=True, seed=3) for each in held}
else:
    calls = vars(tf.saved_model.load(str(path)))
inputs = pickle.loads(sys.stdin.buffer.read())
results = {name: calls[name](tf.nest.map_structure(tf.constant, x)) for name, x in inputs.items()}
assert path.suffix == ".keras" or "detection_ops" not in sys.modules
path.with_suffix(".pickle").write_bytes(pickle.dumps(tf.nest.map_structure(np.asarray, results)))
"""


def differences(actual, expected, levels, key="result"):
    """`actual` may have more keys. Where `expected` is masked, any value will do."""
    if isinstance(expected, dict | tuple):
        if type(actual) is not type(expected):
            return [f"{key} is a {type(actual).__name__}"]
        if isinstance(expected, tuple):
            actual, expected = dict(enumerate(actual)), dict(enumerate(expected))
        return [
            difference
            for key, value in expected.items()
            for difference in differences(actual.get(key), value, levels, key)
        ]
    if not isinstance(actual, np.ndarray) or actual.shape != np.shape(expected):
        return [f"{key} is {actual!r}, not of shape {np.shape(expected)}"]
    tolerance = levels if key == "image" and actual.dtype == np.uint8 else 1e-4
    values = np.asarray(np.ma.getdata(expected), float)
    wrong = ~np.isclose(actual, values, 1e-5, tolerance, True) & ~np.ma.getmask(expected)
    return [f"{key} has {actual[wrong][:6]}, not {values[wrong][:6]}"] if wrong.any() else []


def assert_close(actual, expected):
    for ours, theirs in zip(tf.nest.flatten(actual), tf.nest.flatten(expected), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if ours.dtype == np.uint8 and ours.shape[-1] in (1, 3):  # Graphs reorder float sums.
            np.testing.assert_allclose(np.int32(ours), theirs, atol=1)
        elif ours.dtype.kind == "f":
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)
        else:
            np.testing.assert_array_equal(ours, theirs)


def batch_of(*elements):
    return tf.nest.map_structure(lambda *values: np.stack(values), *elements)


def batched_input(name, sample):
    x = CASES[name].feed(sample)
    return modes.as_tensors(x if name in BATCHED_ALREADY else batch_of(x))


def first_of(batch):
    """The first sample of a batch, without its padding rows."""
    sample = {key: value[0] for key, value in batch.items()}
    return references.rows(sample, slice(sample["num_groundtruth_boxes"]))


def open_spec(tensor, batched):
    """Batch, rows and image size unknown; channels, corners and keypoints known."""
    lead, own = [None] * batched, tensor.shape[batched:]
    if own in ([2], [3, 3]) and tensor.dtype != tf.bool:  # A size or a transform.
        return tf.TensorSpec([*lead, *own], tensor.dtype)
    sizes = [size if size in (2, 3, 4) and axis else None for axis, size in enumerate(own)]
    return tf.TensorSpec([*lead, *sizes], tensor.dtype)


def traced(layer, x, batched):
    specs = tf.nest.map_structure(lambda tensor: open_spec(tensor, batched), x)
    function = tf.function(lambda x: layer(x, training=True, seed=SEED), [specs], autograph=False)
    return function, specs


@functools.cache
def prepared(name):
    """The layer, its input, its eager result and its graph, which all tests here share."""
    layer, x = CASES[name].make(), modes.as_tensors(CASES[name].feed(SAMPLE))
    function, _ = traced(layer, x, name in BATCHED_ALREADY)
    return layer, x, layer(x, training=True, seed=SEED), function


def keras_inputs(specs, name="x"):
    if isinstance(specs, tuple):
        return tuple(keras_inputs(part) for part in specs)
    if isinstance(specs, dict):
        return {key: keras_inputs(spec, key) for key, spec in specs.items()}
    return keras.Input(batch_shape=specs.shape, dtype=specs.dtype.name, name=name)


def save_functions(functions, path):
    module = tf.Module()
    for name, function in functions.items():
        setattr(module, name, function)
    # Tracing gradients would take longer than all the rest.
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(module, str(path), options=options)


def assert_same_in_a_fresh_process(path, names=CASES):
    inputs = {name: CASES[name].feed(SAMPLE) for name in names}
    command = [sys.executable, "-c", RELOAD, path]
    done = subprocess.run(command, input=pickle.dumps(inputs), capture_output=True, timeout=400)
    assert done.returncode == 0, done.stderr.decode()
    results = pickle.loads(path.with_suffix(".pickle").read_bytes())
    for name in names:
        assert_close(results[name], prepared(name)[2])


def test_every_layer_has_a_reference():
    public = {n for n in layers.__all__ if issubclass(getattr(layers, n), keras.layers.Layer)}
    assert set(CASES) == public - {"SampleLayer"}, "add it to tests/layers/cases.py"
    assert [name for name in CASES if type(CASES[name].make()).__name__ != name] == []


@pytest.mark.parametrize("name", CASES)
def test_equals_its_reference(name):
    case = CASES[name]
    layer, x, acted = case.make(), case.feed(SAMPLE), False
    for seed in range(6):
        if case.mixes:
            samples = [x, *PARTNERS]
            result = first_of(to_numpy(layer(batch_of(*samples), training=True, seed=seed)))
            expected = case.reference(samples, result)
        else:
            result = to_numpy(layer(x, training=True, seed=seed))
            expected = case.reference(x, result)
        assert differences(result, expected, case.levels) == [], f"seed {seed}"
        acted |= bool(differences(result, x, case.levels))
        if case.mixes and seed:  # Each call makes four samples.
            break
    assert acted, "the case would pass for a layer that does nothing"


def test_rand_augment_has_all_its_operations():
    """On noise, which shows sharpening, in enough pixels to equalize."""
    image = np.random.default_rng(0).binomial(255, [0.4, 0.5, 0.6], [24, 38, 3]).astype(np.uint8)
    sample = SAMPLE | {"image": image}
    operations, seen = references.rand_augment_operations(sample, 0.5), set()
    function = tf.function(lambda seed: layers.RandAugment(1, 0.5)(sample, True, seed))
    for seed in range(200):
        result = to_numpy(function(tf.constant(seed)))
        drawn = references.closest(operations, result)
        assert differences(result, operations[drawn], 1) == [], drawn
        seen.add(drawn)
    assert seen == set(operations)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_same_result_in_a_graph_and_a_dataset(name):
    layer, x, expected, function = prepared(name)
    assert_close(function(x), expected)
    assert_close(tf.data.Dataset.from_tensors((x,)).map(function).get_single_element(), expected)

    nothing = modes.as_tensors(CASES[name].feed(EMPTY))
    result = function(nothing)
    assert_close(result, layer(nothing, training=True, seed=SEED))
    if isinstance(result, dict) and "groundtruth_boxes" in result:
        assert not np.any(result["groundtruth_boxes"])


@pytest.mark.slow
def test_a_saved_model_runs_without_the_package(tmp_path):
    save_functions({name: prepared(name)[3] for name in IN_GRAPHS}, tmp_path / "served")
    assert_same_in_a_fresh_process(tmp_path / "served", IN_GRAPHS)


@pytest.mark.slow
def test_a_keras_file_loads_in_a_fresh_process(tmp_path):
    held = [case.make() for case in CASES.values()]
    for layer in held:
        layer.name = type(layer).__name__
    keras.saving.save_model(layers.Pipeline(held), tmp_path / "layers.keras")
    assert_same_in_a_fresh_process(tmp_path / "layers.keras")


def batch_case(name):
    """Every SampleLayer goes through a batch in the same loop, which takes seconds to trace."""
    if name == "RandomCrop" or not issubclass(getattr(layers, name), layers.SampleLayer):
        return name
    is_special = name in ("DecodeExample", "MixUp", "Pipeline", "ToSample")
    return pytest.param(name, marks=pytest.mark.slow) if is_special else modes.exhaustive(name)


@pytest.mark.parametrize("name", list(map(batch_case, IN_GRAPHS)))
def test_a_batch_of_unknown_size_in_a_saved_keras_model_and_a_saved_model(name, tmp_path):
    layer, x = CASES[name].make(), batched_input(name, SAMPLE)
    expected = layer(x, training=True, seed=SEED)
    function, specs = traced(layer, x, batched=True)
    inputs = keras_inputs(specs)
    keras.Model(inputs, layer(inputs, seed=SEED)).save(tmp_path / "model.keras")
    assert_close(keras.saving.load_model(tmp_path / "model.keras")(x, training=True), expected)

    save_functions({"function": function}, tmp_path / "served")
    loaded = tf.saved_model.load(str(tmp_path / "served"))
    assert_close(loaded.function(x), expected)
    nothing = batched_input(name, EMPTY)
    assert_close(loaded.function(nothing), layer(nothing, training=True, seed=SEED))


@pytest.mark.parametrize("name", CASES)
def test_config_and_mixed_precision(name):
    layer, x, expected, _ = prepared(name)
    config = json.loads(json.dumps(layer.get_config()))
    twin = type(layer).from_config(config)
    assert json.loads(json.dumps(twin.get_config())) == config
    assert_close(twin(x, training=True, seed=SEED), expected)

    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.filterwarnings("ignore", "Mosaic, MixUp")
            assert_close(CASES[name].make()(x, training=True, seed=SEED), expected)
    finally:
        keras.mixed_precision.set_global_policy("float32")
