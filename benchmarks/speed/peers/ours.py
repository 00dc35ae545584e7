"""detection_ops, through `data.load` with validation on."""

import time
from collections.abc import Iterator
from typing import Any

import tensorflow  # noqa: F401

from .. import workloads
from ..checks import Batch
from ..workloads import BATCH, SCALE, Photos, Workload

# Our start-up counts from the end of TensorFlow's import.
_start = time.perf_counter()
from detection_ops import config, data, layers  # noqa: E402

IMPORT_SECONDS = time.perf_counter() - _start
PACKAGES = (
    "detection_ops",
    "detection-ops",
    "tensorflow",
    "tensorflow-cpu",
    "tensorflow_cpu",
    "keras",
    "opencv-python-headless",
)


def batches(workload: Workload, photos: Photos, cores: int, **options: Any) -> Iterator[Any]:
    steps = pipeline(workload, photos)
    return iter(data.load(photos.records, steps, batch_size=BATCH, training=True, **options))


def pipeline(workload: Workload, photos: Photos) -> Any:
    size = workload.size
    if workload.geometry == "mosaic":
        steps = config.load("yolo_640", label_map=photos.label_map).pipeline.layers
        return layers.Pipeline(steps if workload.dtype == "float32" else steps[:-1])
    steps = [layers.DecodeExample(photos.label_map, masks=workload.masks)]
    if workload.random:
        steps.append(layers.RandomFlip())
    if workload.geometry == "letterbox":
        steps.append(layers.Letterbox(size))
    elif workload.geometry == "rotation":
        steps += [layers.Letterbox(size), layers.RandomAffine(workloads.DEGREES)]
    elif workload.geometry == "ssd":
        steps += [layers.SSDRandomCrop(), layers.Resize(size, size)]
    else:
        steps.append(layers.ScaleJitter(size, scale=SCALE))
    if workload.color:
        strengths = workloads.BRIGHTNESS, workloads.CONTRAST, workloads.SATURATION, workloads.HUE
        steps.append(layers.ColorJitter(*strengths))
    if workload.dtype == "float32":
        steps.append(layers.Normalize(workload.mean, workload.std))
    if not workload.masks:
        steps.append(layers.PadObjects(photos.max_objects))
    return layers.Pipeline(steps)


def arrays(batch: Any) -> Batch:
    images, masks = batch["image"].numpy(), batch.get("groundtruth_instance_masks")
    boxes = batch["groundtruth_boxes"].numpy()[..., [1, 0, 3, 2]] * images.shape[1]
    labels = batch["groundtruth_classes"].numpy()
    ids = [each.decode() for each in batch["source_id"].numpy()]
    return Batch(images, boxes, labels, None if masks is None else masks.numpy(), source_ids=ids)
