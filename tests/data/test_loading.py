import collections

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import data, layers, machine
from detection_ops.errors import MissingFileError
from tests.data.support import DECODE, PHOTO, assert_same, ids, numbered, write, write_shards
from tests.decoding.records import BOXES, MASKS, encode, record, sequence

AUGMENT = [DECODE, layers.RandomFlip(), layers.ColorJitter(brightness=0.5)]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("records"), [9, 4, 7])


@pytest.fixture(scope="module")
def training(paths):
    return data.load(paths, AUGMENT, batch_size=4, training=True, seed=3)


def test_evaluation_is_one_pass_in_order_whatever_the_compression(tmp_path):
    for index, kind in enumerate(["GZIP", "", "ZLIB"]):
        write(tmp_path / f"{index}.record", range(7 * index, 7 * index + 7), kind)
    dataset = data.load(tmp_path / "*.record", DECODE, batch_size=8)
    batches = list(dataset)
    assert ids(batches) == list(range(21))
    assert [len(batch["image"]) for batch in batches] == [8, 8, 5]
    np.testing.assert_array_equal(batches[2]["image"][4], tf.io.decode_jpeg(PHOTO))
    assert data.count(tmp_path / "*.record") == 21
    assert len(dataset) == len(dataset.take(9).map(lambda batch: 0)) == 3


def test_each_epoch_has_each_record_once_in_a_new_order_with_new_draws(training):
    assert training.element_spec["image"].shape[0] == 4
    assert training.cardinality() == tf.data.INFINITE_CARDINALITY
    batches = list(training.take(15))
    epochs = np.reshape(ids(batches), [3, 20])
    np.testing.assert_array_equal(np.sort(epochs), [range(20)] * 3)
    assert len({tuple(epoch) for epoch in epochs}) == 3
    assert len({image.tobytes() for batch in batches for image in batch["image"].numpy()}) > 50


def test_the_seed_alone_decides_the_batches(paths, training, monkeypatch):
    expected = list(training.take(8))
    monkeypatch.setattr(machine, "cores", lambda: 40)
    options = tf.data.Options()
    options.threading.private_threadpool_size = 7
    tf.random.set_seed(11)
    try:
        again = data.load(paths, AUGMENT, batch_size=4, training=True, seed=3)
    finally:
        tf.random.set_seed(None)
    assert_same(list(again.with_options(options).take(8)), expected)
    other = data.load(paths, DECODE, batch_size=4, training=True, seed=4)
    assert ids(other.take(8)) != ids(expected)


def test_start_step_continues_in_a_later_epoch(paths, training):
    resumed = data.load(paths, AUGMENT, batch_size=4, training=True, seed=3, start_step=12)
    assert_same(list(resumed.take(5)), list(training.skip(12).take(5)))


def test_finite_training_drops_nothing(paths):
    found = ids(data.load(paths, DECODE, batch_size=7, training=True, epochs=2, shuffle=3))
    assert sorted(found[:20]) == sorted(found[20:]) == list(range(20))


def test_stored_order_every_nth_and_dropped_remainder(paths):
    options = {"shuffle": False, "every_nth": 3, "drop_remainder": True}
    dataset = data.load(paths, DECODE, batch_size=4, training=True, epochs=2, **options)
    assert dataset.element_spec["source_id"].shape == [4]
    assert ids(dataset) == ([0, 3, 6, 9, 12, 15, 18] * 2)[:12]


def test_sources_are_drawn_by_weight(paths):
    sources = [[paths[0]], paths[1], paths[2]]
    dataset = data.load(sources, DECODE, batch_size=100, training=True, weights=[1, 3, 0])
    found = np.array(ids(dataset.take(6)))
    assert found.max() == 12
    assert np.mean(found >= 9) == pytest.approx(0.75, abs=0.06)
    assert np.ptp(np.bincount(found)[:9]) <= 1


