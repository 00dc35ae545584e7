import numpy as np
import pytest
import tensorflow as tf

from detection_ops import fields
from detection_ops.decoding import LabelMap, SampleReader, TfExampleDecoder, lookup
from tests.decoding.records import BOXES, record

LARGE = 3_000_000
SPARSE = LabelMap.from_text(
    f'item {{ id: {LARGE} name: "dog" ancestor_ids: 5 }}'
    f'item {{ id: 5 name: "animal" descendant_ids: {LARGE} }} item {{ id: 1 name: "cat" }}'
)
STRICT = SampleReader(SPARSE, expand_hierarchy=True)
LENIENT = TfExampleDecoder(label_map_proto_file=SPARSE, expand_hierarchy_labels=True)


@pytest.mark.parametrize(
    "read", [lambda x: STRICT.read(x).fields, LENIENT.decode], ids=["strict", "lenient"]
)
def test_no_table_is_sized_by_the_largest_id(read):
    traced = tf.function(read, autograph=False).get_concrete_function(tf.TensorSpec([], tf.string))
    assert traced.graph.as_graph_def().ByteSize() < LARGE
    found = traced(tf.constant(record({"class/label": [5], "class/confidence": [0.0]})))
    np.testing.assert_array_equal(found[fields.CLASSES], [1, 5, LARGE])
    np.testing.assert_array_equal(found[fields.BOXES], BOXES[[0, 1, 1]])
    np.testing.assert_array_equal(found[fields.IMAGE_CLASSES], [5, LARGE])


def test_an_id_in_a_gap_has_only_itself():
    ancestors, _ = lookup.make_hierarchy_tables(SPARSE.proto)
    related, rows = ancestors(tf.constant([3, LARGE, LARGE + 1], tf.int64))
    assert related.numpy().tolist() == [3, 5, LARGE, LARGE + 1]
    assert rows.numpy().tolist() == [0, 1, 1, 2]
