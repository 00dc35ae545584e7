"""Which records make each batch. No pipeline runs here."""

import collections
import itertools

import numpy as np
import pytest
import tensorflow as tf

from detection_ops.data import orders
from detection_ops.data.orders import ENDLESS, IndexOrder, StreamOrder
from detection_ops.data.sampler import Sampler
from detection_ops.data.sources.base import IndexedSource, Stream


class Numbers(IndexedSource):
    def __init__(self, count, number=-1):
        self.count, self.files = count, [number]

    def __len__(self):
        return self.count


class Files(Stream):
    def __init__(self, sizes, first=0, is_countable=True):
        self.sizes = dict(enumerate(sizes, first))
        self.files, self.is_countable, self.reads = list(self.sizes), is_countable, 0
        self.counts = dict(self.sizes) if is_countable else {}

    def read(self, file):
        for index in range(self.sizes[file]):
            self.reads += 1
            yield b"%d/%d" % (file, index)

    def size(self, file):
        return self.sizes[file]


def order(count, number=-1, **options):
    return IndexOrder(source=Numbers(count, number), **{"seed": 0, "shuffle": 1} | options)


def sampler(*given, **options):
    defaults = {"weights": None, "training": True, "epochs": None, "drop_remainder": False}
    return Sampler(orders=given, **defaults | {"batch_size": 1} | options)


def key(record):
    return record.epoch, record.file, record.index, record.repeat, record.element


def taken(sampler, number=0, start=0, most=10**6):
    """Each batch as a list of slots, and each slot as its record and its neighbours."""
    return [
        [(key(slot.record), [*map(key, slot.neighbours)]) for slot in batch]
        for batch in itertools.islice(sampler.batches(number, start), most)
    ]


def indices(records):
    return [record.index for record in records]


def test_epochs_are_unrelated_permutations():
    first, second = np.reshape(indices(order(3000).records(range(2))), [2, -1])
    assert sorted(first) == sorted(second) == list(range(3000))
    others = [range(3000), second, np.roll(first, 1)]
    assert np.abs(np.corrcoef([first, *others])[0, 1:]).max() < 0.06


@pytest.mark.parametrize("count", [1, 2, 7])
def test_readers_take_turns_and_can_start_anywhere(count):
    whole = [*map(key, order(count).records(range(9)))]
    for reader in range(3):
        own = order(count, reader=reader, readers=3)
        assert own.count(range(9)) == len(whole[reader::3])
        assert [key(x)[:3] for x in own.records(range(9), 2)] == [
            x[:3] for x in whole[reader::3][2:]
        ]


def test_a_far_start_takes_no_time():
    assert next(order(10).records(range(ENDLESS), 10**13 + 4)).epoch == 10**12


def test_repeats_are_their_factor_rounded_either_way_and_right_on_average():
    factors = np.array([1, 2.5, 1, 1.25, 3.25])
    found = [(x.index, x.repeat) for x in order(5, repeats={-1: factors}).records(range(200))]
    epochs = np.reshape(found, [200, 9, 2])
    times = np.array([np.bincount(epoch[:, 0]) for epoch in epochs])
    assert (np.abs(times - factors) < 1).all()
    np.testing.assert_allclose(times.mean(0), factors, atol=0.1)
    assert all(len(np.unique(epoch, axis=0)) == 9 for epoch in epochs)


@pytest.mark.parametrize("epochs", [None, 3])
def test_weighted_sources_keep_their_proportion(epochs):
    given = [order(count, -1 - n) for n, count in enumerate([4, 30, 9])]
    batches = taken(sampler(*given, weights=[5, 1, 2], epochs=epochs), most=160)
    counts = np.bincount([-1 - record[1] for [(record, _)] in batches]).tolist()
    assert counts == ([100, 20, 40] if epochs is None else [12, 90, 27])


@pytest.mark.parametrize("size", [1, 5, 300])
def test_a_stream_is_interleaved_and_shuffled_as_by_tf_data(size):
    lengths = np.random.default_rng(size).integers(1, 9, 40)
    parts = tf.data.Dataset.from_tensor_slices((100 * np.arange(40), lengths))
    merged = parts.interleave(lambda start, count: tf.data.Dataset.range(start, start + count), 16)
    expected = merged.shuffle(size, 7, reshuffle_each_iteration=False)
    files = (iter(range(100 * n + 1, 100 * n + 1 + count)) for n, count in enumerate(lengths))
    seed = tf.compat.v1.random.get_seed(7)
    found = orders._shuffle(orders._interleave(files, 16), size, np.array(seed))
    assert [each - 1 for each in found] == list(expected.as_numpy_iterator())


