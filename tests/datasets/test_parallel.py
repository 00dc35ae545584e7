import os

import pytest

from detection_ops.datasets import parallel
from detection_ops.datasets.annotations import Notes


@pytest.mark.parametrize("workers", [1, 2])
def test_items_come_in_order_and_chunks_grow_when_they_are_cheap(workers):
    def run(item, notes):  # Each chunk has notes of its own.
        if not notes.sorted():
            notes.warn("chunks", str(item))
        return os.getpid(), item

    results = list(parallel.map_items(run, range(5000), notes := Notes(), workers, None))
    processes, items = zip(*results, strict=True)
    assert (set(processes) == {os.getpid()}) == (workers == 1)
    assert items == tuple(range(5000))
    assert notes.sorted()[0].count < 500
