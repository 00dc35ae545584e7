"""Records how the sources of the ready recipes augment a COCO file's photos, for the tests.

Usage: python tools/record_recipes.py INSTANCES.json IMAGE_FOLDER

Run it with a Python that has ultralytics and torchvision. It writes tests/recorded/recipes.npz,
which holds percentiles. YOLO's come from Ultralytics' own dataset, and D-FINE's from the
torchvision transforms that its config lists. DEIM is no package, so its mosaic and mixup are put
together here from torchvision's parts.
"""

import functools
import importlib.metadata
import json
import os
import random
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

PASSES, SIDE = 60, 640
LEVELS = np.linspace(0.5, 99.5, 100)


class Photo(NamedTuple):
    """Each object, crowds aside, has a label of its own from 1 on. Boxes are fractions, y first."""

    path: Path
    boxes: np.ndarray
    labels: np.ndarray


def read_photos(instances: Path, folder: Path) -> list[Photo]:
    coco, photos = json.loads(instances.read_text(encoding="utf-8")), []
    objects = [each for each in coco["annotations"] if not each["iscrowd"]]
    for image in coco["images"]:
        rows = [row for row, each in enumerate(objects) if each["image_id"] == image["id"]]
        x, y, width, height = np.reshape([objects[row]["bbox"] for row in rows], [-1, 4]).T
        size = np.tile([image["height"], image["width"]], 2)
        boxes = (np.stack([y, x, y + height, x + width], 1) / size).clip(0, 1)
        photos.append(Photo(folder / image["file_name"], np.float32(boxes), np.int64(rows) + 1))
    return photos


def measure(samples: Iterable[tuple], photos: list[Photo]) -> dict[str, np.ndarray]:
    """The figures of samples: each an RGB image from 0 to 1, its boxes and their labels."""
    source = {n: box for x in photos for n, box in zip(x.labels, x.boxes, strict=True)}
    found: dict[str, list] = {}
    for image, boxes, labels in samples:
        before = np.reshape([source[label] for label in labels], [-1, 4])
        sides, pixels = boxes[:, 2:] - boxes[:, :2], image[::8, ::8]
        figures = {
            "objects": [len(labels)],
            "scale": np.sqrt((sides / (before[:, 2:] - before[:, :2])).prod(1)),
            "box_height": sides[:, 0],
            "box_width": sides[:, 1],
            "box_y": boxes[:, ::2].mean(1),
            "box_x": boxes[:, 1::2].mean(1),
            "brightness": [pixels.mean()],
            "colorfulness": [np.ptp(pixels, axis=2).mean()],
        }
        for name, values in figures.items():
            found.setdefault(name, []).extend(values)
    return {name: np.array(values) for name, values in found.items()}


def yolo(photos: list[Photo], mosaic: bool) -> Iterator[tuple]:
    os.environ["YOLO_OFFLINE"] = "true"
    from ultralytics.cfg import get_cfg
    from ultralytics.data import build_yolo_dataset

    with tempfile.TemporaryDirectory() as name:
        images, texts = Path(name, "images"), Path(name, "labels")
        images.mkdir(), texts.mkdir()
        for path, boxes, labels in photos:
            (images / path.name).write_bytes(path.read_bytes())
            centres, sides = (boxes[:, 2:] + boxes[:, :2]) / 2, boxes[:, 2:] - boxes[:, :2]
            rows = np.column_stack([labels, centres[:, ::-1], sides[:, ::-1]])
            np.savetxt(texts / f"{path.stem}.txt", rows, "%g")
        names = dict(enumerate(map(str, range(1 + sum(len(x.labels) for x in photos)))))
        settings, facts = get_cfg(), {"names": names, "nc": len(names), "channels": 3}
        dataset = build_yolo_dataset(settings, str(images), 16, facts)
        if not mosaic:
            dataset.close_mosaic(settings)
        for index in list(range(len(photos))) * PASSES:
            sample = dataset[index]
            centres, sides = np.split(sample["bboxes"].numpy()[:, [1, 0, 3, 2]], 2, 1)
            boxes = np.concatenate([centres - sides / 2, centres + sides / 2], 1)
            image = sample["img"].numpy().transpose(1, 2, 0) / np.float32(255)
            yield image, boxes, np.int64(sample["cls"].numpy().ravel())


