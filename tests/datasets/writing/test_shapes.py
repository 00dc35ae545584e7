from pathlib import Path

import numpy as np

from detection_ops import datasets
from tests.datasets.support import extent, records


def shard(written):
    (path,) = written.files["train"]
    return Path(path).read_bytes()


def test_boxes_and_masks_lie_on_the_drawn_shapes(tmp_path):
    drawn = records(datasets.draw_shapes(tmp_path, count=7))
    assert len({record.pixels().shape for record in drawn}) == 7
    for record in drawn:
        pixels = record.pixels().astype(int)
        assert pixels.shape[0] != pixels.shape[1]
        np.testing.assert_allclose([extent(mask) for mask in record.masks()], record.boxes, 1e-6)
        vivid, covered = pixels.min(-1) < 140, np.any(record.masks(), 0)
        assert (vivid & covered).sum() / (vivid | covered).sum() > 0.9


def test_the_seed_decides_and_the_coco_folder_holds_the_same(tmp_path):
    first, again, other = (
        shard(datasets.draw_shapes(tmp_path / name, count=3, seed=seed))
        for name, seed in (("a", 0), ("b", 0), ("c", 1))
    )
    assert first == again != other
    assert shard(datasets.convert(tmp_path / "a/annotated", tmp_path / "d")) == first
