"""Small datasets to convert, and TensorFlow's reading of the result."""

import io
import json

import numpy as np
import tensorflow as tf
from PIL import Image

SIZE = (200, 100)
# The box (20, 10) to (120, 60) on an image of SIZE.
BOX = [0.1, 0.1, 0.6, 0.6]


def picture(size=SIZE, kind="JPEG", **options):
    """Black, with the pixels of BOX white."""
    image = Image.new("RGB", size)
    image.paste("white", tuple(round(v * s) for v, s in zip(BOX, size * 2, strict=True)))
    image.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def turned(orientation, kind="JPEG"):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return picture(kind=kind, exif=exif)


def make(root, tree):
    """Writes {path: content}. None is a picture of its own, and a dict is JSON."""
    for name, content in tree.items():
        if content is None:
            content = picture(comment=ascii(name))
        elif isinstance(content, dict):
            content = json.dumps(content)
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def voc(name="cat", filename="a.jpg", corners=(20, 10, 120, 60), size=SIZE):
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*corners)
    return (
        f"<annotation><filename>{filename}</filename>"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
        f"<object><name>{name}</name><bndbox>{box}</bndbox></object></annotation>"
    )


def coco(*annotations, name="a.jpg", categories=({"id": 1, "name": "cat"},), size=SIZE):
    usual = {"image_id": 7, "category_id": 1, "bbox": [20, 10, 100, 50]}
    return {
        "images": [{"id": 7, "file_name": name, "width": size[0], "height": size[1]}],
        "annotations": [{**usual, **annotation} for annotation in annotations or [{}]],
        "categories": list(categories),
    }


class Record(dict):
    """The values of a tf.Example by key, without "image/" and "object/"."""

    def __init__(self, serialized):
        for key, feature in tf.train.Example.FromString(serialized).features.feature.items():
            short = key.removeprefix("image/").removeprefix("object/")
            self[short] = list(getattr(feature, feature.WhichOneof("kind")).value)
        self.name = self["filename"][0].decode()
        self.classes = [text.decode() for text in self["class/text"]]
        self.boxes = np.array([self[f"bbox/{k}"] for k in ("xmin", "ymin", "xmax", "ymax")]).T

    def __missing__(self, key):
        return []

    def pixels(self):
        return tf.io.decode_image(self["encoded"][0], channels=3).numpy()

    def masks(self):
        return [tf.io.decode_png(png, channels=1).numpy()[..., 0] > 0 for png in self["mask"]]


def records(written, split="train"):
    return [Record(r) for r in tf.data.TFRecordDataset(written.files[split]).as_numpy_iterator()]


def names(written):
    return {split: [r.name for r in records(written, split)] for split in written.files}


def extent(mask):
    """The normalised (xmin, ymin, xmax, ymax) of the true pixels."""
    ys, xs = np.nonzero(mask)
    return np.array([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]) / (mask.shape[::-1] * 2)


def noted(written, words):
    """How many things the notes count under reasons that contain `words`."""
    return sum(note.count for note in written.notes if words in note.reason)
