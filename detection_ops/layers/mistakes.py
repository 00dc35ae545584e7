"""Finds what a sample of the user's own often gets wrong, and would pass in silence."""

import warnings
from collections.abc import Iterable

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.engine.kinds import Sample
from detection_ops.engine.view import floats

_ANNOTATIONS = {
    "annotations", "bbox", "bboxes", "bounding_boxes", "box", "boxes", "gt_boxes", "keypoints",
    "mask", "masks", "objects", "segmentation_masks",
}  # fmt: skip


def with_checked_boxes(sample: Sample, name: asserts.Text | None = None) -> Sample:
    """The sample or batch, after raising an error if its boxes look like pixels.

    They do if none lies within 0 to 1, and one reaches far out from a corner that is not before
    the image's. A crop that does not clip can leave the like, but then the box starts in the image.
    """
    boxes = sample.get(fields.BOXES)
    if not isinstance(boxes, tf.Tensor) or boxes.shape[-1:] != [4] or 0 in boxes.shape.as_list():
        return sample
    rows = tf.reshape(floats(boxes), [-1, 4])
    start, end = tf.split(rows, 2, 1)
    if fields.TRANSFORM in sample:
        starts_late = tf.reduce_max(start, 1) > 1
    else:
        starts_late = (tf.reduce_min(start, 1) >= 0) | (tf.reduce_max(start, 1) > 1)
    far = starts_late & (tf.reduce_min(end, 1) > 2) & (tf.reduce_max(end, 1) > 4)
    most = tf.reduce_max(rows, 1)
    is_fine = ~tf.reduce_any(far) | tf.reduce_any((most > 0) & (most <= 1))

    def message() -> tf.Tensor:
        values = tf.strings.reduce_join(asserts.join(rows[tf.argmax(far)]), separator=", ")
        return asserts.join(
            name() if name else "the input", f": {fields.BOXES} look like pixels, such as (",
            values, "), but must be (ymin, xmin, ymax, xmax) as fractions of the image. Convert "
            'them with ops.convert_box_format(boxes, "xyxy", "rel_yxyx", height=H, width=W), '
            "naming your format, or start the pipeline with ToSample.",
        )  # fmt: skip

    return sample | {fields.BOXES: asserts.require(is_fine, message, boxes)}


def warn_of_unmoved(keys: Iterable[str], table: fields.Table) -> None:
    """Warns of keys that sound like annotations, but will not follow the image."""
    if found := [key for key in keys if key not in table and str(key).lower() in _ANNOTATIONS]:
        warnings.warn(
            f"The image may move, but {found} will stay as they are: the layers do not know such "
            f'keys. Use "{fields.BOXES}", "{fields.MASKS}" and "{fields.KEYPOINTS}", or start the '
            "pipeline with ToSample or FromKerasTargets, or declare the key with its kind, as in "
            'fields=[Field("boxes", "box")].',
            stacklevel=2,
        )


def warn_of_no_partners() -> None:
    warnings.warn(
        "Mosaic, MixUp and CopyPaste have no other samples here, so this one is mixed with itself. "
        "Call the layer on a batch, or use data.load, which reads partners from the dataset.",
        stacklevel=2,
    )
