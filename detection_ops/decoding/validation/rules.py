"""Lists every reason to refuse a record, with its code, its cause and how to fix it.

The errors in an image's own bytes are in `images.headers.ERRORS`. Codes are stable, since people
filter and count by them.
"""

from typing import Any

from detection_ops.decoding.validation.report import Check, Finding
from detection_ops.images import headers

EDGE_TOLERANCE = 0.02
"""A box this far past the edge, as a fraction of the side, is a rounding error and is clipped."""

PIXEL_VALUED = 2.0
"""A coordinate above this is taken to be in pixels."""

_LIST_BOXES = 'Run "detection-ops check" to list all such boxes, or set on_bad_box to mend or drop.'

FRAMING = {
    "record-too-large": "the record has {length} bytes, over the limit of {limit}. Shrink it, or "
    "raise max_record_bytes.",
    "not-an-example": "these bytes are not a tf.train.Example: the record is empty, cut short, "
    "damaged or of another kind. Write it again, with example.SerializeToString().",
    "sequence-example": "this is a tf.train.SequenceExample, which holds several frames. Choose a "
    "frame to read: DecodeExample(frame=-1), which is decode_example {{ frame: -1 }} in a config "
    "and input_type: TF_SEQUENCE_EXAMPLE in a pipeline.config.",
    "not-a-sequence": "a frame was asked for, but this is not a tf.train.SequenceExample with "
    "frames in image/encoded. Read it without choosing a frame.",
    "no-such-frame": "there is no frame {frame}: the sequence has {frames}, counted from 0. "
    "Choose an earlier one.",
}
"""The errors after which nothing else is reported of a record."""

