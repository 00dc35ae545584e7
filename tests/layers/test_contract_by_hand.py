"""What every layer promises outside `data.load`: under XLA, under a tape, and in eager calls."""

import logging
import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import layers
from detection_ops.layers import composer
from tests import modes
from tests.layers import references
from tests.layers.cases import CASES, EMPTY, PARTNERS, SAMPLE, SIZE, waves
from tests.layers.painting import KEYPOINT_TWINS, to_numpy
from tests.layers.references import BOXES, CLASSES
from tests.layers.test_contract import (
    BATCHED_ALREADY,
    batch_of,
    batched_input,
    differences,
    first_of,
)

COUNT = "num_groundtruth_boxes"
COMPILED = {
    "BatchToSpaceND", "BoxClip", "ColorJitter", "DownsampleMasks", "FilterObjects",
    "FromKerasTargets", "Grayscale", "Letterbox", "LimitSize", "MapFn", "Normalize", "PadObjects",
    "PadToMultiple", "Pipeline", "PixelsOnly", "RandomApply", "RandomAspectCrop", "RandomChoice",
    "RandomErasing", "RandomFlip", "RandomGamma", "RandomNoise", "RemapClasses", "ReorderChannels",
    "Resize", "ResizeShortestSide", "RestoreBoxes", "ScaleJitter", "SpaceToBatchND",
    "ToKerasTargets", "RandomTile", "DecodeAnchors", "DecodeCenters", "Schedule",
    "RandomJitterBoxes", "SoftmaxScores",
}  # fmt: skip
FLIP = layers.RandomFlip(1, KEYPOINT_TWINS)
FOR_XLA = {
    "PadObjects": (
        lambda: layers.PadObjects(2, truncate=True),
        lambda x, _: references.rows(x, slice(2)),
    ),
    "Pipeline": (
        lambda: layers.Pipeline([layers.Resize(20, 30), layers.Normalize(0, 1)]),
        lambda x, _: references.resized(x, (20, 30)) | {"image": np.ma.masked_all([20, 30, 3])},
    ),
    "RandomApply": (
        lambda: layers.RandomApply([FLIP, layers.PixelsOnly(keras.layers.Identity())], 0.7),
        lambda x, y: references.one_of([x, references.flip(x, KEYPOINT_TWINS)], y),
    ),
    "RandomChoice": (
        lambda: layers.RandomChoice([layers.BoxClip(), FLIP]),
        lambda x, y: references.one_of([x, references.flip(x, KEYPOINT_TWINS)], y),
    ),
    "ResizeShortestSide": (
        lambda: layers.ResizeShortestSide(20, 40),
        lambda x, _: references.resized(x, (20, 32)),
    ),
}
"""In place of the cases whose arguments XLA cannot take."""
SAMPLE_LAYERS = [name for name in CASES if issubclass(getattr(layers, name), layers.SampleLayer)]
ON_SAMPLES = [name for name in SAMPLE_LAYERS if name not in ("DecodeExample", "ToSample")]


def some(names, *usual):
    return [name if name in usual else modes.exhaustive(name) for name in sorted(names)]


def compiled(layer, x, seed=0, batch_size=...):
    def spec(tensor):
        return tf.TensorSpec([batch_size, *tensor.shape[1:]], tensor.dtype)

    x = modes.as_tensors(x)
    specs = tf.nest.map_structure(tf.type_spec_from_value if batch_size is ... else spec, x)
    function = tf.function(lambda x: layer(x, True, seed), [specs], jit_compile=True)
    return to_numpy(function(x))


def real_rows(result):
    if not isinstance(result, dict) or not {COUNT, "groundtruth_weights"} <= result.keys():
        return result
    assert (result[CLASSES][result[COUNT] :] == -1).all()
    return references.rows(result, slice(result[COUNT]))


