"""Color and pixel layers against NumPy, Pillow and SciPy."""

import colorsys
import io

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps
from scipy import ndimage

from detection_ops import layers
from detection_ops.engine.render.tensorflow import filters
from tests.layers.painting import run, scene

IMAGE = np.random.default_rng(0).integers(60, 190, [20, 30, 3], np.uint8)
MEAN, STD = np.float32([124, 116, 104]), np.float32([58, 57, 56])
GREY = np.float32(IMAGE) @ [0.2989, 0.587, 0.114]


def through(*steps, image=IMAGE, seed=0):
    return layers.Pipeline(steps)(image, training=True, seed=seed).numpy()


def fixed(**amounts):
    return layers.ColorJitter(**{name: (value, value) for name, value in amounts.items()})


def contrasted(image, factor):
    return (image - image.mean((0, 1))) * factor + image.mean((0, 1))


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (fixed(brightness=0.4), np.minimum(IMAGE + 102.0, 255)),
        (fixed(contrast=1.5), contrasted(IMAGE, 1.5)),
        (fixed(saturation=0.5), (IMAGE + GREY[..., None]) / 2),
        (fixed(hue=1 / 3), np.roll(IMAGE, 1, -1)),
        (layers.ColorJitter(grayscale=1), np.stack([GREY] * 3, -1)),
        (layers.Grayscale(), GREY[..., None]),
        (layers.ReorderChannels(), IMAGE[..., ::-1]),
        (layers.RandomGamma(2.0), 255 * (IMAGE / 255) ** 2),
        (
            layers.RandomBlur(1.0),
            ndimage.gaussian_filter(1.0 * IMAGE, (1, 1, 0), mode="nearest", truncate=3),
        ),
    ],
)
def test_one_change(layer, expected):
    result = through(layer)
    assert result.dtype == np.uint8 and result.shape == expected.shape
    np.testing.assert_allclose(result, expected, atol=0.53)


def test_hue_turns_as_far_as_in_hsv():
    vivid = np.ptp(IMAGE, axis=-1) > 60
    before, after = (
        np.array([colorsys.rgb_to_hsv(*pixel)[0] for pixel in image[vivid] / 255])
        for image in (IMAGE, through(fixed(hue=0.05)))
    )
    np.testing.assert_allclose((after - before) % 1, 0.05, atol=0.01)


def test_changes_fold_with_normalize_into_one_product_and_one_clip():
    steps = [
        fixed(brightness=0.3),
        fixed(hue=1 / 3),
        fixed(contrast=2.0),
        layers.Normalize(MEAN, STD),
    ]
    expected = (contrasted(np.roll(IMAGE + 76.5, 1, -1), 2).clip(0, 255) - MEAN) / STD
    np.testing.assert_allclose(through(*steps), expected, atol=1e-4)
    graph = tf.function(layers.Pipeline(steps)).get_concrete_function(IMAGE, True, 0).graph
    products = [op for op in graph.get_operations() if op.type == "MatMul"]
    assert sum(op.outputs[0].shape[:1] != [3] for op in products) == 1


def test_padding_takes_the_color_steps_that_follow_it():
    pad, normalize = layers.Letterbox(30), layers.Normalize(MEAN, STD)
    canvas = np.pad(IMAGE, [(0, 10), (0, 0), (0, 0)])
    np.testing.assert_allclose(through(pad, normalize), (canvas - MEAN) / STD, atol=1e-5)
    assert not through(normalize, pad)[20:].any()
    np.testing.assert_allclose(
        through(pad, fixed(contrast=0.5)), contrasted(canvas, 0.5), atol=0.51
    )
    twice = through(pad, fixed(brightness=0.2), layers.PadToMultiple(32, fill=(9, 8, 7)))
    assert (twice[20:30, :30] == 51).all() and (twice[30:] == [9, 8, 7]).all()


