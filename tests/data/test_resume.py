import itertools
import pickle

import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import data, layers
from detection_ops.errors import DataError, MissingFileError
from tests.data import support
from tests.data.support import (
    DECODE,
    assert_same,
    error_of,
    garbled,
    ids,
    numbered,
    write,
    write_shards,
)
from tests.decoding.records import encode
from tests.modes import exhaustive


def records_of_all_shapes():
    images = [encode(np.zeros((*size, 3), np.uint8), "JPEG") for size in ((8, 16), (16, 8), (8, 8))]
    return [
        garbled(n)
        if n % 9 == 4
        else numbered(n, encoded=images[n % 3], object__class__label=[1, 1 + n // 20])
        for n in range(23)
    ]


def random_run(random, folder):
    """A function that calls `load` with options that were drawn, and any others."""
    records = records_of_all_shapes()
    files = [
        lambda: [write(folder / "a", records[:9]), write(folder / "b", records[9:], "GZIP")],
        lambda: [records[:9], records[9:]],
        lambda: [tf.data.Dataset.from_tensor_slices(records[:9]), write(folder / "b", records[9:])],
    ][random.integers(3)]()
    steps = [DECODE, layers.RandomFlip(), *[layers.MixUp()] * (random.random() < 0.4)]
    options = {"batch_size": int(random.integers(1, 5)), "on_error": "skip", "max_bad_share": 0.5}
    choices = {"aspect_ratios": [1], "drop_remainder": True, "every_nth": 2, "ragged": True}
    if random.random() < 0.75:
        options |= {"training": True, "epochs": [None, 1, 2][random.integers(3)]}
        choices |= {"weights": [2, 1], "shuffle": 4, "repeat_threshold": 0.5}
    options |= {name: value for name, value in choices.items() if random.random() < 0.3}
    return lambda **more: data.load(files, steps, **options, **more), options


def digest(batches):
    return [(ids([x]), str(x["groundtruth_boxes"])) for x in batches]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(4), *map(exhaustive, range(4, 12))])
