"""A dataset leaves nothing running, and never keeps a process from ending."""

import signal
import threading
import time
import weakref

import pytest

from detection_ops import data
from detection_ops.data import loader, threads
from tests.data import support
from tests.data.support import DECODE, write


def test_dropped_iterators_free_their_threads_and_batches(tmp_path, monkeypatch):
    batches, started = loader.Loader.batches, []

    def noted(*arguments):
        started.append(weakref.ref(generator := batches(*arguments)))
        return generator

    monkeypatch.setattr(loader.Loader, "batches", noted)
    dataset = data.load(write(tmp_path / "a", range(9)), DECODE, batch_size=2, training=True)
    monkeypatch.setattr("detection_ops.data.dataset._pullers", threads.ThreadPool(1))
    kept, before = iter(dataset), threading.enumerate()
    for _ in range(5):
        next(kept), next(iter(dataset.prefetch(1)))
    assert support.remain(started, down_to=1) == 1 and len(started) == 6
    next(kept)
    assert len(started) == 6
    own = [x for x in threading.enumerate() if x.name == "detection_ops" and x not in before]
    del dataset, kept
    monkeypatch.undo()
    assert own and not support.remain(own, threading.Thread.is_alive)


def test_a_pool_keeps_its_threads_through_a_pause_and_ends_them_when_it_is_dropped():
    pool, together = threads.ThreadPool(3), threading.Barrier(3)

    def meet(_):
        together.wait(support.LIFETIME)
        return threading.current_thread()

    first = set(pool.map(meet, range(3)))
    time.sleep(1)
    assert set(pool.map(meet, range(6))) == first and len(first) == 3
    del pool
    for thread in first:
        thread.join(support.LIFETIME)
    assert not any(thread.is_alive() for thread in first)


def test_prefetch_keeps_the_order_stays_bounded_and_passes_on_errors():
    made = []

    def values():
        for number in range(6):
            made.append(number)
            yield number
        raise KeyError("six")

    ahead = threads.prefetch(values(), 2)
    assert [next(ahead), next(ahead)] == [0, 1]
    time.sleep(0.05)
    assert len(made) <= 4
    with pytest.raises(KeyError, match="six"):
        list(ahead)


STUCK = """
import signal, threading, time, numpy as np
from detection_ops import data
# A job that a shell started in the background ignores the signal, and so do its children.
signal.signal(signal.SIGINT, signal.default_int_handler)
once = threading.Lock()
def stick(_=None):
    once.acquire()
    time.sleep(1)
    signal.raise_signal(signal.SIGINT)  # To this thread, so it does not wake the main one.
    time.sleep(10_000)
class Stuck(data.Source):
    is_stuck = False
    def __len__(self):
        return 9
    def __getitem__(self, index):
        if self.is_stuck:
            stick()
        return {"image": np.zeros([4, 4, 3], np.uint8)}
batches = data.load(Stuck(), [], batch_size=2)
Stuck.is_stuck = True
"""


@pytest.mark.slow
@pytest.mark.parametrize("waiting", ["list(batches)", "data.threads.ThreadPool(1).map(stick, [0])"])
def test_ctrl_c_stops_a_wait_whichever_thread_receives_it(waiting):
    process = support.python(STUCK + waiting, stderr=support.subprocess.PIPE)
    errors = process.communicate(timeout=support.LIFETIME + 10)[1]
    assert errors.endswith("KeyboardInterrupt\n"), errors
    assert process.returncode == -signal.SIGINT
