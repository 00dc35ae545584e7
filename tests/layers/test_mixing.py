"""Mixing layers against painted pixels. In a batch, the further samples are the next elements."""

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import layers
from detection_ops.layers import composer
from detection_ops.layers.context import Input, as_seed
from tests.layers import painting
from tests.layers.painting import FORMS, as_input, assert_on_paint, scene
from tests.layers.test_geometry import ALL, UPRIGHT, chain

pytestmark = pytest.mark.usefixtures("layer_renderer")
FOUR = [
    scene({1: (10, 10, 50, 70), 5: (56, 90, 90, 146)}),
    scene({2: (20, 6, 120, 60)}, (140, 90)),
    scene({3: (0, 0, 40, 50), 6: (50, 60, 100, 120)}, (100, 120)),
    scene({4: (12, 20, 70, 140)}, (80, 160)),
]


def mixed(steps, samples, form="decoded", seed=0):
    inputs = [tf.nest.map_structure(tf.constant, as_input(sample, form)) for sample in samples]
    pipeline = layers.Pipeline([painting.DECODE, *steps])
    assert composer.count_inputs([pipeline]) == len(inputs)
    return painting.to_numpy(
        composer.process(pipeline, lambda i: Input(inputs[i]), True, as_seed(seed))[0]
    )


@pytest.mark.parametrize("form", FORMS)
def test_mosaic(form):
    seen = set()
    for seed in range(5):
        result = mixed([layers.Mosaic((200, 260), scale=(0.7, 1))], FOUR, form, seed)
        assert_on_paint(result, 1)
        assert result["image"].shape == (200, 260, 3) and np.isnan(result["transform"]).all()
        seen |= set(result["groundtruth_classes"])
    assert seen == {1, 2, 3, 4, 5, 6}


@pytest.mark.parametrize("form", FORMS)
def test_mosaic_in_random_chains(form):
    for seed in range(8 * FORMS.index(form), 8 * FORMS.index(form) + 8):
        first, *later = chain(seed, ALL)
        steps = [ALL[first], layers.Mosaic(180), *(ALL[name] for name in later[:2])]
        result = mixed(steps, FOUR, form, seed)
        # No tile is ever more than doubled.
        assert_on_paint(result, 2 if {"jitter", "resize", "scale"} & set(later) else 1)


def test_mosaic_tiles_are_rendered_at_their_final_size():
    stripes = scene({}, (64, 64))
    stripes["image"][::2] = 255
    steps = [layers.Mosaic(16, center=0.5), layers.Resize(128, 128)]
    np.testing.assert_array_equal(
        mixed(steps, [stripes] * 4)["image"], np.tile(stripes["image"], [2, 2, 1])
    )


def on_black(rectangles, size):
    sample = scene(rectangles, size)
    sample["image"][(sample["image"] == painting.GROUND).all(-1)] = 0
    return sample


@pytest.mark.parametrize("form", FORMS)
def test_mixup(form):
    pair = [on_black({1: (10, 10, 60, 90)}, (96, 150)), on_black({3: (30, 20, 120, 80)}, (140, 90))]
    for seed in range(6):
        steps = [ALL[name] for name in chain(seed, ALL)[:1]]
        result = mixed([*steps, layers.MixUp(1e4), UPRIGHT["flip"]], pair, form, seed)
        for label, channel in ((1, 0), (3, 2)):
            rows = result["groundtruth_classes"] == label
            own = result | {key: result[key][rows] for key in pair[0] if key != "image"}
            assert_on_paint(own, 2, paint=label * (result["image"][..., channel] > 63))


def test_mixup_shares_add_up():
    pair = [on_black({1: (0, 0, 8, 9)}, (8, 9)), on_black({3: (0, 0, 8, 9)}, (8, 9))]
    result = mixed([layers.MixUp(1.0, weigh_objects=True)], pair)
    shares = result["groundtruth_weights"] / [0.1, 0.3]
    assert shares.sum() == pytest.approx(1)
    np.testing.assert_allclose(result["image"][0, 0, [0, 2]], 255 * shares, atol=0.51)


@pytest.mark.parametrize("form", FORMS)
def test_copy_paste(form):
    pair = [scene(), scene({5: (20, 30, 70, 90), 6: (2, 110, 56, 150)})]
    for seed in range(8):
        steps = [UPRIGHT[name] for name in ("flip", "zoom_and_shift")[: seed % 3]]
        later = [ALL[name] for name in chain(seed, ALL)[: seed % 2]]
        result = mixed([*steps, layers.CopyPaste(1.0), *later], pair, form, seed)
        assert_on_paint(result, 2 if steps or later else 1)
        assert result["groundtruth_instance_masks"].sum(0).max() == 1


