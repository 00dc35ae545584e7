"""TensorFlow's Model Garden, in the order of its RetinaNet parser."""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from official.vision.dataloaders.tf_example_decoder import TfExampleDecoder
from official.vision.ops import augment, box_ops, preprocess_ops

from .. import workloads
from ..checks import Batch
from ..workloads import SCALE, Photos, Unsupported, Workload
from .tf_data import batched

PACKAGES = ("tf-models-official", "tensorflow")


def batches(workload: Workload, photos: Photos, cores: int, stock: bool = False) -> Iterator[Any]:
    if workload.geometry == "mosaic":
        raise Unsupported("`preprocess_ops` has no mosaic")
    decoder = TfExampleDecoder(include_mask=workload.masks)
    size = [workload.size] * 2
    scale = SCALE if workload.geometry == "jitter" else (1.0, 1.0)
    # Its parsers normalise first, which is the slower order where the image then shrinks.
    early = workload.size == 640 and workload.photos != "large" and workload.dtype == "float32"
    early |= stock

    def normalize(image: Any) -> Any:
        if stock:  # Three values, as its parsers give. TensorFlow broadcasts them slowly.
            mean, std = ([x[0] / 255] * 3 for x in (workload.mean, workload.std))
            return preprocess_ops.normalize_image(image, mean, std)
        image = tf.cast(image, tf.float32)
        return preprocess_ops.normalize_scaled_float_image(image, workload.mean, workload.std)

    def parse(record: Any) -> Any:
        sample = decoder.decode(record)
        image, boxes = sample["image"], sample["groundtruth_boxes"]
        labels, masks = sample["groundtruth_classes"], None
        if workload.masks:
            masks = tf.cast(sample["groundtruth_instance_masks"] > 0, tf.uint8)
        if workload.geometry == "ssd":
            image, boxes, labels = preprocess_ops.random_crop(image, boxes, labels)
        if workload.random:
            image, boxes, masks = preprocess_ops.random_horizontal_flip(image, boxes, masks)
        if workload.geometry == "rotation":  # Before the padding, where there are fewer pixels.
            degrees = tf.random.uniform([], -workloads.DEGREES, workloads.DEGREES)
            image, boxes = augment.rotate_with_bboxes(image, boxes, degrees, [0, 0, 0])
        if workload.color:
            image = _color(image)
        boxes = box_ops.denormalize_boxes(boxes, tf.shape(image)[:2])
        image, info = preprocess_ops.resize_and_crop_image(
            normalize(image) if early else image,
            size,
            None if workload.geometry == "ssd" else size,
            *scale,
            keep_aspect_ratio=workload.geometry != "ssd",
        )
        if workload.dtype == "uint8":
            image = tf.cast(image, tf.uint8)
        elif not early:
            image = normalize(image)
        boxes = preprocess_ops.resize_and_crop_boxes(boxes, info[2], info[1], info[3])
        kept = box_ops.get_non_empty_box_indices(boxes)
        result = {"boxes": tf.gather(boxes, kept), "labels": tf.gather(labels, kept)}
        if workload.masks:
            masks = tf.gather(masks, kept)[..., None]
            masks = preprocess_ops.resize_and_crop_masks(masks, info[2], size, info[3])
            result["masks"] = tf.reshape(masks, [-1, *size])
        else:
            pad = preprocess_ops.clip_or_pad_to_fixed_size
            result = {key: pad(value, photos.max_objects, -1) for key, value in result.items()}
        return result | {"image": tf.ensure_shape(image, [*size, 3])}

    return batched(parse, workload, photos, cores)


def _color(image: Any) -> Any:
    """TensorFlow's fused kernels: `color_jitter` has no hue, and is slower at the other three."""
    image = tf.image.random_hue(tf.cast(image, tf.float32), workloads.HUE)
    image = tf.image.random_contrast(image, *workloads.CONTRAST)
    image = tf.image.random_saturation(image, *workloads.SATURATION)
    return tf.clip_by_value(tf.image.random_brightness(image, 255 * workloads.BRIGHTNESS), 0, 255)


def arrays(batch: Any) -> Batch:
    found = {key: value.numpy() for key, value in batch.items()}
    boxes = found["boxes"][..., [1, 0, 3, 2]]
    return Batch(found["image"], boxes, found["labels"], found.get("masks"))
