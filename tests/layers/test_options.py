"""Options that change one detail of a layer, and the ranges and chances of what layers draw."""

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import layers
from detection_ops.fields import Field
from detection_ops.layers import composer
from detection_ops.layers.context import Input
from tests.layers import references as ref
from tests.layers.cases import FILL, PARTNERS, SAMPLE
from tests.layers.painting import to_numpy
from tests.layers.references import BOXES, CLASSES, MASKS, POINTS, WEIGHTS
from tests.layers.test_contract import batch_of, differences, first_of

IMAGE = {"image": SAMPLE["image"]}
OBJECTS = IMAGE | {key: SAMPLE[key] for key in (BOXES, CLASSES)}
GREY = {"image": np.full([24, 38, 3], 100, np.uint8)}


@pytest.fixture
def levels(layer_renderer):
    """Runs a test under each renderer, and gives how far its pixels may be off."""
    return 1 if layer_renderer == "opencv" else 0.6


def draws(layer, measure, x=IMAGE, count=200):
    """`measure` of the result for each of `count` seeds, from one trace."""
    function = tf.function(lambda seed: layer(x, True, seed), autograph=False)
    function = function.get_concrete_function(tf.constant(0))
    return np.array([measure(to_numpy(function(tf.constant(seed)))) for seed in range(count)])


def once(layer, x=SAMPLE):
    return to_numpy(layer(x, training=True, seed=0))


def offset(result):
    return result["transform"][[1, 0], 2]


def zoom(result):
    return result["transform"][1, 1]


def degrees(result):
    return np.degrees(np.arctan2(result["transform"][0, 1], result["transform"][1, 1]))


def gamma(result):
    return np.log(result["image"].mean() / 255) / np.log(100 / 255)


@pytest.mark.parametrize(
    ("layer", "measure", "least", "most"),
    [
        (layers.RandomPad(1.5), ref.size_of, (24, 38), (35, 56)),
        (layers.RandomPad(max_padding=(4, 9)), ref.size_of, (24, 38), (27, 46)),
        (layers.RandomPad(min_size=30, max_size=(34, 44)), ref.size_of, (30, 38), (33, 43)),
        (layers.RandomPad(min_size=(30, 42), max_size=(30, 42)), offset, (0, 0), (5, 3)),
        (layers.RandomAspectCrop(1.25), offset, (0, -8), (0, 0)),
        (layers.RandomAffine(shift=0.25), offset, (-6, -9), (6, 9)),
        (layers.RandomAffine((-10, 30)), degrees, -10, 30),
        (layers.ScaleJitter((24, 38), (0.5, 2)), zoom, 0.5, 2),
        (layers.ScaleJitter((24, 38), 1.5), offset, (-12, -19), (0, 0)),
        (layers.RandomScale((0.5, 2)), zoom, 0.5, 2),
        (layers.RandomGamma((0.5, 1.5)), gamma, 0.5, 1.5),
        (layers.ColorJitter(brightness_factor=0.4), lambda x: x["image"].mean(), 60, 140),
        (layers.RandomNoise((2, 20)), lambda result: result["image"].std(), 2, 20),
    ],
    ids=lambda value: type(value).__name__ if isinstance(value, layers.SampleLayer) else "",
)
def test_draws_fill_their_range(layer, measure, least, most):
    values = draws(layer, measure, GREY)
    tolerance = 0.06 * np.subtract(most, least) + 1e-3
    assert (np.abs([values.min(0) - least, values.max(0) - most]) <= tolerance).all()


