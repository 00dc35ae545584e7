"""`cache=`: the same pixels, from fewer decodes."""

import copy
import shutil
import time
import weakref

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import data, layers
from detection_ops.data import cache, skipped, threads
from detection_ops.engine.render.decoding import ImageFile
from detection_ops.images import detached, headers
from detection_ops.records.index import IndexedFile
from tests.data import support
from tests.decoding.records import encode
from tests.layers import painting
from tests.layers.painting import scene

LETTERBOX = layers.Pipeline([layers.DecodeExample(), layers.Letterbox(100)])


def write(path, *samples):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for sample in samples:
            writer.write(painting.record(sample, "jpeg"))
    return path


def images(dataset):
    return np.concatenate([batch["image"] for batch in dataset])


@pytest.fixture
def decodes(monkeypatch):
    """The bytes of each file that was decoded whole in Python."""
    support.settle()
    found, decode = [], ImageFile.decode

    def noted(file, *arguments):
        found.append(bytes(detached.resolve(file.data)))
        return decode(file, *arguments)

    monkeypatch.setattr(ImageFile, "decode", noted)
    return found


def greys(path, count):
    return write(
        path, *({**scene(), "image": np.full([40, 60, 3], 5 * n, np.uint8)} for n in range(count))
    )


@pytest.mark.slow
def test_a_folder_is_read_back_and_never_when_half_written(tmp_path, load_renderer):
    records = write(tmp_path / "a", scene(zoom=5), scene({2: (0, 0, 50, 50)}))
    expected = images(data.load(records, LETTERBOX, batch_size=2))
    folder = tmp_path / "cache [1]*"
    cached = data.load(records, LETTERBOX, batch_size=2, cache=folder)
    np.testing.assert_array_equal(images(cached), expected)
    kept = sorted(path for path in folder.rglob("*") if path.is_file())
    # The large image is kept at a quarter of its size.
    assert sorted(path.stat().st_size // 1000 for path in kept) == [96 * 150 * 3 // 1000, 67]

    whole, stamp = kept[0].read_bytes(), kept[1].stat().st_mtime_ns
    for broken in (b"", whole[:500], whole[:-1] + bytes([whole[-1] ^ 1])):
        kept[0].write_bytes(broken)
        np.testing.assert_array_equal(images(cached), expected)
        assert kept[0].read_bytes() == whole and kept[1].stat().st_mtime_ns == stamp

    write(records, scene({2: (0, 0, 50, 50)}), scene({3: (0, 0, 96, 150)}))
    assert images(data.load(records, LETTERBOX, batch_size=2, cache=folder))[1, 30, 50, 2] > 250

    larger = layers.Pipeline([layers.DecodeExample(), layers.Letterbox(750)])
    write(records, scene(zoom=5))
    (image,) = images(data.load(records, larger, batch_size=2, cache=folder))
    file = painting.encode(scene(zoom=5)["image"], "jpeg")
    np.testing.assert_array_equal(image[:480], tf.io.decode_jpeg(file))


@pytest.mark.slow
def test_augmentation_stays_fresh_and_on_its_paint_and_resumes(tmp_path, load_renderer):
    records = write(tmp_path / "a", scene(zoom=9))
    steps = [
        painting.DECODE,
        layers.RandomCrop(area=(0.5, 1), min_visible=0),
        layers.ScaleJitter(128, (0.4, 1.5)),
    ]
    iterator = iter(data.load(records, steps, batch_size=1, training=True, cache="memory"))
    batches = [next(iterator) for _ in range(6)]
    assert len({batch["transform"].numpy().tobytes() for batch in batches}) == 6
    for batch in batches:
        painting.assert_on_paint({key: value.numpy()[0] for key, value in batch.items()})
    checkpoint = tf.train.Checkpoint(iterator=iterator)
    saved = checkpoint.save(tmp_path / "checkpoint")
    following = next(iterator)["image"]
    checkpoint.restore(saved)
    np.testing.assert_array_equal(next(iterator)["image"], following)


def test_memory_keeps_to_its_budget(tmp_path, decodes, load_renderer):
    dataset = data.load(
        greys(tmp_path / "a", 3), support.DECODE, batch_size=1, cache=2 * 40 * 60 * 3
    )
    for _ in range(2):
        np.testing.assert_allclose(images(dataset).mean((1, 2, 3)), [0, 5, 10], atol=1)
    assert len(decodes) == 4


def test_a_mosaic_reads_and_decodes_each_image_once_and_a_batch_shows_many(
    tmp_path, decodes, monkeypatch
):
    reads, read = [], IndexedFile.__getitem__

    def read_slowly(file, index):
        reads.append(index)
        time.sleep(0.01)  # Meanwhile, another thread asks for the same partner.
        return read(file, index)

    monkeypatch.setattr("detection_ops.machine.cores", lambda: 8)
    steps = [support.DECODE, layers.Mosaic(64, center=0.5)]
    dataset = data.load(greys(tmp_path / "a", 48), steps, batch_size=8, training=True, epochs=1)
    monkeypatch.setattr(IndexedFile, "__getitem__", read_slowly)
    for batch in dataset:
        assert len(np.unique(np.round(batch["image"].numpy()[:, 30:34:3, 30:34:3] / 5))) >= 18
    assert sorted(reads) == list(range(48))
    assert len(decodes) == len(set(decodes)) == 48


def test_threads_that_meet_the_same_fault_report_it_once(tmp_path, monkeypatch):
    lines = []

    def print_slowly(text, **_):
        time.sleep(0.05)
        lines.append(text)

    store, counter = cache.FolderStore(str(tmp_path / "cache")), skipped.Skipped()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    monkeypatch.setattr("builtins.print", print_slowly)
    pool = threads.ThreadPool(4)
    pool.map(lambda key: store.put(key, np.zeros([2, 2, 3], np.uint8)), "abcd")
    pool.map(counter.add, ["record 3 [bad-box]"] * 4)
    assert len(lines) == 2 and counter.counts == {"bad-box": 4}
    assert copy.deepcopy(counter).counts == {"bad-box": 4}


@pytest.mark.parametrize("budget", [1, 10**9])
def test_a_window_is_the_same_whether_its_image_fitted_or_not(budget):
    file = encode(np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8), "JPEG")
    kept = cache.ImageCache(cache.MemoryStore(budget), None, 0)
    for ys, xs in [np.s_[17:60, 33:91], np.s_[0:9, 380:400], np.s_[200:300, 0:400]]:
        found = kept.window(ImageFile(file, (300, 400), headers.JPEG), 0, ys, xs)
        np.testing.assert_array_equal(found, tf.io.decode_jpeg(file)[ys, xs])