def test_a_checkpoint_and_start_step_give_the_batches_that_would_have_come(tmp_path, seed):
    random = np.random.default_rng(seed)
    load, options = random_run(random, tmp_path)
    passes = 2 if options.get("epochs") == 1 else 1
    dataset, whole, saved = load(), [], []
    for _ in range(passes):
        iterator = iter(dataset)
        for batch in itertools.islice(iterator, 60):
            whole += digest([batch])
            path = str(tmp_path / f"state{len(whole)}")
            saved.append(tf.train.Checkpoint(batches=iterator).write(path))
    assert max(path.stat().st_size for path in tmp_path.glob("state*")) < 4000

    def rest(dataset, first, step):
        later = [dataset] * (passes == 2 and step <= len(whole) // 2)
        return digest(itertools.islice(itertools.chain(first, *later), len(whole) - step))

    other = load()
    for step in {len(whole) // 2, len(whole) - 1, *random.integers(1, len(whole), 3).tolist()}:
        restored = iter(other)
        tf.train.Checkpoint(batches=restored).read(saved[step - 1]).assert_consumed()
        assert rest(other, restored, step) == whole[step:], options
        assert data.saved_step(saved[step - 1]) == step
    resumed = load(start_step=step)
    assert rest(resumed, resumed, step) == whole[step:], options


def test_an_iterator_is_restored_under_way_after_its_end_and_behind_a_prefetch(tmp_path):
    path, options = write(tmp_path / "a", range(12)), {"training": True, "epochs": 1}
    dataset = data.load(path, DECODE, batch_size=2, **options)
    iterator = iter(dataset.map(lambda batch: batch).prefetch(2))
    checkpoint = tf.train.Checkpoint(batches=iterator)
    first = ids([next(iterator)])
    early = checkpoint.write(str(tmp_path / "early"))
    following = ids([next(iterator)])
    checkpoint.read(early)
    assert data.saved_step(early) == 1
    assert ids(iterator)[:2] == following != first

    iterator = iter(dataset)
    assert sorted(ids(iterator)) == list(range(12))
    ended = tf.train.Checkpoint(batches=iterator).write(str(tmp_path / "ended"))
    assert data.saved_step(ended) == 12
    again = data.load(path, DECODE, batch_size=2, **options)
    tf.train.Checkpoint(batches=(restored := iter(again))).read(ended)
    assert not ids(restored) and ids(again) == ids(dataset)

    other = iter(data.load(path, DECODE, batch_size=2, seed=1, **options))
    tf.train.Checkpoint(batches=other).read(ended)
    assert "from a run with other files, or another seed" in error_of(other)


def test_saved_step_names_what_it_cannot_read(tmp_path):
    with pytest.raises(MissingFileError, match="is no checkpoint"):
        data.saved_step(tmp_path)
    tf.train.Checkpoint(weight=tf.Variable(1)).save(tmp_path / "state")
    with pytest.raises(DataError, match=r"holds 0\. Pass the optimizer's"):
        data.saved_step(tmp_path)


def test_steps_that_loss_scaling_skips_do_not_cost_an_epoch():
    samples = [{"image": np.zeros((2, 2, 3), np.uint8), "n": n} for n in range(6)]
    step = keras.Variable(0, dtype="int64")
    options = {"batch_size": 1, "training": True, "epochs": 1}
    keras.config.set_dtype_policy("mixed_float16")
    try:
        plain, scaled = (data.load(samples, [], **options, start_step=x) for x in (0, step))
    finally:
        keras.config.set_dtype_policy("float32")
    for counted in (5, 11, 15, 0):
        assert [int(x["n"][0]) for x in scaled] == [int(x["n"][0]) for x in plain]
        step.assign(counted)


def test_the_iterations_of_an_optimizer_that_accumulates_are_refused():
    optimizer = keras.optimizers.SGD(gradient_accumulation_steps=2)
    samples = [{"image": np.zeros((2, 2, 3), np.uint8)}]
    with pytest.raises(ValueError, match=r"optimizer.variables\[0\]"):
        data.load(samples, [], batch_size=1, training=True, start_step=optimizer.iterations)
    optimizer.build([weight := keras.Variable(1.0)])
    optimizer.apply([tf.constant(1.0)], [weight])
    assert int(optimizer.variables[0].numpy()) == 1


FIT = """
import os, signal
folder, phase, backend = sys.argv[1:]
os.environ["KERAS_BACKEND"] = backend
if backend == "jax":
    del sys.modules["jax"]
import keras, numpy as np, tensorflow as tf
from detection_ops import data, layers
keras.utils.set_random_seed(0)
model = keras.Sequential([keras.Input((2, 2, 3)), keras.layers.Flatten(), keras.layers.Dense(1)])
model.compile(keras.optimizers.SGD(0.05), "mse")
samples = [{"image": np.full((2, 2, 3), 10 * n, np.uint8), "n": [n / 9]} for n in range(12)]
steps = [layers.ColorJitter(), layers.Resize(2, 2), lambda x: (x["image"] / 255, x["n"])]
batches = data.load(
    samples, steps, batch_size=2, training=True, epochs=1, start_step=model.optimizer.iterations
)
class Kill(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs):
        if phase == "killed" and epoch == 2:
            os.kill(os.getpid(), signal.SIGKILL)
backup = keras.callbacks.BackupAndRestore(folder)
model.fit(batches, epochs=4, shuffle=False, verbose=0, callbacks=[backup, Kill()])
print(int(model.optimizer.iterations.numpy()), model.get_weights()[0].ravel().tolist())
"""


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["tensorflow", "jax"])
def test_a_killed_fit_ends_with_the_weights_of_an_unbroken_one(tmp_path, backend):
    pytest.importorskip(backend)
    unbroken = support.output_of(support.python(FIT, tmp_path / "a", "whole", backend))
    killed = support.python(FIT, tmp_path / "b", "killed", backend)
    killed.communicate(timeout=support.LIFETIME + 10)
    assert killed.returncode == -9 and unbroken.startswith("24 ")
    assert support.output_of(support.python(FIT, tmp_path / "b", "resumed", backend)) == unbroken


RUN = """
import os, pickle, signal
import tensorflow as tf
from detection_ops import data, layers
folder, phase, renderer = sys.argv[1:]
steps = [layers.DecodeExample(), layers.Mosaic(16), layers.PadObjects(8)]
options = {"training": True, "shuffle": 5, "on_error": "skip", "renderer": renderer}
batches = iter(data.load(folder + "/part-*", steps, batch_size=4, **options))
checkpoint = tf.train.Checkpoint(batches=batches)
if phase == "killed":
    for _ in range(7):
        next(batches)
    checkpoint.write(folder + "/state")
else:
    checkpoint.read(folder + "/state").assert_consumed()
taken = [tf.nest.map_structure(lambda x: x.numpy(), next(batches)) for _ in range(30)]
with open(f"{folder}/{phase}", "wb") as stream:
    pickle.dump(taken, stream)
if phase == "killed":
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.slow
def test_a_new_process_continues_after_a_kill_with_mixing_and_skipping(tmp_path, load_renderer):
    write_shards(tmp_path, [30, 14])
    write(tmp_path / "part-bad", [44, garbled(45)])
    killed = support.python(RUN, tmp_path, "killed", load_renderer)
    killed.communicate(timeout=support.LIFETIME + 10)
    assert killed.returncode == -9
    support.output_of(support.python(RUN, tmp_path, "resumed", load_renderer))
    assert_same(*(pickle.loads((tmp_path / name).read_bytes()) for name in ("killed", "resumed")))