def test_each_layer_compiles_or_says_why_not():
    assert {name for name in CASES if getattr(layers, name).not_compiled is None} == COMPILED
    for name, case in CASES.items():
        assert FOR_XLA.get(name, [case.make])[0]().supports_jit == (name in COMPILED), name
        assert name not in FOR_XLA or not case.make().supports_jit, name


@pytest.mark.parametrize(
    "name",
    some(COMPILED, "BoxClip", "ColorJitter", "Letterbox", "Normalize", "RandomFlip", "MapFn"),
)
def test_equals_its_reference_under_xla(name):
    case = CASES[name]
    make, reference = FOR_XLA.get(name, (case.make, case.reference))
    x = case.feed(SAMPLE)
    result = real_rows(compiled(make(), x))
    assert differences(result, reference(x, result), case.levels) == []


@pytest.mark.parametrize("name", some(COMPILED & set(ON_SAMPLES), "ScaleJitter"))
def test_a_padded_batch_of_unknown_size_under_xla(name):
    case = CASES[name]
    make, reference = FOR_XLA.get(name, (case.make, case.reference))
    x = case.feed(SAMPLE)
    padded = references.pad_objects(x, 5)
    result = compiled(make(), batch_of(padded, padded), batch_size=None)
    assert differences(first_of(result), reference(x, first_of(result)), case.levels) == []


@pytest.mark.parametrize(
    "steps",
    [
        [layers.Letterbox(9, fill=7), FLIP, layers.ColorJitter(contrast=(0.5, 0.5))],
        *map(
            modes.exhaustive,
            [
                [FLIP, layers.Resize(50, 31, method="nearest")],
                [FLIP, layers.Resize(50, 31, sampling="tf1")],
                [layers.Letterbox(61, sampling="tf1_corners")],
                [layers.Resize(17, 61, method="nearest", sampling="tf1")],
                [layers.Letterbox(40, fill=9), layers.Normalize(0, 1), layers.PadToMultiple(32)],
            ],
        ),
    ],
)
def test_chains_draw_the_same_with_and_without_xla(steps):
    pipeline = layers.Pipeline(steps)
    expected = to_numpy(pipeline(SAMPLE, True, 0))
    result = compiled(pipeline, SAMPLE)
    np.testing.assert_allclose(np.float32(result.pop("image")), expected.pop("image"), atol=2.5)
    assert differences(result, expected, 0) == []


@pytest.mark.slow
def test_a_model_with_layers_trains_under_xla():
    steps = [layers.RandomFlip(), layers.ColorJitter(), layers.Letterbox(16), layers.RandomNoise()]
    steps += [layers.Normalize()]
    head = [keras.layers.Flatten(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input((*SIZE, 3)), keras.layers.Conv2D(3, 1), *steps, *head])
    model.compile("sgd", "mse", jit_compile=True)
    before = model.layers[0].kernel.numpy()
    model.fit(np.float32([SAMPLE["image"]] * 3), np.ones([3, 1]), batch_size=2, verbose=0)
    assert model.jit_compile
    assert np.isfinite(model.layers[0].kernel).all()
    assert (model.layers[0].kernel.numpy() != before).any()


def test_what_cannot_compile_turns_xla_off():
    class Own(layers.Resize):
        def apply(self, plan, context):
            return plan

    encoded = layers.Letterbox(8)
    encoded(keras.Input((), dtype="string"))
    others = [Own(2, 2), layers.Resize(2, 2, method="area"), layers.Pipeline([lambda x: x])]
    assert [layer.supports_jit for layer in (encoded, *others)] == [False] * 4
    with pytest.raises(ValueError, match="truncate=True"):
        compiled(layers.PadObjects(2), SAMPLE)


DIFFERENTIABLE = [
    "BoxClip", "ColorJitter", "Grayscale", "Letterbox", "LimitSize", "Normalize", "PadToMultiple",
    "Pipeline", "RandomBlur", "RandomCrop", "RandomFlip", "RandomGamma",
    "RandomScale", "ReorderChannels", "Resize", "ResizeShortestSide", "ScaleJitter",
]  # fmt: skip


