"""The reference detector, its backbones, and the defaults that are fitted to the data."""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

from detection_ops import layers, ops, training
from detection_ops.errors import UsageError
from detection_ops.training import backbones, recipe

TIMM = np.load(Path(__file__).parents[1] / "recorded" / "timm.npz")


def pooling():
    """A backbone of one output, whose maps lie inside a nested model."""
    x = images = keras.Input((None, None, 3))
    for _ in range(4):
        x = keras.layers.MaxPooling2D(2, padding="same")(x)
    inner = keras.Model(images, keras.layers.GlobalAveragePooling2D(keepdims=True)(x))
    return keras.Sequential([keras.layers.Rescaling(1 / 255), inner])


@pytest.mark.parametrize(
    "targets",
    [
        layers.AnchorTargets(2, "od_api", levels=(2, 6)),
        layers.AnchorTargets(2, "ssd"),
        layers.CenterTargets(2),
    ],
    ids=["pyramid", "ssd", "centers"],
)
def test_outputs_fit_the_targets_at_a_size_that_no_stride_divides(targets):
    model, _ = training.build_detector(pooling(), targets, (75, 90), width=4, depth=1)
    sample = {"groundtruth_boxes": [[0.0, 0.0, 1.0, 1.0]], "groundtruth_classes": [1]}
    _, expected = targets(sample | {"image": np.zeros([75, 90, 3])})
    found = {name: output.shape[1:-1] for name, output in model.output.items()}
    assert found == {name: tuple(value.shape[:-1]) for name, value in expected.items()}


def test_a_spot_changes_the_scores_of_the_anchors_around_it():
    keras.utils.set_random_seed(0)
    targets = layers.AnchorTargets(1, "garden", levels=(2, 4))
    _, detector = training.build_detector(pooling(), targets, (256, 192), width=8, depth=1)
    images = np.zeros([2, 256, 192, 3], np.float32)
    images[1, 200, 40] = 255
    found = detector(images)
    change = np.abs(found["scores"][1] - found["scores"][0])[:, 0]
    boxes = found["boxes"].numpy()[0, change > 1e-8]
    distances = np.abs((boxes[:, :2] + boxes[:, 2:]) / 2 - (200, 40)).max(1)
    assert distances.min() < 4 and distances.max() <= 48.5


@pytest.mark.parametrize("kind", ["basic", "bottleneck"])
def test_a_resnet_gives_what_timm_does(kind, tmp_path):
    safetensors = pytest.importorskip("safetensors.numpy")
    weights = {key.partition("/")[2]: TIMM[key] for key in TIMM if key.startswith(f"{kind}/")}
    safetensors.save_file(weights, tmp_path / "model.safetensors")
    config = {"architecture": "resnet18", "pretrained_cfg": {"mean": [0.4] * 3, "std": [0.2] * 3}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    found = backbones.load(tmp_path)(TIMM["image"])[-1]
    assert TIMM[kind].any()
    np.testing.assert_allclose(found, TIMM[kind], rtol=1e-3, atol=1e-4)
    for name, width, stages in ((tmp_path, 150, 3), (tmp_path, 250, 4), ("scratch", 150, 4)):
        fitted = backbones.fit_depth(backbones.load(name), np.array([[40, width]]))
        assert len(fitted.outputs) == stages
    (tmp_path / "config.json").write_text('{"architecture": "vit_base"}')
    with pytest.raises(UsageError, match="no plain ResNet"):
        backbones.load(tmp_path)


def test_only_a_pretrained_backbone_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert len(backbones.load("scratch").outputs) == 4
    with pytest.raises(UsageError, match=r"detection-ops\[train\].*--backbone scratch"):
        backbones.load(backbones.DEFAULT)
    with pytest.raises(UsageError, match='must be "scratch"'):
        backbones.load("scrach")


def measured(image, side, ratio=(1, 1)):
    rng = np.random.default_rng(0)
    sides, ratios = (np.exp(rng.uniform(*np.log(ends), 200)) for ends in (side, ratio))
    boxes = np.stack([sides / ratios**0.5, sides * ratios**0.5], 1)
    return recipe.Measurements(np.array([image] * 50), boxes, np.full(50, 4))


@pytest.mark.parametrize(
    ("image", "side", "asked", "size"),
    [
        ((480, 640), (40, 200), None, (256, 320)),
        ((3000, 2000), (20, 90), None, (640, 448)),
        ((150, 150), (4, 9), None, (160, 160)),
        ((480, 640), (40, 200), 100, (96, 128)),
    ],
)
def test_the_size_follows_the_images_and_their_objects(image, side, asked, size):
    assert recipe.fit_size(measured(image, side), asked) == size


@pytest.mark.parametrize(
    ("side", "ratio"), [((8, 30), (1, 1)), ((60, 300), (0.5, 2)), ((20, 100), (4, 12))]
)
def test_fitted_anchors_cover_the_boxes(side, ratio):
    boxes = measured((640, 640), side, ratio).boxes
    fitted = recipe.fit_anchors(boxes, 1)
    options = {
        name: getattr(fitted, name) for name in ("levels", "scales", "ratios", "anchor_scale")
    }
    anchors = ops.pyramid_anchors(1, layout="garden", **options).numpy()
    shapes = anchors[:, 2:] - anchors[:, :2]
    best = np.max(ops.box_iou(np.hstack([0 * boxes, boxes]), np.hstack([0 * shapes, shapes])), 1)
    assert best.min() > 0.2 and np.median(best) > 0.5
