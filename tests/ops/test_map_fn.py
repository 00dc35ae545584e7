import numpy as np
import pytest
import tensorflow as tf

from detection_ops.ops import static_or_dynamic_map_fn as map_batch
from detection_ops.ops.map_fn import MAX_UNROLLED
from tests import modes
from tests.ops.references import numbered

branches = pytest.mark.parametrize("mode", ["eager", "static", "dynamic"])


@modes.every_mode
def test_nests_keep_their_structure_and_types_are_inferred(mode):
    def fn(row):
        assert type(row["pair"]) is list
        x, n = row["pair"]
        return {"scaled": (x * tf.cast(n, tf.float32),), "stats": [tf.reduce_sum(x), n > 1]}

    x, n = numbered((3, 2)), np.int32([1, 2, 3])
    result = modes.run(mode, lambda elems: map_batch(fn, elems), {"pair": [x, n]})
    tf.nest.assert_same_structure(result, {"scaled": (0,), "stats": [0, 0]})
    modes.assert_same(result["scaled"][0], x * n[:, None])
    modes.assert_same(result["stats"][0], x.sum(1))
    modes.assert_same(result["stats"][1], n > 1)


@pytest.mark.parametrize(
    ("size", "loops"),
    [(1, False), (MAX_UNROLLED, False), (MAX_UNROLLED + 1, True), (None, True)],
)
def test_small_static_batches_unroll_and_others_trace_once(size, loops, caplog):
    calls = []

    def fn(x):
        calls.append(x.shape)
        return x[:2]

    def batch(x):
        return map_batch(fn, x, dtype=tf.float32, back_prop=False)

    traced = tf.function(batch, autograph=False).get_concrete_function(tf.TensorSpec([size, 3]))
    assert any(op.name.startswith("map") for op in traced.graph.get_operations()) == loops
    assert calls == [(3,)] * (1 if loops else size)
    assert traced.structured_outputs.shape.as_list() == [size, 2]
    assert "deprecated" not in caplog.text


@modes.every_mode
def test_an_empty_batch_keeps_the_shape_of_its_elements(mode):
    if mode == "xla_dynamic" and tf.__version__.startswith("2.16."):
        pytest.skip("this XLA cannot compile a loop over an axis of size 0")

    def batch(x):
        return map_batch(lambda row: [tf.fill([5, 2], tf.size(row)), row * 2], x)

    fixed, same = modes.run(mode, batch, numbered((0, 3)))
    assert (fixed.shape, fixed.dtype) == ((0, 5, 2), tf.int32)
    assert same.shape == ((0, 3) if mode in ("eager", "static", "xla") else (0, 0))


@modes.every_mode_but_xla
def test_strings_and_ragged_tensors(mode):
    def fn(row):
        words = tf.strings.split(row["text"])
        return {"boxes": row["boxes"] + 1, "first": words[0], "letters": split_bytes(words)}

    def split_bytes(words):
        return tf.strings.bytes_split(words)

    boxes = tf.ragged.constant([[[1, 2]], [[3, 4]]], ragged_rank=1)
    elems = {"text": tf.constant(["ab c", "d"]), "boxes": boxes}
    run = modes.build(mode, lambda elems: map_batch(fn, elems), elems)
    result = run(elems)
    assert result["boxes"].to_list() == [[[2, 3]], [[4, 5]]]
    modes.assert_same(result["first"], [b"ab", b"d"])
    assert result["letters"].to_list() == [[[b"a", b"b"], [b"c"]], [[b"d"]]]
    if mode != "static":
        empty = run(tf.nest.map_structure(lambda x: x[:0], elems))
        assert empty["boxes"].to_list() == empty["letters"].to_list() == []
        assert empty["letters"].ragged_rank == 2


@branches
def test_a_ragged_spec_stacks_dense_results_of_varying_length(mode):
    def batch(n):
        spec = tf.RaggedTensorSpec([None, 2], tf.float32, ragged_rank=0)
        return map_batch(lambda k: tf.ones([k, 2]), n, spec)

    result = modes.run(mode, batch, np.int32([2, 0, 1]))
    assert result.shape.as_list() == [3, None, 2]
    assert result.ragged_rank == 1
    assert result.to_list() == [[[1, 1], [1, 1]], [], [[1, 1]]]


@branches
def test_fixed_size_results_of_ragged_rows_are_dense(mode):
    rows = tf.ragged.constant([[1, 2], [], [4]])
    modes.assert_same(modes.run(mode, lambda x: map_batch(tf.reduce_sum, x), rows), [3, 0, 4])


@branches
@pytest.mark.parametrize("back_prop", [True, False])
def test_back_prop(mode, back_prop):
    weight = tf.Variable(3.0)

    def gradients(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = map_batch(lambda row: row * weight, x, back_prop=back_prop)
        return tape.gradient(y, [x, weight], unconnected_gradients="zero")

    of_x, of_weight = modes.run(mode, gradients, numbered((2, 2)))
    modes.assert_same(of_x, np.full((2, 2), 3 * back_prop))
    modes.assert_same(of_weight, 10 * back_prop)


@modes.every_mode
@pytest.mark.parametrize("lengths", [(2, 3), (3, 2)])
def test_unequal_lengths_are_refused(mode, lengths):
    error = ValueError if mode in ("eager", "static", "xla") else tf.errors.InvalidArgumentError
    match = None if mode == "xla_dynamic" else "`elems`.*same length.*{},? {}".format(*lengths)
    with pytest.raises(error, match=match):
        modes.run(mode, lambda xs: map_batch(tf.add_n, xs), [numbered((n,)) for n in lengths])


@pytest.mark.parametrize("size", [2, None])
def test_python_control_flow_works_under_autograph(size):
    def absolute(x):
        if x < 0:
            x = -x
        return x

    @tf.function(input_signature=[tf.TensorSpec([size])])
    def batch(x):
        return map_batch(absolute, x)

    modes.assert_same(batch([-1.0, 2.0]), [1, 2])


@pytest.mark.parametrize(
    ("fn", "elems", "message"),
    [
        (tf.identity, 3.0, "`elems` needs a known rank"),
        (tf.identity, [], "`elems` must hold at least one"),
        (tf.identity, None, "`elems` must hold dense"),
        (lambda x: None, np.int32([1]), "`fn` must return dense"),
        (tf.range, np.int32([1, 2]), "`fn` must return the same shape.*RaggedTensorSpec"),
    ],
)
def test_bad_arguments(fn, elems, message):
    with pytest.raises(ValueError, match=message):
        map_batch(fn, elems)


def test_a_wrong_dtype_is_named_in_a_loop():
    with pytest.raises(ValueError, match=r"`dtype` must match.*float32.*int32"):
        modes.run("dynamic", lambda x: map_batch(tf.identity, x, tf.int32), numbered((2,)))
