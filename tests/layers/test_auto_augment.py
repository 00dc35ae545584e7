"""Each operation alone against Pillow and NumPy, and whole policies against painted pixels."""

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageEnhance, ImageOps

from detection_ops import fields, layers
from detection_ops.layers import auto_augment
from tests.layers import painting
from tests.layers import references as ref
from tests.layers.cases import SAMPLE
from tests.layers.painting import scene, to_numpy
from tests.layers.references import AREA, BOXES, MASKS, POINTS, VISIBLE
from tests.layers.test_contract import differences
from tests.modes import exhaustive

pytestmark = pytest.mark.usefixtures("layer_renderer")
IMAGE = np.random.default_rng(0).binomial(255, [0.4, 0.5, 0.6], [96, 150, 3]).astype(np.uint8)
NOISY, PICTURE = scene() | {"image": IMAGE}, Image.fromarray(IMAGE)


@pytest.fixture
def results(monkeypatch):
    """The results of a policy under several seeds, from one trace."""

    def run(policy, sample=NOISY, count=1):
        monkeypatch.setitem(auto_augment._POLICIES, "test", policy)
        layer = layers.AutoAugment("test")
        function = tf.function(lambda seed: layer(sample, True, seed), autograph=False)
        return [to_numpy(function(tf.constant(seed))) for seed in range(count)]

    return run


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("autocontrast 1 0", ImageOps.autocontrast(PICTURE)),
        ("equalize 1 3", ImageOps.equalize(PICTURE)),
        ("posterize 1 8", ImageOps.posterize(PICTURE, 3)),
        ("solarize 1 6", ImageOps.solarize(PICTURE, 153)),
        ("solarize_add 1 4", np.where(IMAGE < 128, IMAGE + 44, IMAGE)),
        ("sharpness 1 8", ImageEnhance.Sharpness(PICTURE).enhance(1.54)),
        ("saturation 1 2", ImageEnhance.Color(PICTURE).enhance(0.46)),
        ("brightness 1 10", ImageEnhance.Brightness(PICTURE).enhance(1.9)),
        ("contrast 1 10", ref.contrast(IMAGE, 1.9)),
        ("brightness 1 2, solarize_add 1 4", IMAGE * 0.46 + 44),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_changes_to_colors(results, policy, expected):
    assert differences(results(policy)[0], ref.with_image(NOISY, np.float64(expected)), 1.5) == []


@pytest.mark.parametrize(
    ("policy", "entry", "amount"),
    [
        ("shift_x 1 .4", (0, 2), 10),
        ("shift_y 1 .2", (1, 2), 5),
        ("shear_x 1 4", (0, 1), 0.12),
        ("shear_y 1 2", (1, 0), 0.06),
        ("rotate 1 4", None, 12),
    ],
)
@pytest.mark.slow
def test_geometry_goes_either_way(results, policy, entry, amount):
    options = {}
    for sign in (1, -1):
        matrix = np.eye(3)
        matrix[entry] = sign * amount
        options[sign] = (
            ref.transformed(SAMPLE, matrix, (24, 38), 128)
            if entry
            else ref.affine(SAMPLE, (24, 38), sign * amount, fill=128)
        )
        del options[sign][AREA]  # A warp only estimates how much of an object it cut away.
    found = results(policy, SAMPLE, 8)
    assert {ref.closest(options, result) for result in found} == {1, -1}
    for result in found:
        assert differences(result, options[ref.closest(options, result)], 1) == []


def grey_box(result):
    grey = (result["image"] == 128).all(-1)
    top, left, bottom, right = box = painting.extent(grey)
    assert grey[top:bottom, left:right].all() and (result["image"][~grey] == IMAGE[~grey]).all()
    return box


def test_a_cutout_is_a_square_anywhere(results):
    boxes = np.array(list(map(grey_box, results("cutout 1 2", count=60))))
    sides = boxes[:, 2:] - boxes[:, :2]
    assert sides.max(0).tolist() == [40, 40] and 20 <= sides.min() < 25


def test_a_hole_is_centred_in_any_one_box(results):
    corners = np.array([[20, 20, 60, 50], [40, 80, 70, 130]])
    sample = scene(dict(enumerate(corners, 1))) | {"image": IMAGE}
    seen = set()
    for box in map(grey_box, results("hole 1 4", sample, 20)):
        centre = (box[:2] + box[2:]) / 2
        (row,) = np.flatnonzero(((corners[:, :2] <= centre) & (centre < corners[:, 2:])).all(1))
        assert (box[2:] - box[:2]).tolist() == [[12, 8], [8, 14]][row]
        seen.add(row)
    assert seen == {0, 1}
    np.testing.assert_array_equal(results("hole 1 4", {"image": IMAGE})[0]["image"], IMAGE)


