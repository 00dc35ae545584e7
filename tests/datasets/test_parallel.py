import os

import pytest

from detection_ops.datasets import parallel


@pytest.mark.parametrize("workers", [1, 2])
def test_chunks_come_in_order_and_grow_when_items_are_cheap(workers):
    def run(chunk):
        return os.getpid(), chunk

    results = list(parallel.map_chunks(run, range(5000), workers=workers, progress=None))
    processes, chunks = zip(*results, strict=True)
    assert (set(processes) == {os.getpid()}) == (workers == 1)
    assert [item for chunk in chunks for item in chunk] == list(range(5000))
    assert len(chunks) < 500
