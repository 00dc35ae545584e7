"""Dataset operations that `tf.data.Dataset`'s methods do not offer in the form that is needed."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, TypeVar

import tensorflow as tf

from detection_ops import _tf_compat
from detection_ops.layers.context import salted

Dataset: TypeAlias = tf.data.Dataset
ENDLESS = 2**62

_Function = TypeVar("_Function", bound=Callable[..., Any])
_named: contextvars.ContextVar[list[Any] | None] = contextvars.ContextVar("named", default=None)


def traced(function: _Function) -> _Function:
    """Keeps AutoGraph from a function, on which a `Dataset` method would first spend seconds."""
    return tf.autograph.experimental.do_not_convert(function)


def trace(
    function: Callable[..., Any], specs: Sequence[tf.TensorSpec], optimised: bool = True
) -> Any:
    """Traces a function of tensors once, for any number of the operations below."""
    return _tf_compat.dataset_function(function, optimised).get_concrete_function(*specs)


def output_spec(function: Any) -> tuple[tf.TensorSpec, ...]:
    return tuple(tf.TensorSpec(each.shape, each.dtype) for each in function.outputs)


def types(spec: Any) -> dict[str, list[Any]]:
    """What a raw op must be told of elements. A ragged tensor travels as one variant."""
    dense = [
        leaf if isinstance(leaf, tf.TensorSpec) else tf.TensorSpec(None, tf.variant)
        for leaf in tf.nest.flatten(spec)
    ]
    return {"output_types": [x.dtype for x in dense], "output_shapes": [x.shape for x in dense]}


@contextlib.contextmanager
def by_name() -> Iterator[list[Any]]:
    """Has the operations below only name their functions. Yields those, which must be kept.

    A graph takes a copy of each function that it uses, and of all that those use. Through a dozen
    nested datasets that costs about 70 MB. An eager dataset finds them without.
    """
    functions: list[Any] = []
    token = _named.set(functions if tf.executing_eagerly() else None)
    try:
        yield functions
    finally:
        _named.reset(token)


def apply(op: Callable[..., Any], dataset: Dataset, spec: Any, **arguments: Any) -> Dataset:
    """Applies a raw dataset op whose elements are of `spec`."""
    if "f" in arguments and (functions := _named.get()) is not None:
        functions.append(arguments["f"])
        arguments["f"] = tf.compat.v1.NameAttrList(name=arguments["f"].name)
    variant = op(input_dataset=tf.data.experimental.to_variant(dataset), **types(spec), **arguments)
    made = tf.data.experimental.from_variant(variant, spec)
    made.made_of = dataset, arguments  # A graph's calls into Python live only as long as it does.
    return made


def mapped(dataset: Dataset, function: Any, threads: int | None = None) -> Dataset:
    """`Dataset.map` for the result of `trace`."""
    op: Any = tf.raw_ops.MapDataset
    parallel = {}
    if threads is not None:
        op = tf.raw_ops.ParallelMapDatasetV2
        parallel = {"num_parallel_calls": threads, "deterministic": "true"}
    return apply(
        op, dataset, output_spec(function),
        f=function, other_arguments=function.captured_inputs,
        preserve_cardinality=True, **parallel,
    )  # fmt: skip


def unbatched(dataset: Dataset) -> Dataset:
    """`Dataset.unbatch` for dense tensors, without a function to trace and to call."""
    spec = tuple(tf.TensorSpec(each.shape[1:], each.dtype) for each in dataset.element_spec)
    return apply(tf.raw_ops.UnbatchDataset, dataset, spec)


def side_by_side(*datasets: Dataset) -> Dataset:
    """`Dataset.zip` into one flat tuple of tensors."""
    zipped = Dataset.zip(*datasets)
    spec = tuple(tf.nest.flatten(zipped.element_spec))
    made = tf.data.experimental.from_variant(tf.data.experimental.to_variant(zipped), spec)
    made.made_of = zipped
    return made


def scanned(
    dataset: Dataset, state: Sequence[tf.Tensor], step: Callable[..., Any], optimised: bool = True
) -> Dataset:
    """`Dataset.scan` at half its cost. `step` takes and returns the state, then the element."""
    specs = [*map(tf.TensorSpec.from_tensor, state), *tf.nest.flatten(dataset.element_spec)]
    function = trace(step, [tf.TensorSpec(spec.shape, spec.dtype) for spec in specs], optimised)
    return apply(
        tf.raw_ops.ScanDataset, dataset, output_spec(function)[len(state) :],
        initial_state=state, f=function, other_arguments=function.captured_inputs,
        preserve_cardinality=True, use_default_device=False,
    )  # fmt: skip


def numbered(dataset: Dataset) -> Dataset:
    """`Dataset.enumerate` within another dataset's function, where that would run Grappler."""
    return Dataset.zip(Dataset.range(ENDLESS), dataset)


def while_flagged(dataset: Dataset) -> Dataset:
    """The elements without their first tensor, a bool, until that is false."""
    # tf.data does not even call a function that only passes on its arguments.
    return dataset.take_while(traced(lambda flag, *_: flag)).map(traced(lambda _, *rest: rest))


def until_error(dataset: Dataset) -> Dataset:
    """The elements before the first that raises an error."""
    counted = numbered(numbered(dataset).ignore_errors())  # An error uses up a number.
    flag = trace(
        lambda passed, tried, *rest: (tf.equal(passed, tried), *rest),
        tf.nest.flatten(counted.element_spec),
    )
    return while_flagged(
        apply(
            tf.raw_ops.MapDataset, counted, output_spec(flag),
            f=flag, other_arguments=[], use_inter_op_parallelism=False,
        )
    )  # fmt: skip


