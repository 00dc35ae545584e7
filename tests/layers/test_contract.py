"""What every layer promises: the same result in every mode, after saving, and without objects."""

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
from tests.layers import painting
from tests.layers.painting import KEYPOINT_TWINS, scene

SEED = 3


def batch_of(sample):
    return {key: value[None] for key, value in sample.items()}


def targets_of(sample):
    boxes, labels = sample["groundtruth_boxes"], sample["groundtruth_classes"] - 1
    return sample["image"][None], {"boxes": boxes[None], "labels": labels[None]}


def predictions_of(sample):
    boxes = sample["groundtruth_boxes"]
    return {
        "boxes": boxes[None],
        "scores": np.linspace(0.9, 0.1, len(boxes), dtype=np.float32)[None],
    }


def moved(sample):
    transform = np.diag(np.float32([0.5, 0.5, 1]))
    return batch_of(
        sample | {"transform": transform, "original_image_spatial_shape": np.int32([50, 90])}
    )


def padded(sample):
    count = np.int32(len(sample["groundtruth_boxes"]))
    return batch_of(sample | {"num_groundtruth_boxes": count})


def records_of(sample):
    return np.array([painting.record(sample, "jpeg")], object)


def images_of(sample):
    return np.float32([sample["image"]] * 4)


def case(make, feed=batch_of):
    return make, feed


CASES = {
    "BatchToSpaceND": case(lambda: layers.BatchToSpaceND([2, 2], [[0, 1], [2, 0]]), images_of),
    "BoxClip": case(layers.BoxClip),
    "ColorJitter": case(lambda: layers.ColorJitter(0.1, 0.2, 0.3, 0.1, shuffle_channels=1)),
    "CopyPaste": case(layers.CopyPaste),
    "DecodeExample": case(
        lambda: layers.DecodeExample(
            {i: f"é{i}" for i in range(1, 5)}, True, 3, use_tensorflow_io=False
        ),
        records_of,
    ),
    "DownsampleMasks": case(lambda: layers.DownsampleMasks(2)),
    "FilterObjects": case(lambda: layers.FilterObjects(min_size=9, exclude_classes=[2])),
    "FromKerasTargets": case(lambda: layers.FromKerasTargets("rel_yxyx"), targets_of),
    "Grayscale": case(layers.Grayscale),
    "Letterbox": case(lambda: layers.Letterbox((40, 30), fill=(1, 2, 3))),
    "LimitSize": case(lambda: layers.LimitSize(max_side=30)),
    "MapFn": case(lambda: layers.MapFn(layers.Normalize(3, 2))),
    "MixUp": case(layers.MixUp),
    "Mosaic": case(lambda: layers.Mosaic(48)),
    "NonMaxSuppression": case(lambda: layers.NonMaxSuppression(0.5, 0.2, 5), predictions_of),
    "Normalize": case(lambda: layers.Normalize((120, 110, 100), (60, 50, 40))),
    "PadObjects": case(lambda: layers.PadObjects(6)),
    "PadToMultiple": case(lambda: layers.PadToMultiple(16)),
    "Pipeline": case(lambda: layers.Pipeline([layers.Resize(20, 30), layers.PadObjects(5)])),
    "PixelsOnly": case(lambda: layers.PixelsOnly(keras.layers.Rescaling(0.5, dtype="float32"))),
    "RandAugment": case(lambda: layers.RandAugment(1, 0.5)),
    "RandomAffine": case(lambda: layers.RandomAffine(20, shear=3)),
    "RandomApply": case(lambda: layers.RandomApply(layers.RandomPad(), 0.9)),
    "RandomAspectCrop": case(layers.RandomAspectCrop),
    "RandomBlur": case(layers.RandomBlur),
    "RandomChoice": case(lambda: layers.RandomChoice([layers.RandomPad(), layers.RandomCrop()])),
    "RandomCrop": case(layers.RandomCrop),
    "RandomErasing": case(lambda: layers.RandomErasing(probability=1)),
    "RandomFlip": case(lambda: layers.RandomFlip(1, KEYPOINT_TWINS)),
    "RandomGamma": case(layers.RandomGamma),
    "RandomIoUCrop": case(layers.RandomIoUCrop),
    "RandomJpegQuality": case(layers.RandomJpegQuality),
    "RandomNoise": case(layers.RandomNoise),
    "RandomPad": case(lambda: layers.RandomPad(mean_fill=True)),
    "RandomRotation90": case(lambda: layers.RandomRotation90(1)),
    "RandomScale": case(layers.RandomScale),
    "RandomSquareCrop": case(layers.RandomSquareCrop),
    "RemapClasses": case(lambda: layers.RemapClasses({1: 7, 3: 1}, others="drop")),
    "ReorderChannels": case(layers.ReorderChannels),
    "Resize": case(lambda: layers.Resize(20, 50, sampling="tf1")),
    "ResizeShortestSide": case(lambda: layers.ResizeShortestSide((20, 30), 40)),
    "RestoreBoxes": case(layers.RestoreBoxes, moved),
    "SSDRandomCrop": case(layers.SSDRandomCrop),
    "ScaleJitter": case(lambda: layers.ScaleJitter(32, (1.2, 2))),
    "SpaceToBatchND": case(lambda: layers.SpaceToBatchND([2, 2], [[1, 1], [0, 2]]), images_of),
    "ToTrainInput": case(lambda: layers.ToTrainInput(4), padded),
    "ToKerasTargets": case(lambda: layers.ToKerasTargets("center_xywh")),
}
SAMPLE = scene({1: (2, 2, 12, 14), 2: (14, 0, 24, 11), 3: (8, 20, 18, 34)}, (24, 38))
EMPTY = scene({}, (24, 38))

