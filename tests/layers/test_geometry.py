"""Every geometric layer, and random chains of them, against painted pixels."""

import random

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import layers
from tests.layers import painting, references
from tests.layers.painting import FORMS, KEYPOINT_TWINS, as_input, assert_on_paint, run, scene

pytestmark = pytest.mark.usefixtures("layer_renderer")
UPRIGHT = {
    "resize": layers.Resize(70, 180),
    "resize_small": layers.Resize(40, 33),
    "letterbox": layers.Letterbox(128),
    "letterbox_wide": layers.Letterbox((64, 200)),
    "letterbox_centred": layers.Letterbox((131, 120), center=True),
    "letterbox_unenlarged": layers.Letterbox(171, center=True, enlarge=False),
    "random_resize": layers.RandomResize([64, (90, 170)]),
    "schedule": layers.Schedule(layers.RandomPad(1.4), stop_epoch=1),
    "jitter": layers.ScaleJitter(112, (0.4, 2.0)),
    "shortest_side": layers.ResizeShortestSide((64, 80, 120), 170),
    "limit": layers.LimitSize(max_side=101),
    "scale": layers.RandomScale((0.6, 1.5)),
    "multiple": layers.PadToMultiple(32),
    "pad": layers.RandomPad(1.6),
    "aspect_pad": layers.RandomAspectPad(0.9, max_scale=1.3),
    "crop_pad": layers.RandomCropPad(layers.RandomCrop(min_visible=0, area=(0.3, 1)), 1, 1.4),
    "crop": layers.RandomCrop(min_visible=0, area=(0.3, 1)),
    "ssd_crop": layers.SSDRandomCrop(thresholds=0, area=(0.3, 1)),
    "aspect_crop": layers.RandomAspectCrop(0.8, min_visible=0),
    "square_crop": layers.RandomSquareCrop(),
    "flip": layers.RandomFlip(0.7, KEYPOINT_TWINS),
    "vertical_flip": layers.RandomFlip(0.7, KEYPOINT_TWINS, direction="vertical"),
    "quarter_turns": layers.RandomRotation90(0.8),
    "zoom_and_shift": layers.RandomAffine(scale=(0.6, 1.4), shift=0.2),
    "apply": layers.RandomApply([layers.RandomPad(1.3), layers.RandomRotation90(1)]),
    "choice": layers.RandomChoice(
        [layers.Letterbox(100), layers.Resize(90, 90), layers.RandomPad()]
    ),
}
SLANTED = {
    "rotate": layers.RandomAffine(180),
    "shear": layers.RandomAffine(shear=20),
    "affine": layers.RandomAffine(30, scale=(0.7, 1.3), shear=5, shift=0.15, size=(110, 130)),
    "sometimes_rotate": layers.RandomApply(layers.RandomAffine(25), 0.7),
}
ALL = UPRIGHT | SLANTED
# A PNG record takes the path of a JPEG one for its masks, and that of decoded pixels for its image.
sweep_forms = pytest.mark.parametrize(
    "form", [pytest.param(form, marks=[pytest.mark.slow] * (form == "png")) for form in FORMS]
)


def chain(seed, options):
    """Two to four layers of different classes, so that one seed gives each the same draws alone."""
    generator = random.Random(seed)
    by_class = {type(options[name]): name for name in generator.sample(sorted(options), 8)}
    return list(by_class.values())[: generator.randint(2, 4)]


@sweep_forms
@pytest.mark.parametrize("name", ALL)
def test_annotations_stay_on_their_paint(name, form):
    x = as_input(scene(), form)
    for seed in range(4):
        assert_on_paint(run([ALL[name]], x, seed))


@pytest.mark.parametrize("form", FORMS)
def test_crops_that_drop_partly_seen_objects_keep_the_rest_on_their_paint(form):
    x = as_input(scene(), form)
    for crop in (layers.RandomIoUCrop(), layers.SSDRandomCrop(), layers.RandomCrop()):
        for seed in range(4):
            later = [ALL[name] for name in chain(seed, UPRIGHT)[:seed]]
            assert_on_paint(run([crop, *later], x, seed), complete=False)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("zoom", [3, 7, 13])
