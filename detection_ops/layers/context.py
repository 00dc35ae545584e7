"""`Context`: the mode, the random numbers and the further samples that a step is given."""

import collections
import dataclasses
import hashlib
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from detection_ops import _tf_compat, asserts, fields
from detection_ops.decoding.reader import Parsed
from detection_ops.engine.render import Renderer
from detection_ops.engine.render import tensorflow as reference


class Input(NamedTuple):
    """One input of a pipeline, with what the caller knows about it.

    Attributes:
        value: A record, a sample or an image.
        origin: Names the file and the record, for errors.
        frame: The frame to read from a sequence.
        cache: The cache for the decoded pixels of an encoded image.
        terse: Whether the caller explains a record's errors itself, which lets it be read faster.
        parsed: The parsed record, if the caller has read it already.
        raw: Whether `value` goes unchanged to the first step, whichever step that is.
        padded: Whether it is from a dense batch, and so may end in rows of zeros.
        epoch: The epoch of its batch, an int64 scalar, if a loader knows it.
        batch_seed: The seed that all samples of a batch share on every replica, if there is one.
    """

    value: Any
    origin: asserts.Text | None = None
    frame: tf.Tensor | None = None
    cache: Any = None
    terse: bool = False
    parsed: Parsed | None = None
    raw: bool = False
    padded: bool = False
    epoch: tf.Tensor | None = None
    batch_seed: tf.Tensor | None = None


def as_seed(seed: Any) -> tf.Tensor:
    """Converts an int or a pair to an int64 `[2]` seed. None draws a fresh one on each run."""
    if seed is None:
        return tf.random.uniform([2], 0, tf.int64.max, tf.int64)
    tensor = tf.convert_to_tensor(seed, dtype_hint=tf.int64)
    if (
        not tensor.dtype.is_integer
        or tensor.shape.rank not in (0, 1)
        or tensor.shape[:1] not in ([], [2], [None])
    ):
        raise ValueError(f"`seed` must be an integer or a pair of them. Received: seed={seed!r}")
    tensor = tf.cast(tensor, tf.int64)
    return tf.stack([tensor, 0]) if tensor.shape.rank == 0 else tensor


def hash_salt(text: str) -> tuple[int, int]:
    """Hashes `text` to two int64 numbers."""
    return struct.unpack("<qq", hashlib.blake2b(text.encode(), digest_size=16).digest())


def add_salt(seed: tf.Tensor, salt: str) -> tf.Tensor:
    return tf.bitwise.bitwise_xor(seed, tf.constant(hash_salt(salt), tf.int64))


@dataclasses.dataclass(frozen=True, eq=False)
class Context:
    """The mode and the random numbers that a layer's `apply` is given.

    `training`, `epoch`, `uniform`, `integer`, `chance` and `seed` are public; the rest may change.

    The n-th draw of a class of layer depends on the seed, the class and n alone. So adding a step
    leaves the draws of others as they were, and layers called one by one with one seed draw what
    they would in a `Pipeline`.

    Example:
        >>> class MaybeUpsideDown(layers.SampleLayer):
        ...     def apply(self, plan: layers.Plan, context: layers.Context) -> layers.Plan:
        ...         return plan.flip(y=context.chance(0.5)) if context.training else plan
        >>> image = tf.constant([[[1]], [[2]]])
        >>> sorted({int(MaybeUpsideDown()(image, True, seed)[0, 0, 0]) for seed in range(9)})
        [1, 2]
    """

    training: bool
    root_seed: tf.Tensor | None
    table: fields.Table
    inputs: Callable[[int], Input]
    first_input: int = 0
    renderer: Renderer = reference
    history: tuple[Any, ...] = ()  # The steps so far.
    path: str = ""
    layer: str = ""
    draws: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    @property
    def epoch(self) -> tf.Tensor:
        """The epoch of the sample's batch, an int64 tensor from 0. Outside `data.load` it is 0.

        It is not known while tracing, so use it in ops such as `tf.where`, or use `Schedule`.
        """
        epoch = self.inputs(0).epoch
        return tf.constant(0, tf.int64) if epoch is None else epoch

    def for_batch(self) -> "Context":
        """Returns a context whose draws are the same for a whole batch, on every replica."""
        shared = self.inputs(0).batch_seed
        seed = self.root_seed if shared is None else shared
        return self.rewind().replace(root_seed=seed, path="")

    def _next_salt(self) -> str:
        self.draws[self.layer] += 1
        return f"{self.path}/{self.layer}{self.draws[self.layer]}"

    def seed(self) -> tf.Tensor:
        """Returns a new int64 `[2]` seed for a `tf.random.stateless_*` op."""
        if self.root_seed is None:
            raise ValueError("Random numbers are for training only: check `context.training`.")
        return add_salt(self.root_seed, self._next_salt())

    def uniform(self, shape: Sequence[int] = (), low: Any = 0.0, high: Any = 1.0) -> tf.Tensor:
        """Draws float32 values of `shape`, from `low` up to but not including `high`."""
        # The raw op is one where the function is two, but XLA has it only for int32 seeds.
        draw = tf.raw_ops.StatelessRandomUniform
        draw = tf.random.stateless_uniform if _tf_compat.is_compiling() else draw
        unit = draw(shape=tf.constant(shape, tf.int32), seed=self.seed())
        plain = isinstance(low, float) and isinstance(high, float) and (low, high) == (0, 1)
        return unit if plain else low + unit * (high - low)

    def integer(self, count: Any) -> tf.Tensor:
        """Draws int32 values below `count`, in its shape. They are 0 where `count` is below 1."""
        count = tf.maximum(tf.cast(count, tf.int32), 1)
        scaled = self.uniform(count.shape.as_list()) * tf.cast(count, tf.float32)
        return tf.minimum(tf.cast(scaled, tf.int32), count - 1)

    def chance(self, probability: float) -> tf.Tensor:
        """Draws a scalar bool that is true with `probability`."""
        return self.uniform() < probability

    def replace(self, **changes: Any) -> "Context":
        return dataclasses.replace(self, **changes)

    def branch(self) -> "Context":
        """Returns a context with draws of its own, for steps that may not run."""
        return self.rewind().replace(path=self._next_salt())

    def rewind(self) -> "Context":
        """Returns this context as it was before any draw."""
        return self.replace(draws=collections.Counter())
