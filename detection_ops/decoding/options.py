"""The options of `SampleReader`, and the features that each option needs."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from detection_ops import fields as field_table
from detection_ops.images import headers
from detection_ops.records import schema

_CHOICES = {
    "on_unknown_label": ("error", "drop", "use_id"),
    "on_bad_box": ("error", "drop", "mend"),
    "on_uneven_lists": ("error", "ignore"),
}
_DTYPES = ("float32", "int64", "string")
_WIDTHS = {"plain": 1, "area": 1, "box": 4, "point": 2}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """What to read from a record, and what to do about its errors. All are JSON values.

    Attributes:
        masks: Read instance masks, stored as PNG files or as numbers.
        num_keypoints: Keypoints per object.
        keypoint_depths: Read their depths and the depths' weights.
        keypoint_names: Put each keypoint in the slot that the label map gives its stored name.
        oriented_boxes: Read four corners for each object.
        semantic: Read the semantic mask, a grey PNG file of class ids.
        num_additional_channels: One-channel images to read beside the image.
        multiclass_scores: Read a score for each class. A number fixes the scores per object.
        context_features: Read the context features.
        dense_pose: Read DensePose points.
        track_ids: Read track ids.
        expand_hierarchy: Repeat each object for its ancestors in the label map.
        fields: Features of your own: `fields.Field`s with a `feature`, or dicts of their arguments.
        on_unknown_label: For a class that the label map lacks: "error", "drop" the object, or
            "use_id", which takes the stored id in place of unknown text.
        on_bad_box: For a box that is not finite, inverted, in pixels or outside the image:
            "error", "drop" the object, or "mend" it (a box that is not finite is dropped).
        on_uneven_lists: For an optional list of the wrong length: "error", or "ignore" the list.
        default_class: The class id of boxes in a record without labels. None makes them an error.
        resize_masks: Stretch masks of another size to the image's, in place of an error.
        max_record_bytes: The largest record.
        max_pixels: The most pixels in an image.
        max_objects: The most objects in a record.
        max_mask_bytes: The most bytes, at one per pixel, in a record's decoded masks.
        use_tensorflow_io: Let tensorflow-io, if it is installed, decode what TensorFlow cannot.

    Example:
        >>> layers.DecodeExample(on_bad_box="drop").reader.options.on_bad_box
        'drop'
    """

    masks: bool = False
    num_keypoints: int = 0
    keypoint_depths: bool = False
    keypoint_names: bool = False
    oriented_boxes: bool = False
    semantic: bool = False
    num_additional_channels: int = 0
    multiclass_scores: bool | int = False
    context_features: bool = False
    dense_pose: bool = False
    track_ids: bool = False
    expand_hierarchy: bool = False
    fields: Sequence[Any] = ()
    on_unknown_label: str = "error"
    on_bad_box: str = "error"
    on_uneven_lists: str = "error"
    default_class: int | None = None
    resize_masks: bool = False
    max_record_bytes: int = 2**30
    max_pixels: int = headers.MAX_PIXELS
    max_objects: int = 100_000
    max_mask_bytes: int = 2**33
    use_tensorflow_io: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "fields", tuple(field_table.table(self.fields).values()))
        for name, choices in _CHOICES.items():
            self._expect(name, getattr(self, name) in choices, f"one of {choices}")
        for name in ("num_keypoints", "num_additional_channels", "multiclass_scores"):
            self._expect(name, _is_at_least(getattr(self, name), 0), "a whole number, 0 or more")
        for name in ("max_record_bytes", "max_pixels", "max_objects", "max_mask_bytes"):
            self._expect(name, _is_at_least(getattr(self, name), 1), "a whole number above 0")
        valid = self.default_class is None or _is_at_least(self.default_class, 0)
        self._expect("default_class", valid, "a class id or None")
        for name in ("keypoint_depths", "keypoint_names"):
            valid = bool(self.num_keypoints) or not getattr(self, name)
            self._expect(name, valid, "off unless `num_keypoints` is set")
        for field in self.own_fields:
            valid = field.dtype in _DTYPES and field.kind in _WIDTHS
            self._expect("fields", valid, f"of a dtype in {_DTYPES} and a kind in {(*_WIDTHS,)}")
            valid = bool(self.num_keypoints) or not field.per_keypoint
            self._expect("fields", valid, "free of `per_keypoint` unless `num_keypoints` is set")

    def _expect(self, name: str, valid: bool, wanted: str) -> None:
        if not valid:
            raise ValueError(f"`{name}` must be {wanted}. Received: {name}={getattr(self, name)!r}")

    @property
    def own_fields(self) -> list[Any]:
        """The user's fields that are read from the record."""
        return [field for field in self.fields if field.feature]

    def row_shape(self, field: field_table.Field) -> list[int]:
        """Returns the shape of one row of a user's field."""
        keypoints = [self.num_keypoints] if field.per_keypoint else []
        return keypoints + ([_WIDTHS[field.kind]] if _WIDTHS[field.kind] > 1 else [])

    def read_header(self, data: tf.Tensor, fast: bool = False) -> headers.Header:
        """Reads the header of an image's bytes within these limits."""
        read = headers.read_header_fast if fast else headers.read_header
        return read(data, max_pixels=self.max_pixels, use_tensorflow_io=self.use_tensorflow_io)

    def features(self) -> dict[str, tf.DType]:
        """Returns the features to parse."""
        groups = (
            (self.masks, schema.MASKS),
            (self.num_keypoints, schema.KEYPOINTS),
            (self.oriented_boxes, schema.ORIENTED),
            (self.semantic, schema.SEMANTIC_KEYS),
            (self.keypoint_depths, schema.DEPTHS),
            (self.keypoint_names, {schema.KEYPOINT_TEXT: "string"}),
            (self.num_additional_channels, {schema.CHANNELS: "string"}),
            (self.multiclass_scores, {schema.SCORES: "float32"}),
            (self.context_features, {schema.CONTEXT: "float32", schema.CONTEXT_LENGTH: "int64"}),
            (self.dense_pose, schema.DENSE_POSE),
            (self.track_ids, {schema.TRACK: "int64"}),
        )
        features = {**schema.IMAGE, schema.SHA256: "string", **schema.ANNOTATIONS}
        for chosen, group in groups:
            features.update(group if chosen else {})
        for field in self.own_fields:
            dtype = features.setdefault(field.feature, field.dtype)
            wanted = f"of dtype {dtype!r} where they read {field.feature}"
            self._expect("fields", dtype == field.dtype, wanted)
        return {key: tf.as_dtype(dtype) for key, dtype in features.items()}


def _is_at_least(value: Any, lowest: int) -> bool:
    return hasattr(value, "__index__") and value >= lowest