MESSAGES = FRAMING | {
    "wrong-type": "{key} is stored as {found}, not as {wanted}. Write the record again with that "
    "type.",
    "several-values": "{key} holds {count} values, not one. Write the record again with one.",
    "too-many-objects": "the record has {count} objects, over the limit of {limit}. Split it, or "
    "raise max_objects.",
    "uneven-lists": "{key} has {count} values for {boxes} boxes, which need {wanted}. Write lists "
    "of equal length{relax}.",
    "uneven-lists/confidences": "image/class/confidence has {count} values for {wanted} "
    "image-level labels. Write lists of equal length.",
    "uneven-lists/rows": "{key} has {count} values, which are not rows of {wanted}. Store whole "
    "rows.",
    "no-labels": "the record has {boxes} boxes but no labels. Store image/object/class/text or "
    "image/object/class/label, or set default_class.",
    "needs-label-map": "the labels of its {boxes} boxes are stored only as text. Pass a label map, "
    "which gives their ids.",
    "unknown-label": 'object {object} has the label "{text}", which {problem}. Names must match in '
    "case and spaces; fix the label map, or set on_unknown_label to drop or use_id in the decoding "
    "step.",
    "unknown-id": "object {object} has the class id {id}, which {problem}. Ids count from 1; fix "
    "the record or the label map, or set on_unknown_label to drop.",
    "unknown-image-label": "image-level label {index} is not in the label map, so its hierarchy is "
    "unknown. Fix the label map, or set on_unknown_label to drop.",
    "box-not-finite": "object {object} has the box {box}, which is NaN or infinite. Was it divided "
    "by a size of 0? Fix it, or set on_bad_box to drop.",
    "box-inverted": "object {object} has {axis}min {low} > {axis}max {high}. Its corners are "
    "swapped. " + _LIST_BOXES,
    "box-in-pixels": "object {object} has the box {box}, which looks like pixels. Divide by the "
    "height and width, so that it lies in 0..1. " + _LIST_BOXES,
    "box-outside": "object {object} has the box {box}, which reaches outside the image (0..1). Was "
    "it divided by the wrong size? " + _LIST_BOXES,
    "bad-weight": "object {object} has the weight {weight}. Store a finite number, or no weights.",
    "mask-count": "the record has {count} masks for {boxes} boxes. Store one for each box in "
    "image/object/mask, or turn masks off in the decoding step.",
    "mask-damaged": "object {object} has a mask that is not a whole PNG file. Store each mask as "
    "one.",
    "mask-size": "object {object} has a mask of {found} pixels, but the image has {wanted}. Store "
    "masks of its size, or set resize_masks.",
    "mask-size/stored": "image/width and image/height say that the masks have {found} pixels, but "
    "the image has {wanted}. Store masks of its size, or set resize_masks.",
    "mask-size/numbers": "image/object/mask has {count} numbers, which are not {boxes} masks of "
    "{size} pixels. Store one mask for each box, and their size in image/height and image/width.",
    "masks-too-large": "the masks would decode to {size} bytes, over the limit of {limit}. Shrink "
    "the image, or raise max_mask_bytes.",
    "keypoint-count": "{key} has {count} values, but {boxes} boxes with {each} keypoints each need "
    "{wanted}. Check num_keypoints, and store the same number of keypoints for every box.",
    "keypoint-visibility": "object {object} has a keypoint with the visibility {value}. Store 0 "
    "(absent), 1 (hidden) or 2 (visible).",
    "keypoint-in-pixels": "object {object} has a keypoint at y {y}, x {x}, which looks like "
    "pixels. Divide by the height and width, so that it lies in 0..1.",
    "keypoint-repeated": 'object {object} has the keypoint "{text}" twice. Store it once.',
    "oriented-box-count": "{key} has {count} values for {boxes} boxes. Store four for each, or "
    "turn oriented_boxes off in the decoding step.",
    "oriented-box-values": "object {object} has an oriented box from y {y}, x {x}, whose corners "
    "look like pixels or are not finite. Divide by the height and width.",
    "oriented-box-order": "object {object} has an oriented box whose edges cross. Store its "
    "corners in order around it.",
    "semantic-missing": "the record has no image/segmentation/class/encoded. Store a semantic mask "
    "there, or turn semantic off in the decoding step.",
    "semantic-format": "the semantic mask is not a whole, grey PNG file of 8 or 16 bits. Store the "
    "class ids themselves, without a palette.",
    "mask-size/semantic": "the semantic mask has {found} pixels, but the image has {wanted}. Store "
    "one of its size, or set resize_masks.",
    "score-count": "image/object/class/multiclass_scores has {count} values for {boxes} boxes. "
    "Store {each} for each box.",
    "dense-pose-count": "{key} has {count} values, but image/object/densepose/num calls for "
    "{wanted}. Store one for each point, and no negative count.",
    "context-length": "image/context_features has {count} values, which are not rows of {length}. "
    "Store the length of a row in image/context_feature_length.",
    "channel-count": "the record has {count} additional channels, not {wanted}. Check "
    "num_additional_channels.",
    "bad-channel": "additional channel {index} is not a whole JPEG or PNG file of the image's "
    "{wanted} pixels. Store it as one.",
    "undecodable": "the compressed pixels of the image, a mask or a channel are damaged. Replace "
    "that file.",
}
"""The message of each rule. A code with several messages names them "code/variant"."""

UNKNOWN_KEYS = (
    "the image is missing: the record has no image/encoded, and is not in TFDS's layout either. "
    "Its keys are: {keys}. Store the image under that key, or start the pipeline with a parser of "
    "your own and ToSample."
)
"""What "image-missing" says of a record that has other keys."""

CODES = frozenset(name.partition("/")[0] for name in (*MESSAGES, *headers.ERRORS))
NOT_AN_EXAMPLE = Finding("not-an-example", None, MESSAGES["not-an-example"])
UNDECODABLE = Finding("undecodable", None, MESSAGES["undecodable"])


def check(name: str, failed: Any, **values: Any) -> Check:
    """Applies the rule `name`. `failed` and `values` are as in `Check`."""
    text = Finding(name.partition("/")[0], None, MESSAGES[name]).text
    return Check(failed, text, values, name in FRAMING)
