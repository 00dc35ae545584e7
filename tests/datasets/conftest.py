import itertools

import pytest

from detection_ops import datasets
from tests.datasets.support import make


@pytest.fixture
def convert(tmp_path):
    """Converts a dataset given as {path: content}."""
    numbers = itertools.count()

    def run(tree, source="", **options):
        root = tmp_path / f"run{next(numbers)}"
        return datasets.convert(make(root / "source", tree) / source, root / "out", **options)

    return run
