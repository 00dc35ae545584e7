import pytest

from detection_ops.datasets import parallel


@pytest.mark.parametrize("workers", [1, 2])
def test_chunks_come_in_order_and_grow_when_items_are_cheap(workers):
    chunks = list(parallel.map_chunks(list, range(5000), workers=workers, progress=None))
    assert [item for chunk in chunks for item in chunk] == list(range(5000))
    assert len(chunks) < 500
