"""NVIDIA DALI's CPU operators, after its SSD example."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from nvidia.dali import fn, math, pipeline_def, types

from .. import workloads
from ..checks import Batch
from ..workloads import BATCH, SCALE, Photos, Unsupported, Workload

PACKAGES = ("nvidia-dali-cuda120",)
AS_STORED = {"adjust_orientation": False}


def batches(workload: Workload, photos: Photos, cores: int) -> Iterator[Any]:
    if workload.masks:
        raise Unsupported("its reader gives polygons or one mask an image, not one an object")
    if workload.geometry == "mosaic":
        raise Unsupported("it has no mosaic that moves boxes")
    pipeline = _pipeline(
        workload, photos, batch_size=BATCH, num_threads=cores, device_id=None, seed=0
    )
    pipeline.build()
    while True:
        yield pipeline.run()


@pipeline_def
def _pipeline(workload: Workload, photos: Photos) -> Any:
    encoded, boxes, labels = fn.readers.coco(
        file_root=str(photos.folder),
        annotations_file=photos.coco,
        ltrb=True,
        ratio=True,
        size_threshold=0,
        shuffle_after_epoch=workload.random,
    )
    size = workload.size
    shape = fn.cast(fn.peek_image_shape(encoded, **AS_STORED)[:2], dtype=types.FLOAT)
    scale = size / fn.reductions.max(shape)
    if workload.geometry in ("letterbox", "rotation"):
        images = fn.decoders.image(encoded, **AS_STORED)
        extent = math.floor(shape * scale + 0.5)
    elif workload.geometry == "ssd":
        start, window, boxes, labels = fn.random_bbox_crop(
            boxes,
            labels,
            aspect_ratio=[0.5, 2.0],
            thresholds=[0, 0.1, 0.3, 0.5, 0.7, 0.9],
            scaling=[0.3, 1.0],
            bbox_layout="xyXY",
            num_attempts=1,
        )
        images = fn.decoders.image_slice(encoded, start, window, **AS_STORED)
        extent = types.Constant(np.float32([size, size]))
    else:
        scaled = math.floor(shape * scale * fn.random.uniform(range=SCALE) + 0.5)
        extent = math.min(scaled, float(size))
        start, window, boxes, labels = fn.random_bbox_crop(
            boxes,
            labels,
            input_shape=fn.cast(scaled, dtype=types.INT32),
            crop_shape=fn.cast(extent, dtype=types.INT32),
            shape_layout="HW",
            bbox_layout="xyXY",
            bbox_prune_threshold=0.0,
            allow_no_crop=False,
        )
        whole = scaled[::-1]
        images = fn.decoders.image_slice(encoded, start / whole, window / whole, **AS_STORED)
    flip = fn.random.coin_flip() if workload.random else 0
    images = fn.resize_crop_mirror(images, size=extent, mirror=flip, antialias=False)
    if workload.random:
        boxes = fn.bb_flip(boxes, ltrb=True, horizontal=flip)
    if workload.geometry == "rotation":  # Before the padding, where there are fewer pixels.
        turn = {"angle": fn.random.uniform(range=(-workloads.DEGREES, workloads.DEGREES))}
        turn["keep_size"] = True
        images = fn.rotate(images, fill_value=0, **turn)
        shown = fn.cast(extent, dtype=types.INT64)
        boxes, labels = fn.bbox_rotate(boxes, labels, input_shape=shown, **turn)
    boxes = boxes * fn.cat(extent[::-1], extent[::-1])
    if workload.color:
        images = fn.color_twist(
            images,
            brightness=fn.random.uniform(
                range=(1 - workloads.BRIGHTNESS, 1 + workloads.BRIGHTNESS)
            ),
            contrast=fn.random.uniform(range=workloads.CONTRAST),
            saturation=fn.random.uniform(range=workloads.SATURATION),
            hue=fn.random.uniform(range=(-360 * workloads.HUE, 360 * workloads.HUE)),
        )
    pad = {"axes": [0], "shape": [photos.max_objects], "fill_value": -1}
    return _finish(images, workload), fn.pad(boxes, **pad), fn.pad(labels, **pad)


def _finish(images: Any, workload: Workload) -> Any:
    size = [workload.size] * 2
    if workload.dtype == "uint8":
        return fn.pad(images, axes=[0, 1], shape=size)
    return fn.crop_mirror_normalize(
        images,
        crop=size,
        crop_pos_x=0,
        crop_pos_y=0,
        out_of_bounds_policy="pad",
        mean=list(workload.mean),
        std=list(workload.std),
        output_layout="HWC",
    )


def arrays(batch: Any) -> Batch:
    return Batch(*(np.stack([np.array(sample) for sample in output]) for output in batch))
