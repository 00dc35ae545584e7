"""Looks up labels in graph constants, whose size does not depend on the largest id.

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


def _search_sorted(rising: np.ndarray, values: tf.Tensor) -> tf.Tensor:
    """Returns the index of each value. `rising` ends in `_LARGEST`, so all are valid."""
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
        at = _search_sorted(prints, _fingerprints(texts))
        same = tf.equal(tf.gather(tf.constant(known, tf.string), at), texts)
        return tf.where(same, tf.gather(ids, at), np.int64(MISSING))


class HierarchyTable:
    """Maps each class to itself and its ancestors, or to itself and its descendants."""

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
        """Returns the sorted relatives of `[N]` ids, and the input row of each.

        An id that the label map lacks has only itself.
        """
        at = _search_sorted(self._ids, ids)
        known = tf.equal(tf.gather(self._ids, at), ids)
        [splits], related = tf.raw_ops.RaggedGather(
            params_nested_splits=[self._splits],
            params_dense_values=self._values,
            indices=tf.where(known, at, len(self._ids) - 1),
            OUTPUT_RAGGED_RANK=1,
        )
        rows = tf.ragged.row_splits_to_segment_ids(splits, out_type=tf.int32)
        return tf.where(tf.gather(known, rows), related, tf.gather(ids, rows)), rows


class ClassTables:
    """The lookup tables of one label map. Each is built on first use."""

    def __init__(self, source: label_map.LabelMap) -> None:
        self.source = source

    def has_id(self, ids: tf.Tensor) -> tf.Tensor:
        """Tells which of `[N]` int64 ids the label map has."""
        rising = np.array([*self.source.names, _LARGEST], np.int64)
        return tf.equal(tf.gather(np.append(rising[:-1], 0), _search_sorted(rising, ids)), ids)

    @functools.cached_property
    def by_text(self) -> TextTable:
        """Maps names and display names to ids. A shared display name gives `AMBIGUOUS`."""
        shown: dict[str, int] = {}
        for item in self.source.proto.item:
            if item.display_name and shown.setdefault(item.display_name, item.id) != item.id:
                shown[item.display_name] = AMBIGUOUS
        return TextTable({**shown, **self.source.ids})

    @functools.cached_property
    def keypoint_slots(self) -> TextTable:
        return TextTable(label_map.get_keypoint_slots(self.source.proto))

    @functools.cached_property
    def hierarchy(self) -> tuple[HierarchyTable, HierarchyTable]:
        return make_hierarchy_tables(self.source.proto)


def make_hierarchy_tables(proto: StringIntLabelMap) -> tuple[HierarchyTable, HierarchyTable]:
    """Returns the tables of the ancestors and of the descendants."""
    return HierarchyTable(proto, "ancestor_ids"), HierarchyTable(proto, "descendant_ids")