def test_large_images_stay_on_their_paint_at_every_dct_ratio(zoom, form):
    x = as_input(scene(size=(97, 151), zoom=zoom), form)
    for seed in range(3):
        assert_on_paint(run([UPRIGHT["crop"], UPRIGHT["flip"], UPRIGHT["jitter"]], x, seed))


@sweep_forms
def test_random_chains_stay_on_their_paint(form):
    x = as_input(scene(), form)
    for seed in range(40 * FORMS.index(form), 40 * FORMS.index(form) + 40):
        names = chain(seed, ALL)
        try:
            assert_on_paint(run([ALL[name] for name in names], x, seed))
        except AssertionError as error:
            raise AssertionError(f"{names}, seed {seed}: {error}") from None


@pytest.mark.parametrize("key", ["boxes", "instance_masks", "keypoints"])
def test_the_check_notices_a_shift_of_two_pixels(key):
    sample = run([UPRIGHT["letterbox"]], scene())
    assert_on_paint(sample)
    value = sample[f"groundtruth_{key}"]
    shifted = np.roll(value, 2, axis=2) if key == "instance_masks" else value + 2 / 128
    with pytest.raises(AssertionError, match=r"paint|centre"):
        assert_on_paint(sample | {f"groundtruth_{key}": shifted})


@pytest.mark.slow
def test_a_chain_agrees_with_its_layers_one_by_one():
    options = {name: layer for name, layer in ALL.items() if not hasattr(layer, "layers")}
    for seed in range(50):
        names = chain(seed, options)
        once = run([ALL[name] for name in names], scene(), seed)
        stepwise = scene()
        for name in names:
            stepwise = painting.to_numpy(ALL[name](stepwise, training=True, seed=seed))
        message = f"{names}, seed {seed}"
        for key in ("groundtruth_classes", "groundtruth_keypoint_visibilities"):
            np.testing.assert_array_equal(once[key], stepwise[key], message)
        assert once["image"].shape == stepwise["image"].shape
        pixels = np.tile(once["image"].shape[:2], 2)
        boxes = [sample["groundtruth_boxes"] * pixels for sample in (once, stepwise)]
        reach = painting.enlargement(once) if set(names) & set(SLANTED) else 0
        np.testing.assert_allclose(*boxes, atol=reach + 1e-2, err_msg=message)
        np.testing.assert_allclose(once["transform"], stepwise["transform"], 0, 1e-3, True, message)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "later",
    [layers.RandomPad(3), layers.RandomAffine(45, scale=0.4), layers.RandomAffine(scale=0.3)],
)
def test_what_was_cropped_never_comes_back(later, form):
    sample = scene({1: (0, 0, 96, 30), 2: (0, 40, 96, 110), 3: (0, 120, 96, 150)})
    middle = Window(size=(96, 70), offset=(0, -40))
    for seed in range(3):
        result = run([middle, later], as_input(sample, form), seed)
        assert result["groundtruth_classes"].tolist() == [2]
        assert result["image"][..., [0, 2]].max() < 40


class Window(layers.SampleLayer):
    def __init__(self, size, offset, **kwargs):
        super().__init__(**kwargs)
        self.size, self.offset = size, offset

    def apply(self, plan, context):
        return plan.place(self.size, offset=self.offset)


def test_pixels_land_where_the_transform_says():
    """Each pixel of a ramp holds its own source position."""
    ramp = np.float32(np.stack([*np.mgrid[:193, :301], np.ones([193, 301])], -1))
    ramp[..., :2] += 0.5
    errors = []
    for seed in range(60):
        result = run([ALL[name] for name in chain(seed, ALL)], {"image": ramp}, seed)
        inner = ~painting.grown(np.pad(result["image"][..., 2] < 0.999, 1, constant_values=1), 4)
        ys, xs = np.nonzero(inner[1:-1, 1:-1])
        y, x, one = result["image"][ys, xs].T
        landed = result["transform"] @ [x, y, one]
        error = np.abs(landed[:2] - [xs + 0.5, ys + 0.5]).max(initial=0)
        errors.append(error / painting.enlargement(result))
    assert np.median(errors) < 0.1 and max(errors) < 0.5