def test_images_of_rare_classes_are_repeated(tmp_path):
    labels = [[1, 2]] + [[1, 3]] * 4 + [[1, 1]] * 11
    path = write(
        tmp_path / "a", [numbered(n, object__class__label=c) for n, c in enumerate(labels)]
    )
    dataset = data.load(
        path, DECODE, batch_size=64, training=True, epochs=40, repeat_threshold=9 / 16
    )
    times = collections.Counter(ids(dataset))
    assert times[0] == 3 * 40
    assert np.mean([times[n] for n in range(1, 5)]) == pytest.approx(1.5 * 40, abs=6)
    assert {times[n] for n in range(5, 16)} == {40}


@pytest.mark.slow
def test_evaluation_takes_every_frame(tmp_path):
    path = write(tmp_path / "clips", [sequence(), b"nonsense", sequence()])
    decode = layers.DecodeExample({1: "cat", 2: "dog"}, frame=-1)
    dataset = data.load(path, decode, batch_size=9, on_error="skip")
    [batch] = dataset
    assert batch["source_id"].numpy().tolist() == [b"a", b"b", b"c"] * 2
    assert batch["num_groundtruth_boxes"].numpy().tolist() == [2, 0, 1] * 2
    assert dataset.skipped.counts == {"not-an-example": 1}


@pytest.fixture(scope="module")
def uneven(tmp_path_factory):
    """A 6 x 8 image with two objects, and a 12 x 4 one with one."""
    tall = {"encoded": encode(np.full((12, 4, 3), 9, np.uint8))}
    tall["object/mask"] = [encode(np.ones((12, 4), np.uint8))]
    both = [record({"object/mask": [encode(mask) for mask in MASKS]}), record(tall, BOXES[:1])]
    return write(tmp_path_factory.mktemp("uneven") / "a", both * 3)


WITH_MASKS = layers.DecodeExample(masks=True)


def test_images_of_different_sizes_are_padded_and_boxes_follow(uneven):
    batch = next(iter(data.load(uneven, [WITH_MASKS, layers.PadObjects(3)], batch_size=2)))
    assert batch["true_image_shape"].numpy().tolist() == [[6, 8, 3], [12, 4, 3]]
    pixels = batch["groundtruth_boxes"] * [12, 8, 12, 8]
    np.testing.assert_allclose(pixels[0, :2], BOXES * [6, 8, 6, 8])
    np.testing.assert_allclose(pixels[1, 0], BOXES[0] * [12, 4, 12, 4])
    assert batch["groundtruth_classes"].numpy().tolist() == [[1, 2, -1], [1, -1, -1]]
    masks = np.zeros((2, 3, 12, 8), np.uint8)
    masks[0, :2, :6], masks[1, 0, :, :4] = MASKS, 1
    np.testing.assert_array_equal(batch["groundtruth_instance_masks"], masks)


@pytest.mark.parametrize("rows", [None, 4])
def test_masks_of_one_size_are_padded_when_batched(uneven, rows):
    steps = [WITH_MASKS, layers.Resize(6, 8), *([layers.PadObjects(rows)] if rows else [])]
    dataset = data.load(uneven, steps, batch_size=2)
    assert dataset.element_spec["groundtruth_instance_masks"].shape.as_list() == [None, rows, 6, 8]
    batch = next(iter(dataset))
    masks = np.zeros((2, rows or 2, 6, 8), np.uint8)
    masks[0, :2], masks[1, 0] = MASKS, 1
    np.testing.assert_array_equal(batch["groundtruth_instance_masks"], masks)
    assert batch["groundtruth_classes"][:, :2].numpy().tolist() == [[1, 2], [1, -1]]
    assert batch["num_groundtruth_boxes"].numpy().tolist() == [2, 1]


def test_ragged_objects_grouped_by_aspect_ratio(uneven):
    batches = list(data.load(uneven, WITH_MASKS, batch_size=2, ragged=True, aspect_ratios=[1]))
    found = sorted(
        (b["image"].shape.as_list(), b["groundtruth_classes"].to_list()) for b in batches
    )
    assert found == [
        ([1, 6, 8, 3], [[1, 2]]),
        ([1, 12, 4, 3], [[1]]),
        ([2, 6, 8, 3], [[1, 2], [1, 2]]),
        ([2, 12, 4, 3], [[1], [1]]),
    ]


