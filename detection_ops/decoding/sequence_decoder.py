"""A drop-in replacement for the Object Detection API's decoder of `tf.train.SequenceExample`s."""

from typing import Any

import tensorflow as tf

from detection_ops import fields
from detection_ops.decoding import handlers, label_map, lookup, wire
from detection_ops.records import schema

_CORNERS = [schema.IN_SEQUENCE[key] for key in schema.CORNERS]
_TEXT, _CONFIDENCE = schema.IN_SEQUENCE[schema.TEXT], schema.IN_SEQUENCE[schema.WEIGHT]


class TfSequenceExampleDecoder:
    """Decodes all `T` frames of a sequence, padded to the `M` boxes of the fullest one.

    The images stay encoded.

    Args:
        label_map_proto_file: A path, a message or a `LabelMap`. Text is looked up by `name`.
        load_context_features: Add the context features and their length.
        load_context_image_ids: Add the ids of the images that those came from.
        use_display_name: Ignored.
        fully_annotated: Count every frame as annotated, whatever is stored.

    Attributes:
        keys_to_context_features: What is parsed from the context.
        keys_to_features: What is parsed from the feature lists.

    Example:
        >>> clip = tf.train.SequenceExample()
        >>> for key in ("image/height", "image/width"):
        ...     clip.context.feature[key].int64_list.value.append(8)
        >>> for key in ("image/encoded", "image/source_id"):
        ...     clip.feature_lists.feature_list[key].feature.add().bytes_list.value.append(b"0")
        >>> decoder = decoding.TfSequenceExampleDecoder("label_map.pbtxt", fully_annotated=True)
        >>> decoder.decode(clip.SerializeToString())["is_annotated"].numpy().tolist()
        [True]
    """

    def __init__(
        self,
        label_map_proto_file: Any,
        load_context_features: bool = False,
        load_context_image_ids: bool = False,
        use_display_name: bool = False,
        fully_annotated: bool = False,
    ) -> None:
        if not label_map_proto_file:
            raise ValueError(
                "`label_map_proto_file` must be a label map. "
                f"Received: label_map_proto_file={label_map_proto_file!r}"
            )
        items = label_map.load_lenient_proto(label_map_proto_file).item
        self._table = lookup.TextTable({item.name: item.id for item in items})
        number = tf.io.FixedLenFeature((), tf.int64)
        self.keys_to_context_features: dict[str, Any] = {
            schema.FORMAT: tf.io.FixedLenFeature((), tf.string, "jpeg"),
            schema.HEIGHT: number,
            schema.WIDTH: number,
        }
        self.keys_to_features: dict[str, Any] = {
            schema.ENCODED: tf.io.FixedLenSequenceFeature([], tf.string),
            schema.SOURCE_ID: tf.io.FixedLenSequenceFeature([], tf.string),
            **dict.fromkeys((*_CORNERS, _CONFIDENCE), tf.io.VarLenFeature(tf.float32)),
            _TEXT: tf.io.VarLenFeature(tf.string),
        }
        if not fully_annotated:
            self.keys_to_features[schema.IS_ANNOTATED] = tf.io.FixedLenSequenceFeature([], tf.int64)
        if load_context_features:
            self.keys_to_context_features[schema.CONTEXT] = tf.io.VarLenFeature(tf.float32)
            self.keys_to_context_features[schema.CONTEXT_LENGTH] = number
        if load_context_image_ids:
            self.keys_to_context_features[schema.CONTEXT_IDS] = tf.io.VarLenFeature(tf.string)

    def decode(self, tf_seq_example_string_tensor: Any) -> handlers.Sample:
        """Returns the fields of a scalar string: boxes `[T, M, 4]`, classes `[T, M]` and so on."""
        context, lists = tf.io.parse_single_sequence_example(
            wire.validate(tf.reshape(tf_seq_example_string_tensor, [])),
            self.keys_to_context_features,
            self.keys_to_features,
        )
        size = tf.stack([context[schema.HEIGHT], context[schema.WIDTH]])
        annotated = lists.get(schema.IS_ANNOTATED, tf.ones(tf.shape(lists[schema.ENCODED])))
        sample = {
            fields.IMAGE: lists[schema.ENCODED],
            fields.SOURCE_ID: lists[schema.SOURCE_ID],
            fields.ORIGINAL_SHAPE: tf.cast(size, tf.int32),
            fields.IS_ANNOTATED: tf.cast(annotated, tf.bool),
            **self._object_fields(lists),
        }
        if schema.CONTEXT in context:
            sample |= handlers.build_context(
                context | {schema.CONTEXT: context[schema.CONTEXT].values}
            )
        if schema.CONTEXT_IDS in context:
            sample[fields.CONTEXT_IMAGE_IDS] = context[schema.CONTEXT_IDS].values
        return sample

    def _object_fields(self, lists: dict[str, Any]) -> handlers.Sample:
        xmin, texts = lists[_CORNERS[1]], lists[_TEXT]
        real = tf.sparse.to_dense(xmin.with_values(tf.ones_like(xmin.values)))
        ids = tf.cast(self._table(texts.values), tf.int32)
        confidences = tf.sparse.to_dense(lists[_CONFIDENCE])
        return {
            fields.BOXES: tf.stack([tf.sparse.to_dense(lists[key]) for key in _CORNERS], axis=2),
            fields.NUM_BOXES: tf.reduce_sum(tf.cast(real, tf.int32), 1),
            fields.CLASSES: tf.sparse.to_dense(texts.with_values(ids), lookup.MISSING),
            fields.WEIGHTS: tf.cond(tf.size(confidences) > 0, lambda: confidences, lambda: real),
        }
