"""The recipes for KerasHub's detectors, and the guards against their traps."""

import runpy
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import datasets, layers, losses
from detection_ops.errors import UsageError
from detection_ops.export import models
from detection_ops.export.detector import Detector

hub = pytest.importorskip("keras_hub", reason="needs the extra `example`")
pytestmark = pytest.mark.slow

IMAGES = np.random.default_rng(0).random([3, 32, 32, 3], np.float32)
BOXES = np.float32([[0.2, 0.3, 0.6, 0.9], [0.5, 0.1, 0.9, 0.4], [0.1, 0.1, 0.9, 0.8]])
OBJECTS = [[0], [1, 2], []]


def targets(box_format, images, rows):
    steps = layers.Pipeline([layers.PadObjects(rows), layers.ToKerasTargets(box_format)])
    each = [
        steps({"image": IMAGES[i], "groundtruth_boxes": BOXES[OBJECTS[i]],
               "groundtruth_classes": np.int64(OBJECTS[i]) + 1})
        for i in images
    ]  # fmt: skip
    return tf.nest.map_structure(lambda *values: tf.stack(values), *each)


def loss(model, batch):
    return float(model.compute_loss(*batch, model(batch[0]), None))


@pytest.fixture(scope="module")
def example():
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / "train_dfine.py"))


def test_the_d_fine_recipe_sums_kerashubs_loss_of_single_unpadded_images(example):
    keras.utils.set_random_seed(0)
    backbone = example["small_backbone"](3, 32)
    ours, theirs = (hub.models.DFineObjectDetector(backbone, 3, "xywh") for _ in range(2))
    losses.use_per_image_loss(ours)
    alone = [loss(theirs, targets("rel_center_xywh", [i], i + 1)) for i in (0, 1)]
    background = loss(ours, targets("rel_center_xywh", [2], 3))
    # KerasHub's own class loss, where no query is matched.
    from keras_hub.src.models.d_fine.d_fine_loss import compute_vfl_loss

    outputs, none = theirs(IMAGES[2:]), tf.zeros([1, 1], tf.int32)
    stages = [*tf.unstack(outputs["intermediate_logits"], axis=1), outputs["enc_topk_logits"]]
    assert len(stages) == backbone.num_decoder_layers + 2
    unmatched = [{"labels": none[0], "boxes": BOXES[:1]}], (none, none, none > 0), 1.0, 3
    each = [
        compute_vfl_loss(
            {"logits": logits, "pred_boxes": outputs["enc_topk_bboxes"]},
            *unmatched, theirs.matcher_alpha, theirs.matcher_gamma,
        )["loss_vfl"]
        for logits in stages
    ]  # fmt: skip
    assert background == pytest.approx(float(sum(each)) * theirs.weight_dict["loss_vfl"], rel=1e-3)
    for rows in (2, 5):
        batch = targets("rel_center_xywh", [0, 1, 2], rows)
        wanted = (alone[0] + 2 * alone[1] + background) / 3
        assert loss(ours, batch) == pytest.approx(wanted, rel=1e-3)

    right, wrong = (
        layers.Pipeline([layers.ToKerasTargets(x)]) for x in ("rel_center_xywh", "xywh")
    )
    assert Detector(theirs, right).box_format == "yxyx"
    with pytest.raises(UsageError, match=r'ToKerasTargets\("rel_center_xywh"\)'):
        models.check_targets(theirs, wrong)
    with pytest.raises(UsageError, match="use_per_image_loss"):
        models.check_targets(theirs, right)
    models.check_targets(ours, right)


@pytest.mark.exhaustive
def test_d_fine_trains_from_our_batches(example, shapes):
    history = example["train"](shapes.files["train"], shapes.label_map, None, 32, 2).history
    assert np.isfinite([history["loss"], history["val_AP"]]).all()


def test_retinanet_ignores_padding_and_is_given_its_own_format():
    encoder = hub.models.ResNetBackbone([64], [3], [64, 8, 8], [1] * 3, [1, 2, 2], "basic_block")
    backbone = hub.models.RetinaNetBackbone(encoder, 3, 4, use_p5=False)
    model = hub.models.RetinaNetObjectDetector(backbone, 3, "yxyx", pre_logits_num_conv_layers=0)
    model.compile()
    tight, padded = (loss(model, targets("yxyx", [0, 1, 2], rows)) for rows in (2, 9))
    assert tight == pytest.approx(padded) and tight > 0
    with pytest.raises(UsageError, match=r'ToKerasTargets\("yxyx"\)'):
        models.check_targets(model, layers.Pipeline([layers.ToKerasTargets("xyxy")]))


def test_the_retinanet_recipe_runs_and_exports(shapes, tmp_path):
    recipe = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "train_keras_hub.py"))
    keras.utils.set_random_seed(0)
    datasets.to_coco(shapes.files["train"], tmp_path / "coco")
    datasets.to_yolo(tmp_path / "coco", tmp_path / "yolo", val_fraction=0.25)
    size = 192  # In smaller images, no shape is large enough for KerasHub's anchors.
    history = recipe["train"](tmp_path / "yolo", tmp_path / "served", size, epochs=2).history
    assert min(history["bbox_regression_loss"]) > 0  # Some anchors found their objects.
    assert np.isfinite([history["loss"], history["val_AP"]]).all()
    assert (tmp_path / "served" / "saved_model.pb").exists()