def shifted(part, rows):
    padded = np.pad(part, [(12, 12), (0, 0), (0, 0)], constant_values=128)
    return padded[12 - rows : 12 - rows + len(part)]


def sheared(part, amount):
    ys, xs = np.indices(part.shape[:2])
    xs = np.floor(xs - amount * ys + 0.5).astype(int)
    inside = (xs >= 0) & (xs < part.shape[1])
    return np.where(inside[..., None], part[ys, xs * inside], 128)


def has_cutout(part, result):
    changed = (part != result).any(-1)
    return (result[changed] == 128).all() and 100 <= changed.sum() <= 400


@pytest.mark.parametrize(
    ("policy", "is_right"),
    [
        ("box_shift_y .9 1", lambda x, y: any((shifted(x, n) == y).all() for n in (12, -12))),
        ("box_shear_x .9 4", lambda x, y: any((sheared(x, n) == y).all() for n in (0.12, -0.12))),
        (
            "box_equalize .9 1",
            lambda x, y: np.array_equal(ImageOps.equalize(Image.fromarray(x)), y),
        ),
        ("box_cutout .9 2", has_cutout),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_box_changes_inside_with_a_third_of_the_chance(results, policy, is_right):
    changed = []
    for result in results(policy, {"image": IMAGE, BOXES: NOISY[BOXES]}, 80):
        np.testing.assert_allclose(result[BOXES], NOISY[BOXES])
        image = result["image"].copy()
        for top, left, bottom, right in painting.RECTANGLES.values():
            part = np.s_[top:bottom, left:right]
            changed.append((image[part] != IMAGE[part]).any())
            assert not changed[-1] or is_right(IMAGE[part], image[part])
            image[part] = IMAGE[part]
        np.testing.assert_array_equal(image, IMAGE)
    assert np.mean(changed) == pytest.approx(0.3, abs=0.08)


@pytest.mark.slow
def test_masks_and_keypoints_follow_what_moves_inside_a_box(results):
    sample, lost = scene(), 0
    sample[fields.SEMANTIC_MASK] = np.int32(painting.paint_of(sample["image"]))[..., None]
    for result in results("box_shift_y 1 1 | box_shear_y 1 10", sample, 20):
        paint = painting.paint_of(result["image"])
        np.testing.assert_array_equal(result[MASKS], [paint == label for label in (1, 2, 3, 4)])
        gaps = (paint == 0) & sample[MASKS].any(0)
        np.testing.assert_array_equal(result[fields.SEMANTIC_MASK][..., 0], paint + 255 * gaps)
        np.testing.assert_array_equal(np.isnan(result[POINTS]).any(-1), ~result[VISIBLE])
        for row, column in np.argwhere(result[VISIBLE]):
            y, x = (result[POINTS][row, column] * [96, 150]).astype(int)
            assert painting.grown(paint == row + 1, 1)[y, x]
        moved = np.abs(result[POINTS] - sample[POINTS])[:, 0, 0] * 96
        assert ((moved > 3) == (result[MASKS] != sample[MASKS]).any((1, 2))).all()
        lost += (~result[VISIBLE]).sum()
    assert lost


def test_a_sub_policy_is_drawn_evenly_and_each_operation_by_its_chance(results):
    sample = {"image": np.full([2, 2, 3], 100, np.uint8)}
    found = results("solarize_add .5 1, brightness .2 10 | posterize 1 5", sample, 600)
    levels = np.array([result["image"][0, 0, 0] for result in found])
    fractions = [np.mean(levels == level) for level in (100, 111, 190, 211, 64)]
    assert fractions == pytest.approx([0.2, 0.2, 0.05, 0.05, 0.5], abs=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["v0", exhaustive("v1"), "v2", exhaustive("v3")])
def test_whole_policies_keep_annotations_on_their_pixels(results, policy):
    """The colors change, so an untouched copy of the paint rides along as additional channels."""
    sample = scene(zoom=3)
    sample[fields.ADDITIONAL_CHANNELS] = sample["image"]
    found = results(auto_augment._POLICIES[policy], sample, 30)
    assert sum(not np.array_equal(result["image"], sample["image"]) for result in found) > 15
    for result in found:
        paint = painting.paint_of(result[fields.ADDITIONAL_CHANNELS])
        boxes = ref.pixel_boxes(result)
        for label, box, mask in zip(result[ref.CLASSES], boxes, result[MASKS] > 0, strict=True):
            own = paint == label
            assert not (own & ~painting.grown(mask, 2)).any()
            assert np.count_nonzero(mask & ~painting.grown(own, 2)) < 10  # A sharp tip fades.
            assert not own.any() or ((box - painting.extent(own)) * [-1, -1, 1, 1]).min() > -2


def test_an_unknown_policy_is_named():
    with pytest.raises(ValueError, match=r"`policy` must be one of \('v0'"):
        layers.AutoAugment("v4")
