"""The ready recipes against figures that tools/record_recipes.py took from their sources."""

import collections
import itertools
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import config, data, fields, layers
from detection_ops.errors import UsageError
from tests.config.writing import saved
from tests.modes import exhaustive
from tools import record_recipes

RECORDED = np.load(Path(__file__).parents[1] / "recorded" / "recipes.npz")
BATCH, PASSES = 11, 40
STEPS = 33 // BATCH


@pytest.fixture(scope="module")
def photos(shared_data):
    folder = shared_data / "coco"
    return record_recipes.read_photos(folder / "instances.json", folder / "images")


def batches_of(name, photos, epochs):
    """The batches of a range of epochs."""
    samples = [
        {fields.IMAGE: path.read_bytes(), fields.BOXES: boxes, fields.CLASSES: labels}
        for path, boxes, labels in photos
    ]
    # Each photo counts so often that all passes lie within `epochs`.
    times = -(-PASSES // len(epochs))
    options = {"start_step": epochs.start * STEPS * times, "cache": "memory"}
    steps = config.load(name).pipeline.layers[1:]
    batches = data.load(samples * times, steps, batch_size=BATCH, training=True, **options)
    return batches.take(PASSES * STEPS).as_numpy_iterator()


def measure(batches, photos):
    keys = fields.IMAGE, fields.BOXES, fields.CLASSES, fields.NUM_BOXES
    samples = (
        (image, boxes[:count], labels[:count])
        for batch in batches
        for image, boxes, labels, count in zip(*map(batch.get, keys), strict=True)
    )
    return record_recipes.measure(samples, photos)


def gaps(figures, source):
    """For each figure, Kolmogorov's distance between our distribution and the recorded one."""
    found = {}
    for figure, values in figures.items():
        ours, theirs = np.sort(values), RECORDED[f"{source}/{figure}"]
        at = np.concatenate([theirs - 2e-3, theirs + 2e-3])  # Rounding moves what many boxes share.
        below = ours.searchsorted(at) / len(ours), theirs.searchsorted(at) / len(theirs)
        found[figure] = round(np.abs(below[0] - below[1]).max().item(), 3)
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "epochs", "source", "unlike"),
    [
        ("yolo_640", range(90), "yolo", "yolo_closed"),
        ("yolo_640", range(90, 100), "yolo_closed", "yolo"),
        ("dfine_640", range(72), "dfine", "deim"),
        ("deim_640", range(4, 29), "deim", "dfine"),
        exhaustive("deim_640", range(29, 50), "dfine", "deim"),
    ],
)
def test_a_recipe_has_the_distributions_of_its_source(name, epochs, source, unlike, photos):
    figures = measure(batches_of(name, photos, epochs), photos)
    print(gaps(figures, source), gaps(figures, unlike))
    assert {figure: gap for figure, gap in gaps(figures, source).items() if gap > 0.07} == {}
    assert max(gaps(figures, unlike).values()) > 0.15


def steps_of(loaded, kind):
    return [step for step in walk(loaded.pipeline) if isinstance(step, kind)]


def walk(layer):
    yield layer
    for inner in getattr(layer, "layers", ()):
        yield from walk(inner)


@pytest.mark.parametrize(("name", "stop"), [("dfine_640", 72), ("deim_640", 50)])
@pytest.mark.slow
def test_sizes_vary_by_batch_until_the_last_epochs_which_only_flip(name, stop):
    sample = {fields.IMAGE: np.full([6, 9, 3], 51, np.uint8), fields.BOXES: [[0.0, 0, 1, 0.5]]}
    steps, options = config.load(name).pipeline.layers[1:], {"batch_size": 1, "training": True}
    batches = data.load([sample] * 280, steps, start_step=280 * (stop - 1), **options)
    batches = batches.as_numpy_iterator()
    sides = collections.Counter(x[fields.IMAGE].shape[1] for x in itertools.islice(batches, 280))
    assert sorted(sides) == list(range(480, 801, 32)) and 55 < sides[640] < 105
    last = list(itertools.islice(batches, 20))
    assert {batch[fields.IMAGE].shape for batch in last} == {(1, 640, 640, 3)}
    assert all(np.allclose(batch[fields.IMAGE], 0.2) for batch in last)
    assert {round(batch[fields.BOXES][0, 0, 1].item(), 3) for batch in last} == {0, 0.5}


@pytest.mark.parametrize("training", [True, False])
def test_yolo_evaluates_on_a_centred_grey_letterbox(training):
    pipeline = config.load("yolo_640", size=64, training=training).pipeline
    expected = np.pad(np.ones([32, 64, 3]), [(16, 16), (0, 0), (0, 0)], constant_values=114 / 255)
    np.testing.assert_allclose(pipeline(np.full([5, 10, 3], 255, np.uint8)), expected, atol=1e-6)


@pytest.mark.parametrize("name", config.ready_names())
def test_every_ready_config_scales_to_another_size(name):
    assert config.load(name).size == int(name.rpartition("_")[2])
    loaded = config.load(name, size=96, epochs=7, training=False)
    assert (loaded.size, loaded.epochs) == (96, 7)
    assert loaded.pipeline(tf.zeros([50, 50, 3], tf.uint8)).shape == (96, 96, 3)


@pytest.mark.parametrize(
    ("epochs", "expected"),
    [
        (58, [(4, 29), (29, 50), (4, 29), (0, 50)]),
        (116, [(8, 58), (58, 100), (8, 58), (0, 100)]),
        (3, [(0, 2), (2, 2), (0, 2), (0, 2)]),
    ],
)
def test_a_schedule_is_scaled_and_keeps_its_last_phase(epochs, expected):
    schedules = steps_of(config.load("deim_640", epochs=epochs), layers.Schedule)
    assert [(each.start_epoch, each.stop_epoch) for each in schedules] == expected


def test_scaled_sizes_stay_multiples_of_32_around_the_size_asked_for():
    loaded = config.load("deim_640", size=416)
    (resize,), (mosaic,) = (steps_of(loaded, kind) for kind in (layers.RandomResize, layers.Mosaic))
    assert list(resize.sizes) == [320, 320, 352, 384, 384, *[416] * 4, 448, 448, 480, 512, 512]
    assert list(mosaic.size) == [416, 416]
    assert [step.min_size for step in steps_of(loaded, layers.FilterObjects)] == [None, 1, 1]


def test_a_config_must_state_what_it_is_scaled_from(tmp_path):
    path = saved(tmp_path, "step { schedule { stop_epoch: 3 layers { letterbox { size: 8 } } } }")
    for name in ("size", "epochs"):
        with pytest.raises(UsageError, match=rf"add: recipe \{{ {name}: N"):
            config.load(path, **{name: 16})
        with pytest.raises(ValueError, match=f"`{name}` must be"):
            config.load("yolo_640", **{name: 0})