def test_layers_for_whole_batches_come_last_and_can_take_ragged_ones(uneven):
    steps = [DECODE, layers.Resize(6, 8), layers.ToKerasTargets("rel_yxyx")]
    images, targets = next(iter(data.load(uneven, steps, batch_size=2, ragged=True)))
    assert images.shape == [2, 6, 8, 3]
    assert targets["labels"].numpy().tolist() == [[0, 1], [0, -1]]


def test_a_last_step_may_return_anything(uneven):
    steps = [DECODE, lambda sample: (sample["filename"], {"ids": sample["groundtruth_classes"]})]
    names, labels = next(iter(data.load(uneven, steps, batch_size=2)))
    assert names.numpy().tolist() == [b"pets.png"] * 2
    assert labels["ids"].numpy().tolist() == [[1, 2], [1, 0]]


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_compressed_files_are_shuffled_as_plain_ones_are(tmp_path, training, compression):
    path = write(tmp_path / "a", range(20), compression)
    packed = data.load(path, AUGMENT, batch_size=4, training=True, seed=3)
    assert_same(list(packed.take(7)), list(training.take(7)))


def test_each_whole_pass_is_the_next_epoch(paths, training):
    dataset = data.load(paths, AUGMENT, batch_size=4, training=True, seed=3, epochs=1)
    assert len(dataset) == 5
    next(iter(dataset))  # An abandoned pass moves nothing.
    first = iter(dataset)
    counted = [next(first) for _ in range(5)]  # As in Keras, which never meets the end.
    assert_same([*counted, *dataset, *dataset], list(training.take(15)))


def test_a_pass_from_a_step_runs_to_the_end_of_its_epoch(paths, training):
    expected, step = list(training.take(15)), tf.Variable(0, dtype=tf.int64)
    options = {"batch_size": 4, "training": True, "seed": 3, "epochs": 1}
    dataset = data.load(paths, AUGMENT, start_step=7, **options)
    assert_same([*dataset, *dataset], expected[7:])
    dataset = data.load(paths, AUGMENT, start_step=step, **options)
    assert len(dataset) == len(dataset.map(lambda batch: 0).prefetch(1)) == 5
    for start, stop in [(13, 15), (5, 10), (5, 10)]:
        step.assign(start)
        assert_same(list(dataset), expected[start:stop])


def test_no_match_is_an_error(tmp_path):
    for files in (tmp_path / "*.tfrecord", []):
        with pytest.raises(MissingFileError):
            data.load(files, DECODE, batch_size=1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("batch_size", 0), ("epochs", 0), ("on_error", "ignore"), ("max_bad_share", 5)],
        *[("weights", [1]), ("weights", [0, 0, 0]), ("weights", [1, -1, 1]), ("every_nth", 0)],
        *[("aspect_ratios", True), ("shuffle", -1), ("start_step", -1), ("seed", 0.5)],
        *[("service", "no-port"), ("repeat_threshold", 2)],
    ],
)
def test_a_bad_argument_is_named(paths, name, value):
    with pytest.raises(ValueError, match=f"`{name}`"):
        data.load(paths, DECODE, **{"batch_size": 1, name: value})


def test_loading_inside_a_function(paths, monkeypatch):
    monkeypatch.setenv("AUTOGRAPH_STRICT_CONVERSION", "1")  # Its warnings become errors.

    @tf.function
    def images(**options):
        total = 0
        for batch in data.load(paths, DECODE, batch_size=8, **options):
            total += tf.shape(batch["image"])[0]
        return total

    assert images() == 20
    assert images(cache="memory", training=True, epochs=1) == 20
    with pytest.raises(ValueError, match="`seed` must be a number"):
        images(seed=tf.constant(1))
