"""Imported resizers and normalisations against NumPy, with TensorFlow 1's sampling."""

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import config, fields
from tests.config.writing import pipeline_config, saved

IMAGENET = np.array([123.68, 116.779, 103.939])
UNCHANGED = {"model": "center_net", "extractor": 'type: "hourglass_104"'}
PADDED = (
    "keep_aspect_ratio_resizer { min_dimension: 24 max_dimension: 24 pad_to_max_dimension: true"
)


def positions(before, after, corners):
    step = (before - 1) / (after - 1) if corners else before / after
    return np.arange(after, dtype=np.float32) * np.float32(step)


def bilinear(image, height, width, corners=False):
    image = image.astype(np.float64)
    for size in (height, width):
        at = positions(len(image), size, corners)
        low = at.astype(int)
        part = (at - low)[:, None, None]
        image = image[low] * (1 - part) + image[np.minimum(low + 1, len(image) - 1)] * part
        image = image.swapaxes(0, 1)
    return image


def nearest(masks, height, width, corners=False):
    rows, columns = (
        (positions(before, after, corners) + 0.5 * corners).astype(int)
        for before, after in zip(masks.shape[1:], (height, width), strict=True)
    )
    return masks[:, rows][:, :, columns]


def padded(image, side):
    return np.pad(image, [(0, side - image.shape[0]), (0, side - image.shape[1]), (0, 0)])


def noise(*shape, top=256):
    return np.random.default_rng(0).integers(0, top, shape, np.uint8)


@pytest.fixture
def evaluate(tmp_path):
    def run(image, masks=None, train_input=False, more=None, **parts):
        loaded = config.load(saved(tmp_path, pipeline_config(**parts)), training=False)
        sample = {
            fields.IMAGE: image,
            fields.BOXES: np.float32([[0, 0, 1, 1]]),
            fields.CLASSES: np.int64([1]),
            **({} if masks is None else {fields.MASKS: masks}),
            **(more or {}),
        }
        result = loaded.pipeline(sample)
        result = loaded.train_input(result)[0] if train_input else result
        return {key: value.numpy() for key, value in result.items()}

    return run


@pytest.mark.parametrize(
    ("resizer", "before", "after"),
    [
        ("keep_aspect_ratio_resizer {}", (427, 640), (600, 899)),
        ("keep_aspect_ratio_resizer {}", (1000, 300), (1024, 307)),
        (
            "keep_aspect_ratio_resizer { min_dimension: 512 max_dimension: 512 }",
            (333, 1024),
            (166, 512),
        ),
        ("fixed_shape_resizer {}", (1300, 77), (300, 300)),
        ("identity_resizer {}", (9, 14), (9, 14)),
        ("conditional_shape_resizer { condition: SMALLER }", (90, 125), (300, 416)),
        ("conditional_shape_resizer { condition: SMALLER }", (301, 400), (301, 400)),
        ("conditional_shape_resizer {}", (333, 500), (199, 300)),
        ("conditional_shape_resizer {}", (90, 125), (90, 125)),
    ],
)
def test_sizes_pixels_and_masks(evaluate, resizer, before, after):
    image, masks, corners = noise(*before, 3), noise(1, *before, top=2), "conditional" in resizer
    found = evaluate(image, masks, resizer=resizer, **UNCHANGED)
    np.testing.assert_allclose(found[fields.IMAGE], bilinear(image, *after, corners), atol=0.05)
    np.testing.assert_array_equal(found[fields.MASKS][:1], nearest(masks, *after, corners))


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("BILINEAR", [0, 20]),
        ("BILINEAR", [0, 5, 10, 15, 20, 25, 30, 30]),
        ("NEAREST_NEIGHBOR", [0, 10, 20]),
        ("AREA", [5, 25]),
    ],
)
def test_a_row_is_sampled_without_half_pixel_centres(evaluate, method, expected):
    row = np.tile(np.uint8([0, 10, 20, 30])[None, :, None], [1, 1, 3])
    resizer = f"fixed_shape_resizer {{ height: 1 width: {len(expected)} resize_method: {method} }}"
    found = evaluate(row, resizer=resizer, **UNCHANGED)
    np.testing.assert_allclose(found[fields.IMAGE][0, :, 0], expected, atol=1e-4)


def test_a_jpeg_is_decoded_in_full_however_far_it_shrinks(evaluate):
    encoded = tf.io.encode_jpeg(noise(200, 264, 3))
    found = evaluate(encoded, resizer="fixed_shape_resizer { height: 21 width: 30 }", **UNCHANGED)
    expected = bilinear(tf.io.decode_image(encoded).numpy(), 21, 30)
    np.testing.assert_allclose(found[fields.IMAGE], expected, atol=0.02)


