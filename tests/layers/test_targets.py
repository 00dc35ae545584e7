"""`AnchorTargets`, `CenterTargets` and their decoders."""

from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import audit, data, evaluation, export, layers, ops
from tests import modes
from tests.layers import target_references as ref
from tests.layers.painting import to_numpy
from tests.layers.references import BOXES, CLASSES
from tests.layers.test_contract import differences

RECORDED = Path(__file__).parents[1] / "recorded"
SIZE = (72, 100)
ANCHORS = {"levels": (2, 5), "scales": 2, "ratios": (0.5, 1.7), "anchor_scale": 3.0}


def sample_of(boxes, labels, size=SIZE, **more):
    boxes = np.float32(np.reshape(boxes, [-1, 4]) / np.tile(size, 2))
    sample = {"image": np.zeros([*size, 3], np.uint8), BOXES: boxes, CLASSES: np.int64(labels) + 1}
    return sample | {f"groundtruth_{key}": np.asarray(value) for key, value in more.items()}


def scene(seed, count, plain=False):
    rng = np.random.default_rng(seed)
    sides = np.exp(rng.uniform(np.log(3), np.log(70), [count, 2]))
    start = rng.uniform(0, SIZE - sides)
    more = {
        "weights": np.float32(rng.choice([0, 0.5, 1, 1, 2], count)),
        "is_crowd": rng.random(count) < 0.15,
    }
    boxes = np.concatenate([start, start + sides], 1)
    return sample_of(boxes, rng.integers(0, 3, count), **({} if plain else more))


@pytest.mark.parametrize("layout", ["garden", "keras_hub"])
def test_equals_the_librarys_own_labeller(layout):
    theirs = np.load(RECORDED / f"{layout}.npz")
    layer = layers.AnchorTargets(3, layout, levels=(3, 5), thresholds=(0.4, 0.5))
    ours = to_numpy(layer(sample_of(theirs["boxes"], theirs["labels"], (96, 160))))[1]
    assert set(theirs["classes"]) == {-2, -1, 0, 1, 2}
    np.testing.assert_array_equal(ours["class_logits"][:, 0], theirs["classes"])
    positive = theirs["classes"] >= 0
    np.testing.assert_allclose(
        ours["box_codes"][positive, :4], theirs["codes"][positive], atol=1e-4
    )


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ("od_api", {"thresholds": (0.2, 0.55), "force_match": False}),
        ("garden", {"matcher": "atss", "force_match": False}),
    ],
)
def test_matching_equals_a_comparison_of_all_anchors_with_all_objects(layout, options):
    layer = layers.AnchorTargets(3, layout, **options, **ANCHORS)
    run = modes.build("dynamic", layer, scene(0, 1))
    for seed, count in enumerate([0, 1, 3, 8, 20, 60]):
        sample = scene(seed, count)
        expected = ref.anchor_targets(sample, layout, **options, **ANCHORS)
        assert differences(to_numpy(run(sample))[1], expected, 0) == [], seed


def test_a_forced_match_gives_each_object_an_anchor_of_its_highest_iou():
    anchors = np.concatenate(ref.pyramid(SIZE, "garden", **ANCHORS))
    layer = layers.AnchorTargets(3, "garden", thresholds=1, **ANCHORS)
    for seed in range(8):
        sample = scene(seed, 1, plain=True)
        (chosen,) = np.flatnonzero(layer(sample)[1]["class_logits"][:, 0] >= 0)
        overlaps = ref.iou(anchors, ref.objects_of(sample)[0])[:, 0]
        assert overlaps[chosen] == pytest.approx(overlaps.max(), 1e-5)


def test_a_forced_match_goes_to_the_first_object_with_a_weight_and_overrides_the_anchor():
    layer = layers.AnchorTargets(4, "garden", levels=(3, 3), scales=1, ratios=[1], anchor_scale=1)
    boxes = [[1, 1, 4, 4], [2, 2, 5, 5], [3, 3, 6, 6], [0, 0, 8, 8]]
    sample = sample_of(boxes, range(4), (8, 16), weights=[0.0, 0.5, 1.0, 1.0])
    assert layer(sample)[1]["class_logits"].numpy().tolist() == [[1, 0.5], [-1, 1]]


def test_center_targets_equal_their_reference():
    run = modes.build("dynamic", layers.CenterTargets(3), scene(0, 1))
    for seed, count in enumerate([0, 1, 8, 90]):
        sample = scene(seed, count)
        assert differences(to_numpy(run(sample))[1], ref.center_targets(sample, 3), 0) == [], seed


@pytest.mark.parametrize(("height", "width", "sigma"), [(10, 10, 5 / 6), (20, 40, 2.5)])
def test_the_width_of_a_peak(height, width, sigma):
    sample = sample_of([0, 0, height, width], [0], (64, 64))
    heat = layers.CenterTargets(1, stride=1)(sample)[1]["center_logits"][
        height // 2, width // 2 :, 0
    ]
    np.testing.assert_allclose(heat[:3], np.exp(-np.array([0, 1, 4]) / (2 * sigma**2)), 1e-5)


def perfect_outputs(targets, classes):
    if "box_codes" in targets:
        hot = tf.one_hot(tf.cast(targets["class_logits"][..., 0], tf.int32), classes)
        return {"class_logits": hot * 40 - 20, "box_codes": targets["box_codes"][..., :4]}
    outputs = {name: value[..., :-1] for name, value in targets.items()}
    return outputs | {"center_logits": tf.where(outputs["center_logits"] == 1, 20.0, -200.0)}


