"""`load(renderer=...)`: the same batches from both, wherever the dataset runs."""

import collections
import sys
import weakref

import cv2
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import data, layers
from detection_ops.data import renderers
from detection_ops.engine.render import buffers
from detection_ops.engine.render.opencv import jobs
from tests.data import support
from tests.data.support import assert_same, error_of, write
from tests.decoding.records import encode, record
from tests.engine.test_opencv import DECODE, JITTER, NORMALIZE, assert_agree, blobs, photo, stored
from tests.layers.painting import to_numpy
from tests.modes import exhaustive

STEPS = [DECODE, layers.RandomFlip(), layers.ScaleJitter(64, (0.5, 2)), JITTER, NORMALIZE]
TRAINING = {"batch_size": 4, "training": True}
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    records = [*map(stored, range(9))]
    empty = record({"encoded": encode(photo(9))}, [])
    return write(tmp_path_factory.mktemp("renderer") / "a", [*records, empty])


@pytest.fixture
def drawn(monkeypatch):
    """An entry for each image or set of masks that OpenCV has drawn."""
    support.settle()
    found, painter = [], jobs.Job._paint
    monkeypatch.setattr(jobs.Job, "_paint", lambda *given: found.append(1) or painter(*given))
    return found


def dense(batch):
    return to_numpy({k: v.to_tensor() if hasattr(v, "to_tensor") else v for k, v in batch.items()})


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        ([layers.PadObjects(3)], {}),
        pytest.param([], {"ragged": True, "shuffle": "buffer", "cache": "memory"}, marks=slow),
        pytest.param([], {"on_error": "skip"}, marks=slow),
        exhaustive([layers.RandomAffine(20), layers.MixUp(probability=0.5)], {}),
        exhaustive([layers.RandomScale()], {}),
        exhaustive([], {"aspect_ratios": [1]}),
        exhaustive([lambda sample: sample], {}),
    ],
)
def test_only_the_pixels_differ_and_by_a_level(path, drawn, steps, options):
    options = TRAINING | options | {"epochs": 1}
    by_tensorflow = data.load(path, [*STEPS, *steps], renderer="tensorflow", **options)
    expected = [*map(dense, by_tensorflow)]
    assert not drawn
    dataset = data.load(path, [*STEPS, *steps], **options)
    assert dataset.element_spec == by_tensorflow.element_spec
    pairs = zip(expected, map(dense, dataset), strict=True)
    assert np.mean([assert_agree(one, other, 2, 58) for one, other in pairs]) < 1.2
    assert len(drawn) >= 20


def test_auto_is_opencv_only_for_training_in_this_process():
    assert type(renderers.choose("auto", True)).__name__ == "OpenCV"
    assert type(renderers.choose("opencv", False)).__name__ == "OpenCV"
    for arguments in (("auto", False), ("auto", True, "host:1"), ("tensorflow", True)):
        assert renderers.choose(*arguments) is renderers.reference
    with pytest.raises(ValueError, match="run only TensorFlow"):
        renderers.choose("opencv", True, "host:1")
    with pytest.raises(ValueError, match="renderer='cv2'"):
        renderers.choose("cv2", True)


def test_a_broken_opencv_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "detection_ops.engine.render.opencv", None)
    with pytest.warns(UserWarning, match="pip install opencv-python-headless"):
        assert renderers.choose("auto", True) is renderers.reference
    with pytest.raises(ImportError, match="pip install opencv-python-headless"):
        renderers.choose("opencv", True)


def damaged(file):
    start = file.index(b"IDAT") + 8
    return file[:start] + bytes(30) + file[start + 30 :]


@pytest.mark.parametrize("cases", [slice(1), pytest.param(slice(1, 3), marks=slow)])
@pytest.mark.slow
def test_damage_is_named_and_kept_batches_stay(tmp_path, cases):
    threads = cv2.getNumThreads(), tf.config.threading.get_inter_op_parallelism_threads()
    good = [stored(n, "JPEG") for n in range(8)]
    path = write(tmp_path / "a", good)
    dataset = data.load(path, STEPS[:3], shuffle=False, **TRAINING)
    kept, copies = [], []
    for step, batch in enumerate(dataset.take(24)):
        if step % 3 == 0:
            kept.append(batch)
            copies.append({key: np.array(value) for key, value in batch.items()})
    assert_same(kept, copies)
    assert threads == (cv2.getNumThreads(), tf.config.threading.get_inter_op_parallelism_threads())

    image, masks, jpeg = encode(photo(0)), [*map(encode, blobs(0))], encode(photo(0), "JPEG")
    table = jpeg.index(b"\xff\xda") + 6  # The scan asks for a Huffman table that is not there.
    for bad in [
        {"encoded": damaged(image), "object/mask": masks},
        {"encoded": image, "object/mask": [*map(damaged, masks)]},
        {"encoded": jpeg[:table] + b"\x33" + jpeg[table + 1 :], "object/mask": masks},
    ][cases]:
        write(tmp_path / "a", [*good[:6], record(bad, [[0, 0, 1, 1]] * 2), good[7]])
        batches = iter(dataset)
        next(batches)
        assert f"{path}, record 6 (pets.png): the compressed pixels" in error_of(batches)


