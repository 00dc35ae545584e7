"""Input that would give wrong labels or pixels is an error, and its look-alikes are not."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import data, layers
from detection_ops.fields import BOXES, KEYPOINTS, ORIENTED_BOXES, Field

SAMPLE = {"image": np.zeros([60, 80, 3], np.uint8), BOXES: [[0.1, 0.1, 0.9, 0.9]]}
RAMP = np.linspace(0, 1, 192, dtype=np.float32).reshape(8, 8, 3)
BYTES, UNITS = (127.5, 127.5), (0.45, 0.225)
NAN = float("nan")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        (KEYPOINTS, [[[NAN, NAN], [20.0, 30.0]]]),
        (ORIENTED_BOXES, [[[6.0, 8.0], [6.0, 72.0], [54.0, 72.0], [54.0, 8.0]]]),
        ("grip", [[20.0, 30.0]]),
    ],
)
def test_points_in_pixels(key, value):
    layer = layers.Letterbox(32, fields=[Field("grip", "point")])
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"{key} look like pixels"):
        layer(SAMPLE | {key: value})
    moved = layer(SAMPLE | {key: np.float32(value) / np.float32([60, 80])})[key]
    np.testing.assert_allclose(moved, np.float32(value) / 80, atol=1e-6)


def test_keypoints_in_pixels_beside_boxes_in_fractions():
    theirs = {"image": SAMPLE["image"], "b": SAMPLE[BOXES], "c": [0], "k": [[[20.0, 30.0]]]}
    with pytest.raises(tf.errors.InvalidArgumentError, match="look like pixels"):
        layers.ToSample("rel_xyxy", boxes="b", classes="c", keypoints="k")(theirs)


def test_points_that_a_crop_left_outside_are_no_pixels():
    corners = [[[-3.0, -3.0], [-3.0, 6.0], [6.0, 6.0], [6.0, -3.0]]]
    sample = SAMPLE | {KEYPOINTS: [[[5.0, 5.0]]], ORIENTED_BOXES: corners, "transform": tf.eye(3)}
    result = layers.Resize(8, 8)(sample)
    assert result[KEYPOINTS].numpy().tolist() == [[[5, 5]]]


@pytest.mark.parametrize(("key", "shape"), [(KEYPOINTS, [1, 2, 3]), (ORIENTED_BOXES, [1, 5])])
def test_points_of_another_form(key, shape):
    with pytest.raises(ValueError, match=f"{key} needs 2 coordinates"):
        layers.Resize(8, 8)(SAMPLE | {key: np.zeros(shape, np.float32)})


@pytest.mark.parametrize(
    ("figures", "image", "said"),
    [
        (BYTES, RAMP, "floats from 0 to 1"),
        ((0, 255), RAMP * 0.01, "floats from 0 to 1"),
        (UNITS, np.uint8(RAMP * 255), "is uint8"),
        ((0.45, 255), np.uint8(RAMP * 255), "is uint8"),
        (UNITS, RAMP * 255, "far above 1"),
        (BYTES, np.uint16(RAMP * 65535), "16 bits"),
    ],
)
def test_normalize_with_figures_for_another_range(figures, image, said):
    steps = layers.Pipeline([layers.Resize(5, 5), layers.Normalize(*figures)])
    for run in (steps, tf.function(steps)):
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=said):
            run(image)


@pytest.mark.parametrize(
    ("figures", "image"),
    [
        (BYTES, np.uint8(RAMP.round())),
        (BYTES, RAMP.round()),
        (BYTES, RAMP * 0),
        (BYTES, RAMP * 3),
        (UNITS, RAMP),
        (UNITS, RAMP * 4),
        ((0, 1), RAMP * 255),
        ((120, 1), np.uint8(RAMP * 255)),
        ((32768, 32768), np.uint16(RAMP * 65535)),
    ],
)
def test_normalize_takes_dark_photos_and_figures_that_fit(figures, image):
    wanted = (np.float32(image) - figures[0]) / figures[1]
    np.testing.assert_allclose(layers.Normalize(*figures)(image), wanted, atol=1e-4)
    assert layers.Pipeline([layers.Resize(5, 5), layers.Normalize(*figures)])(image).shape[0] == 5


def test_normalize_twice():
    image, first = np.uint8(RAMP * 255), layers.Normalize(0, 255)
    both = layers.Pipeline([first, layers.Normalize(*UNITS)])(image)
    np.testing.assert_allclose(both, (image / 255 - 0.45) / 0.225, atol=1e-4)
    with pytest.raises(ValueError, match="normalised already"):
        layers.Pipeline([first, layers.Normalize(*BYTES)])(image)


def test_normalize_names_a_bad_sample_of_a_loader():
    samples = [{"image": RAMP, "filename": "unit.png"}]
    with pytest.raises(Exception, match=r"unit\.png.*floats from 0 to 1"):
        next(iter(data.load(samples, [layers.Normalize()], batch_size=1, training=True)))


class OwnFlip(keras.layers.RandomFlip):
    pass


@pytest.mark.parametrize(
    "make",
    [
        OwnFlip,
        lambda: keras.layers.RandomZoom(0.2),
        lambda: keras.Sequential([keras.layers.Rescaling(1), keras.layers.RandomRotation(0.1)]),
        layers.RandomFlip,
    ],
)
def test_a_geometric_layer_inside_pixels_only(make):
    with pytest.raises(ValueError, match="moves pixels"):
        layers.PixelsOnly(make())(SAMPLE, training=True)


def test_random_layers_of_keras_follow_our_seed():
    image = np.full((8, 8, 3), 128, np.uint8)
    inner = [keras.layers.RandomBrightness(0.2, seed=1), keras.layers.GaussianNoise(0.9)]
    step = layers.PixelsOnly(keras.layers.Pipeline(inner))
    results = [step(image, training=True, seed=seed).numpy() for seed in (7, 8, 7)]
    traced = tf.function(lambda x: step(x, training=True, seed=7))
    assert (results[0] == results[2]).all() and (results[0] != results[1]).any()
    np.testing.assert_allclose(traced(image), results[0], atol=1)
    assert not traced.get_concrete_function(image).variables
    twin = keras.layers.RandomBrightness(0.2, seed=1)
    alone, expected = ([int(x(image)[0, 0, 0]) for _ in range(4)] for x in (inner[0], twin))
    assert alone == expected and len(set(alone)) > 1  # Its own draws are untouched.


@pytest.mark.parametrize("variable", [tf.Variable, keras.Variable])
def test_a_variable_as_an_argument(variable):
    with pytest.raises(ValueError, match=r"`probability` is read once.*Schedule"):
        layers.Mosaic(32, probability=variable(1.0))
    with pytest.raises(ValueError, match="`scale` is read once"):
        layers.ScaleJitter(32, scale=(0.5, variable(2.0)))


@pytest.mark.parametrize(
    "extra",
    [
        {"target": {"boxes": np.zeros([1, 4])}},
        {"label": np.zeros([60, 80, 1])},
        {"kpts": np.zeros([1, 3, 2])},
    ],
    ids=["target", "label", "kpts"],
)
def test_annotations_under_other_usual_keys_are_not_left_behind(extra):
    with pytest.raises(ValueError, match="would stay behind"):
        layers.RandomFlip(1)({"image": SAMPLE["image"]} | extra, training=True)
    assert layers.RandomFlip(1)({"image": SAMPLE["image"], "label": np.ones(3)})["label"][0] == 1


@pytest.mark.parametrize("box", [[0.9, 0.1, 0.1, 0.9], [NAN, 0.1, 0.5, 0.9]])
def test_a_box_that_is_inside_out_is_a_bad_element(box):
    samples = [SAMPLE, SAMPLE | {BOXES: [box]}]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"index 1.*ends before it starts"):
        list(data.load(samples, [layers.Letterbox(8)], batch_size=2))