@pytest.mark.parametrize("mode", some(["eager", "static", "dynamic", "xla_dynamic"], "eager"))
@pytest.mark.parametrize("name", some(DIFFERENTIABLE, "BoxClip", "ColorJitter", "Letterbox"))
def test_gradients_of_a_batch_match_finite_differences(name, mode):
    layer, rng = CASES[name].make(), np.random.default_rng(0)
    if mode == "xla_dynamic" and not layer.supports_jit:
        pytest.skip("it does not compile")
    images = np.float32([SAMPLE["image"], PARTNERS[0]["image"]])
    boxes = np.float32([[[0.2, 0.3, 0.7, 1.2], [0.3, 0.2, 0.8, 0.7]]] * 2)

    def loss(images, boxes):
        result = layer({"image": images, BOXES: boxes}, True, 1)
        return tf.reduce_mean(result["image"] ** 2), tf.reduce_sum(result[BOXES] ** 2)

    def gradients(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            total = sum(loss(*inputs))
        return [tf.convert_to_tensor(each) for each in tape.gradient(total, inputs)]

    specs = [tf.TensorSpec([None, None, None, 3]), tf.TensorSpec([None, None, 4])]
    signature = specs if mode.endswith("dynamic") else None
    found = modes.build(mode, gradients, images, boxes, signature=signature)(images, boxes)
    steps = [
        np.float32(rng.uniform(0, 4, images.shape)),
        np.float32(rng.uniform(0, 2e-3, boxes.shape)),
    ]
    if mode == "xla_dynamic":  # Its draws are its own.
        loss = modes.build(mode, loss, signature=specs)
    ends = [loss(images + sign * steps[0], boxes)[0] for sign in (1, -1)]
    ends += [loss(images, boxes + sign * steps[1])[1] for sign in (1, -1)]
    expected = [(ends[0] - ends[1]) / 2, (ends[2] - ends[3]) / 2]
    slopes = [np.sum(gradient * step) for gradient, step in zip(found, steps, strict=True)]
    np.testing.assert_allclose(slopes, expected, rtol=0.03)


@pytest.mark.traces_eager_calls
@pytest.mark.filterwarnings("ignore:Mosaic, MixUp")
@pytest.mark.parametrize("name", some(CASES, "ColorJitter", "ScaleJitter", "ToKerasTargets"))
def test_repeated_eager_calls_share_one_graph_and_equal_the_first(name, monkeypatch, caplog):
    case = CASES[name]
    wide = tf.nest.map_structure(np.array, waves({2: (2, 2, 12, 14)}))
    for key, axis in (("image", 1), ("groundtruth_instance_masks", 2)):
        wide[key] = wide[key].repeat(2, axis)
    inputs = [case.feed(each) for each in (SAMPLE, wide, EMPTY, waves({4: (0, 0, 13, 6)}, 1))]
    expected = [to_numpy(case.make()(x, True, seed)) for seed, x in enumerate(inputs)]
    layer, runs, process = case.make(), [], composer.process
    monkeypatch.setattr(composer, "process", lambda *a, **k: runs.append(1) or process(*a, **k))
    with caplog.at_level(logging.WARNING, "tensorflow"):
        for seed, x in [*enumerate(inputs)] * 2:
            result = to_numpy(layer(x, True, seed))
            tf.nest.map_structure(np.testing.assert_array_equal, result, expected[seed])
    assert not caplog.records
    if name in SAMPLE_LAYERS:
        assert len(runs) == (8 if name == "PixelsOnly" else 2)


@pytest.mark.traces_eager_calls
def test_a_traced_layer_notices_a_changed_argument_and_keeps_its_errors():
    flip, image = layers.RandomFlip(1), np.uint8([[[1], [2]]])
    pipeline = layers.Pipeline([flip, layers.PadObjects(1)])
    sample = {"image": image, CLASSES: [1]}
    assert [int(pipeline(sample, True)["image"][0, 0, 0]) for _ in range(3)] == [2, 2, 2]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"^the sample: 2 objects"):
        pipeline(sample | {CLASSES: [1, 2]}, True)
    flip.probability = 0
    assert [int(pipeline(sample, True)["image"][0, 0, 0]) for _ in range(3)] == [1, 1, 1]