def test_a_stream_is_read_again_only_from_the_start_of_its_epoch():
    source = Files([30, 20], is_countable=False)
    stream = StreamOrder(source=source, seed=0, shuffle=4)
    assert next(stream.records(range(ENDLESS), 1000 * 50 + 7)).epoch == 1000
    assert source.reads == 50 + 7 + 4  # Once to count it.


@pytest.mark.parametrize("shuffle", [1, 0])
def test_neighbours_are_uniform_over_the_source_and_many(shuffle):
    batches = sampler(order(2000, shuffle=shuffle), window=128).batches(0, 0)
    slots = [slot for [slot] in itertools.islice(batches, 8000)]
    assert {len({*indices(slot.neighbours)}) for slot in slots[:2000]} == {127, 128}
    pairs = np.array(
        [(slot.record.index, slot.neighbours[n % 100].index) for n, slot in enumerate(slots)]
    )
    table, *_ = np.histogram2d(*pairs.T, bins=4)
    assert np.abs(table / 500 - 1).max() < 0.35


def random_samplers(random):
    """One for each reader of a run with random options."""
    readers, replicas = random.choice([1, 1, 2, 3]), random.choice([1, 1, 2, 3])
    training, epochs = random.random() < 0.8, [None, 1, 1, 3][random.integers(4)]
    epochs = epochs if training else 1
    makers = []
    for number in range(random.integers(1, 3)):
        options = {
            "seed": number,
            "shuffle": int(random.choice([0, 5])) * training,
            "readers": readers,
        }
        options["every_nth"] = random.choice([1, 1, 2])
        if is_stream := random.random() < 0.5:
            source = Files(random.integers(6, 15, random.integers(1, 4)), 10 * number, number == 0)
        else:
            source = Numbers(random.integers(6, 30), -1 - number)
        if training and random.random() < 0.3:
            sizes = source.sizes if is_stream else {-1 - number: len(source)}
            options["repeats"] = {file: 1 + random.random(n) for file, n in sizes.items()}
        makers.append((StreamOrder if is_stream else IndexOrder, options | {"source": source}))
    options = {"training": training, "epochs": epochs, "replicas": replicas}
    options |= {
        "batch_size": random.integers(1, 5),
        "window": int(random.choice([0, 6])) * training,
    }
    options |= {"drop_remainder": epochs is None or random.random() < 0.3}
    options["weights"] = [2, 1][: len(makers)] if training else None
    if random.random() < 0.3:
        options |= {"group_of": lambda record: record.index % 3, "groups": 3}
    return [
        sampler(*(make(reader=reader, **own) for make, own in makers), **options)
        for reader in range(readers)
    ]


@pytest.mark.parametrize("seed", range(150))
def test_any_run_resumes_exactly_and_keeps_its_replicas_in_step(seed):
    random = np.random.default_rng(seed)
    samplers = random_samplers(random)
    first, number = samplers[0], 2 * (samplers[0].epochs == 1 and samplers[0].training)
    passes = [taken(each, number, most=400 if first.epochs else 40) for each in samplers]
    for each, whole in zip(samplers, passes, strict=True):
        for start in {1, len(whole), *random.integers(0, len(whole) + 1, 3)}:
            most = 400 if first.epochs else 40 - start
            assert taken(each, number, start, most) == whole[start:]
        assert not each.has_length or each.length == len(whole)
        assert all(0 < len(batch) <= each.batch_size for batch in whole)
        assert not each.drop_remainder or {*map(len, whole)} <= {each.batch_size}
        assert not each.group_of or all(len({x[2] % 3 for x, _ in b}) == 1 for b in whole)
    if first.training:
        assert len({*map(len, passes)}) == 1
        assert first.epochs is None or len(passes[0]) % first.replicas == 0
    varies = any(order.repeats or order.every_nth > 1 for order in first.orders)
    if first.epochs and not first.drop_remainder and not varies:  # Nothing is lost.
        seen = collections.Counter(x[:3] for whole in passes for b in whole for x, _ in b)
        sizes = [
            x.source.sizes.values() if isinstance(x, StreamOrder) else [len(x.source)]
            for x in first.orders
        ]
        assert len(seen) == first.epochs * sum(map(sum, sizes))
        may_fill = first.training and (first.group_of or first.replicas * len(samplers) > 1)
        assert may_fill or set(seen.values()) == {1}


@pytest.mark.parametrize(
    ("count", "size", "expected"),
    [
        (9, 2, [2, 2, 2, 1, 1, 1]),
        (19, 4, [4] * 4 + [2, 1]),
        (17, 4, [4, 4, 3, 2, 2, 2]),
        (3, 1, [1] * 4),
    ],
)
def test_two_replicas_share_the_last_records(count, size, expected):
    batches = taken(sampler(order(count), epochs=1, batch_size=size, replicas=2))
    assert [*map(len, batches)] == expected
    assert len({record for batch in batches for record, _ in batch}) == count
