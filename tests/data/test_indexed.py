"""The default order of training: any record at any position."""

import os
import warnings
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import data, layers
from detection_ops.data.order import buffered, permuted
from detection_ops.data.sources.feed import EPOCH, FILE, INDEX, PART, IndexedFeed
from tests.data.support import DECODE, assert_same, error_of, garbled, ids, write, write_shards


class Places(IndexedFeed):
    def __init__(self, count, number=-1):
        self.count, self.number = count, number

    def read(self, places):
        return places


def order(count, number=-1, **options):
    options = {"seed": 0, "epochs": None, "shuffle": True} | options
    return permuted.Permuted(feed=Places(count, number), **options)


def places(dataset, count=10**6):
    return np.concatenate(
        [np.zeros([0, *dataset.element_spec.shape], int), *dataset.take(count).batch(4096)]
    )


def test_epochs_are_unrelated_permutations_with_partners_from_all_over():
    found = places(order(3000, epochs=2, partners=1).items())
    first, second = found[:, 0, INDEX].reshape(2, -1)
    assert sorted(first) == sorted(second) == list(range(3000))
    others = [range(3000), second, found[:3000, 1, INDEX], np.roll(first, 1)]
    assert np.abs(np.corrcoef([first, *others])[0, 1:]).max() < 0.06
    assert len(set(found[:300, 1, INDEX] // 100)) == 30


@pytest.mark.parametrize("count", [1, 2, 7])
def test_readers_take_turns_and_can_start_anywhere(count):
    whole = places(order(count, epochs=9).items())
    for reader in range(3):
        own = order(count, epochs=9, reader=reader, readers=3)
        assert own.length(reader) == len(whole[reader::3])
        np.testing.assert_array_equal(places(own.items(2)), whole[reader::3][2:])


def test_pieces_for_a_service_hold_each_record_once():
    found = places(order(1000, epochs=1, every_nth=2).items(in_pieces=True))
    assert sorted(found[:, INDEX]) == list(range(0, 1000, 2))


def test_a_far_start_takes_no_time():
    [place] = places(order(10).items(10**13 + 4), 1)
    assert place[EPOCH] == 10**12


def test_repeats_are_their_factor_rounded_either_way_and_right_on_average():
    factors = np.array([1, 2.5, 1, 1.25, 3.25])
    found = places(order(5, epochs=200, factors=factors).items()).reshape(200, 9, 5)
    times = np.array([np.bincount(epoch[:, INDEX]) for epoch in found])
    assert (np.abs(times - factors) < 1).all()
    np.testing.assert_allclose(times.mean(0), factors, atol=0.1)
    assert all(len({(i, part) for i, part in epoch[:, [INDEX, PART]]}) == 9 for epoch in found)


@pytest.mark.parametrize("epochs", [None, 3])
def test_weighted_sources_keep_their_proportion_and_can_start_anywhere(epochs):
    orders = [order(count, -1 - n, epochs=epochs) for n, count in enumerate([4, 30, 9])]
    whole = places(permuted.mixed(orders, [5, 1, 2], 0), 160)
    counts = np.bincount(-1 - whole[:, FILE]).tolist()
    assert counts == ([100, 20, 40] if epochs is None else [12, 90, 27])
    for start in (1, 19, 77, 128):
        found = places(permuted.mixed(orders, [5, 1, 2], start), 160 - start)
        np.testing.assert_array_equal(found, whole[start:])


@pytest.mark.slow
def test_a_checkpoint_is_small_and_exact_with_skipping_and_further_steps(tmp_path):
    path = write(tmp_path / "a", [*range(30), garbled(30), garbled(31)])
    steps = [DECODE, layers.RandomFlip(), layers.Resize(300, 300)]
    options = {"batch_size": 5, "training": True, "on_error": "skip"}
    dataset = data.load(path, steps, **options).map(lambda batch: batch)
    first = iter(dataset)
    saved, batches = [], []
    for step in range(12):
        saved.append(tf.train.Checkpoint(batches=first).write(str(tmp_path / f"state{step}")))
        batches.append(next(first))
    assert sum(each.stat().st_size for each in tmp_path.glob("state11.*")) < 10_000
    for step in (7, 0, 3):  # Into an iterator that is under way.
        tf.train.Checkpoint(batches=first).read(saved[step]).assert_consumed()
        assert_same([next(first) for _ in range(5)], batches[step : step + 5])

    other = iter(data.load(path, steps, **options, seed=1).map(lambda batch: batch))
    tf.train.Checkpoint(batches=other).read(saved[3])
    assert "from a run with other files, or another seed" in error_of(other)


def test_one_flipped_byte_costs_one_record_and_changed_files_are_noticed(tmp_path):
    paths = write_shards(tmp_path, [9, 1])
    (tmp_path / "empty").touch()
    content = bytearray(Path(paths[0]).read_bytes())
    for at in (3, 4 * len(content) // 9 + 50):  # In the first header, and in the fifth record.
        content[at] ^= 1
    Path(paths[0]).write_bytes(content)
    options = {"batch_size": 4, "training": True, "epochs": 1, "max_bad_share": 1}
    dataset = data.load([*paths, tmp_path / "empty"], DECODE, on_error="skip", **options)
    assert sorted(ids(dataset)) == [1, 2, 3, 5, 6, 7, 8, 9]
    assert dataset.skipped.counts == {"corrupt-file": 1, "damaged-file": 1, "empty-file": 1}
    assert any(each.startswith(f"{paths[0]}, record 4: ") for each in dataset.skipped.messages)

    os.remove(paths[1])
    assert sorted(ids(dataset)) == [1, 2, 3, 5, 6, 7, 8]
    for grown_or_replaced in ([9, 10], [8]):
        write(Path(paths[1]), grown_or_replaced)
        assert f"{paths[1]}: the file has changed since" in error_of(dataset)


@pytest.mark.parametrize("drop_remainder", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_readers_make_equal_steps_from_one_file(tmp_path, drop_remainder):
    path = write(tmp_path / "a", range(9 - 2 * drop_remainder))
    options = {"batch_size": 4, "training": True, "epochs": 1, "drop_remainder": drop_remainder}
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        contexts = [tf.distribute.InputContext(2, reader, 2) for reader in range(2)]
        parts = [list(data.load(path, DECODE, input_context=each, **options)) for each in contexts]
    assert len(parts[0]) == len(parts[1]) == 2 - drop_remainder
    assert len({*ids(parts[0]), *ids(parts[1])}) == 4 * len(parts[0])
    assert sum("same number of steps" in str(each.message) for each in said) == 1 - drop_remainder


def test_a_weak_shuffle_is_named_with_its_fix(tmp_path, monkeypatch):
    monkeypatch.setattr(buffered, "SHUFFLE_RECORDS", 2)
    path = write(tmp_path / "a", [0] * 9, "GZIP")  # Packed, they take the room of one.
    with pytest.warns(UserWarning, match="9 records are shuffled only 2 at a time.*unpack them"):
        data.load(path, DECODE, batch_size=2, training=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*shuffled only")
        data.load(path, DECODE, batch_size=2, training=True, shuffle="buffer")