@slow
def test_memory_is_used_again_and_goes_with_the_dataset(path, monkeypatch):
    empty, used, pools = buffers.Pool.empty, [], []

    def noted(pool, *arguments):
        if (array := empty(pool, *arguments)).ndim == 4:
            pools.append(weakref.ref(pool))
            used.append(array.base)
        return array

    support.settle()
    monkeypatch.setattr(buffers.Pool, "empty", noted)
    monkeypatch.setattr("detection_ops.machine.cores", lambda: 2)  # More cores prefetch more.
    steps = [support.DECODE, layers.Letterbox(32)]
    collections.deque(data.load(path, steps, **TRAINING).take(30), 0)
    assert len(used) >= 30 and len({*map(id, used)}) <= 8
    assert not support.remain(pools)


@slow
def test_a_damaged_partner_is_named(tmp_path):
    bad = record({"encoded": damaged(encode(photo(0))), "filename": "bad.png"})
    path = write(tmp_path / "a", [*[record()] * 20, bad])
    dataset = data.load(path, [support.DECODE, layers.Mosaic(32)], **TRAINING)
    assert f"{path}, record 20 (bad.png): the compressed pixels" in error_of(dataset)


@slow
def test_an_image_too_long_for_opencv_is_drawn_by_tensorflow(tmp_path):
    line = np.tile(np.uint8([[[200, 100, 50]]]), (2, 40_000, 1))
    path = write(tmp_path / "a", [record({"encoded": encode(line)})])
    steps = [support.DECODE, layers.RandomRotation90(1), layers.Resize(8, 8, sampling="tf1")]
    [batch] = data.load(path, steps, batch_size=1, training=True, epochs=1)
    np.testing.assert_array_equal(batch["image"], np.tile(line[:1, :1], (1, 8, 8, 1)))


@slow
def test_a_dataset_that_is_distributed_by_hand_names_the_argument_for_that(path):
    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    worker = support.python(support.TENSORFLOW_ALONE, dispatcher.target.partition("://")[2])
    try:
        assert worker.stdout.readline() == "ready\n"
        dataset = data.load(path, STEPS, **TRAINING).map(lambda batch: batch | {"more": 1})
        served = dataset.apply(service.distribute("parallel_epochs", dispatcher.target))
        assert "to `load` as `service=`" in error_of(served)
    finally:
        worker.kill()
        worker.communicate()


EXITS = """
from detection_ops import data, layers
steps = [layers.DecodeExample(masks=True), layers.ScaleJitter(512), layers.Normalize(0, 255)]
running = [
    iter(data.load(sys.argv[1], steps, batch_size=32, training=True, on_error=each))
    for each in ("raise", "skip")
]
print([len(next(each)["image"]) for each in running])
"""


@slow
def test_exit_with_iterators_at_work_is_clean(path):
    process = support.python(EXITS, path, stderr=support.subprocess.STDOUT)
    output = support.output_of(process)
    assert "[32, 32]" in output
    assert not any(word in output for word in ("terminate", "Traceback", "skipped"))


def test_jpeg_records_that_store_different_lists_share_a_batch(tmp_path):
    records = [support.numbered(0, object__area=[5.0, 6.0]), support.numbered(1), stored(2)]
    steps = [support.DECODE, layers.Resize(6, 8)]
    dataset = data.load(write(tmp_path / "a", records), steps, batch_size=3, renderer="opencv")
    [batch] = dataset
    assert batch["groundtruth_area"].numpy()[:2].tolist() == [[5, 6], [12, 12]]
    np.testing.assert_array_equal(batch["image"][1], tf.io.decode_jpeg(support.PHOTO))