@pytest.mark.parametrize("name", ON_SAMPLES)
def test_uint16_and_floats_up_to_1_give_the_picture_of_bytes(name):
    case = CASES[name]
    layer = case.make()
    if getattr(layer, "fill", None):
        layer.fill = (0,)

    def drawn(image):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Mosaic, MixUp")
            return layer(SAMPLE | {"image": image}, True, 1)["image"].numpy()

    expected = drawn(SAMPLE["image"])
    for image, unit in ((np.uint16(SAMPLE["image"]) * 257, 257), (SAMPLE["image"] / 255, 1 / 255)):
        if name == "Normalize":  # Its arguments are in the image's units.
            mean, std = (np.multiply(x, unit) for x in (case.make().mean, case.make().std))
            layer = layers.Normalize(mean, std)
        result = drawn(image if unit > 1 else np.float32(image))
        if name == "Normalize":
            np.testing.assert_allclose(result, expected, atol=1e-4)
        else:
            assert result.dtype == (np.uint16 if unit > 1 else np.float32)
            assert np.abs(np.clip(result / unit, 0, 255) - expected).mean() < 0.5


@pytest.mark.parametrize("name", [n for n in CASES if n not in (*BATCHED_ALREADY, "DecodeExample")])
def test_the_zero_rows_of_padded_batch_are_no_objects(name):
    case = CASES[name]
    one = waves({2: (2, 2, 12, 14)})
    elements = [modes.as_tensors(case.feed(each)) for each in (one, SAMPLE)]
    specs = tf.nest.map_structure(modes.unknown_sizes, elements[0])
    dataset = tf.data.Dataset.from_generator(lambda: elements, output_signature=specs)
    result = to_numpy(case.make()(next(iter(dataset.padded_batch(2))), True, 1))
    most = 1 + {"Mosaic": 7, "MixUp": 3, "CopyPaste": 3, "RandomSelfConcat": 3}.get(name, 0)
    if name == "ToKerasTargets":
        assert result[1]["labels"][0].tolist() == [1, -1, -1]
        return
    if name in ("AnchorTargets", "CenterTargets"):
        first = {key: value[0] for key, value in result[1].items()}
        assert differences(first, case.reference(one, None)[1], 0) == []
        return
    result = result[1] if name == "ToTrainInput" else result
    assert np.count_nonzero(result[BOXES][0].any(1)) <= most
    assert result.get(COUNT, [0])[0] <= most


@pytest.mark.parametrize("name", some(CASES, "ColorJitter", "ToKerasTargets"))
def test_the_empty_batch_of_an_idle_replica(name):
    x = tf.nest.map_structure(lambda value: value[:0], batched_input(name, SAMPLE))
    result = to_numpy(CASES[name].make()(x, True, 1))
    assert {len(value) for value in tf.nest.flatten(result)} == {0}


@pytest.mark.parametrize("name", [*ON_SAMPLES, "ToKerasTargets", "ToTrainInput"])
def test_boxes_in_pixels_are_refused_by_whatever_relies_on_them(name):
    sample = SAMPLE | {BOXES: np.float32(references.pixel_boxes(SAMPLE))}
    layer = CASES[name].make()
    steps = composer.flatten([layer], composer.Group)
    reads_boxes = name in ("BoxClip", "FilterObjects", "RandomJitterBoxes")
    if reads_boxes or any(getattr(s, "geometric", True) for s in steps):
        with pytest.raises(
            tf.errors.InvalidArgumentError, match=r"like pixels.*convert_box_format"
        ):
            layer(sample)
    else:
        assert layer(sample, True)[BOXES].numpy().max() > 30
