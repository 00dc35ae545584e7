"""What a step is given beside its plan: the mode, random numbers and further samples."""

import collections
import dataclasses
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import tensorflow as tf

from detection_ops import asserts, fields
from detection_ops.decoding.reader import Parsed
from detection_ops.engine.plan import Plan
from detection_ops.images.codecs import EncodedImage


class Input(NamedTuple):
    """What a pipeline starts from.

    Attributes:
        value: A record, a sample or an image.
        origin: Where it is from.
        frame: Which frame of a sequence is meant.
        cached: Gives what stands in for a record's encoded image.
        terse: Whether the caller explains a record's faults itself, which lets it be read faster.
        parsed: What `value` holds, if the caller has read that record already.
    """

    value: Any
    origin: asserts.Text | None = None
    frame: tf.Tensor | None = None
    cached: Callable[[EncodedImage], Any] | None = None
    terse: bool = False
    parsed: Parsed | None = None


class Step(Protocol):
    geometric: bool

    @property
    def reads_records(self) -> bool: ...

    def begin(self, given: Input, context: "Context") -> Plan: ...

    def apply(self, plan: Plan, context: "Context") -> Plan: ...

    def inputs_needed(self, before: int) -> int: ...


def as_seed(seed: Any) -> tf.Tensor:
    """An int or a pair as int64 `[2]`; None draws a fresh one at each run."""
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


def salted(seed: tf.Tensor, salt: str) -> tf.Tensor:
    digest = hashlib.blake2b(salt.encode(), digest_size=16).digest()
    halves = [int.from_bytes(half, "little", signed=True) for half in (digest[:8], digest[8:])]
    return tf.bitwise.bitwise_xor(seed, tf.constant(halves, tf.int64))


@dataclasses.dataclass(frozen=True, eq=False)
class Context:
    """A layer of your own needs `training`, `uniform`, `integer`, `chance` and `seed`.

    The n-th draw of a class of layer depends on the seed, the class and n alone. So adding a step
    leaves the draws of others as they were, and layers called one by one with one seed draw what
    they would in a `Pipeline`.
    """

    training: bool
    root_seed: tf.Tensor | None
    table: fields.Table
    inputs: Callable[[int], Input]
    first_input: int = 0
    history: tuple[Step, ...] = ()
    path: str = ""
    layer: str = ""
    draws: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)

    def _salt(self) -> str:
        self.draws[self.layer] += 1
        return f"{self.path}/{self.layer}{self.draws[self.layer]}"

    def seed(self) -> tf.Tensor:
        """A new int64 `[2]` seed for a `tf.random.stateless_*` op."""
        if self.root_seed is None:
            raise ValueError("Random numbers are for training only: check `context.training`.")
        return salted(self.root_seed, self._salt())

    def uniform(self, shape: Sequence[int] = (), low: Any = 0.0, high: Any = 1.0) -> tf.Tensor:
        """float32 values from `low` up to but not including `high`."""
        unit = tf.raw_ops.StatelessRandomUniform(
            shape=tf.constant(shape, tf.int32), seed=self.seed()
        )
        plain = isinstance(low, float) and isinstance(high, float) and (low, high) == (0, 1)
        return unit if plain else low + unit * (high - low)

    def integer(self, count: Any) -> tf.Tensor:
        """int32 values below `count`, in its shape; 0 where `count` is below 1."""
        count = tf.maximum(tf.cast(count, tf.int32), 1)
        drawn = self.uniform(count.shape.as_list()) * tf.cast(count, tf.float32)
        return tf.minimum(tf.cast(drawn, tf.int32), count - 1)

    def chance(self, probability: float) -> tf.Tensor:
        """A scalar bool."""
        return self.uniform() < probability

    def branch(self) -> "Context":
        """A context with draws of its own, for steps that may not run."""
        return dataclasses.replace(self.afresh(), path=self._salt())

    def afresh(self) -> "Context":
        """This context as it was before any draw."""
        return dataclasses.replace(self, draws=collections.Counter())

    def run(self, steps: Sequence[Step], plan: Plan) -> Plan:
        """Applies `steps` in order."""
        for index, step in enumerate(steps):
            history = (*self.history, *steps[:index])
            with scope_of(step):
                plan = step.apply(plan, self._for(step, history=history))
            if step.geometric:  # Also where it did nothing, so that both modes give the same keys.
                plan = plan.replace(geometric=True)
        return plan

    def start(self, steps: Sequence[Step]) -> Plan:
        """Applies `steps` to this context's own input."""
        with scope_of(steps[0]):
            plan = steps[0].begin(self.inputs(self.first_input), self._for(steps[0]))
        return self.run(steps, plan)

    def other_samples(self, count: int, first: Step) -> list[Plan]:
        """Further inputs, each taken through the steps so far with random numbers of its own."""
        each = inputs_needed(self.history)
        others = []
        for index in range(1, count + 1):
            own = dataclasses.replace(
                self.branch(), first_input=self.first_input + index * each, history=()
            )
            given = own.inputs(own.first_input)
            others.append(own.start(self.history) if self.history else first.begin(given, own))
        return others

    @property
    def is_bare(self) -> bool:
        """Whether the input was an image alone, rather than a record or a sample."""
        value = self.inputs(self.first_input).value
        if isinstance(value, Mapping):
            return False
        return not (value.dtype == tf.string and self.history and self.history[0].reads_records)

    def _for(self, step: Step, **changes: Any) -> "Context":
        return dataclasses.replace(self, layer=type(step).__name__, **changes)


def scope_name(step: Any) -> str:
    """Marks a step's ops in a graph, so that a profile can tell whose they are."""
    layer = step if hasattr(step, "name") else step.layer
    return "step." + re.sub(r"[^A-Za-z0-9_]", "_", getattr(layer, "name", "function")) + ".ops"


def scope_of(step: Step) -> tf.name_scope:
    return tf.name_scope(scope_name(step))


def inputs_needed(steps: Sequence[Step], before: int = 1) -> int:
    """How many inputs one training sample takes, if it took `before` until `steps`."""
    for step in steps:
        before = step.inputs_needed(before)
    return before