def trace_nested(function: Callable[..., Dataset], specs: Sequence[tf.TensorSpec]) -> Any:
    """`trace` for a function that returns a dataset."""
    return trace(lambda *element: tf.data.experimental.to_variant(function(*element)), specs, False)


def flat_mapped(dataset: Dataset, function: Any, spec: Any) -> Dataset:
    """`Dataset.flat_map` for the result of `trace_nested`."""
    arguments = {"f": function, "other_arguments": function.captured_inputs}
    return apply(tf.raw_ops.FlatMapDataset, dataset, spec, **arguments)


def flat_map(dataset: Dataset, function: Callable[..., Dataset]) -> Dataset:
    """`Dataset.flat_map` on dense tensors, without the time that Grappler takes over `function`."""
    given, made = dataset.element_spec, []

    def nested(*flat: tf.Tensor) -> Dataset:
        element = tf.nest.pack_sequence_as(given, flat)
        made.append(function(*element) if isinstance(given, tuple) else function(element))
        return made[0]

    return flat_mapped(dataset, trace_nested(nested, tf.nest.flatten(given)), made[0].element_spec)


def flat_map_ahead(
    dataset: Dataset, function: Any, spec: Any, *, ahead: int, buffer: int
) -> Dataset:
    """`flat_mapped` that also works on the next `ahead` datasets, `buffer` elements each."""
    return apply(
        tf.raw_ops.ParallelInterleaveDatasetV4, dataset, spec,
        f=function, other_arguments=function.captured_inputs,
        cycle_length=1, block_length=buffer, num_parallel_calls=1, deterministic="true",
        buffer_output_elements=buffer + 1, prefetch_input_elements=ahead,
    )  # fmt: skip


def shuffled(dataset: Dataset, size: int, seed: tf.Tensor) -> Dataset:
    """`Dataset.shuffle` by an int64 `[2]` seed alone; that one mixes in the global seed."""
    first, second = tf.unstack(seed)
    return apply(
        tf.raw_ops.ShuffleDataset, dataset, dataset.element_spec,
        buffer_size=size, seed=first, seed2=second, reshuffle_each_iteration=False,
    )  # fmt: skip


def opaque(dataset: Dataset) -> Dataset:
    """The same elements, from a graph that tf.data's rewrites do not spend a second walking."""
    return Dataset.range(1).flat_map(traced(lambda _: dataset))


def first_of(dataset: Dataset, otherwise: Any) -> Dataset:
    """One element: the first of `dataset` that raises no error, or else the value `otherwise`."""
    return dataset.ignore_errors().concatenate(Dataset.from_tensors(otherwise)).take(1)


def attempt(dataset: Dataset, otherwise: Any) -> Any:
    """`first_of` as tensors: the only way in which a graph can go on after an error."""
    return first_of(dataset, otherwise).get_single_element()


def raising(texts: Dataset, spec: Any) -> Dataset:
    """A dataset that could have elements of `spec`, but raises the first of `texts`, if any."""

    @traced
    def fail(text: tf.Tensor) -> tf.Tensor:
        with tf.control_dependencies([tf.raw_ops.Assert(condition=False, data=[text])]):
            return tf.identity(text)

    nothing = trace_nested(lambda text: Dataset.range(0), [tf.TensorSpec([], tf.string)])
    return flat_mapped(texts.map(fail), nothing, spec)


def tuned(dataset: Dataset, is_shared: bool = False, threads: int = 0) -> Dataset:
    """Sets the options of all our datasets. One that `is_shared` holds one reader's part."""
    options = tf.data.Options()
    # Every buffer is sized already. Tuning and rewriting would only add memory and start-up time.
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    options.experimental_optimization.inject_prefetch = False
    # Without any rewrite, a strategy's iterator reads freed memory when it is dropped.
    options.experimental_optimization.noop_elimination = True
    # Sharing out by file, a strategy's first choice, would share out the epochs instead.
    policy = tf.data.experimental.AutoShardPolicy
    options.experimental_distribute.auto_shard_policy = policy.OFF if is_shared else policy.DATA
    # Counts, caches and `attempt` lie outside the iterator, and must not keep it unsaved.
    options.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.IGNORE
    if threads:
        options.threading.private_threadpool_size = threads
    return dataset.with_options(options)


def when(condition: tf.Tensor, dataset: Dataset) -> Dataset:
    """`dataset`, or no elements if the scalar `condition` is false."""
    return dataset.take(-tf.cast(condition, tf.int64))


def seed_for(seed: int, purpose: str, *counters: Any) -> tf.Tensor:
    """An int64 `[2]` seed that differs with each argument; `counters` are up to two scalars."""
    pair = tf.stack([tf.cast(each, tf.int64) for each in (*counters, 0, 0)[:2]])
    return salted(pair, f"{seed}/{purpose}")


def blank(spec: tf.TensorSpec) -> tf.Tensor:
    """Some tensor that fits `spec`, for an element that is no sample."""
    if spec.dtype == tf.variant:
        return tf.raw_ops.OptionalNone()
    zeros = tf.zeros([size or 0 for size in spec.shape], spec.dtype)
    return tf.compat.v1.placeholder_with_default(zeros, spec.shape)
