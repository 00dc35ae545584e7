"""Reads the annotations of any source of `data.load` as arrays, without decoding an image.

Ordinary records and annotated folders are parsed in Python, which is ten times as fast as the
pipeline's reader. That reader takes all other input, and decides on any record that is irregular.
"""

import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from detection_ops import data, fields, layers
from detection_ops.data import sources
from detection_ops.datasets import images, masks
from detection_ops.datasets.reading.dataset import pause_garbage_collection
from detection_ops.datasets.source import FolderSource
from detection_ops.decoding import LabelMap
from detection_ops.records import framing, schema, tf_example

Sample = dict[str, Any]

TEXT, REGIONS, AREA_IS_STATED = "class_text", "ignored_regions", "area_is_stated"
CLIPPED, NUM_KEYPOINTS, ORIGIN = "boxes_are_clipped", "num_keypoints", "origin"
SHRUNK_FROM, FEDERATED = "shrunk_from", "is_federated"

_OWN_FIELDS = (
    fields.Field(TEXT, feature=schema.TEXT, dtype="string"),
    fields.Field(REGIONS, per_object=False, feature=schema.IGNORED_REGIONS),
    fields.Field(CLIPPED, per_object=False, feature=schema.BOXES_ARE_CLIPPED, dtype="int64"),
    fields.Field(SHRUNK_FROM, per_object=False, feature=schema.SHRUNK_FROM, dtype="int64"),
    fields.Field(FEDERATED, per_object=False, feature=schema.IS_FEDERATED, dtype="int64"),
    fields.Field(AREA_IS_STATED, feature=schema.AREA_IS_STATED, dtype="int64"),
)
_NAMES = {fields.SOURCE_ID: schema.SOURCE_ID, fields.FILENAME: schema.FILENAME}
_PER_OBJECT = {
    fields.AREA: schema.AREA,
    fields.IS_CROWD: schema.IS_CROWD,
    fields.GROUP_OF: schema.GROUP_OF,
    fields.DIFFICULT: schema.DIFFICULT,
    AREA_IS_STATED: schema.AREA_IS_STATED,
}
_PER_IMAGE = {
    fields.IMAGE_CLASSES: schema.IMAGE_LABEL,
    fields.IMAGE_CONFIDENCES: schema.IMAGE_CONFIDENCE,
    fields.VERIFIED_NEG_CLASSES: schema.NEGATIVES,
    fields.NOT_EXHAUSTIVE_CLASSES: schema.NOT_EXHAUSTIVE,
    REGIONS: schema.IGNORED_REGIONS,
    CLIPPED: schema.BOXES_ARE_CLIPPED,
    SHRUNK_FROM: schema.SHRUNK_FROM,
    FEDERATED: schema.IS_FEDERATED,
}
_EXTRAS = {
    "masks": (fields.MASKS, fields.MASK_WEIGHTS),
    "keypoints": (fields.KEYPOINTS, fields.KEYPOINT_VISIBILITIES),
    "oriented_boxes": (fields.ORIENTED_BOXES,),
}
_SLACK = 1e-6


def _is_plain(entries: list[Any], reading: list[Any]) -> bool:
    """Whether the source is files or folders of records that are read as they are stored."""
    step = reading[0] if reading else None
    return (
        type(step) is layers.DecodeExample
        and step.frame is None
        and not (step.reader.options.expand_hierarchy or step.reader.options.keypoint_names)
        and all(sources.is_paths(x) or isinstance(x, FolderSource) for x in entries)
    )