def test_a_rotated_box_without_a_mask_hugs_what_is_visible():
    sample = scene()
    del sample["groundtruth_instance_masks"]
    for seed in range(8):
        result = run([layers.RandomAffine(60, shift=0.3)], sample, seed)
        paint = painting.paint_of(result["image"])
        for box, label in zip(
            result["groundtruth_boxes"], result["groundtruth_classes"], strict=True
        ):
            if (paint == label).sum() > 30:  # A sharp tip holds no whole pixel.
                assert np.abs(box * [96, 150, 96, 150] - painting.extent(paint == label)).max() < 3


def test_a_rotated_box_comes_from_its_mask():
    sample = scene({1: (18, 45, 78, 105)})
    ys, xs = np.mgrid[:96, :150]
    sample["groundtruth_instance_masks"][0] = np.hypot(ys - 47.5, xs - 74.5) <= 30
    boxes = run([layers.RandomAffine((45, 45))], sample)["groundtruth_boxes"]
    np.testing.assert_allclose(boxes * [96, 150, 96, 150], [[18, 45, 78, 105]], atol=1)


def test_an_object_without_a_mask_survives_a_rotation():
    sample = scene()
    sample["groundtruth_instance_masks"][1] = 0
    assert run([layers.RandomAffine((10, 10))], sample)["groundtruth_classes"].tolist() == [
        1,
        2,
        3,
        4,
    ]


@sweep_forms
@pytest.mark.parametrize(
    "sample",
    [scene({}), scene({1: (0, 0, 1, 1)}, (1, 1)), scene({2: (0, 0, 1, 300)}, (1, 300))],
    ids=["no_objects", "one_pixel", "one_row"],
)
def test_degenerate_inputs(sample, form):
    x = as_input(sample, form)
    for name, layer in ALL.items():
        result = run([layer], x, seed=1)
        count = len(result["groundtruth_classes"])
        assert count <= len(sample["groundtruth_classes"]), name
        assert result["groundtruth_instance_masks"].shape == (count, *result["image"].shape[:2]), (
            name
        )
        assert min(result["image"].shape) >= 1 and np.isfinite(result["groundtruth_boxes"]).all(), (
            name
        )


def test_flips_and_turns_equal_numpy():
    image = np.random.default_rng(0).integers(0, 256, [5, 8, 3], np.uint8)
    expected = [
        (layers.RandomFlip(1), image[:, ::-1]),
        (layers.RandomFlip(1, direction="vertical"), image[::-1]),
        *((layers.RandomRotation90(1, turns=k), np.rot90(image, k)) for k in range(4)),
        (layers.RandomAffine((90, 90), size=(8, 5)), np.rot90(image)),
    ]
    for layer, pixels in expected:
        np.testing.assert_array_equal(layer(image, training=True), pixels)


@pytest.mark.parametrize("method", ["bilinear", "nearest", "bicubic"])
def test_resize_equals_tensorflows(method):
    image = np.random.default_rng(0).random([37, 53, 3], np.float32)
    for size in [(30, 40), (80, 61)]:
        resized = layers.Resize(*size, method=method)(image)
        np.testing.assert_allclose(resized, tf.image.resize(image, size, method), atol=1e-5)


def test_decoded_pixels_are_pooled_as_a_jpeg_is_scaled(shared_data):
    encoded = (shared_data / "large" / "berlin_street.jpg").read_bytes()
    pixels = tf.io.decode_jpeg(encoded)
    for size in (300, 640, 1500):
        layer = layers.Letterbox(size)
        assert np.abs(np.float32(layer(encoded)) - np.float32(layer(pixels))).mean() < 1