def decoder_of(layer):
    is_centers = isinstance(layer, layers.CenterTargets)
    return layers.DecodeCenters() if is_centers else layers.DecodeAnchors(layer)


KINDS = {
    "od_api": lambda: layers.AnchorTargets(4, "od_api"),
    "atss": lambda: layers.AnchorTargets(4, "garden", matcher="atss", force_match=True),
    "keras_hub": lambda: layers.AnchorTargets(
        4, "keras_hub", force_match=True, code_scales=[1, 2, 3, 4]
    ),
    "ssd": lambda: layers.AnchorTargets(4, "ssd"),
    "centers": lambda: layers.CenterTargets(4),
}


@pytest.mark.parametrize("kind", KINDS)
def test_encoding_and_then_decoding_gives_the_boxes_back(kind):
    boxes = [[2, 3, 30, 50], [40.5, 60, 43, 63.25], [20, 55, 70, 99], [50, -30, 90, 20]]
    layer, sample = KINDS[kind](), sample_of(boxes, range(4), (70, 101))
    images, targets = layer(tf.nest.map_structure(lambda x: x[None], sample))
    kept = layers.NonMaxSuppression()(decoder_of(layer)((images, perfect_outputs(targets, 4))))
    assert kept["num_detections"].numpy().tolist() == [4]
    order = np.argsort(kept["labels"][0, :4])
    np.testing.assert_allclose(kept["boxes"].numpy()[0, order], boxes, atol=1e-3)


@pytest.mark.parametrize("kind", ["atss", "centers"])
def test_padding_ragged_rows_and_boxes_without_area_change_nothing(kind):
    layer, sample = KINDS[kind](), scene(3, 9)
    expected = to_numpy(layer(sample))[1]
    useless = sample_of([[5, 5, 5, 30], [80, 0, 90, 9]], [0, 1], weights=[1, 1], is_crowd=[0, 0])
    longer = {
        key: value if key == "image" else np.concatenate([useless[key].astype(value.dtype), value])
        for key, value in sample.items()
    }
    ragged = {key: tf.ragged.stack([value]) for key, value in sample.items() if key != "image"}
    assert differences(to_numpy(layer(layers.PadObjects(20)(longer)))[1], expected, 0) == []
    batch = to_numpy(layer(ragged | {"image": sample["image"][None]}))[1]
    assert differences({key: value[0] for key, value in batch.items()}, expected, 0) == []


def test_mistakes_are_named():
    layer = layers.AnchorTargets(2, "garden")
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"class id 3.*num_classes=2"):
        layer(sample_of([0, 0, 9, 9], [2]))
    images, outputs = ref.outputs(scene(0, 0), class_logits=[5, 2], box_codes=[5, 4])
    with pytest.raises(ValueError, match=r"must be \[B, 1521, 4\]"):
        layers.DecodeAnchors(layer)((images, outputs))
    with pytest.raises(ValueError, match=r"takes \(images, outputs\).*center_logits"):
        layers.DecodeCenters()((images, outputs))
    for wrong in ({"thresholds": (0.6, 0.5)}, {"code_scales": (1, 2)}, {"levels": (4, 3)}):
        with pytest.raises(ValueError, match=f"`{next(iter(wrong))}`"):
            layers.AnchorTargets(2, "garden", **wrong)


@pytest.mark.parametrize("kind", ["od_api", pytest.param("centers", marks=pytest.mark.slow)])
def test_perfect_outputs_score_1_through_the_loader_and_evaluate(kind, shapes):
    layer, files = KINDS[kind](), shapes.files["train"]
    steps = [layers.DecodeExample(shapes.label_map), layers.Letterbox(128), layer]
    ((images, targets),) = data.load(files, steps, batch_size=16)
    assert images.shape[1:] == (128, 128, 3)

    def model(images):
        return decoder_of(layer)((images, perfect_outputs(targets, 4)))

    result = evaluation.evaluate(model, files, pipeline=steps, batch_size=16, progress=False)
    assert result.scores["AP"] == pytest.approx(1)
    with pytest.raises(ValueError, match="without that layer"):
        audit.draw((images, targets), pipeline=layers.Pipeline(steps))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [modes.exhaustive("keras_hub"), "centers"])
def test_a_model_with_a_decoder_exports(kind, tmp_path):
    """Each export compares itself with the model, and raises if they differ."""
    keras.utils.set_random_seed(0)
    layer, images = KINDS[kind](), keras.Input((32, 32, 3))
    shapes = {"center_logits": (8, 8, 4), "center_sizes": (8, 8, 2), "center_offsets": (8, 8, 2)}
    if kind != "centers":
        count = len(ops.pyramid_anchors(32, layout=kind))
        shapes = {"class_logits": (count, 4), "box_codes": (count, 4)}
    pooled = keras.layers.GlobalAveragePooling2D()(images)
    outputs = {
        name: keras.layers.Reshape(shape)(
            keras.layers.Dense(int(np.prod(shape)), bias_initializer="he_normal")(pooled / 255)
        )
        for name, shape in shapes.items()
    }
    model = keras.Model(images, decoder_of(layer)((images, outputs)))
    pipeline = layers.Pipeline([layers.Letterbox(32), layer])
    for write, name in [
        (export.saved_model, "a"),
        (export.litert, "a.tflite"),
        (export.onnx, "a.onnx"),
    ]:
        write(pipeline, tmp_path / name, model=model, verbose=False)
        assert (tmp_path / name).exists()
