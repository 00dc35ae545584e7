import collections

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import layers
from tests.layers import painting
from tests.layers.painting import run, scene

pytestmark = pytest.mark.usefixtures("layer_renderer")
PIXEL = np.full([2, 3, 3], 100, np.uint8)


def brighter(levels):
    return layers.ColorJitter((levels / 255, levels / 255))


def outcomes(layer, count=600):
    function = tf.function(lambda seed: layer(PIXEL, training=True, seed=seed))
    images = [function(tf.constant(seed)).numpy() for seed in range(count)]
    seen = collections.Counter((image.shape[0], int(image[0, 0, 0])) for image in images)
    return {outcome: times / count for outcome, times in seen.items()}


@pytest.mark.parametrize("last", [[], [layers.RandomGamma(1.0)]], ids=["planned", "rendered"])
def test_random_apply_runs_all_or_nothing(last):
    layer = layers.RandomApply([brighter(10), layers.Resize(5, 5), *last], 0.3)
    assert outcomes(layer) == pytest.approx({(2, 100): 0.7, (5, 110): 0.3}, abs=0.06)


@pytest.mark.parametrize("last", [[], [layers.RandomGamma(1.0)]], ids=["planned", "rendered"])
def test_random_choice_follows_its_probabilities(last):
    options = [
        brighter(10),
        layers.Pipeline([layers.Resize(4, 4), *last]),
        layers.Letterbox(9, fill=7),
    ]
    expected = {(2, 110): 0.5, (4, 100): 0.125, (9, 100): 0.375}
    assert outcomes(layers.RandomChoice(options, [4, 1, 3])) == pytest.approx(expected, abs=0.06)


def test_a_choice_among_descriptions_renders_nothing():
    """Fine stripes would not survive a rendering at 4 pixels."""
    sample = scene({}, (32, 32))
    sample["image"][::2] = 255
    shrink = layers.RandomChoice([layers.Resize(4, 4), layers.Resize(6, 6)])
    np.testing.assert_array_equal(
        run([shrink, layers.Resize(32, 32)], sample)["image"], sample["image"]
    )


def test_choices_must_agree_on_the_image_type():
    with pytest.raises(ValueError, match=r"image is uint8.*float32"):
        layers.RandomApply(layers.Normalize())(scene(), training=True)


def test_a_choice_among_resizers_resizes_in_evaluation():
    assert layers.RandomChoice([layers.Letterbox(8), layers.Letterbox(16)])(PIXEL).shape == (
        8,
        8,
        3,
    )


def test_rand_augment_keeps_annotations_on_their_pixels():
    """The colors change, so an untouched copy of the paint rides along as additional channels."""
    sample = scene()
    sample["image_additional_channels"] = sample["image"]
    moved = recolored = 0
    for seed in range(25):
        result = run([layers.RandAugment(2, 0.6)], sample, seed)
        copy = result["image_additional_channels"]
        painting.assert_on_paint(result, 1, painting.paint_of(copy))
        moved += not np.allclose(result["transform"], np.eye(3))
        recolored += np.abs(np.int32(result["image"]) - copy).max() > 1
    assert 8 < moved < 22 and 8 < recolored < 25
