"""Draws records to try a pipeline on when the user has named none."""

import os

import numpy as np
import tensorflow as tf

from detection_ops import datasets
from detection_ops.audit import stored
from detection_ops.decoding.label_map import LabelMap
from detection_ops.records import framing, schema

# (y, x) of a figure that faces the viewer, in COCO's order: the nose, then left and right pairs.
_HALF = (
    *((-0.8, 0.1), (-0.7, 0.24), (-0.35, 0.3), (-0.1, 0.6), (-0.45, 0.85)),
    *((0.25, 0.2), (0.6, 0.32), (0.95, 0.36)),
)
_FIGURE = np.array([(-0.65, 0), *((y, side * x) for y, x in _HALF for side in (1, -1))])
_REACH = 0.3


def write_shapes(folder: str, num_keypoints: int) -> tuple[list[str], LabelMap]:
    """Draws shapes with masks and `num_keypoints`. Returns the files and the label map."""
    written = datasets.draw_shapes(folder)
    labels = LabelMap.load(written.label_map)
    if not num_keypoints:
        return written.files["train"], labels
    path = os.path.join(folder, "keypoints.tfrecord")
    with tf.io.TFRecordWriter(path) as writer:
        for source in written.files["train"]:
            for index, serialized in framing.read(source):
                writer.write(
                    _add_keypoints(next(stored.parse(source, index, serialized)), num_keypoints)
                )
    slots = range(num_keypoints)
    twins = [0, *(n - 1 + 2 * (n % 2) for n in slots[1:])]
    twins = twins if num_keypoints == len(_FIGURE) else [-n % num_keypoints for n in slots]
    return [path], labels.with_keypoints(dict.fromkeys(map(str, slots), 1), twins)


def _add_keypoints(record: stored.StoredRecord, count: int) -> bytes:
    """Puts a stick figure of 17 keypoints in each box, or for other counts a ring of points."""
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    pose = _FIGURE if count == len(_FIGURE) else np.stack([-np.cos(angles), np.sin(angles)], 1)
    low, high = np.split(np.array(record.boxes)[:, None], 2, axis=2)
    y, x = ((low + high) / 2 + _REACH * (high - low) * pose).reshape(-1, 2).T
    example = tf.train.Example.FromString(record.serialized)
    features = example.features.feature
    features[schema.KEYPOINT_Y].float_list.value.extend(y)
    features[schema.KEYPOINT_X].float_list.value.extend(x)
    features[schema.KEYPOINT_VISIBILITY].int64_list.value.extend([2] * len(y))
    return example.SerializeToString()
