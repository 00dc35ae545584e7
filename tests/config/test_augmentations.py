"""Imported augmentations, each traced once and run under many seeds."""

import colorsys

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import config, fields, layers
from detection_ops.config import augmentations
from detection_ops.protos import pipeline_pb2
from tests.config.writing import described, load_quietly, pipeline_config, saved
from tests.layers.painting import extent

BOXES = np.float32([[0.3, 0.3, 0.5, 0.6], [0.0, 0.7, 0.4, 1.0], [0.6, 0.0, 1.0, 0.5]])
HEIGHT, WIDTH, COUNT = 60, 90, 600


def plain(color, height=HEIGHT, width=WIDTH):
    return np.tile(np.uint8(color), [height, width, 1])


@pytest.fixture
def imported(tmp_path):
    def load(*options):
        text = pipeline_config(*options, model="center_net", extractor='type: "hourglass_104"')
        return load_quietly(saved(tmp_path, text)).pipeline

    return load


@pytest.fixture
def draws(imported):
    """Each field stacked over the seeds. `size`, `first` and `last` stand for the image."""

    def run(option, image=None, count=COUNT, **more):
        pipeline = imported(option)
        image = plain([200, 100, 50]) if image is None else image
        sample = {fields.IMAGE: image, fields.BOXES: BOXES, fields.CLASSES: [1, 2, 3], **more}

        @tf.autograph.experimental.do_not_convert
        def one(seed):
            result = pipeline(sample, training=True, seed=tf.stack([7, seed]))
            pixels = result.pop(fields.IMAGE)
            ends = {"first": pixels[0, 0], "last": pixels[-1, -1]}
            return result | ends | {"size": tf.shape(pixels)[:2]}

        return next(tf.data.Dataset.range(count).map(one).batch(count).as_numpy_iterator())

    return run


def assert_fraction(flags, expected):
    assert abs(np.mean(flags) - expected) < 4 * np.sqrt(expected * (1 - expected) / len(flags))


def assert_uniform(values, low, high, slack=1e-3):
    """Kolmogorov's test at the 0.1% level, and both ends are reached."""
    units = np.sort((np.asarray(values, np.float64) - low) / (high - low))
    assert -slack <= units[0] < 0.02 + slack and 0.98 - slack < units[-1] <= 1 + slack
    assert np.abs(units - np.linspace(0, 1, len(units))).max() < 1.95 / len(units) ** 0.5 + slack


def assert_uniform_integers(values, count):
    """Each of `values` is uniform on 0 to its `count` - 1."""
    assert (values >= 0).all() and (values < count).all()
    assert_uniform((values + np.random.default_rng(0).random(len(values))) / count, 0, 1)


def offsets(found):
    return np.rint(found[fields.TRANSFORM][:, [1, 0], 2])


def fractions(found, source=(HEIGHT, WIDTH)):
    """The boxes reframed to each window, clipped, and how much of each the window holds."""
    scale = found[fields.TRANSFORM][:, [1, 0], [1, 0]] * source
    moved = BOXES.reshape(3, 2, 2) * scale[:, None, None] + offsets(found)[:, None, None]
    moved /= found["size"][:, None, None]
    clipped = moved.clip(0, 1)
    area = np.diff(clipped, axis=2).prod((2, 3)) / np.diff(moved, axis=2).prod((2, 3))
    return clipped.reshape(-1, 3, 4), area


def kept(found):
    return (found[fields.CLASSES][:, :, None] == [1, 2, 3]).any(1)


def assert_objects_follow(found, least, source=(HEIGHT, WIDTH)):
    boxes, share = fractions(found, source)
    stays = kept(found)
    # A sliver under half a pixel goes as well.
    thick = ((boxes[..., 2:] - boxes[..., :2]) * found["size"][:, None] > 0.51).all(2)
    assert stays[(share > least + 1e-4) & thick].all()
    assert not stays[(share < least - 1e-4) | (share == 0)].any()
    np.testing.assert_allclose(
        found[fields.BOXES][found[fields.CLASSES] > 0], boxes[stays], atol=1e-4
    )