@pytest.mark.parametrize(
    "layer",
    [
        layers.RandomFlip(0.25),
        layers.RandomRotation90(0.25),
        layers.RandomPad(min_size=50, probability=0.25),
        layers.RandomCrop(min_object_covered=0, area=(0.3, 0.7), probability=0.25),
        layers.RandomIoUCrop(thresholds=0, scale=(0.4, 0.8), probability=0.25),
        layers.RandomErasing(probability=0.25),
        layers.RandomGamma(2, probability=0.25),
        layers.ColorJitter(grayscale=0.25),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_a_layer_acts_with_its_probability(layer):
    acted = draws(layer, lambda result: not np.array_equal(result["image"], IMAGE["image"]))
    assert acted.mean() == pytest.approx(0.25, abs=0.09)


def test_a_filter_drops_each_object_with_its_probability_and_only_in_training():
    layer = layers.FilterObjects(classes=[3], probability=0.25)
    kept = draws(layer, lambda result: np.isin([1, 2, 3], result[CLASSES]), OBJECTS)
    assert kept.mean(0) == pytest.approx([0.75, 0.75, 1], abs=0.09)
    assert (kept[:, 0] != kept[:, 1]).any()
    assert layer(OBJECTS)[CLASSES].numpy().tolist() == [1, 2, 3]


def test_jpeg_qualities_include_both_ends():
    layer = layers.RandomJpegQuality((10, 12))
    assert len(set(draws(layer, lambda result: hash(result["image"].tobytes()), count=30))) == 3


def test_padding_may_keep_the_aspect_ratio():
    heights, widths = draws(layers.RandomPad(3, keep_aspect=True), ref.size_of, count=20).T
    assert len(set(heights)) > 5
    np.testing.assert_allclose(widths, heights * 38 / 24, atol=0.5)


def test_erasing_several_squares():
    layer = layers.RandomErasing(side=0.25, count=3, probability=1, fill=FILL)
    erased = draws(layer, lambda result: (result["image"] == FILL).all(-1).sum(), count=20)
    assert erased.max() == 3 * 6 * 6


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (layers.LimitSize(min_side=31), ref.resized(SAMPLE, (31, 49))),
        (layers.LimitSize(min_side=48, max_side=57), ref.resized(SAMPLE, (36, 57))),
        (layers.LimitSize(min_side=10, max_side=57), SAMPLE),
        (
            layers.ResizeShortestSide(30, 52, pad=True, fill=FILL),
            ref.resized(SAMPLE, (30, 48), (52, 52), fill=FILL),
        ),
        (layers.Grayscale(3), ref.with_image(SAMPLE, ref.grey(SAMPLE["image"]).repeat(3, -1))),
        (
            layers.Letterbox(57, center=True, fill=FILL),
            ref.resized(SAMPLE, (36, 57), (57, 57), (10, 0), fill=FILL),
        ),
        (layers.Letterbox(57, enlarge=False), ref.resized(SAMPLE, (24, 38), (57, 57))),
        (layers.Letterbox(57, True, False), ref.resized(SAMPLE, (24, 38), (57, 57), (16, 9))),
        (layers.Letterbox(30, enlarge=False), ref.letterbox(SAMPLE, (30, 30))),
        (
            layers.ColorJitter((0.1, 0.1), brightness_factor=(1.3, 1.3)),
            ref.with_image(SAMPLE, SAMPLE["image"] * 1.3 + 25.5),
        ),
    ],
    ids=lambda value: type(value).__name__,
)
def test_fixed_results(layer, expected, levels):
    assert differences(once(layer), expected, levels) == []


@pytest.mark.parametrize(("sampling", "corners"), [("tf1", False), ("tf1_corners", True)])
def test_tf1_sampling_has_no_half_pixel_centres(sampling, corners):
    size, before = np.array([31, 50]), ref.size_of(SAMPLE)
    sources = np.moveaxis(np.indices(size), 0, -1) * (before - corners) / (size - corners)
    result = once(layers.Resize(31, 50, sampling=sampling), IMAGE)
    assert differences(result, {"image": ref.bilinear(IMAGE["image"], sources + 0.5)}, 0.6) == []


