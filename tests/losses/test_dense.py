import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import layers, losses, ops
from tests.layers import target_references as ref
from tests.layers.test_targets import SIZE, scene
from tests.losses import fitting

TORCH = np.load(Path(__file__).parents[1] / "recorded" / "torchvision.npz")


def with_gradient(loss, truth, predicted):
    predicted = tf.constant(predicted, tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(predicted)
        value = loss(np.float32(truth), predicted)
    return float(value), tape.gradient(value, predicted).numpy()


@pytest.mark.parametrize("name", ["giou", "diou", "ciou", "smooth_l1", "focal"])
def test_values_and_gradients_equal_torchvisions(name):
    truth, predicted, count = TORCH["truth"], TORCH["predicted"], 32
    if name == "focal":
        loss, predicted = losses.Focal(0.3, 1.5), TORCH["logits"]
        truth, count = np.stack([TORCH["labels"], np.ones(32)], 1), np.sum(TORCH["labels"] >= 0)
    elif name == "smooth_l1":
        loss, truth = losses.SmoothL1(20), np.pad(truth, [[0, 0], [0, 1]], constant_values=1)
    else:
        loss = losses.BoxIoU(name)
    value, gradient = with_gradient(loss, truth.reshape(4, 8, -1), predicted.reshape(4, 8, -1))
    assert value * count == pytest.approx(TORCH[name].sum(), 1e-5)
    np.testing.assert_allclose(
        gradient.reshape(32, -1) * count, TORCH[f"{name}_gradient"], atol=1e-5
    )


@pytest.mark.parametrize(
    ("loss", "truth", "expected"),
    [
        (losses.Focal(), [0, 1], 0.043322),
        (losses.Focal(), [-1, 1], 0.129965),
        (losses.Focal(), [-2, 0], 0),
        (losses.Focal(), [0, 0.5], 0.043322 / 2),
        (losses.Focal(None, 0), [-1, 1], np.log(2)),
        (losses.CenterFocal(), [1, 1], 0.173287),
        (losses.CenterFocal(), [0.5, 1], 0.010830),
        (losses.CenterFocal(), [0.5, 0], 0),
        (losses.SmoothL1(0), [-0.25, 1], 0.25),
    ],
)
def test_values_worked_out_by_hand_for_a_prediction_of_0(loss, truth, expected):
    assert with_gradient(loss, [[truth]], [[[0]]])[0] == pytest.approx(expected, abs=1e-6)


def test_center_focal_equals_the_papers_formula():
    truth = np.stack([ref.center_targets(scene(i, 9), 3)["center_logits"] for i in (0, 1)])
    heat, weights = truth[..., :3], truth[..., 3:]
    logits = np.random.default_rng(0).normal(-2, 2, heat.shape)
    p = ref.sigmoid(logits)
    terms = np.where(heat == 1, (1 - p) ** 2 * np.log(p), (1 - heat) ** 4 * p**2 * np.log(1 - p))
    expected = -np.sum(terms * weights) / np.sum((heat == 1) * weights)
    assert with_gradient(losses.CenterFocal(), truth, logits)[0] == pytest.approx(expected, 1e-4)


def test_mining_keeps_the_hardest_negatives_of_each_image():
    logits = np.float32([[0, 3, -1, 2, 9, 1], [5, 1, 4, 0, 2, 3]])[..., None]
    labels = np.float32([[0, -1, -1, -1, -2, -1], [-1] * 6])
    loss = losses.Focal(None, 0, negatives_per_positive=2.5, min_negatives=1)
    value, gradient = with_gradient(loss, np.stack([labels, labels > -2], -1), logits)
    assert np.argwhere(gradient[..., 0]).tolist() == [[0, 0], [0, 1], [0, 3], [1, 0]]
    assert value == pytest.approx(np.logaddexp(0, [0, 3, 2, 5]).sum())


@pytest.mark.parametrize("layout", ["od_api", "keras_hub", "ssd"])
def test_iou_on_codes_is_that_of_the_decoded_boxes(layout):
    targets = layers.AnchorTargets(3, layout, force_match=True)
    images, truth = targets(tf.nest.map_structure(lambda x: x[None], scene(1, 9)))
    truth = truth["box_codes"].numpy()
    codes = np.float32(np.random.default_rng(0).normal(0, 0.7, truth[..., :4].shape))
    weights = truth[0, :, 4]
    a, b = (
        layers.DecodeAnchors(targets)((images, {"class_logits": x, "box_codes": x}))["boxes"][0]
        for x in (truth[..., :4], codes)
    )
    for kind in ("giou", "diou", "ciou"):
        each = 1 - np.diag(ops.box_iou(a[weights > 0], b[weights > 0], kind))
        expected = np.average(each, weights=weights[weights > 0])
        found = with_gradient(losses.BoxIoU(kind, targets), truth, codes)[0]
        assert found == pytest.approx(expected, 1e-4)


def test_padding_rows_of_corners_cost_nothing():
    found = with_gradient(losses.BoxIoU(), [[[0, 0, 2, 2], [-1] * 4]], [[[1, 1, 3, 3]] * 2])
    assert found[0] == pytest.approx(1.079365) and not found[1][0, 1].any()


@pytest.mark.parametrize("count", [0, 9])
@pytest.mark.parametrize("size", [0, 1e4])
def test_finite_without_objects_and_for_wild_predictions_and_the_same_under_xla(count, size):
    sample = tf.nest.map_structure(lambda x: x[None], scene(0, count))
    for name, (layer, output, loss) in fitting.losses_by_name().items():
        truth = layer(sample)[1][output]
        shape = [*truth.shape[:-1], fitting.DEPTHS[output]]
        predicted = np.float32(np.random.default_rng(0).normal(0, size, shape))
        value, gradient = with_gradient(loss, truth, predicted)
        assert np.isfinite(value) and np.isfinite(gradient).all(), name
        assert count or value == 0 or "logits" in output, name
        if count and size:
            compiled = tf.function(loss.__call__, jit_compile=True)(truth, predicted)
            assert float(compiled) == pytest.approx(value, 1e-4), name


def test_a_compiled_model_loads_with_its_losses(tmp_path):
    model = fitting.compiled()
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.test_on_batch(*fitting.batch()) == model.test_on_batch(*fitting.batch())


def test_wrong_shapes_are_named():
    with pytest.raises(ValueError, match=r"for each anchor.*\(1, 5, 2\).*\(1, 6, 3\)"):
        losses.Focal()(np.zeros([1, 5, 2]), np.zeros([1, 6, 3]))
    with pytest.raises(ValueError, match="with `targets`"):
        losses.BoxIoU()(np.zeros([1, 5, 6]), np.zeros([1, 5, 4]))
    with pytest.raises(ValueError, match="CenterTargets"):
        losses.CenterFocal()(np.zeros([1, *SIZE, 3]), np.zeros([1, *SIZE, 3]))


def test_a_class_without_a_logit_is_not_learned_as_background():
    truth, logits = tf.constant([[[2.0, 1], [-1, 1]]]), tf.zeros([1, 2, 2])
    for loss in (losses.Focal(), tf.function(losses.Focal())):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"class id 3, .* only 2 logits"):
            loss(truth, logits)
    assert np.isnan(tf.function(losses.Focal(), jit_compile=True)(truth, logits))


@pytest.fixture(scope="module")
def plain_step():
    return fitting.one_step()


@pytest.mark.slow
@pytest.mark.parametrize("how", ["xla", "mixed_float16", "mixed_bfloat16", "replicas", "jax"])
def test_a_step_of_fit_changes_the_weights_alike(how, plain_step, tmp_path):
    if how == "jax":
        pytest.importorskip("jax")
    backend = {"KERAS_BACKEND": "jax" if how == "jax" else "tensorflow"}
    command = [sys.executable, "-m", "tests.losses.fitting", how, tmp_path / "step.npz"]
    subprocess.run(command, check=True, env=os.environ | backend, cwd=Path(__file__).parents[2])
    changes = np.load(tmp_path / "step.npz").values()
    for name, found, expected in zip(fitting.losses_by_name(), changes, plain_step, strict=True):
        error = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        assert error < (0.05 if how.startswith("mixed") else 1e-4), name