RELOAD = """
import pathlib, pickle, sys
import numpy as np, tensorflow as tf
folder, kind = pathlib.Path(sys.argv[1]), sys.argv[2]
if kind == "keras":
    import keras
    from detection_ops import layers
results = {}
for name, x in pickle.loads((folder / "inputs.pickle").read_bytes()).items():
    x = tf.nest.map_structure(tf.constant, x)
    if kind == "keras":
        y = keras.saving.load_model(folder / f"{name}.keras")(x, training=True)
    else:
        y = tf.saved_model.load(str(folder / name)).function(x)
    results[name] = [np.asarray(leaf) for leaf in tf.nest.flatten(y)]
assert kind == "keras" or "detection_ops" not in sys.modules
(folder / f"{kind}.pickle").write_bytes(pickle.dumps(results))
"""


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


def open_spec(value):
    """Batch, rows and image size unknown; channels, corners and keypoints known."""
    tensor = tf.constant(value)
    shape = [
        size if size in (2, 3, 4) and axis > 1 else None for axis, size in enumerate(tensor.shape)
    ]
    if tensor.shape[1:] in ([2], [3, 3]) and tensor.dtype != tf.bool:  # A size or a transform.
        shape = [None, *tensor.shape[1:]]
    return tf.TensorSpec(shape, tensor.dtype)


def keras_inputs(specs, name="x"):
    if isinstance(specs, tuple):
        return tuple(keras_inputs(part) for part in specs)
    if isinstance(specs, dict):
        return {key: keras_inputs(spec, key) for key, spec in specs.items()}
    return keras.Input(batch_shape=specs.shape, dtype=specs.dtype.name, name=name)


class Saved:
    """Builds each layer's graphs once, for the tests here and for the fresh processes."""

    def __init__(self, folder):
        self.folder, self.expected, self.inputs = folder, {}, {}

    def add(self, name):
        make, feed = CASES[name]
        layer, x = make(), modes.as_tensors(feed(SAMPLE))
        specs = tf.nest.map_structure(open_spec, x)
        inputs = keras_inputs(specs)
        model = keras.Model(inputs, layer(inputs, seed=SEED))
        model.save(self.folder / f"{name}.keras")
        module = tf.Module()
        module.function = tf.function(lambda x: layer(x, training=True, seed=SEED), [specs])
        tf.saved_model.save(module, str(self.folder / name))
        self.inputs[name] = feed(SAMPLE)
        self.expected[name] = layer(x, training=True, seed=SEED)
        return layer, model, module.function

    def reloaded(self, kind):
        (self.folder / "inputs.pickle").write_bytes(pickle.dumps(self.inputs))
        command = [sys.executable, "-c", RELOAD, self.folder, kind]
        done = subprocess.run(command, capture_output=True, text=True, timeout=400)
        assert done.returncode == 0, done.stderr
        return pickle.loads((self.folder / f"{kind}.pickle").read_bytes())


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return Saved(tmp_path_factory.mktemp("contract"))


def test_every_layer_has_a_case():
    assert set(CASES) == set(layers.__all__) - {"SampleLayer"}


@pytest.mark.parametrize("name", CASES)
def test_same_result_in_every_mode(name, saved):
    layer, model, function = saved.add(name)
    x, expected = modes.as_tensors(saved.inputs[name]), saved.expected[name]
    assert_close(function(x), expected)
    assert_close(model(x, training=True), expected)
    dataset = tf.data.Dataset.from_tensors((x,)).map(lambda x: layer(x, True, SEED))
    assert_close(next(iter(dataset)), expected)

    nothing = modes.as_tensors(CASES[name][1](EMPTY))
    result = function(nothing)
    assert_close(result, layer(nothing, training=True, seed=SEED))
    if isinstance(result, dict) and "groundtruth_boxes" in result:
        assert not np.any(result["groundtruth_boxes"])


@pytest.mark.parametrize("kind", ["keras", "saved_model"])
def test_reloads_in_a_fresh_process(kind, saved):
    if not saved.inputs:
        for name in CASES:
            saved.add(name)
    for name, result in saved.reloaded(kind).items():
        assert_close(result, saved.expected[name])


@pytest.mark.parametrize("name", CASES)
def test_config_and_mixed_precision(name):
    make, feed = CASES[name]
    layer, x = make(), feed(SAMPLE)
    expected = layer(x, training=True, seed=SEED)
    config = json.loads(json.dumps(layer.get_config()))
    twin = type(layer).from_config(config)
    assert json.loads(json.dumps(twin.get_config())) == config
    assert_close(twin(x, training=True, seed=SEED), expected)

    keras.mixed_precision.set_global_policy("mixed_float16")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert_close(make()(x, training=True, seed=SEED), expected)
    finally:
        keras.mixed_precision.set_global_policy("float32")