def test_a_crop_may_leave_boxes_and_keypoints_unclipped():
    result = once(layers.RandomAspectCrop(0.5, min_visible=0, clip_boxes=False))
    kept, start = ref.rows(SAMPLE, result[CLASSES] - 1), ref.window_of(SAMPLE, result)[:2]
    boxes = ref.pixel_boxes(kept) - np.tile(start, 2)
    assert boxes.min() < 0 or boxes[:, 3].max() > 12
    np.testing.assert_allclose(ref.pixel_boxes(result), boxes, atol=1e-4)
    points = kept[POINTS] * ref.size_of(SAMPLE) - start
    np.testing.assert_allclose(result[POINTS] * ref.size_of(result), points, atol=1e-4)


def test_keypoints_change_names_with_each_quarter_turn():
    for turns, order in [(1, [1, 2, 0]), (2, [2, 0, 1])]:
        result = once(layers.RandomRotation90(1, [1, 2, 0], turns=turns))
        expected = ref.quarter_turns(SAMPLE, turns)[POINTS][:, order]
        np.testing.assert_allclose(result[POINTS], expected, atol=1e-5)


@pytest.mark.parametrize("turn", [0, 1], ids=["upright", "warped"])
def test_an_affine_step_drops_what_is_barely_visible(turn):
    """The middle 22 columns hold 1/2, 3/11 and 10/14 of the three objects."""
    result = once(layers.RandomAffine((turn, turn), size=(24, 22), min_visible=0.4))
    assert result[CLASSES].tolist() == [1, 3]


def with_pixel_boxes(*boxes):
    return IMAGE | {
        BOXES: np.float32(boxes) / np.float32([24, 38, 24, 38]),
        CLASSES: np.arange(1, len(boxes) + 1),
    }


@pytest.mark.parametrize("turn", [0, 0.01], ids=["upright", "warped"])
def test_a_remnant_under_half_a_pixel_is_dropped_but_a_whole_box_that_thin_is_not(turn):
    """The window starts at x = 8."""
    sample = with_pixel_boxes((2, 7.5, 9, 8.3), (2, 7.5, 9, 8.7), (2, 15, 9, 15.3))
    result = once(layers.RandomAffine((turn, turn), size=(24, 22)), sample)
    assert result[CLASSES].tolist() == [2, 3]


def test_random_crop_drops_boxes_without_area():
    sample = with_pixel_boxes((0, 0, 24, 38), (12, 19, 12, 19))
    layer = layers.RandomCrop(min_object_covered=0.5, area=(0.6, 0.9))
    assert once(layer, sample)[CLASSES].tolist() == [1]


def mixed(layer, *samples):
    return first_of(once(layer, batch_of(*samples)))


def test_mosaic_fills_its_gaps_and_drops_what_is_barely_visible():
    result = mixed(layers.Mosaic((48, 76), center=0.25, fill=FILL, min_visible=0.7), *[SAMPLE] * 4)
    # The tiles above the centre lose their upper half, those to its left their left half.
    assert result[CLASSES].tolist() == [2, 3, 1, 2, 3]
    assert (result["image"][36:] == FILL).all() and (result["image"][:, 57:] == FILL).all()


def test_the_yolo_mosaic_doubles_its_canvas_and_otherwise_centres_one_sample(levels):
    layer, samples = layers.Mosaic((24, 38), layout="yolo", center=0.25), [SAMPLE, *PARTNERS]
    assert differences(mixed(layer, *samples), ref.mosaic(samples, (48, 76), 0.25), levels) == []
    alone = to_numpy(layers.Mosaic(57, layout="yolo")(SAMPLE))
    assert differences(alone, ref.resized(SAMPLE, (36, 57), (57, 57), (10, 0)), levels) == []