def test_pasted_objects_hide_what_they_cover():
    over = scene({5: (0, 0, 48, 30), 6: (2, 110, 56, 150)})
    result = mixed([layers.CopyPaste(1.0)], [scene(), over])
    assert result["groundtruth_classes"].tolist() == [1, 2, 3, 5, 6]
    np.testing.assert_allclose(
        result["groundtruth_boxes"][0] * [96, 150, 96, 150], [6, 30, 42, 50], atol=1e-4
    )
    assert result["groundtruth_area"][0] == pytest.approx(36 * 20)
    assert result["groundtruth_keypoint_visibilities"][0].tolist() == [False, False, True]


def test_copy_paste_needs_masks():
    sample = scene()
    del sample["groundtruth_instance_masks"]
    with pytest.raises(ValueError, match="masks=True"):
        layers.CopyPaste()(sample, training=True)


def test_a_batch_mixes_its_own_elements():
    records = [painting.record(sample) for sample in FOUR]
    steps = [painting.DECODE, layers.Mosaic(200, center=0.5, probability=0.6), layers.PadObjects(6)]
    counts = set()
    for seed in range(3):
        batch = painting.to_numpy(layers.Pipeline(steps)(records, training=True, seed=seed))
        for classes, own in zip(batch["groundtruth_classes"], FOUR, strict=True):
            assert classes[0] == own["groundtruth_classes"][0]
            assert set(classes) in ({1, 2, 3, 4, 5, 6}, {*own["groundtruth_classes"], -1})
        counts |= set(batch["num_groundtruth_boxes"])
    assert counts == {1, 2, 6}


def test_mixing_twice_takes_each_input_once():
    samples = [
        scene({1: (2, 2, 9, 9)}, (12, 16)) | {"groundtruth_track_ids": np.int32([i])}
        for i in range(8)
    ]
    result = mixed([layers.Mosaic(32, center=0.5), layers.MixUp()], samples)
    assert result["groundtruth_track_ids"].tolist() == list(range(8))


@pytest.mark.parametrize(
    ("steps", "count"),
    [
        ([layers.Mosaic(200, center=0.5)], 4),
        ([layers.Mosaic(200, center=0.5, probability=0.999), layers.MixUp()], 8),
        ([layers.CopyPaste(1.0)], 2),
        ([layers.RandomSelfConcat(1, 1)], 1),
    ],
)
def test_mixed_samples_share_no_track_id(steps, count):
    """Each sample has one track in two rows, an object without a track, and a track of its own."""
    samples = [
        scene({k + 1: (10 * i, 20 * k, 10 * i + 8, 20 * k + 16) for k in range(4)})
        | {"groundtruth_track_ids": np.int32([0, 0, -1, i + 1])}
        for i in range(count)
    ]
    ids = mixed(steps, samples)["groundtruth_track_ids"].reshape(-1, 4)
    assert len(ids) > 1 and ids[0].tolist() == [0, 0, -1, 1]
    assert (ids[:, 0] == ids[:, 1]).all() and (ids[:, 2] == -1).all()
    assert len(set(ids[:, [0, 3]].flat)) == 2 * len(ids)
    assert ids[:count, 3].tolist() == list(range(1, count + 1))
    assert ids[1:, 0].min() >= 1_000_000


def test_track_ids_are_separated_in_a_graph_and_beside_an_empty_sample():
    ids = tf.ragged.constant([[], [4], [4, 9]], tf.int64)
    batch = {"image": tf.zeros([3, 8, 8, 3]), "groundtruth_track_ids": ids}
    result = tf.function(lambda x: layers.MixUp()(x, training=True))(batch)
    assert result["groundtruth_track_ids"].to_list() == [[4], [4, 1_000_000, 9], [4, 9]]


@pytest.mark.parametrize("layer", [layers.Mosaic(16), layers.MixUp(), layers.CopyPaste()])
@pytest.mark.parametrize("sample", [scene({}), scene({1: (0, 0, 1, 1)}, (1, 1))])
def test_a_single_degenerate_sample_mixes_with_itself(layer, sample):
    result = painting.run([layer], sample)
    assert set(result["groundtruth_classes"]) == set(sample["groundtruth_classes"])


@pytest.mark.parametrize("layer", [layers.CopyPaste(), layers.MixUp(), layers.RandomAffine(10)])
@pytest.mark.slow
def test_the_size_of_masks_is_known_when_tracing(layer):
    pipeline = layers.Pipeline([painting.DECODE, layers.Letterbox(32), layer])
    function = tf.function(lambda x: composer.process(pipeline, lambda _: Input(x), True, seed)[0])
    seed = as_seed(0)
    traced = function.get_concrete_function(tf.TensorSpec([], tf.string))
    assert traced.structured_outputs["groundtruth_instance_masks"].shape[1:] == [32, 32]
