"""Lookups in a label map as graph constants.

A hash table would be a resource, which every export, checkpoint and worker would have to track.
"""

import functools
from collections.abc import Iterable, Mapping

import numpy as np
import tensorflow as tf

from detection_ops.protos.label_map_pb2 import StringIntLabelMap

MISSING = -1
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
        with tf.__internal__.eager_context.eager_mode():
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


class IdSet:
    """Tells which of `[N]` int64 ids are among the known ones."""

    def __init__(self, ids: Iterable[int]) -> None:
        self._ids = np.array([*sorted(set(ids)), _LARGEST], np.int64)

    def __call__(self, ids: tf.Tensor) -> tf.Tensor:
        return tf.equal(tf.gather(np.append(self._ids[:-1], 0), _positions(self._ids, ids)), ids)


class Relatives:
    """Each class with its ancestors, or with its descendants, as the label map lists them."""

    def __init__(self, proto: StringIntLabelMap, relation: str) -> None:
        self.largest = max(item.id for item in proto.item)
        rows = [{index} for index in range(self.largest + 1)]
        for item in proto.item:
            rows[item.id].update(getattr(item, relation))
        self._values = np.array([index for row in rows for index in sorted(row)], np.int64)
        self._splits = np.cumsum([0, *map(len, rows)], dtype=np.int64)

    def __call__(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns the relatives of `[N]` ids, rising for each, and the row each one stems from."""
        [splits], related = tf.raw_ops.RaggedGather(
            params_nested_splits=[self._splits],
            params_dense_values=self._values,
            indices=ids,
            OUTPUT_RAGGED_RANK=1,
        )
        return related, tf.ragged.row_splits_to_segment_ids(splits, out_type=tf.int32)
