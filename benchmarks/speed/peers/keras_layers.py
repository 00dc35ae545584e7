"""Keras 3's preprocessing layers, inside tf.data as its guides have them."""

import functools
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from keras import layers

from .. import workloads
from ..checks import Batch
from ..workloads import SCALE, Photos, Unsupported, Workload
from .tf_data import batched

PACKAGES = ("keras", "tensorflow")
EDGES = [f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax")]
LABELS = "image/object/class/label"
FEATURES = {
    "image/encoded": tf.io.FixedLenFeature((), tf.string),
    LABELS: tf.io.FixedLenSequenceFeature((), tf.int64, allow_missing=True),
} | {edge: tf.io.FixedLenSequenceFeature((), tf.float32, allow_missing=True) for edge in EDGES}


def batches(workload: Workload, photos: Photos, cores: int) -> Iterator[Any]:
    if workload.masks:
        raise Unsupported("its layers take one mask an image, not one an object")
    if workload.geometry == "ssd":
        raise Unsupported("it has no crop of a random size")
    if workload.geometry == "mosaic":
        raise Unsupported("its `Mosaic` reuses a batch's images, and so decodes one for four")
    size, with_boxes = workload.size, {"bounding_box_format": "xyxy"}
    steps = [layers.Resizing(size, size, pad_to_aspect_ratio=True, **with_boxes)]
    if workload.random:
        steps.append(layers.RandomFlip("horizontal", **with_boxes))
    if workload.geometry == "rotation":
        turns = workloads.DEGREES / 360
        steps.append(layers.RandomRotation(turns, fill_mode="constant", **with_boxes))
    elif workload.random:
        steps.append(layers.RandomZoom((1 / SCALE[1] - 1, 1.0), fill_mode="constant", **with_boxes))
    pixels = _pixel_steps(workload)
    ratios = sorted({workload.reduction(max(x.height, x.width)) for x in photos.items})

    def decode(encoded: Any) -> Any:
        ways = [functools.partial(tf.io.decode_jpeg, encoded, 3, ratio) for ratio in ratios]
        if len(ways) == 1:
            return ways[0]()
        most = tf.reduce_max(tf.io.extract_jpeg_shape(encoded)[:2]) // size
        return tf.switch_case(tf.reduce_sum(tf.cast(ratios[1:] <= most, tf.int32)), ways)

    def parse(record: Any) -> Any:
        found = tf.io.parse_single_example(record, FEATURES)
        image = decode(found["image/encoded"])
        extent = tf.cast(tf.gather(tf.shape(image), [1, 0, 1, 0]), tf.float32)
        spare = [0, photos.max_objects - tf.size(found[LABELS])]
        boxes = tf.pad(tf.stack([found[edge] for edge in EDGES], 1) * extent, [spare, [0, 0]])
        labels = tf.pad(found[LABELS], [spare], constant_values=-1)
        objects = {
            "boxes": tf.ensure_shape(boxes, [photos.max_objects, 4]),
            "labels": tf.ensure_shape(labels, [photos.max_objects]),
        }
        sample = {"images": image, "bounding_boxes": objects}
        for step in steps:
            sample = step(sample)
        image = sample["images"]
        for step in pixels:
            image = step(image)
        return {"image": tf.cast(image, workload.dtype), **sample["bounding_boxes"]}

    return batched(parse, workload, photos, cores)


def _pixel_steps(workload: Workload) -> list[Any]:
    if workload.dtype == "uint8":
        return []
    if not workload.color:
        return [layers.Rescaling(1 / workload.std[0], -workload.mean[0] / workload.std[0])]
    jitter = layers.RandomColorJitter(
        brightness_factor=workloads.BRIGHTNESS,
        contrast_factor=1 - workloads.CONTRAST[0],
        saturation_factor=(0.45, 0.55),  # 0.5 changes nothing.
        hue_factor=2 * workloads.HUE,
    )
    variance = [std**2 for std in workload.std]
    return [jitter, layers.Normalization(mean=workload.mean, variance=variance)]


def arrays(batch: Any) -> Batch:
    return Batch(*(batch[key].numpy() for key in ("image", "boxes", "labels")), centred=True)
