import pickle

import pytest
import tensorflow as tf

from detection_ops import data, layers
from tests.data import support
from tests.data.support import DECODE, assert_same, garbled, write, write_shards

pytestmark = pytest.mark.usefixtures("load_renderer")


@pytest.mark.slow
def test_a_restored_iterator_continues_exactly(tmp_path):
    paths = write_shards(tmp_path, [9, 4, 7])
    write(tmp_path / "packed", range(20, 50), "GZIP")
    sources = [paths, tmp_path / "packed"]
    options = {"training": True, "weights": [1, 1], "shuffle": 3}
    dataset = data.load(
        sources, [DECODE, layers.RandomFlip(), layers.Letterbox(8)], batch_size=3, **options
    )
    first, second = iter(dataset), iter(dataset)
    for _ in range(5):
        next(first)
    saved = tf.train.Checkpoint(batches=first).write(str(tmp_path / "state"))
    tf.train.Checkpoint(batches=second).read(saved).assert_consumed()
    assert_same([next(second) for _ in range(60)], [next(first) for _ in range(60)])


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
