"""A drop-in replacement for the Object Detection API's decoder of `tf.train.Example`s."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.decoding import handlers, label_map, lookup, wire
from detection_ops.decoding.handlers import Lists, Sample
from detection_ops.images import binary, bmp
from detection_ops.protos import input_reader_pb2
from detection_ops.records import schema

_NO_IMAGE = (
    "image/encoded is missing or empty. Store the image file's bytes in it; a SequenceExample "
    "needs TfSequenceExampleDecoder."
)
_UNKNOWN_CLASS = "an object's class is not in the label map, so its hierarchy is unknown. Add it."
_FLAGS = {fields.IS_CROWD: schema.IS_CROWD, fields.GROUP_OF: schema.GROUP_OF}
_NUMBERS = {fields.AREA: schema.AREA, fields.DIFFICULT: schema.DIFFICULT}


class TfExampleDecoder:
    """Decodes a record as the Object Detection API does: pixels included, and nothing validated.

    `SampleReader` reads the same features, but refuses what this lets through.

    Args:
        load_instance_masks: Add `[N, H, W]` float32 masks and their weights.
        instance_mask_type: `NUMERICAL_MASKS` or `PNG_MASKS` of `input_reader_pb2`.
        label_map_proto_file: A path, a message or a `LabelMap`. With it, class text is looked up
            among names and display names, and -1 stands for unknown text.
        use_display_name: Ignored.
        dct_method: "", "INTEGER_FAST" or "INTEGER_ACCURATE", for JPEG.
        num_keypoints: Keypoints per object.
        num_additional_channels: One-channel images beside the image.
        load_multiclass_scores: Add the scores, flat.
        load_context_features: Add the context features and their length.
        expand_hierarchy_labels: Repeat each object, with all its fields, for its ancestors.
        load_dense_pose: Add DensePose points.
        load_track_id: Add track ids.
        load_keypoint_depth_features: Add the keypoints' depths and their weights.
        use_keypoint_label_map: Order keypoints by their stored names.

    Attributes:
        keys_to_features: What is parsed. Add to it to read features of your own.
        items_to_handlers: Output key to a function of the parsed features, made dense, that
            returns that output or a dict that holds it. An object with a `tensors_to_item` method
            gets the features as they were parsed.

    Example:
        >>> record = next(iter(tf.data.TFRecordDataset("train-00000-of-00001.tfrecord")))
        >>> sample = decoding.TfExampleDecoder().decode(record)
        >>> sample["image"].shape[2], sample["groundtruth_boxes"].shape[1]  # [H, W, 3], [N, 4]
        (3, 4)
    """

    def __init__(
        self,
        load_instance_masks: bool = False,
        instance_mask_type: int = input_reader_pb2.NUMERICAL_MASKS,
        label_map_proto_file: Any = None,
        use_display_name: bool = False,
        dct_method: str = "",
        num_keypoints: int = 0,
        num_additional_channels: int = 0,
        load_multiclass_scores: bool = False,
        load_context_features: bool = False,
        expand_hierarchy_labels: bool = False,
        load_dense_pose: bool = False,
        load_track_id: bool = False,
        load_keypoint_depth_features: bool = False,
        use_keypoint_label_map: bool = False,
    ) -> None:
        proto = label_map.load_lenient_proto(label_map_proto_file) if label_map_proto_file else None
        self.keys_to_features: dict[str, Any] = {}
        self.items_to_handlers: dict[str, Any] = {}
        self._add_image(dct_method)
        self._add_annotations(None if proto is None else _make_text_table(proto))
        if load_instance_masks:
            self._add_masks(instance_mask_type)
        if use_keypoint_label_map and proto is None:
            raise AssertionError("`use_keypoint_label_map` needs `label_map_proto_file`.")
        if num_keypoints > 0:
            names = (
                label_map.get_keypoint_slots(proto) if proto and use_keypoint_label_map else None
            )
            self._add_keypoints(num_keypoints, load_keypoint_depth_features, names)
        if (count := num_additional_channels) > 0:
            self.keys_to_features[schema.CHANNELS] = tf.io.FixedLenFeature((count,), tf.string)
            channels = functools.partial(handlers.decode_channels, count=count)
            self._add({}, channels, fields.ADDITIONAL_CHANNELS)
        if load_multiclass_scores:
            scores = _copy_handler(schema.SCORES)
            self._add({schema.SCORES: "float32"}, scores, fields.MULTICLASS_SCORES)
        if load_context_features:
            self.keys_to_features[schema.CONTEXT_LENGTH] = tf.io.FixedLenFeature((), tf.int64)
            outputs = [fields.CONTEXT_FEATURES, fields.CONTEXT_FEATURE_LENGTH]
            self._add({schema.CONTEXT: "float32"}, handlers.build_context, *outputs)
        if load_dense_pose:
            outputs = [fields.DP_NUM_POINTS, fields.DP_PART_IDS, fields.DP_SURFACE_COORDS]
            self._add(schema.DENSE_POSE, handlers.build_dense_pose, *outputs)
        if load_track_id:
            tracks = _copy_handler(schema.TRACK, tf.int32)
            self._add({schema.TRACK: "int64"}, tracks, fields.TRACK_IDS)
        if expand_hierarchy_labels and proto is None:
            raise ValueError("`expand_hierarchy_labels` needs `label_map_proto_file`.")
        self._hierarchy = (
            lookup.make_hierarchy_tables(proto) if proto and expand_hierarchy_labels else None
        )

    def decode(self, tf_example_string_tensor: Any) -> Sample:
        """Returns the fields of a scalar string, a serialised `tf.train.Example`."""
        serialized = wire.validate(tf.reshape(tf_example_string_tensor, []))
        parsed = tf.io.parse_single_example(serialized, self.keys_to_features)
        lists = {
            key: tf.sparse.to_dense(value) if isinstance(value, tf.SparseTensor) else value
            for key, value in parsed.items()
        }
        # The outputs of one group share a handler, which runs once.
        results: dict[int, Any] = {}
        sample = {}
        for key, handler in self.items_to_handlers.items():
            if id(handler) not in results:
                slim_style = getattr(handler, "tensors_to_item", None)
                results[id(handler)] = slim_style(parsed) if slim_style else handler(lists)
            result = results[id(handler)]
            sample[key] = result[key] if isinstance(result, dict) else result
        if fields.IMAGE in sample:
            sample[fields.ORIGINAL_SHAPE] = tf.shape(sample[fields.IMAGE])[:2]
        return _expand_hierarchy(sample, *self._hierarchy) if self._hierarchy else sample

    def _add(self, lists: schema.Features, handler: Callable[[Lists], Any], *outputs: str) -> None:
        for key, dtype in lists.items():
            self.keys_to_features[key] = tf.io.VarLenFeature(tf.as_dtype(dtype))
        self.items_to_handlers.update(dict.fromkeys(outputs, handler))

    def _add_image(self, dct_method: str) -> None:
        if dct_method not in ("", "INTEGER_FAST", "INTEGER_ACCURATE"):
            raise ValueError(
                '`dct_method` must be "", "INTEGER_FAST" or "INTEGER_ACCURATE". '
                f"Received: dct_method={dct_method!r}"
            )
        for key in (*schema.IMAGE, schema.SHA256):
            self.keys_to_features[key] = tf.io.FixedLenFeature((), tf.string, "")
        self.keys_to_features[schema.FORMAT] = tf.io.FixedLenFeature((), tf.string, "jpeg")
        for key in (schema.HEIGHT, schema.WIDTH):
            self.keys_to_features[key] = tf.io.FixedLenFeature((), tf.int64, 1)
        self.items_to_handlers[fields.IMAGE] = functools.partial(
            _decode_image, dct_method=dct_method
        )

    def _add_annotations(self, table: lookup.TextTable | None) -> None:
        self._add(schema.ANNOTATIONS, _stack_boxes, fields.BOXES)
        for output, key in (handlers.NAMES | handlers.IMAGE_LISTS | _NUMBERS | _FLAGS).items():
            self.items_to_handlers[output] = _copy_handler(
                key, tf.bool if output in _FLAGS else None
            )
        self.items_to_handlers |= {
            fields.WEIGHTS: lambda x: _weights_or_ones(
                x[schema.WEIGHT], tf.size(x[schema.CORNERS[0]])
            ),
            fields.CLASSES: _make_label_handler(schema.TEXT, schema.LABEL, table),
            fields.IMAGE_CLASSES: _make_label_handler(schema.IMAGE_TEXT, schema.IMAGE_LABEL, table),
        }

    def _add_masks(self, mask_type: int) -> None:
        if mask_type not in input_reader_pb2.InstanceMaskType.values():
            raise ValueError(
                "`instance_mask_type` must be NUMERICAL_MASKS or PNG_MASKS. "
                f"Received: instance_mask_type={mask_type!r}"
            )
        as_png = mask_type == input_reader_pb2.PNG_MASKS
        features = {schema.MASK: "string" if as_png else "float32", schema.MASK_WEIGHT: "float32"}

        def handler(lists: Lists) -> Sample:
            masks = tf.cast(_decode_masks(lists), tf.float32)
            weights = _weights_or_ones(lists[schema.MASK_WEIGHT], tf.shape(masks)[0])
            return {fields.MASKS: masks, fields.MASK_WEIGHTS: weights}

        self._add(features, handler, fields.MASKS, fields.MASK_WEIGHTS)

    def _add_keypoints(self, count: int, depths: bool, names: dict[str, int] | None) -> None:
        table = None if names is None else lookup.TextTable(names)
        features = schema.KEYPOINTS | (schema.DEPTHS if depths else {})
        features |= {schema.KEYPOINT_TEXT: "string"} if table else {}

        def handler(lists: Lists) -> Sample:
            slots = None
            if table:
                objects = tf.size(self.items_to_handlers[fields.CLASSES](lists))
                slots = handlers.find_keypoint_sources(lists, table, objects, count)
            found = handlers.build_keypoints(lists, count, depths=depths, slots=slots)
            # A constant record gives these a static length, as in the Object Detection API.
            for values in found.values() if table is None else ():
                rows = tf.reshape(lists[schema.KEYPOINT_X], [-1, count]).shape
                values.set_shape(rows.concatenate(values.shape[2:]))
            return found

        outputs = [fields.KEYPOINTS, fields.KEYPOINT_VISIBILITIES]
        self._add(features, handler, *outputs, *(handlers.DEPTH_FIELDS if depths else ()))


def _copy_handler(key: str, dtype: tf.DType | None = None) -> Callable[[Lists], tf.Tensor]:
    return lambda lists: tf.cast(lists[key], dtype) if dtype else lists[key]


def _stack_boxes(lists: Lists) -> tf.Tensor:
    return _forget_length(tf.stack([lists[corner] for corner in schema.CORNERS], axis=1))


def _make_text_table(proto: Any) -> lookup.TextTable:
    """Maps names and display names to ids. If a text is both, the larger id wins."""
    by_name = {item.name: item.id for item in proto.item}
    shown = {item.display_name: item.id for item in proto.item}
    return lookup.TextTable(
        {text: max(by_name.get(text, -1), shown.get(text, -1)) for text in {*by_name, *shown}}
    )


def _forget_length(values: tf.Tensor) -> tf.Tensor:
    """Forgets the static length that a constant record gives, as callers expect."""
    return tf.compat.v1.placeholder_with_default(values, [None, *values.shape[1:]])


def _make_label_handler(
    text: str, label: str, table: lookup.TextTable | None
) -> Callable[[Lists], tf.Tensor]:
    if table is None:
        return _copy_handler(label)
    return lambda lists: _forget_length(handlers.look_up_labels(lists[text], lists[label], table))


def _weights_or_ones(stored: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    return _forget_length(handlers.replace_if_empty(stored, tf.ones([count])))


def _require(condition: tf.Tensor, filename: tf.Tensor, message: str, value: Any) -> Any:
    text = functools.partial(asserts.join, "record (", filename, "): ", message)
    return asserts.require(condition, text, value)


def _decode_image(lists: Lists, dct_method: str) -> tf.Tensor:
    data = lists[schema.ENCODED]
    data = _require(tf.not_equal(data, ""), lists[schema.FILENAME], _NO_IMAGE, data)

    def decode() -> tf.Tensor:
        return handlers.decode_image(data, 3)

    def decode_bmp() -> tf.Tensor:
        file = bmp.read_layout(data)
        readable = file.is_supported & (file.end <= binary.length(data))
        return tf.cond(readable, lambda: bmp.decode(data), decode)

    cases = [(tf.equal(tf.strings.substr(data, 0, 2), "BM"), decode_bmp)]
    if dct_method == "INTEGER_ACCURATE":
        cases += [(tf.io.is_jpeg(data), lambda: tf.io.decode_jpeg(data, 3, dct_method=dct_method))]
    return tf.ensure_shape(tf.case(cases, decode), [None, None, 3])


def _decode_masks(lists: Lists) -> tf.Tensor:
    stored = lists[schema.MASK]
    size = [tf.cast(lists[key], tf.int32) for key in (schema.HEIGHT, schema.WIDTH)]
    if stored.dtype != tf.string:
        return tf.reshape(stored, tf.stack([-1, *size])) > 0

    def decode(data: tf.Tensor) -> tf.Tensor:
        return handlers.decode_image(data, 1)[:, :, 0] > 0

    each = functools.partial(tf.map_fn, decode, stored, fn_output_signature=tf.bool)
    return _forget_length(tf.cond(tf.size(stored) > 0, each, lambda: tf.zeros([0, *size], tf.bool)))


def _expand_hierarchy(
    sample: Sample, ancestors: lookup.HierarchyTable, descendants: lookup.HierarchyTable
) -> Sample:
    labels = sample[fields.CLASSES]
    known = tf.reduce_all((labels >= 1) & (labels <= ancestors.largest))
    related, rows = ancestors(_require(known, sample[fields.FILENAME], _UNKNOWN_CLASS, labels))
    keys = [key for key in sample if key in fields.STANDARD and fields.STANDARD[key].per_object]
    scores = fields.MULTICLASS_SCORES
    if scores in sample:  # They are flat, and stay so.
        count = tf.size(labels)
        width = tf.size(sample[scores]) // tf.maximum(count, 1)
        sample = {**sample, scores: tf.reshape(sample[scores], [count, width])}
    expanded = handlers.take_rows(sample, keys, rows)
    if scores in sample:
        expanded[scores] = tf.reshape(expanded[scores], [-1])
    image_labels = handlers.expand_image_labels(sample, ancestors, descendants)
    return {**expanded, **image_labels, fields.CLASSES: related}
