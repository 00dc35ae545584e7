"""What depends on the batch that a sample is in: its epoch, and its size."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import data, layers
from tests.data.support import assert_same
from tests.layers import painting
from tests.layers import references as ref
from tests.layers.cases import SAMPLE
from tests.layers.painting import KEYPOINT_TWINS, scene, to_numpy
from tests.layers.test_contract import differences, first_of

BOXES_ONLY = {key: SAMPLE[key] for key in ("image", ref.BOXES, ref.CLASSES)}
SIZES = [8, (12, 20), 16, 24]


def load(samples, *steps, batch_size=2, **options):
    return data.load(samples, list(steps), batch_size=batch_size, training=True, **options)


class Stamp(layers.SampleLayer):
    traces = 0

    def apply(self, plan, context):
        self.traces += 1
        return plan.with_fields({"epoch": context.epoch})


@pytest.mark.parametrize("options", [{}, {"epochs": 1}], ids=["endless", "pass_by_pass"])
def test_layers_train_in_their_epochs_and_evaluate_in_others(options, load_renderer):
    inner, stamp = [layers.RandomFlip(1, KEYPOINT_TWINS), layers.RandomResize([(20, 30)])], Stamp()
    dataset = load([SAMPLE] * 4, layers.Schedule(inner, 1, 3), stamp, **options)
    batches = itertools.chain.from_iterable([dataset] * 4)
    for step, batch in enumerate(map(to_numpy, itertools.islice(batches, 8))):
        expected = ref.flip(SAMPLE, KEYPOINT_TWINS) if 2 <= step < 6 else SAMPLE
        expected = ref.resized(expected, (20, 30))
        del expected["transform"]
        assert differences(first_of(batch), expected, 1.1) == [], step
        assert batch["epoch"].tolist() == [step // 2] * 2
    assert stamp.traces == 1


@pytest.mark.slow
def test_a_closed_mosaic_letterboxes_and_stays_on_its_paint(load_renderer):
    scenes = [scene({label: (20, 30, 70, 100)}) for label in painting.COLORS]
    closing = layers.Schedule(layers.Mosaic(120, center=0.5), stop_epoch=1)
    batches = load(scenes, closing, batch_size=1, epochs=2).as_numpy_iterator()
    samples = list(map(first_of, batches))
    assert [len(sample[ref.CLASSES]) for sample in samples] == [4] * 7 + [1] * 7
    distinct = [x for x in samples if len(set(x[ref.CLASSES])) == len(x[ref.CLASSES])]
    assert len(distinct) > 7
    for sample in distinct:
        painting.assert_on_paint(sample, 1)


def test_a_run_resumes_in_its_epoch_and_with_its_sizes():
    steps = layers.Schedule([layers.Mosaic(32), layers.RandomResize(SIZES)], stop_epoch=2)
    whole = list(load([BOXES_ONLY] * 6, steps, epochs=3).as_numpy_iterator())
    assert [batch["num_groundtruth_boxes"].max() > 3 for batch in whole] == [True] * 6 + [False] * 3
    resumed = load([BOXES_ONLY] * 6, steps, epochs=3, start_step=4)
    assert_same(list(resumed.as_numpy_iterator()), whole[4:])


def test_what_layers_ask_of_the_result_holds_inside_a_schedule():
    inner = [layers.RandomGamma(), layers.DownsampleMasks(2), layers.PadObjects(300)]
    batch = next(iter(load([SAMPLE] * 2, layers.Schedule(inner, stop_epoch=1))))
    assert batch[ref.MASKS].shape == (2, 300, 12, 19)


def test_a_saved_schedule_keeps_its_epochs(tmp_path):
    pipeline = layers.Pipeline([layers.Schedule(layers.RandomFlip(1), 1, 2)])
    keras.saving.save_model(pipeline, tmp_path / "steps.keras")
    batches = load([BOXES_ONLY] * 2, keras.saving.load_model(tmp_path / "steps.keras"), epochs=3)
    is_mirrored = [bool(batch["transform"][0, 0, 0] < 0) for batch in batches]
    assert is_mirrored == [False, True, False]


def test_outside_a_loader_the_epoch_is_0():
    assert Stamp()(BOXES_ONLY, training=True)["epoch"] == 0
    later = layers.Schedule(layers.RandomFlip(1), start_epoch=1)
    np.testing.assert_array_equal(later(SAMPLE["image"], training=True), SAMPLE["image"])


def sizes_of(batches):
    """The size of each batch, all of whose images must fill it."""
    for batch in map(to_numpy, batches):
        assert (batch["true_image_shape"] == batch["image"].shape[1:]).all()
        yield batch["image"].shape[1:3]


@pytest.mark.slow
def test_all_replicas_and_mixing_partners_get_one_size_per_step(load_renderer):
    steps = [layers.RandomResize(SIZES), layers.MixUp()]
    found = []
    for worker in range(2):  # Each feeds two replicas.
        context = tf.distribute.InputContext(2, worker, 4)
        batches = load([BOXES_ONLY] * 16, *steps, batch_size=12, input_context=context)
        sizes = list(sizes_of(batches.take(160)))
        found += [sizes[::2], sizes[1::2]]
    assert found == [found[0]] * 4
    counts = [found[0].count(size) for size in [(8, 8), (12, 20), (16, 16), (24, 24)]]
    assert counts == pytest.approx([20] * 4, abs=10)


@pytest.mark.parametrize("seeded", [True, False])
def test_a_call_on_a_batch_draws_one_size(seeded):
    layer, batch = layers.RandomResize(SIZES), {"image": tf.zeros([5, 9, 9, 3])}
    call = tf.function(lambda seed: layer(batch, True, seed if seeded else None))
    assert len(set(sizes_of(call(tf.constant(seed)) for seed in range(80)))) == 4


def test_evaluation_takes_the_middle_size():
    assert layers.RandomResize([24, 8, 16])(SAMPLE["image"]).shape == (16, 16, 3)


def test_steps_that_would_not_know_their_batch_are_refused():
    for step in (layers.RandomResize(SIZES), layers.Schedule(layers.RandomFlip())):
        with pytest.raises(ValueError, match=f"{type(step).__name__} must come before MapFn"):
            load([BOXES_ONLY], layers.MapFn(step))
    dispatcher = tf.data.experimental.service.DispatchServer()
    with pytest.raises(ValueError, match="`service` cannot run RandomResize"):
        load([BOXES_ONLY], layers.Schedule(layers.RandomResize(SIZES)), service=dispatcher.target)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: layers.Schedule([], 5, 4), "stop_epoch"),
        (lambda: layers.Schedule([], -1), "start_epoch"),
        (lambda: layers.Schedule([], stop_epoch=0.9), "stop_epoch"),
        (lambda: layers.Schedule(90), "layers"),
        (lambda: layers.RandomResize(640), "sizes"),
        (lambda: layers.RandomResize([]), "sizes"),
        (lambda: layers.RandomResize([(1, 2, 3)]), "sizes"),
        (lambda: layers.RandomResize([8, 16], widths=[8]), "widths"),
        (lambda: layers.Letterbox(480, 640), "center"),
        (lambda: layers.Mosaic(8, layout="deim"), "layout"),
        (lambda: layers.ColorJitter(brightness_factor=(-1, 1)), "brightness_factor"),
        (lambda: layers.FilterObjects(max_aspect_ratio=0.5), "max_aspect_ratio"),
    ],
)
def test_a_wrong_argument_is_named(make, name):
    with pytest.raises(ValueError, match=f"`{name}` must be"):
        make()