@pytest.mark.parametrize("name", ["pil_sample_cmyk.jpg", "hopper_gray.jpg", "progressive.jpg"])
def test_windows_of_unusual_jpegs(shared_data, name, layer_renderer):
    encoded = (shared_data / "images" / "formats" / name).read_bytes()
    whole = tf.io.decode_jpeg(encoded, 3).numpy()
    window = Window((40, 50), (-19, -35))(encoded).numpy()
    assert np.abs(np.float32(window) - whole[19:59, 35:85]).mean() < 0.5


def test_letterbox_in_numbers():
    result = run([layers.Letterbox(300, fill=(1, 2, 3))], scene(), training=False)
    assert result["true_image_shape"].tolist() == [192, 300, 3]
    np.testing.assert_array_equal(result["transform"], [[2, 0, 0], [0, 2, 0], [0, 0, 1]])
    np.testing.assert_allclose(result["groundtruth_boxes"][0] * 300, [12, 16, 84, 100], atol=1e-4)
    np.testing.assert_allclose(result["groundtruth_area"], 4 * scene()["groundtruth_area"])
    assert (result["image"][192:] == [1, 2, 3]).all()


def test_random_layers_have_fixed_counterparts():
    sample = scene()
    for name in (
        "pad",
        "crop",
        "ssd_crop",
        "square_crop",
        "flip",
        "quarter_turns",
        "rotate",
        "apply",
    ):
        result = run([ALL[name]], sample, training=False)
        for key, value in sample.items():
            np.testing.assert_array_equal(result[key], value, name)
    for layer in (layers.ScaleJitter(150), layers.Mosaic(150), layers.RandomAffine(9, size=150)):
        result = run([layer], sample, training=False)
        np.testing.assert_array_equal(
            result["image"], np.pad(sample["image"], [(0, 54), (0, 0), (0, 0)])
        )


def test_iou_crop_keeps_centres_and_reaches_its_threshold():
    sample, cropped = scene(), 0
    corners = np.float32(list(painting.RECTANGLES.values()))
    for seed in range(20):
        result = run([layers.RandomIoUCrop(thresholds=0.3, probability=1)], sample, seed)
        start = -result["transform"][[1, 0], 2]
        end = start + result["image"].shape[:2]
        centres = (corners[:, :2] + corners[:, 2:]) / 2
        inside = ((centres > start) & (centres < end)).all(1)
        assert result["groundtruth_classes"].tolist() == (np.flatnonzero(inside) + 1).tolist()
        if result["image"].shape != sample["image"].shape:
            cropped += 1
            shared = np.prod(
                (np.minimum(corners[:, 2:], end) - np.maximum(corners[:, :2], start)).clip(0), 1
            )
            union = np.prod(corners[:, 2:] - corners[:, :2], 1) + np.prod(end - start) - shared
            assert (shared / union)[inside].max() >= 0.3 - 1e-5
    assert cropped > 10


@pytest.mark.parametrize("form", FORMS)
def test_each_copy_of_a_repeated_image_has_its_objects_on_their_paint(form):
    steps = [UPRIGHT["flip"], layers.RandomSelfConcat(1, 1), layers.Resize(160, 240)]
    result = run(steps, as_input(scene(), form))
    for copy, (column, row) in enumerate(np.ndindex(2, 2)):
        paint = np.zeros([160, 240], int)
        quarter = np.s_[80 * row : 80 * row + 80, 120 * column : 120 * column + 120]
        paint[quarter] = painting.paint_of(result["image"][quarter])
        assert_on_paint(references.rows(result, slice(4 * copy, 4 * copy + 4)), 1, paint)


def test_shortest_side_picks_among_its_sizes():
    layer = layers.ResizeShortestSide((48, 64, 96), 120)
    shapes = {
        tuple(layer(scene()["image"], training=True, seed=seed).shape[:2]) for seed in range(20)
    }
    assert shapes == {(48, 75), (64, 100), (77, 120)}