def test_padding_to_a_multiple_moves_the_boxes(evaluate):
    image = noise(5, 8, 3)
    found = evaluate(image, resizer="pad_to_multiple_resizer { multiple: 4 }", **UNCHANGED)
    np.testing.assert_array_equal(found[fields.IMAGE], padded(image, 8))
    np.testing.assert_allclose(found[fields.BOXES][0], [0, 0, 5 / 8, 1])
    assert found[fields.TRUE_SHAPE].tolist() == [5, 8, 3]


def centred(x):
    return (x[..., ::-1] - [1, 2, 3]) / [4, 5, 6]


BGR = "bgr_ordering: true channel_means: [1, 2, 3] channel_stds: [4, 5, 6]"


@pytest.mark.parametrize(
    ("model", "kind", "more", "normalise"),
    [
        ("ssd", "ssd_resnet50_v1_fpn_keras", "", lambda x: x - IMAGENET),
        ("ssd", "embedded_ssd_mobilenet_v1", "", lambda x: x * 2 / 255 - 1),
        (
            "ssd",
            "ssd_efficientnet-b3_bifpn_keras",
            "",
            lambda x: (x / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
        ),
        ("faster_rcnn", "faster_rcnn_resnet101", "", lambda x: x - IMAGENET),
        ("faster_rcnn", "faster_rcnn_inception_resnet_v2", "", lambda x: x * 2 / 255 - 1),
        ("center_net", "hourglass_104", BGR, centred),
        ("center_net", "resnet_v2_50", "", lambda x: x / 127.5 - 1),
        ("center_net", "mobilenet_v2_fpn", BGR, lambda x: centred(x) / 127.5 - 1),
        ("center_net", "resnet_v1_50_fpn", "", lambda x: x[..., ::-1] - IMAGENET[::-1]),
        ("center_net", "resnet_v1_50_fpn", BGR, lambda x: centred(x)[..., ::-1] - IMAGENET[::-1]),
    ],
)
def test_normalisation_and_its_order_against_padding(evaluate, model, kind, more, normalise):
    image = noise(20, 32, 3)
    parts = {"model": model, "extractor": f'type: "{kind}" {more}', "resizer": PADDED + "}"}
    found = evaluate(image, train_input=True, **parts)
    small = bilinear(image, 15, 24)
    expected = padded(normalise(small), 24) if model == "ssd" else normalise(padded(small, 24))
    np.testing.assert_allclose(found[fields.IMAGE], expected, atol=2e-3)
    assert found[fields.TRUE_SHAPE].tolist() == [15, 24, 3]
    np.testing.assert_array_equal(
        found["original_image"], padded(small + 1e-3, 24).astype(np.uint8)
    )


def test_pad_values_and_greyscale(evaluate):
    image, luma = noise(20, 32, 3), [[0.2989], [0.587], [0.114]]
    resizer = PADDED + " per_channel_pad_value: [10, 20, 30] convert_to_grayscale: true }"
    small = bilinear(image, 15, 24)
    fill = np.tile([10, 20, 30], [9, 24, 1])
    found = evaluate(image, resizer=resizer)[fields.IMAGE]  # A ResNet leaves one channel alone.
    np.testing.assert_allclose(found, np.concatenate([small, fill]) @ luma, atol=2e-3)
    found = evaluate(image, resizer=resizer, model="ssd", extractor='type: "ssd_resnet50_v1_fpn"')
    expected = np.concatenate([small - IMAGENET, fill]) @ luma
    np.testing.assert_allclose(found[fields.IMAGE], expected, atol=2e-3)


@pytest.mark.parametrize(
    ("kind", "normalise"), [("resnet50", lambda x: x), ("nas", lambda x: x * 2 / 255 - 1)]
)
def test_additional_channels_are_appended_and_normalised(evaluate, kind, normalise):
    image = noise(4, 6, 5)
    found = evaluate(
        image[..., :3],
        train_input=True,
        more={fields.ADDITIONAL_CHANNELS: image[..., 3:]},
        extractor=f'type: "faster_rcnn_{kind}"',
        reader="num_additional_channels: 2",
        evaluation="retain_original_image_additional_channels: true",
    )
    np.testing.assert_allclose(found[fields.IMAGE], normalise(image * 1.0), atol=1e-4)
    np.testing.assert_array_equal(found["original_image"], image[..., :3])
    np.testing.assert_array_equal(found[fields.ADDITIONAL_CHANNELS], image[..., 3:])
    assert found[fields.TRUE_SHAPE].tolist() == [4, 6, 5]
