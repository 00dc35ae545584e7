"""Record files with known contents, and looking at pictures."""

import itertools

import numpy as np
import tensorflow as tf

from tests.decoding import records

NAMES = {1: "cat", 2: "dog"}
CAT = (0, 200, 255)  # The color that class 1 is drawn in.
_SEEDS = itertools.count()


def noise(height=records.HEIGHT, width=records.WIDTH):
    return np.random.default_rng(next(_SEEDS)).integers(0, 256, (height, width, 3), np.uint8)


def record(changes=(), boxes=records.BOXES):
    """A cat and a dog, on an image that no other record has."""
    return records.record({"encoded": records.encode(noise()), **dict(changes)}, boxes)


def write(path, serialized, compression=None):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for each in serialized:
            writer.write(each)
    return str(path)


def scrambled(png):
    """A PNG file with a valid header and end, and nonsense for pixels."""
    start = png.index(b"IDAT") + 4
    return png[:start] + bytes(8) + png[start + 8 :]


def extent(picture, color, tolerance=0):
    """(left, top, right, bottom) around the pixels of a color, or None."""
    difference = np.abs(np.asarray(picture.convert("RGB")).astype(int) - color).max(-1)
    rows, columns = np.nonzero(difference <= tolerance)
    return (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) if rows.size else None