@pytest.mark.slow
def test_a_folder_that_cannot_be_written_costs_no_record(tmp_path, capfd, load_renderer):
    records = write(tmp_path / "a", scene(), scene({2: (0, 0, 50, 50)}))
    cached = data.load(records, LETTERBOX, batch_size=2, cache=tmp_path / "cache", on_error="skip")
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    assert [len(images(cached)) for _ in range(3)] == [2] * 3
    assert not cached.skipped.total
    assert capfd.readouterr().err.count("cannot write to the cache folder") == 1


def test_memory_goes_with_its_dataset(tmp_path, monkeypatch, load_renderer):
    kept, put = [], cache.MemoryStore.put

    def noted(store, key, pixels):
        kept.append(weakref.ref(pixels))
        put(store, key, pixels)

    support.settle()
    monkeypatch.setattr(cache.MemoryStore, "put", noted)
    dataset = data.load(write(tmp_path / "a", scene()), LETTERBOX, batch_size=1, cache="memory")
    batches = iter(dataset.repeat())
    next(batches)
    del dataset
    assert support.remain(kept, down_to=1) == 1
    del batches
    assert support.remain(kept) == 0


class Magnify(layers.SampleLayer):
    def apply(self, plan, context):
        return plan.place(plan.size // 4)


class HonestMagnify(Magnify):
    def max_zoom(self, training):
        return 4


class MagnifiedFlip(layers.RandomFlip):
    apply = Magnify.apply


# The bounds are worked out by hand for an image of 200 x 500.
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([layers.RandomFlip(), layers.ScaleJitter(40)], 2 * 40 / 500),
        ([layers.SSDRandomCrop(), layers.Resize(30, 50)], 20**0.5 * 50 / 200),
        ([layers.RandomIoUCrop(), layers.RandomRotation90(), layers.Letterbox(40)], 40 / 0.3 / 200),
        ([layers.RandomAspectCrop(0.5), layers.ResizeShortestSide((20, 30), 90)], 2 * 30 / 200),
        ([layers.Letterbox(40), layers.RandomSquareCrop(), layers.Resize(40, 40)], 40 / 0.6 / 200),
        ([layers.ScaleJitter(20), layers.Letterbox(80)], 2 * 80 / 200),
        ([layers.RandomApply(HonestMagnify()), layers.Letterbox(40)], 4 * 40 / 200),
        ([layers.Schedule(layers.ScaleJitter(40), 3)], 2 * 40 / 500),
        ([layers.Schedule(layers.RandomResize([20, (30, 50)]))], 50 / 200),
    ],
)
def test_no_draw_shows_more_detail_than_is_kept(steps, expected):
    pipeline, sample = layers.Pipeline(steps), {"image": np.zeros([200, 500, 3], np.uint8)}
    bound = cache.largest_scale(pipeline, True)(500, 200)
    assert bound == pytest.approx(expected)
    scales = [np.abs(pipeline(sample, True, seed)["transform"][:2, :2]).max() for seed in range(12)]
    assert max(scales) <= expected * 1.02


@pytest.mark.parametrize(
    "steps",
    [
        [layers.RandomCrop()],
        [layers.RandomBlur(), layers.Letterbox(8)],
        [layers.Letterbox(8, sampling="tf1")],
        [layers.RandomApply(layers.Resize(4, 4)), layers.Letterbox(8)],
        [layers.RandomAffine(size=4), layers.Letterbox(8)],
        [layers.Schedule(layers.RandomTile(4))],
        [Magnify(), layers.Letterbox(8)],
        [MagnifiedFlip(), layers.Letterbox(8)],
    ],
)
def test_images_stay_whole_where_no_bound_is_known(steps):
    assert cache.largest_scale(layers.Pipeline(steps), True) is None


def test_a_step_of_the_users_own_keeps_images_whole_in_evaluation_too():
    assert cache.largest_scale(layers.Pipeline([Magnify(), LETTERBOX]), False) is None


def test_a_bad_cache_is_named(tmp_path):
    with pytest.raises(ValueError, match="cache=-1"):
        data.load(write(tmp_path / "a", scene()), LETTERBOX, batch_size=1, cache=-1)