def read_records(entries: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Yields each element of a plain source: `(path, record)`, or `(folder, index)`."""
    for part in sources.merged(entries):
        if isinstance(part, FolderSource):
            yield from ((part, index) for index in range(len(part)))
        else:
            yield from ((path, record) for path in part for _, record in framing.read(path))


def parse(record: bytes) -> tf_example.Record:
    return tf_example.Record(next(tf_example.parse(record))[1])


def read(
    entries: list[Any], reading: list[Any], extra: str = "", num_keypoints: int = 0
) -> list[Sample]:
    """Returns a sample for each image. `extra` is "masks", "keypoints" or "oriented_boxes"."""
    if _is_plain(entries, reading):
        try:
            with pause_garbage_collection(), warnings.catch_warnings():
                warnings.filterwarnings(
                    "ignore", module="PIL"
                )  # Of odd EXIF data and large images.
                return [*_read_in_python(entries, reading[0].label_map, extra)]
        except (*images.UNREADABLE, KeyError, TypeError, AttributeError):
            pass  # The reader mends the record as its options say, or names the error.
    options = {"masks": extra == "masks", "oriented_boxes": extra == "oriented_boxes"}
    steps = [_reconfigure(step, options, num_keypoints) for step in reading]
    steps.append(lambda sample: _select(sample, extra))
    found = []
    for batch in data.load(entries, steps, batch_size=1).as_numpy_iterator():
        found.append(sample := {key: value[0] for key, value in batch.items()})
        if fields.MASKS in sample:
            size = tuple(sample[fields.ORIGINAL_SHAPE][::-1].tolist())
            resized = (
                Image.fromarray(x > 0.5).resize(size, Image.Resampling.NEAREST)
                for x in sample[fields.MASKS]
            )
            sample[fields.MASKS] = [masks.to_rle(np.asarray(mask)) for mask in resized]
    return found


def _read_in_python(entries: list[Any], label_map: LabelMap | None, extra: str) -> Iterator[Sample]:
    for origin, element in read_records(entries):
        if isinstance(origin, FolderSource):
            folder = origin if extra == "masks" else origin._without_masks()
            lists = {key: x for key, (_, x) in folder.features(element, False)[0].items()}
            size = (*lists[schema.HEIGHT], *lists[schema.WIDTH])
            sample = _to_sample(lambda key, x=lists: x.get(key, []), size, label_map, extra)  # type: ignore[misc]
        else:
            record = parse(element)
            size = Image.open(io.BytesIO(record.encoded), formats=("JPEG", "PNG")).size[::-1]
            sample = _to_sample(record.values, size, label_map, extra)
        yield sample | {ORIGIN: (origin, element if isinstance(element, int) else None)}


def _to_sample(
    values: Callable[[str], Any], size: Any, label_map: LabelMap | None, extra: str
) -> Sample:
    """Raises an error for a record that the reader might refuse or change."""
    boxes = np.array([values(key) for key in schema.CORNERS], np.float32).T
    count, texts, ids = len(boxes), values(schema.TEXT), values(schema.LABEL)
    if label_map and texts:
        ids = [label_map.ids[text.decode()] for text in texts]
    sample = {key: (values(feature) or [b""])[0].decode() for key, feature in _NAMES.items()}
    sample |= {key: x for key, feature in _PER_OBJECT.items() if (x := values(feature))}
    sample |= {TEXT: texts} if texts else {}
    is_regular = (
        all(len(sample[key]) == count for key in sample.keys() - _NAMES.keys())
        and len(ids) == count
        and all(number in label_map.names if label_map else number >= 0 for number in ids)
        and (np.abs(boxes - 0.5) <= 0.5 + _SLACK).all()
        and (boxes[:, :2] <= boxes[:, 2:]).all()
    )
    if not is_regular:
        raise ValueError("irregular")
    sample |= {key: x for key, feature in _PER_IMAGE.items() if (x := values(feature))}
    if label_map and (labels := values(schema.IMAGE_TEXT)):
        sample[fields.IMAGE_CLASSES] = [label_map.ids.get(text.decode(), -1) for text in labels]
    sample[NUM_KEYPOINTS] = len(values(schema.KEYPOINT_Y)) // max(count, 1)
    if extra == "keypoints" and sample[NUM_KEYPOINTS]:
        points = np.array([values(schema.KEYPOINT_Y), values(schema.KEYPOINT_X)], np.float32).T
        sample[fields.KEYPOINTS] = points.reshape(count, -1, 2)
        if flags := values(schema.KEYPOINT_VISIBILITY):
            sample[fields.KEYPOINT_VISIBILITIES] = np.reshape(flags, (count, -1)) > 0
    if extra == "oriented_boxes" and values(schema.ORIENTED_Y):
        points = np.array([values(key) for key in schema.ORIENTED], np.float32).T
        sample[fields.ORIENTED_BOXES] = points.reshape(count, 4, 2)
    if extra == "masks" and (stored := values(schema.MASK)):
        encoded = [x if isinstance(x, dict) else _encode_png(x, size) for x in stored]
        sample[fields.MASKS] = np.array(encoded).reshape(count)
        sample[fields.MASK_WEIGHTS] = np.reshape(values(schema.MASK_WEIGHT) or [1] * count, count)
    return sample | {fields.BOXES: boxes, fields.CLASSES: ids, fields.ORIGINAL_SHAPE: size}


def _encode_png(png: bytes, size: Any) -> dict[str, Any]:
    mask = Image.open(io.BytesIO(png), formats=["PNG"])
    if mask.size[::-1] != size or mask.mode not in ("1", "L"):
        raise ValueError("irregular")
    return masks.to_rle(np.asarray(mask) > 0)


def _reconfigure(step: Any, options: dict[str, Any], num_keypoints: int) -> Any:
    if not isinstance(step, layers.DecodeExample):
        return step
    config = step.get_config() | options | {"fields": [*step.reader.options.fields, *_OWN_FIELDS]}
    return type(step).from_config(config | {"num_keypoints": num_keypoints or step.num_keypoints})


def _select(sample: Sample, extra: str) -> Sample:
    """Leaves out the pixels, so that TensorFlow does not decode them."""
    if missing := [key for key in (fields.BOXES, fields.CLASSES) if key not in sample]:
        raise ValueError(
            f"To be scored against, a sample needs {missing[0]}. For other keys, pass a `pipeline` "
            f"that starts with ToSample. Received: the keys {sorted(sample)}"
        )
    keys = [fields.BOXES, fields.CLASSES, TEXT, *_NAMES, *_PER_OBJECT, *_PER_IMAGE]
    size = sample.get(fields.ORIGINAL_SHAPE, tf.shape(sample[fields.IMAGE])[:2])
    chosen = {key: sample[key] for key in (*keys, *_EXTRAS.get(extra, ())) if key in sample}
    if fields.KEYPOINTS in sample:
        chosen[NUM_KEYPOINTS] = tf.shape(sample[fields.KEYPOINTS])[1]
    return chosen | {fields.ORIGINAL_SHAPE: size}
