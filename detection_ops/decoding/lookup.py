"""Lookups in a label map as graph constants, whose size does not depend on the largest id.

A hash table would be a resource, which every export, checkpoint and worker would have to track.
"""

import functools
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from detection_ops import _tf_compat
from detection_ops.decoding import label_map
from detection_ops.protos.label_map_pb2 import StringIntLabelMap

MISSING, AMBIGUOUS = -1, -2
_LARGEST = 2**63 - 1


def _fingerprints(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.to_hash_bucket_fast(texts, _LARGEST)


def _positions(rising: np.ndarray, values: tf.Tensor) -> tf.Tensor:
    """`rising` ends in `_LARGEST`, so that every position found can be gathered."""
    found = tf.raw_ops.LowerBound(sorted_inputs=rising[None], values=tf.expand_dims(values, 0))
    return tf.squeeze(found, 0)


class TextTable:
    """Maps `[N]` strings to int64 ids, or to `MISSING`, by binary search."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        self._ids = dict(ids)

    @functools.cached_property
    def _columns(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        texts = np.array([text.encode() for text in self._ids], object)
        # Unlike tf.init_scope, this also leaves a tf.compat.v1 graph.
        with _tf_compat.eager_mode():
            prints = _fingerprints(tf.constant(texts, tf.string)).numpy()
        order = np.argsort(prints)
        ids = np.array(list(self._ids.values()), np.int64)
        return (
            np.append(prints[order], _LARGEST),
            np.append(texts[order], np.array([b""], object)),
            np.append(ids[order], MISSING),
        )

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        prints, known, ids = self._columns
        at = _positions(prints, _fingerprints(texts))
        same = tf.equal(tf.gather(tf.constant(known, tf.string), at), texts)
        return tf.where(same, tf.gather(ids, at), np.int64(MISSING))


class Relatives:
    """Each class with its ancestors, or with its descendants, as the label map lists them."""

    def __init__(self, proto: StringIntLabelMap, relation: str) -> None:
        related: dict[int, set[int]] = {}
        for item in sorted(proto.item, key=lambda item: item.id):
            related.setdefault(item.id, {item.id}).update(getattr(item, relation))
        self.largest = max(related)
        self._ids = np.array([*related, _LARGEST], np.int64)
        rows = [*map(sorted, related.values()), [MISSING]]
        self._values = np.array([index for row in rows for index in row], np.int64)
        self._splits = np.cumsum([0, *map(len, rows)], dtype=np.int64)

    def __call__(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the relatives of `[N]` ids, rising for each, and the row each one stems from.

        An id that the label map lacks has only itself.
        """
        at = _positions(self._ids, ids)
        known = tf.equal(tf.gather(self._ids, at), ids)
        [splits], related = tf.raw_ops.RaggedGather(
            params_nested_splits=[self._splits],
            params_dense_values=self._values,
            indices=tf.where(known, at, len(self._ids) - 1),
            OUTPUT_RAGGED_RANK=1,
        )
        rows = tf.ragged.row_splits_to_segment_ids(splits, out_type=tf.int32)
        return tf.where(tf.gather(known, rows), related, tf.gather(ids, rows)), rows


class Classes:
    """The lookups of the strict reader in one label map, each built on first use."""

    def __init__(self, source: label_map.LabelMap) -> None:
        self.source = source

    def has_id(self, ids: tf.Tensor) -> tf.Tensor:
        """Tells which of `[N]` int64 ids the label map has."""
        rising = np.array([*self.source.names, _LARGEST], np.int64)
        return tf.equal(tf.gather(np.append(rising[:-1], 0), _positions(rising, ids)), ids)

    @functools.cached_property
    def by_text(self) -> TextTable:
        """A name's id, or else a display name's: `AMBIGUOUS` if several classes have that."""
        shown: dict[str, int] = {}
        for item in self.source.proto.item:
            if item.display_name and shown.setdefault(item.display_name, item.id) != item.id:
                shown[item.display_name] = AMBIGUOUS
        return TextTable({**shown, **self.source.ids})

    @functools.cached_property
    def keypoint_slots(self) -> TextTable:
        return TextTable(label_map.keypoint_slots(self.source.proto))

    @functools.cached_property
    def hierarchy(self) -> tuple[Relatives, Relatives]:
        return hierarchy(self.source.proto)


def hierarchy(proto: StringIntLabelMap) -> tuple[Relatives, Relatives]:
    """Returns the ancestors and the descendants."""
    return Relatives(proto, "ancestor_ids"), Relatives(proto, "descendant_ids")
