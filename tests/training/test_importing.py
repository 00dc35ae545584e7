import collections
import re

import numpy as np
import pytest

from detection_ops import layers
from detection_ops.config import model_file
from detection_ops.errors import DataError
from detection_ops.training import importing
from tests.training.support import SSD

CONSTANT = "constant_learning_rate { learning_rate: 0.01 }"


def read(path):
    return importing.recipe(model_file.read(path, None), 3)


@pytest.fixture
def changed(tmp_path):
    def write(old="", new=""):
        assert old in SSD
        (tmp_path / "pipeline.config").write_text(SSD.replace(old, new))
        return read(tmp_path / "pipeline.config")

    return write


def test_every_part_comes_from_the_file(changed):
    recipe, replaced = changed()
    targets, nms, optimizer = recipe.targets, recipe.suppression, recipe.optimizer
    assert (targets.layout, targets.levels, targets.ratios) == ("ssd", (4, 7), (1, 2, 0.5))
    assert (targets.fractions, targets.code_scales) == ((0.15, 0.95), (8, 7, 4, 5))
    assert (targets.thresholds, targets.force_match, targets.num_classes) == ((0.4, 0.6), False, 3)
    focal, weight = recipe.losses["class_logits"]
    assert (focal.alpha, focal.gamma, weight) == (None, 0, 2)
    assert (focal.negatives_per_positive, focal.min_negatives) == (3, 2)
    # Huber's loss of an error of 2 is 0.5 * (2 - 0.25), times the weight, over the size of a code.
    loss, weight = recipe.losses["box_codes"]
    found = weight * loss(np.float32([[[2, 0, 0, 0, 1, 1]]]), np.zeros([1, 1, 4]))
    assert float(found) == pytest.approx(0.875 * 3 / 4)
    assert (nms.iou_threshold, nms.score_threshold, nms.max_detections) == (0.45, 1e-8, 7)
    assert (optimizer.momentum, optimizer.global_clipnorm, recipe.steps) == (0.8, 10, 6)
    said = "\n".join(replaced)
    for part in ("ssd_mobilenet_v2", "num_classes: 90", "ckpt-0", "hard_example_miner"):
        assert part in said
    assert replaced[-1].endswith(": height_stride")


@pytest.mark.parametrize(
    ("text", "rates"),
    [
        (CONSTANT, {0: 0.01, 5: 0.01}),
        (
            "cosine_decay_learning_rate { learning_rate_base: 0.8 total_steps: 50 "
            "warmup_learning_rate: 0.2 warmup_steps: 10 hold_base_rate_steps: 10 }",
            {0: 0.2, 5: 0.5, 10: 0.8, 20: 0.8, 30: 0.6, 50: 0, 60: 0},
        ),
        (
            "exponential_decay_learning_rate { initial_learning_rate: 0.8 decay_steps: 10 "
            "decay_factor: 0.5 burnin_steps: 5 burnin_learning_rate: 0.01 "
            "min_learning_rate: 0.005 }",
            {4: 0.01, 5: 0.8, 14: 0.8, 15: 0.4, 500: 0.005},
        ),
        (
            "manual_step_learning_rate { initial_learning_rate: 0.1 warmup: true "
            "schedule { step: 10 learning_rate: 0.3 } schedule { step: 20 learning_rate: 0.02 } }",
            {0: 0.1, 5: 0.2, 10: 0.3, 19: 0.3, 20: 0.02},
        ),
    ],
)
def test_schedules_and_their_stretching(text, rates, changed):
    schedule = changed(CONSTANT, text)[0].schedule
    assert {step: schedule(6)(step) for step in rates} == pytest.approx(rates)
    assert {step: schedule(12)(2 * step) for step in rates} == pytest.approx(rates)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("model { ssd", "model { faster_rcnn", "line 1: .*cannot train with faster_rcnn"),
        ("argmax_matcher", "bipartite_matcher", "line 6: .*cannot train with bipartite_matcher"),
        (" matched_threshold", " matched_treshold", 'line 6: .*Did you mean "matched_threshold"'),
        ("num_steps: 6", "num_steps: six", "line 24: num_steps is six. Make it a whole number"),
        ("learning_rate: 0.01", "learning_rate: -1", "line 31: .*0 or more"),
        ("learning_rate: 0.01", "learning_rate: 0,01", 'line 31: "01" is no field'),
        ("num_steps: 6", "num_steps: 6.000", "line 24: num_steps is 6.000"),
        ("num_steps: 6", "num_steps = 6", "line 24: num_steps has no value"),
        ("num_steps: 6", "Num_Steps: 6", 'line 24: .*Did you mean "num_steps"'),
        ("0.4f", "0.7", r"line 1: `thresholds`"),
        (CONSTANT, "", "line 31: .*needs learning_rate"),
    ],
)
def test_mistakes_are_named_with_their_line(old, new, said, changed):
    with pytest.raises(DataError, match=f"pipeline.config, {said}"):
        changed(old, new)


def test_every_real_config_gives_a_recipe_or_is_refused_by_name(shared_data):
    outcomes = collections.Counter()
    for path in sorted(shared_data.glob("configs/*/*.config")):
        text = path.read_text("utf-8")
        other = re.search(
            r"(faster_rcnn|keypoint_estimation_task|deepmac_mask_estimation) *\{", text
        )
        if other:
            with pytest.raises(DataError, match=other[1]):
                read(path)
        else:
            outcomes[getattr(read(path)[0].targets, "layout", "centers")] += 1
    assert outcomes == {"ssd": 37, "od_api": 26, "centers": 4}


def test_efficientdet_and_centernet_of_the_zoo(shared_data):
    recipe, _ = read(shared_data / "configs/tf2/ssd_efficientdet_d0_512x512_coco17_tpu-8.config")
    expected = layers.AnchorTargets(3, "od_api", ratios=(1, 2, 0.5), name=recipe.targets.name)
    assert recipe.targets.get_config() == expected.get_config()
    focal = recipe.losses["class_logits"][0]
    assert (focal.alpha, focal.gamma, recipe.suppression.iou_threshold) == (0.25, 1.5, 0.5)
    path = shared_data / "configs/tf2/centernet_hourglass104_512x512_coco17_tpu-8.config"
    recipe, _ = read(path)
    assert [weight for _, weight in recipe.losses.values()] == [1, 0.1, 1]
    assert (recipe.losses["center_logits"][0].beta, recipe.losses["center_sizes"][0].delta) == (
        4,
        0,
    )
    assert (type(recipe.optimizer).__name__, recipe.optimizer.epsilon) == ("Adam", 1e-7)
