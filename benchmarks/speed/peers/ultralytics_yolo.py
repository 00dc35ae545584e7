"""Ultralytics' own dataset and loader, with its default settings."""

import itertools
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ultralytics.cfg import get_cfg
from ultralytics.data import build_dataloader, build_yolo_dataset

from ..checks import Batch
from ..workloads import BATCH, Photos, Workload

PACKAGES = ("ultralytics", "torch", "opencv-python")
# It keeps its last 128 images decoded, which would be a cache of much of a small dataset.
EPOCH = 4096


def _write_folder(photos: Photos) -> Path:
    root = Path(tempfile.mkdtemp())
    (root / "images").mkdir()
    (root / "labels").mkdir()
    for number, photo in zip(range(EPOCH), itertools.cycle(photos.items)):
        os.link(photo.path, root / f"images/{number}.jpg")
        objects = zip(photo.labels, photo.boxes, photo.crowds, strict=True)
        lines = [
            f"{label} {(x0 + x1) / 2} {(y0 + y1) / 2} {x1 - x0} {y1 - y0}\n"
            for label, (x0, y0, x1, y1), is_crowd in objects
            if not is_crowd
        ]
        (root / f"labels/{number}.txt").write_text("".join(lines))
    return root / "images"


def batches(workload: Workload, photos: Photos, cores: int) -> Iterator[Any]:
    count = 1 + max(label for photo in photos.items for label in photo.labels)
    about = {"names": {label: str(label) for label in range(count)}, "nc": count, "channels": 3}
    settings = get_cfg(overrides={"imgsz": workload.size})
    dataset = build_yolo_dataset(settings, str(_write_folder(photos)), BATCH, about)
    loader = build_dataloader(dataset, BATCH, cores, pin_memory=False, device="cpu")
    while True:
        yield from loader


def arrays(batch: Any) -> Batch:
    images, owners = batch["img"].numpy().transpose(0, 2, 3, 1), batch["batch_idx"].numpy()
    centres, sizes = np.split(batch["bboxes"].numpy() * images.shape[1], 2, 1)
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
    # Every image gets all rows, and those of other images count as padding.
    labels = np.where(owners == np.arange(BATCH)[:, None], batch["cls"].numpy()[:, 0], -1)
    return Batch(images, np.broadcast_to(boxes, (BATCH, *boxes.shape)), labels)