def test_horizontal_flip(draws):
    image = plain([0, 0, 0])
    image[0, 0] = 255
    points = np.tile(np.float32([[0.1, 0.2], [0.3, 0.4]]), [3, 1, 1])
    more = {fields.KEYPOINTS: points, fields.KEYPOINT_VISIBILITIES: [[True, False]] * 3}
    found = draws("random_horizontal_flip { keypoint_flip_permutation: [1, 0] }", image, **more)
    flipped = found["first"][:, 0] == 0
    assert_fraction(flipped, 0.5)
    for key, same, mirrored in [
        (fields.BOXES, BOXES[0], [0.3, 0.4, 0.5, 0.7]),
        (fields.KEYPOINTS, points[0], [[0.3, 0.6], [0.1, 0.8]]),
        (fields.KEYPOINT_VISIBILITIES, [1, 0], [0, 1]),
    ]:
        expected = np.array([same, mirrored])[flipped.astype(int)]
        np.testing.assert_allclose(found[key][:, 0], expected, atol=1e-6)


def whole(found):
    return (found["size"] == [HEIGHT, WIDTH]).all(1)


def assert_windows_match(sizes, covered, aspect, area):
    """Compares with the sampler that the Object Detection API calls, by a two-sample test."""

    @tf.autograph.experimental.do_not_convert
    def window(seed):
        least = tf.gather(covered, seed % len(covered))
        return tf.image.stateless_sample_distorted_bounding_box(
            [HEIGHT, WIDTH, 3], BOXES[None], tf.stack([seed, 1]), least, aspect, area, 100
        )[1][:2]

    expected = tf.data.Dataset.range(2100).map(window).batch(2100).get_single_element().numpy()
    expected = expected[(expected != [HEIGHT, WIDTH]).any(1)]
    for measure in (lambda s: s.prod(1), lambda s: s[:, 1] / s[:, 0]):
        ours, theirs = np.sort(measure(sizes)), np.sort(measure(expected))
        gap = ours.searchsorted(ours) / len(ours) - theirs.searchsorted(ours) / len(theirs)
        assert np.abs(gap).max() < 1.95 * np.sqrt(1 / len(ours) + 1 / len(theirs))


def test_crop(draws):
    found = draws(
        "random_crop_image { min_aspect_ratio: 0.5 max_aspect_ratio: 1.4 random_coef: 0.25 }"
    )
    assert_fraction(whole(found), 0.25)
    assert_windows_match(found["size"][~whole(found)], [1.0], [0.5, 1.4], [0.1, 1])
    assert (fractions(found)[1].max(1) > 0.9).all()  # The sampler rounds boxes to whole pixels.
    assert_objects_follow(found, 0.3)


