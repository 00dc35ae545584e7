import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageDraw

from detection_ops import audit, layers
from detection_ops.drawing import fonts
from tests.audit.support import CAT, NAMES, extent, noise

BOX = (100, 50, 300, 150)


def sample(**changes):
    return {
        "image": np.zeros((200, 400, 3), np.uint8),
        "groundtruth_boxes": np.float32([[0.25, 0.25, 0.75, 0.75]]),
        "groundtruth_classes": np.array([1]),
        **changes,
    }


def same(one, other):
    return np.array_equal(one, other)


@pytest.mark.parametrize("factor", [1, 2])
def test_a_box_is_drawn_on_its_own_pixels(factor):
    picture = audit.draw(sample(), labels=False, size=400 * factor)
    assert picture.size == (400 * factor, 200 * factor)
    assert extent(picture, CAT) == tuple(factor * side for side in BOX)


@pytest.mark.parametrize("stride", [1, 10])
def test_a_mask_of_any_resolution_covers_its_pixels(stride):
    mask = np.zeros((1, 200, 400), np.uint8)
    mask[0, 60:100, 200:280] = 1
    given = sample(groundtruth_instance_masks=mask[:, ::stride, ::stride])
    del given["groundtruth_boxes"]
    rows, columns = np.nonzero(np.asarray(audit.draw(given))[..., 2] > 60)
    found = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)
    np.testing.assert_allclose(found, (200, 60, 280, 100), atol=stride / 3)


def test_only_visible_keypoints_are_drawn():
    given = sample(
        groundtruth_keypoints=np.float32([[[0.1, 0.9], [0.9, 0.1], [np.nan, np.nan]]]),
        groundtruth_keypoint_visibilities=np.array([[True, False, True]]),
    )
    rows, columns = np.nonzero((np.asarray(audit.draw(given)) != audit.draw(sample())).any(-1))
    np.testing.assert_allclose([columns.mean(), rows.mean()], [360, 20], atol=1)


@pytest.mark.parametrize("padding", [{"num_groundtruth_boxes": 1}, {}])
def test_padding_is_not_drawn(padding):
    boxes = np.float32([[0.25, 0.25, 0.75, 0.75], [0, 0, 1, 1]])
    classes = np.array([1, 2 if padding else -1])
    padded = sample(groundtruth_boxes=boxes, groundtruth_classes=classes, **padding)
    assert same(audit.draw(padded), audit.draw(sample()))


def test_a_pipelines_normalisation_and_keras_targets_are_undone():
    given = sample(image=noise(200, 400) // 2 + 30)
    pipeline = layers.Pipeline(
        [
            layers.DecodeExample(NAMES),
            layers.Pipeline([layers.Normalize([120, 110, 100], [50, 60, 70])]),
            layers.ToKerasTargets("xywh"),
        ]
    )
    drawn = audit.draw(pipeline(given), pipeline=pipeline)
    assert same(drawn, audit.draw(given, label_map=NAMES))


@pytest.mark.parametrize(("mean", "std"), [(0, 1), (0, 255), (127.5, 127.5)])
def test_the_usual_float_ranges_are_guessed(mean, std):
    image = noise(200, 400) // 2 + 30
    assert same(audit.draw((np.float32(image) - mean) / std), image)


def test_a_ragged_batch_is_a_grid_of_its_samples():
    boxes = tf.ragged.constant([[[0.25, 0.25, 0.75, 0.75]], []], ragged_rank=1)
    batch = {
        "image": tf.zeros((2, 200, 400, 3), tf.uint8),
        "groundtruth_boxes": boxes,
        "groundtruth_classes": tf.ragged.constant([[1], []]),
        "filename": tf.constant([b"a.jpg", b"\xff.jpg"]),
    }
    each = [audit.draw(sample()), Image.new("RGB", (400, 200))]
    assert same(audit.draw(batch), audit.grid(each, captions=["a.jpg", "\ufffd.jpg"]))


def test_names_and_scores_are_written():
    scored = audit.draw(sample(), label_map={1: "cat"}, scores=[0.876])
    assert same(scored, audit.draw(sample(), label_map={1: "cat 0.88"}))
    assert not same(scored, audit.draw(sample(), label_map={1: "cat"}))


@pytest.mark.parametrize("pair", ["猫犬", "كل", "कम", "ЖЯ", "\U000f0001\U000f0002", "\n\t"])
def test_different_names_never_look_alike_whatever_fonts_there_are(pair):
    assert not same(*(audit.draw(sample(), label_map={1: name}) for name in pair))


def test_pillows_own_font_does_without_installed_ones(monkeypatch):
    cached = [fonts._list_fonts, fonts._find_font, fonts._split_by_font]
    monkeypatch.setattr(fonts, "_FOLDERS", ())
    for function in cached:
        function.cache_clear()
    try:
        pictures = [Image.new("RGB", (120, 20)) for _ in range(2)]
        for picture, text in zip(pictures, ("猫", "\\u732b"), strict=True):
            fonts.write(ImageDraw.Draw(picture), 0, 10, text, 14, CAT)
    finally:
        for function in cached:
            function.cache_clear()
    assert pictures[0].getbbox() and same(*pictures)


@pytest.mark.parametrize("shape", [(1, 1, 3), (1, 900, 1), (30, 20, 4), (30, 20)])
def test_odd_images_and_boxes_are_drawn(shape):
    boxes = np.float32([[np.nan, 0, 1, 1], [0.9, 0.9, 0.1, 0.1], [-5, -5, 1e30, 9], [1, 1, 1, 1]])
    given = {"image": np.zeros(shape, np.uint8), "groundtruth_boxes": boxes}
    picture = audit.draw(given | {"groundtruth_classes": [1] * 4}, label_map={1: "long " * 500})
    assert extent(picture, CAT)


def test_a_grid_keeps_its_pictures_whole_and_in_order():
    colors = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    pictures = [Image.new("RGB", (40, 30), color) for color in colors]
    sheet = audit.grid(pictures, captions=["x" * 300] * 3, columns=2)
    first, second, third = (extent(sheet, color) for color in colors)
    assert first[2] < second[0] and first[1] == second[1]
    assert first[3] < third[1] and first[0] == third[0]
    assert {(right - left, low - top) for left, top, right, low in (first, second, third)} == {
        (40, 30)
    }


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: audit.draw({"boxes": []}), "the keys"),
        (lambda: audit.draw((np.zeros((4, 4, 3)), {})), "Keras targets"),
        (lambda: audit.draw(sample(), size=0), "size=0"),
        (lambda: audit.draw(sample(groundtruth_boxes=np.zeros((2, 4)))), "1 for 2 boxes"),
        (lambda: audit.grid([]), "0 images"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()
