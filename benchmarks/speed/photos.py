"""Writes the photos once as records, and from those records in the forms that peers read."""

import dataclasses
import json
import math
import random
import shutil
from pathlib import Path
from typing import Any

from PIL import Image

from .workloads import Photo, Photos

LARGE_EPOCH = 24  # Enough that reopening the file costs nothing beside decoding.
DRAWN_BOXES = 7  # COCO's average


def from_coco(source: Path, output: Path, count: int, masks: bool) -> Photos:
    """The first `count` photos of a COCO folder or file. Fewer are repeated to reach that."""
    path = source if source.is_file() else _annotations(source)
    document = json.loads(path.read_text(encoding="utf-8-sig"))
    document["images"] = document["images"][:count]
    kept = {image["id"] for image in document["images"]}
    document["annotations"] = [x for x in document["annotations"] if x["image_id"] in kept]
    root = path.parent.parent if path.parent.name == "annotations" else path.parent
    return _write(document, root, output, count, masks)


def from_folder(source: Path, output: Path) -> Photos:
    """The first JPEG files of a folder, each with a few boxes drawn at random."""
    paths = sorted(x for x in source.iterdir() if x.suffix.lower() in (".jpg", ".jpeg"))
    if not paths:
        raise FileNotFoundError(f"{source} holds no JPEG file.")
    draw = random.Random(0).uniform
    images, annotations = [], []
    for number, path in enumerate(paths[:LARGE_EPOCH], 1):
        with Image.open(path) as image:
            width, height = image.size
        images.append({"id": number, "file_name": path.name, "width": width, "height": height})
        for _ in range(DRAWN_BOXES):
            box = [round(side * draw(0.05, 0.45)) for side in (width, height) * 2]
            annotations.append(_annotation(len(annotations) + 1, number, 1, box))
    categories = [{"id": 1, "name": "object"}]
    document = {"images": images, "annotations": annotations, "categories": categories}
    return _write(document, source, output, LARGE_EPOCH, masks=False)


def _annotations(folder: Path) -> Path:
    for pattern in ("instances*.json", "annotations/instances*.json", "*.json", "*/*.json"):
        if found := sorted(folder.glob(pattern)):
            return found[0]
    raise FileNotFoundError(f"{folder} holds no COCO annotation file.")


def _annotation(number: int, image: int, label: int, box: list[Any]) -> dict[str, Any]:
    return {"id": number, "image_id": image, "category_id": label, "bbox": box, "iscrowd": 0}


def _write(document: Any, images: Path, output: Path, count: int, masks: bool) -> Photos:
    import tensorflow as tf

    from detection_ops import datasets

    output.mkdir(parents=True)
    (output / "source.json").write_text(json.dumps(document))
    written = datasets.convert(
        output / "source.json", output / "converted", images=images, masks=masks, progress=False
    )
    shutil.copy(written.label_map, output / "label_map.pbtxt")
    paths = [path for split in written.files.values() for path in split]
    records = list(tf.data.TFRecordDataset(paths).as_numpy_iterator())
    items = [
        _unpack(tf.train.Example.FromString(record).features.feature, output / str(number))
        for number, record in enumerate(records)
    ]
    if masks and not any(photo.masks for photo in items):
        raise FileNotFoundError(f"The annotations in {images} hold no masks.")
    repeats = math.ceil(count / len(records))
    with tf.io.TFRecordWriter(str(output / "photos.tfrecord")) as writer:
        for record in records * repeats:
            writer.write(record)
    items *= repeats
    (output / "photos.json").write_text(json.dumps([dataclasses.asdict(x) for x in items]))
    (output / "coco.json").write_text(json.dumps(_as_coco(items)))
    return Photos(output)


def _unpack(features: Any, stem: Path) -> Photo:
    path = Path(f"{stem}.jpg")
    path.write_bytes(features["image/encoded"].bytes_list.value[0])
    masks = []
    for number, encoded in enumerate(features["image/object/mask"].bytes_list.value):
        masks.append(f"{stem}-{number}.png")
        Path(masks[-1]).write_bytes(encoded)
    edges = ("xmin", "ymin", "xmax", "ymax")
    columns = [features[f"image/object/bbox/{edge}"].float_list.value for edge in edges]
    labels = list(features["image/object/class/label"].int64_list.value)
    return Photo(
        path=str(path),
        height=features["image/height"].int64_list.value[0],
        width=features["image/width"].int64_list.value[0],
        boxes=[list(box) for box in zip(*columns, strict=True)],
        labels=labels,
        crowds=list(features["image/object/is_crowd"].int64_list.value) or [0] * len(labels),
        masks=masks,
        source_id=features["image/source_id"].bytes_list.value[0].decode(),
    )


def _as_coco(items: list[Photo]) -> dict[str, Any]:
    images, annotations = [], []
    for number, photo in enumerate(items, 1):
        width, height, name = photo.width, photo.height, Path(photo.path).name
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        for (x0, y0, x1, y1), label in zip(photo.boxes, photo.labels, strict=True):
            box = [x0 * width, y0 * height, (x1 - x0) * width, (y1 - y0) * height]
            annotations.append(_annotation(len(annotations) + 1, number, label, box))
    labels = sorted({label for photo in items for label in photo.labels})
    categories = [{"id": label, "name": str(label)} for label in labels]
    return {"images": images, "annotations": annotations, "categories": categories}