def detr(photos: list[Photo], deim: bool) -> Iterator[tuple]:
    import torch
    from torchvision.transforms import v2
    from torchvision.tv_tensors import BoundingBoxes

    def target(image: Image.Image, boxes: np.ndarray, labels: np.ndarray) -> tuple:
        corners = BoundingBoxes(np.float32(boxes), format="XYXY", canvas_size=image.size[::-1])
        return image, {"boxes": corners, "labels": torch.tensor(labels)}

    def read(photo: Photo) -> tuple:
        image = Image.open(photo.path).convert("RGB")
        return target(image, photo.boxes[:, [1, 0, 3, 2]] * np.tile(image.size, 2), photo.labels)

    def grid(photo: Photo) -> tuple:
        tiles = [v2.Resize(SIDE // 2)(*read(x)) for x in [photo, *random.choices(photos, k=3)]]
        cell = np.max([image.size for image, _ in tiles], 0)
        canvas, boxes = Image.new("RGB", tuple(2 * cell)), []
        for (image, own), at in zip(tiles, np.ndindex(2, 2), strict=True):
            canvas.paste(image, tuple(cell * at))
            boxes.append(own["boxes"].numpy() + np.tile(cell * at, 2))
        labels = np.concatenate([own["labels"] for _, own in tiles])
        return target(canvas, np.concatenate(boxes), labels)

    color, clean = v2.RandomPhotometricDistort(p=0.5), v2.SanitizeBoundingBoxes(min_size=1)
    finish = [clean, v2.RandomHorizontalFlip(), v2.Resize((SIDE, SIDE)), clean]
    crop = v2.RandomApply([v2.RandomIoUCrop()], 0.8)
    plain = v2.Compose([color, v2.RandomZoomOut(fill=0), crop, *finish])
    warped = v2.Compose([v2.RandomAffine(10, (0.1, 0.1), (0.5, 1.5)), color, *finish])

    def make(photo: Photo) -> tuple:
        image, own = warped(*grid(photo)) if deim and random.random() < 0.5 else plain(*read(photo))
        boxes = own["boxes"].numpy()[:, [1, 0, 3, 2]] / SIDE
        return np.float32(image) / 255, boxes, own["labels"].numpy()

    for photo in photos * PASSES:
        sample = make(photo)
        if deim and random.random() < 0.5:
            (first, second), *rest = zip(sample, make(random.choice(photos)), strict=True)
            weight = random.uniform(0.45, 0.55)
            sample = weight * first + (1 - weight) * second, *map(np.concatenate, rest)
        yield sample


if __name__ == "__main__":
    import torch

    random.seed(0), np.random.seed(0), torch.manual_seed(0)
    given = read_photos(Path(sys.argv[1]), Path(sys.argv[2]))
    sources = {
        "yolo": functools.partial(yolo, mosaic=True),
        "yolo_closed": functools.partial(yolo, mosaic=False),
        "dfine": functools.partial(detr, deim=False),
        "deim": functools.partial(detr, deim=True),
    }
    recorded = {
        f"{recipe}/{figure}": np.float32(np.percentile(values, LEVELS, method="nearest"))
        for recipe, samples in sources.items()
        for figure, values in measure(samples(given), given).items()
    }
    versions = {name: importlib.metadata.version(name) for name in ("ultralytics", "torchvision")}
    path = Path(__file__).parents[1] / "tests" / "recorded" / "recipes.npz"
    np.savez_compressed(path, **versions, **recorded)