def test_the_cells_of_a_grid_mosaic_fit_the_largest_sample(levels):
    samples = [SAMPLE, ref.quarter_turns(PARTNERS[0], 1), *PARTNERS[1:]]
    samples = [{key: np.asarray(x[key], SAMPLE[key].dtype) for key in SAMPLE} for x in samples]
    inputs = [Input(tf.nest.map_structure(tf.constant, x)) for x in samples]
    layer, seed = layers.Mosaic(72, layout="grid"), tf.constant([0, 0], tf.int64)
    result = to_numpy(composer.process(layer, inputs.__getitem__, True, seed)[0])
    assert result["image"].shape == (114, 114, 3)
    assert differences(result, ref.grid_mosaic(samples, 72), levels) == []


def test_each_color_change_has_its_own_chance():
    layer = layers.ColorJitter((0.2, 0.2), brightness_factor=(2, 2), probability=0.3)
    levels = draws(layer, lambda result: result["image"][0, 0, 0], GREY, 600)
    found = [np.mean(levels == level) for level in (100, 151, 200, 251)]
    assert found == pytest.approx([0.49, 0.21, 0.21, 0.09], abs=0.05)


def test_objects_are_filtered_by_their_aspect_ratio_in_pixels():
    sample = with_pixel_boxes(
        (0, 0, 4, 12), (0, 0, 4, 13), (0, 0, 13, 4), (0, 0, 9, 9), (3, 0, 3, 9)
    )
    assert once(layers.FilterObjects(max_aspect_ratio=3), sample)[CLASSES].tolist() == [1, 4]


def test_an_iou_crop_that_redraws_passes_over_thresholds_out_of_reach():
    """No window has an IoU of 0.5 with this box."""
    sample = with_pixel_boxes((10, 17, 14, 21))
    for redraw, expected in [(False, 1 / 4), (True, 1 / 2)]:
        crop = layers.RandomIoUCrop(thresholds=(0.9, 0, 0.5, 0.7), probability=1, redraw=redraw)
        is_cropped = draws(crop, lambda result: result["image"].size < 24 * 38 * 3, sample, 400)
        assert is_cropped.mean() == pytest.approx(expected, abs=0.07)


def test_copy_paste_takes_one_object_at_least_and_never_a_crowd():
    under = SAMPLE | {"groundtruth_is_crowd": np.zeros(3, bool)}
    over = PARTNERS[0] | {"groundtruth_is_crowd": np.array([True, True, False])}
    for fraction in (0, 1):
        assert mixed(layers.CopyPaste(fraction), under, over)[CLASSES].tolist() == [1, 2, 3, 6]


def test_copy_paste_drops_what_is_barely_visible():
    """A third of the first object is covered, and all of the third."""
    result = mixed(layers.CopyPaste(1, min_visible=0.7), SAMPLE, PARTNERS[0])
    assert result[CLASSES].tolist() == [2, 4, 5, 6]


def test_copy_paste_takes_an_object_without_a_mask_to_fill_its_box():
    under = SAMPLE | {MASKS: np.zeros_like(SAMPLE[MASKS])}
    result = mixed(layers.CopyPaste(1), under, PARTNERS[0])
    assert result[CLASSES].tolist() == [1, 2, 4, 5, 6]
    np.testing.assert_allclose(ref.pixel_boxes(result)[0], [2, 6, 12, 14], atol=1e-4)


def test_mixup_keeps_the_label_image_of_the_first_sample():
    layer = layers.MixUp(fields=[Field("regions", "mask", per_object=False)])
    pair = [SAMPLE | {"regions": np.full([24, 38, 1], label, np.int32)} for label in (10, 50)]
    assert (mixed(layer, *pair)["regions"] == 10).all()


def test_mixup_draws_from_a_beta_distribution():
    """That of `alpha` has a standard deviation of 1 / sqrt(8 * alpha + 4)."""
    layer = layers.MixUp(4, weigh_objects=True)
    fractions = draws(layer, lambda result: result[WEIGHTS][0], OBJECTS)
    assert (fractions.mean(), fractions.std()) == pytest.approx((1 / 2, 1 / 6), abs=0.03)
