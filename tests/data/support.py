"""Small files of numbered records, and ways to read back what came."""

import collections
import concurrent.futures
import gc
import gzip
import os
import socket
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import layers
from detection_ops.data import threads
from tests.decoding.records import PIXELS, encode, record

ROOT = Path(__file__).resolve().parents[2]
LIFETIME = 200
DECODE = layers.DecodeExample()  # Shared, so that its work is traced once.
DECODE_MASKS = layers.DecodeExample(masks=True)
PACKERS = {"": bytes, "GZIP": gzip.compress, "ZLIB": zlib.compress}
NOISE = np.random.default_rng(1).integers(0, 256, (32, 48, 3), np.uint8)
PHOTO = encode(PIXELS, "JPEG", optimize=True)  # Other formats take a second more to start.
TENSORFLOW_ALONE = """
sys.modules["detection_ops"] = sys.modules["tensorflow_io"] = sys.modules["cv2"] = None
import tensorflow as tf
service = tf.data.experimental.service
worker = service.WorkerServer(service.WorkerConfig(sys.argv[1]))
print("ready", flush=True)
worker.join()
"""


def numbered(number, **changes):
    """A record whose source id is `number`."""
    stored = {"source_id": str(number), "filename": f"{number}.png", "encoded": PHOTO}
    return record(stored | {key.replace("__", "/"): value for key, value in changes.items()})


def undecodable(number):
    """Its image has a sound header and end, and nonsense in between."""
    image = encode(NOISE)
    return numbered(number, encoded=image[:60] + bytes(200) + image[260:])


def garbled(number):
    """Its outermost frame is intact, and TensorFlow's parser trips on what is inside."""
    whole = numbered(number)
    return whole[:3] + b"\xff" * (len(whole) - 3)


def write(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for each in records:
            writer.write(numbered(each) if isinstance(each, int) else each)
    path.write_bytes(PACKERS[compression](path.read_bytes()))
    return str(path)


def write_shards(folder, sizes):
    """Files with records numbered from 0 on."""
    starts = np.cumsum([0, *sizes]).tolist()
    return [
        write(folder / f"part-{index}.tfrecord", range(start, start + size))
        for index, (start, size) in enumerate(zip(starts, sizes, strict=False))
    ]


def ids(batches):
    return [int(each) for batch in batches for each in batch["source_id"].numpy()]


def error_of(dataset):
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        collections.deque(dataset, 0)
    return caught.value.message


def assert_same(batches, others):
    assert len(batches) == len(others) > 0
    for one, other in zip(batches, others, strict=True):
        assert one.keys() == other.keys()
        for key in one:
            np.testing.assert_array_equal(one[key], other[key], key)


def python(code, *arguments, env=(), **options):
    """Starts `code` in a process of its own, which can import `tests`.

    It ends itself after `LIFETIME` seconds, which bounds every wait for it and leaves no orphan.
    """
    code = f"import faulthandler; faulthandler.dump_traceback_later({LIFETIME}, exit=True)\n{code}"
    # Keras imports JAX if it is there, which only costs time here.
    code = f"import sys; sys.modules['jax'] = None\n{code}"
    return subprocess.Popen(
        [sys.executable, "-c", code, *map(str, arguments)],
        env={**os.environ, "PYTHONPATH": str(ROOT), **dict(env)},
        text=True,
        **{"stdout": subprocess.PIPE, **options},
    )


def output_of(process, seconds=LIFETIME + 10):
    try:
        output, _ = process.communicate(timeout=seconds)
    finally:
        process.kill()
    assert process.returncode == 0
    return output


def remain(references, is_alive=lambda reference: reference() is not None, down_to=0):
    """How many weak references are alive, after waiting a while for all but `down_to` to go."""
    deadline = time.monotonic() + 60
    while True:
        for _ in range(3):
            time.sleep(0.1)  # Collecting holds the GIL, which batches under way need.
            gc.collect()
            tf.numpy_function(lambda: 0, [], tf.int64)  # TensorFlow lets go of arrays after a call.
        count = sum(map(is_alive, references))
        if count <= down_to or time.monotonic() > deadline:
            return count


def settle():
    """Lets the batches end that earlier tests' iterators began, before a test counts such work."""
    for _ in range(3):  # One task may start the next.
        concurrent.futures.wait(threads._running.copy(), timeout=2)
        time.sleep(0.02)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