def test_ssd_crop(draws):
    found = draws("ssd_random_crop {}", count=2000)
    thresholds = np.array([0, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
    assert_fraction(whole(found), 0.15 + 0.005)
    assert_windows_match(found["size"][~whole(found)], np.float32(thresholds), [0.5, 2], [0.1, 1])
    # One threshold decides for all objects of an image, and every one of them is in use.
    share, stays = fractions(found)[1][..., None], kept(found)[..., None]
    fits = ((share >= thresholds - 1e-4) == stays) | (share < 0.03)
    assert fits.all(1).any(1).all()
    only = fits.all(1)[fits.all(1).sum(1) == 1]
    assert only.any(0).all()


def test_ssd_crop_to_a_fixed_aspect_ratio(draws):
    found = draws("ssd_random_crop_fixed_aspect_ratio {}")
    side = found["size"][:, 0]
    assert (found["size"][:, 1] == side).all()
    assert side.min() == pytest.approx((0.1 * HEIGHT * WIDTH) ** 0.5, abs=2)
    # Left uncropped, or cropped to the full height: then the square is anywhere along the width.
    assert 0.12 < (side == HEIGHT).mean() < 0.25
    lefts = -offsets(found)[side == HEIGHT, 1]
    assert lefts.min() == 0 and lefts.max() == WIDTH - HEIGHT and abs(lefts.mean() - 15) < 3
    assert fractions(found)[1][kept(found)].min() < 0.3


def test_scale_crop_and_pad_to_square(draws):
    found = draws("random_scale_crop_and_pad_to_square { output_size: 120 }")
    sizes = np.rint(found[fields.TRANSFORM][:, [1, 0], [1, 0]] * [HEIGHT, WIDTH])
    assert (found["size"] == 120).all()
    assert_uniform_integers(sizes[:, 1] - 12, 240 - 12)
    assert np.abs(sizes[:, 0] + 0.5 - (sizes[:, 1] + 0.5) * 2 / 3).max() < 0.84  # Both truncated.
    spare = sizes - 120
    assert (offsets(found)[spare <= 0] == 0).all()
    assert_uniform_integers(-offsets(found)[spare > 0], spare[spare > 0])
    assert (found["first"] == [200, 100, 50]).all()
    assert (found["last"][(spare < 0).any(1)] == 0).all()
    assert_objects_follow(found, 0)


@pytest.mark.parametrize(("source", "borders"), [((100, 260), (32, 128)), ((255, 127), (64, 32))])
def test_square_crop_by_scale(draws, source, borders):
    found = draws("random_square_crop_by_scale {}", plain([9, 9, 9], *source))
    side = found["size"][:, 0]
    sides = np.linspace(0.6, 1.3, 8) * max(source)
    assert (found["size"][:, 1] == side).all()
    np.testing.assert_allclose(np.unique(side), sides - 0.5, atol=0.501)
    assert_uniform_integers(np.unique(side, return_inverse=True)[1], 8)
    centres = side[:, None] // 2 - offsets(found)
    for axis, border in enumerate(borders):
        assert_uniform_integers(centres[:, axis] - border, source[axis] - 2 * border + 1)
    assert ((found["first"][:, 0] == 0) == (offsets(found) > 0).any(1)).all()
    assert_objects_follow(found, 0, source)


def test_absolute_pad(draws):
    found = draws(
        "random_absolute_pad_image { max_height_padding: 20 max_width_padding: 40 "
        "pad_color: [1, 2, 3] }"
    )
    added = found["size"] - [HEIGHT, WIDTH]
    for axis, most in enumerate((20, 40)):
        assert_uniform_integers(added[:, axis], most)
        assert_uniform_integers(offsets(found)[:, axis], np.maximum(added[:, axis], 1))
    assert (found["last"][added.any(1)] == [1, 2, 3]).all()
    assert_objects_follow(found, 1 - 1e-3)


def test_crop_pad_is_measured_on_the_image_before_the_crop(draws):
    found = draws(
        "random_crop_pad_image { max_area: 0.3 min_object_covered: 0.1 pad_color: [1, 2, 3] "
        "min_padded_size_ratio: [1, 1.5] max_padded_size_ratio: [1.5, 2] }"
    )
    assert_uniform_integers(found["size"][:, 0] - 60, 30)
    assert_uniform_integers(found["size"][:, 1] - 135, 45)
    assert (found["last"] == [1, 2, 3]).all() and not kept(found).all()


def test_ssd_crop_pad_fills_with_the_mean_of_the_crop(draws):
    image = plain([0, 0, 0])
    image[:, WIDTH // 2 :] = 200
    found = draws("ssd_random_crop_pad {}", image)
    for axis, side in enumerate((HEIGHT, WIDTH)):
        assert_uniform_integers(found["size"][:, axis] - side, side)
    fills = found["last"][(found["size"] > [HEIGHT, WIDTH]).any(1), 0]
    assert fills.min() < 20 and fills.max() > 180 and np.mean(fills == 100) > 0.12


def test_ssd_crop_pad_to_a_fixed_aspect_ratio(draws):
    never = "random_coef: 1 min_aspect_ratio: 1 max_aspect_ratio: 1 min_area: 0.5 max_area: 1"
    found = draws(
        f"ssd_random_crop_pad_fixed_aspect_ratio {{ aspect_ratio: 2 operations {{ {never} }} "
        "min_padded_size_ratio: [1.2, 1] max_padded_size_ratio: [3, 2] }"
    )
    heights, widths = found["size"].T
    assert_uniform(widths, 144, 180, slack=0.02)
    assert np.abs(widths - 2 * heights).max() <= 1 and not offsets(found).any()
    assert (found["last"] == 0).all()
    assert_objects_follow(found, 1 - 1e-3)


def test_self_concat(imported):
    option = "concat_vertical_probability: 0.2 concat_horizontal_probability: 0.6"
    pipeline = imported(f"random_self_concat_image {{ {option} }}")
    draw = tf.function(lambda seed: tf.shape(pipeline(plain([9] * 3, 2, 2), True, seed))[:2])
    down, across = np.transpose([draw(tf.constant(seed)) for seed in range(COUNT)]) == 4
    for flags, expected in ((down, 0.2), (across, 0.6), (down & across, 0.12)):
        assert_fraction(flags, expected)


def test_downscale(draws):
    found = draws(
        "random_downscale_to_target_pixels { random_coef: 0.25 min_target_pixels: 2400 "
        "max_target_pixels: 8400 }"
    )
    assert_fraction(whole(found), 0.25 + 0.75 / 2)
    heights, widths = found["size"][~whole(found)].T + 0.5
    assert_uniform(heights * widths, 2400, HEIGHT * WIDTH, slack=0.02)
    assert np.abs(heights - widths * 2 / 3).max() < 0.84


@pytest.mark.parametrize(
    ("mode", "least", "most", "factors"),
    [
        ("DEFAULT", 0.8, 1.2, 4),
        ("EXPAND", 1, 1.2, 4),
        ("SHRINK", 0.8, 1, 4),
        ("EXPAND_SYMMETRIC", 1, 1.2, 2),
        ("SHRINK_SYMMETRIC", 0.8, 1, 2),
        ("EXPAND_SYMMETRIC_XY", 1, 1.2, 1),
        ("SHRINK_SYMMETRIC_XY", 0.8, 1, 1),
    ],
)
def test_jitter_boxes(draws, mode, least, most, factors):
    boxes = draws(f"random_jitter_boxes {{ ratio: 0.2 jitter_mode: {mode} }}")[fields.BOXES][:, :3]
    centres = np.tile((BOXES[:, :2] + BOXES[:, 2:]) / 2, 2)
    drawn = (boxes - centres) / (BOXES - centres)
    assert_uniform(drawn[:, 0, 3], least, most)
    assert np.linalg.matrix_rank(drawn[:, 0], 1e-3) == factors
    assert boxes.min() >= 0 and boxes.max() <= 1
    if factors < 4:  # The other boxes touch two edges, and keep their centres.
        np.testing.assert_allclose(drawn[..., :2], drawn[..., 2:], atol=1e-4)


def test_pixel_value_scale(imported):
    image = imported("random_pixel_value_scale {}")(plain([100, 100, 250]), True, 0).numpy()
    assert_uniform(image[..., :2].ravel(), 90, 110, slack=0.03)
    assert np.mean(image[..., 0] == image[..., 1]) < 0.1 and image.max() == 255


def test_patch_gaussian(imported):
    pipeline = imported(
        "random_patch_gaussian { random_coef: 0.3 min_patch_size: 20 max_patch_size: 24 "
        "min_gaussian_stddev: 0.1 max_gaussian_stddev: 0.1 }"
    )
    draw = tf.function(lambda seed: pipeline(plain([128] * 3), True, seed) - 128)
    noises = [draw(tf.constant(seed)).numpy() for seed in range(300)]
    assert_fraction([not noise.any() for noise in noises], 0.3)
    boxes = np.array([extent(noise.any(-1)) for noise in noises if noise.any()])
    sides, is_inside = boxes[:, 2:] - boxes[:, :2], ((boxes > 0) & (boxes < [60, 90] * 2)).all(1)
    assert {tuple(pair) for pair in sides[is_inside]} == {(n, n) for n in range(20, 24)}
    assert 10 <= sides.min() <= 12
    energy = sum(np.square(noise).sum() for noise in noises) / (3 * sides.prod(1).sum())
    assert np.sqrt(energy) == pytest.approx(25.5, rel=0.02)


def test_boxes_and_keypoints_in_pixels_are_in_the_labels_of_training(tmp_path):
    resizer = "fixed_shape_resizer { height: 20 width: 50 }"
    path = saved(tmp_path, pipeline_config("scale_boxes_to_pixel_coordinates {}", resizer=resizer))
    sample = {fields.IMAGE: plain([9] * 3), fields.BOXES: BOXES, fields.CLASSES: [1, 2, 3]}
    sample[fields.KEYPOINTS] = BOXES[:, None, 2:]
    with pytest.warns(config.ConfigWarning, match="line 10: .* acts on the labels"):
        config.load(path)
    for training, scale in ((True, [20, 50]), (False, [1, 1])):
        loaded = load_quietly(path, training=training)
        _, labels = loaded.train_input(loaded.pipeline(sample))
        np.testing.assert_allclose(labels[fields.BOXES][:3], BOXES * np.tile(scale, 2), 1e-5)
        np.testing.assert_allclose(labels[fields.KEYPOINTS][:3, 0], BOXES[:, 2:] * scale, 1e-5)


def test_brightness(draws):
    found = draws("random_adjust_brightness {}", plain([250, 100, 128]))
    added = found["first"][:, 1] - 100
    assert_uniform(added, -0.2 * 255, 0.2 * 255)
    np.testing.assert_allclose(found["first"][:, 0], np.minimum(250 + added, 255), atol=1e-3)


def test_contrast(draws):
    image = plain([150, 100, 60])
    image[HEIGHT // 2 :] = [50, 60, 60]
    found = draws("random_adjust_contrast {}", image)
    factor = (found["first"][:, 0] - 100) / 50
    assert_uniform(factor, 0.8, 1.25)
    expected = [100, 80, 60] - factor[:, None] * [50, 20, 0]
    np.testing.assert_allclose(found["last"], expected, atol=0.01)


def hsv(pixels):
    return np.array([colorsys.rgb_to_hsv(*pixel) for pixel in np.float64(pixels)])


def test_saturation(draws):
    pixels = draws("random_adjust_saturation {}")["first"]
    assert_uniform(np.ptp(pixels, axis=1) / 150, 0.8, 1.25)
    np.testing.assert_allclose(hsv(pixels)[:, 0], hsv([[200, 100, 50]])[0, 0], atol=1e-4)


def test_hue(draws):
    turned = hsv(draws("random_adjust_hue {}", plain([100, 150, 60]))["first"])[:, 0]
    # A rotation about the grey axis is within a tenth of the turn in HSV.
    assert_uniform(turned - hsv([[100, 150, 60]])[0, 0], -0.02, 0.02, slack=0.05)


def test_color_steps_that_are_not_joined_draw_apart(imported):
    pipeline = imported("random_adjust_brightness {}", "random_adjust_brightness {}")
    grey = plain([128] * 3, 1, 1)
    draw = tf.function(lambda seed: pipeline(grey, training=True, seed=seed)[0, 0, 0])
    added = [draw(tf.constant([seed, 0])) - 128 for seed in range(300)]
    assert np.std(added) == pytest.approx(51 * (2 / 3) ** 0.5, rel=0.12)


CROP = "min_object_covered: 0.5 min_area: 0.2 max_area: 0.9 overlap_thresh: 0.4 random_coef: 0.1"
CROPPED = {"min_object_covered": 0.5, "area": (0.2, 0.9), "min_visible": 0.4, "probability": 0.9}
PAD = """min_aspect_ratio: 1 max_aspect_ratio: 1 pad_color_g: 7
    min_padded_size_ratio: [1, 2] max_padded_size_ratio: [3, 3]"""
TF1 = {"sampling": "tf1"}
OTHERS = {
    "adjust_gamma { gamma: 2 gain: 0.5 }": lambda: [layers.RandomGamma(2, gain=0.5)],
    'autoaugment_image { policy_name: "test" }': lambda: [layers.AutoAugment("test")],
    "convert_class_logits_to_softmax { temperature: 2 }": lambda: [layers.SoftmaxScores(2)],
    "drop_label_probabilistically { label: 2 drop_probability: 0.3 }": lambda: [
        layers.FilterObjects(exclude_classes=[2], probability=0.3)
    ],
    "normalize_image { original_maxval: 255 target_minval: -1 }": lambda: [
        layers.Normalize(127.5, 127.5)
    ],
    "random_black_patches {}": lambda: [layers.RandomErasing(side=0.1, count=10)],
    "random_crop_to_aspect_ratio { aspect_ratio: 2 clip_boxes: false }": lambda: [
        layers.RandomAspectCrop(2, clip_boxes=False)
    ],
    "random_distort_color { color_ordering: 1 }": lambda: [
        layers.ColorJitter(brightness=0.125490196078),
        layers.ColorJitter(contrast=0.5, saturation=0.5),
        layers.ColorJitter(hue=0.2),
    ],
    "random_image_scale {}": lambda: [layers.RandomScale((0.5, 2), **TF1)],
    "random_jpeg_quality { random_coef: 0.7 min_jpeg_quality: 40 }": lambda: [
        layers.RandomJpegQuality((40, 100), probability=0.3)
    ],
    "random_pad_image { max_image_height: 70 max_image_width: 99 }": lambda: [
        layers.RandomPad(max_size=(70, 99), mean_fill=True)
    ],
    "random_resize_method { target_height: 5 target_width: 6 }": lambda: [
        layers.RandomChoice(
            layers.Resize(5, 6, method=method, **TF1)
            for method in ("bilinear", "nearest", "bicubic", "area")
        )
    ],
    "random_rgb_to_gray {}": lambda: [layers.ColorJitter(grayscale=0.1)],
    "random_rotation90 {}": lambda: [layers.RandomRotation90(turns=1)],
    "random_vertical_flip { probability: 0 }": lambda: [layers.RandomFlip(0, direction="vertical")],
    "remap_labels { original_labels: [1, 2] new_label: 3 }": lambda: [
        layers.RemapClasses({1: 3, 2: 3})
    ],
    "resize_image { new_height: 5 new_width: 6 method: AREA }": lambda: [
        layers.Resize(5, 6, method="area", **TF1)
    ],
    "rgb_to_gray {}": lambda: [layers.Grayscale()],
    f"ssd_random_crop {{ operations {{ {CROP} min_aspect_ratio: 1 max_aspect_ratio: 2 }} }}": (
        lambda: [layers.RandomChoice([layers.RandomCrop(aspect_ratio=(1, 2), **CROPPED)])]
    ),
    f"ssd_random_crop_fixed_aspect_ratio {{ aspect_ratio: 2 operations {{ {CROP} }} }}": lambda: [
        layers.RandomChoice([layers.RandomCrop(aspect_ratio=2, **CROPPED)]),
        layers.RandomAspectCrop(2),
    ],
    f"ssd_random_crop_pad {{ operations {{ {CROP} {PAD} }} }}": lambda: [
        layers.RandomChoice(
            [
                layers.RandomCropPad(
                    layers.RandomCrop(aspect_ratio=1, **CROPPED), (1, 2), 3, fill=(0, 7, 0)
                )
            ]
        )
    ],
    "subtract_channel_mean { means: [1, 2, 3] }": lambda: [layers.Normalize((1, 2, 3), 1)],
}


@pytest.mark.parametrize("option", OTHERS, ids=lambda option: option.split()[0])
def test_the_other_options_become_these_layers_and_run(imported, option):
    pipeline = imported(option)
    assert [*map(described, pipeline.layers[1:-2])] == [*map(described, OTHERS[option]())]
    sample = {fields.IMAGE: plain([9, 8, 7]), fields.BOXES: BOXES, fields.CLASSES: [1, 2, 3]}
    assert np.isfinite(pipeline(sample, training=True, seed=0)[fields.IMAGE]).all()


def test_every_option_of_the_format_has_steps():
    names = set(pipeline_pb2.PreprocessingStep.DESCRIPTOR.fields_by_name)
    # These do nothing, or are refused, until they are given a value.
    needed = {"normalize_image": {"original_maxval": 1}, "subtract_channel_mean": {"means": [1]}}
    needed["remap_labels"] = {"original_labels": [1]}
    for name in names - {"scale_boxes_to_pixel_coordinates"}:  # It is an option of the labels.
        block = pipeline_pb2.PreprocessingStep(**{name: needed.get(name, {})})
        assert augmentations.translate_option(name, getattr(block, name)), name
    assert len(names) == 39