@pytest.mark.parametrize("size", [30, 60, 12], ids=["same", "enlarged", "shrunk"])
def test_contrast_counts_the_padding_and_the_steps_before_it(size):
    image = np.kron([[[90, 120, 150], [140, 100, 80]]], np.ones([20, 15, 1])).astype(np.uint8)
    fill, rows = np.float32([30, 60, 200]), size * 2 // 3
    steps = [fixed(contrast=0.5), layers.Letterbox(size, fill=fill.tolist()), fixed(brightness=0.1)]
    result = through(*steps, fixed(contrast=0.8), layers.Normalize(MEAN, STD), image=image)
    halves = contrasted(image, 0.5)[0, [0, -1]]
    mean = (2 * halves.mean(0) + fill) / 3
    left, right, padding = (np.vstack([halves, fill]) - mean) * 0.8 + mean + 25.5
    result = result * STD + MEAN
    for part, color in [
        (result[:rows, : size // 3], left),
        (result[:rows, -size // 3 :], right),
        (result[rows:], padding),
    ]:
        np.testing.assert_allclose(part, np.broadcast_to(color, part.shape), atol=0.51)


def test_mean_fill():
    padded = through(layers.RandomPad(min_size=80, max_size=81, mean_fill=True))
    np.testing.assert_allclose(np.median(padded, (0, 1)), IMAGE.mean((0, 1)), atol=0.51)


def test_grey_after_normalize_keeps_the_clip():
    result = through(fixed(brightness=0.4), layers.Normalize(MEAN, STD), layers.Grayscale())
    expected = (np.minimum(IMAGE + 102.0, 255) - MEAN) / STD @ [0.2989, 0.587, 0.114]
    np.testing.assert_allclose(result[..., 0], expected, atol=1e-4)


@pytest.mark.parametrize("between", [[], [lambda sample: sample], [layers.RandomFlip()]])
def test_jitter_after_normalize_is_refused(between):
    with pytest.raises(ValueError, match="before Normalize"):
        through(layers.Normalize(), *between, layers.ColorJitter())


def test_draws_cover_their_ranges():
    pixel = np.uint8([[[100, 110, 120]]])
    shifts = [
        int(through(layers.ColorJitter(0.2), image=pixel, seed=s)[0, 0, 0]) - 100 for s in range(60)
    ]
    assert -51 <= min(shifts) < -40 and 40 < max(shifts) <= 51
    shuffle = layers.ColorJitter(shuffle_channels=1)
    assert len({through(shuffle, image=pixel, seed=seed).tobytes() for seed in range(40)}) == 6


def test_noise():
    flat = np.full([80, 80, 3], 128, np.uint8)
    noise = through(layers.RandomNoise(10.0), image=flat) - 128.0
    assert abs(noise.mean()) < 0.3 and abs(noise.std() - 10) < 0.3
    np.testing.assert_array_equal(
        through(layers.RandomNoise(10.0, probability=0), image=flat), flat
    )


def test_jpeg_quality():
    image, stream = scene()["image"], io.BytesIO()
    Image.fromarray(image).save(stream, "jpeg", quality=20)
    result = np.float32(through(layers.RandomJpegQuality(20), image=image))
    assert np.abs(result - Image.open(stream)).mean() < 1 < np.abs(result - image).mean()


def test_erasing_paints_one_rectangle_and_keeps_the_objects():
    layer = layers.RandomErasing(area=0.1, aspect_ratio=2.5, probability=1, fill=(1, 2, 3))
    result = run([layer], scene())
    ys, xs = np.nonzero((result["image"] == [1, 2, 3]).all(-1))
    assert (np.ptp(ys) + 1, np.ptp(xs) + 1, len(ys)) == (24, 60, 24 * 60)
    np.testing.assert_array_equal(result["groundtruth_boxes"], scene()["groundtruth_boxes"])


@pytest.mark.parametrize(
    ("ours", "pillows", "levels"),
    [
        (filters.autocontrast, ImageOps.autocontrast, 1),
        (filters.equalize, ImageOps.equalize, 0),
        (lambda x: filters.solarize(x, 128.0), ImageOps.solarize, 0),
        (lambda x: filters.posterize(x, 3.0), lambda x: ImageOps.posterize(x, 5), 0),
    ],
)
def test_rand_augments_filters(ours, pillows, levels):
    image = np.tile(IMAGE, [12, 12, 1])
    np.testing.assert_allclose(
        ours(tf.constant(image)), np.int32(pillows(Image.fromarray(image))), atol=levels
    )


def test_a_keras_layer_changes_the_pixels_alone():
    result = run(
        [layers.PixelsOnly(keras.layers.RandomInvert((1.0, 1.0))), layers.Letterbox(150)], scene()
    )
    np.testing.assert_array_equal(result["image"][:96], 255 - scene()["image"])
    assert result["groundtruth_classes"].tolist() == [1, 2, 3, 4]
    with pytest.raises(tf.errors.InvalidArgumentError, match="changed the image's size"):
        layers.PixelsOnly(keras.layers.Resizing(8, 8))(scene())
