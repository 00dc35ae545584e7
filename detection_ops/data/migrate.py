"""Reads the step from a checkpoint of an iterator, whichever release wrote it."""

import os

import tensorflow as tf

from detection_ops import _tf_compat, files
from detection_ops.data.dataset import STATE_SIZE
from detection_ops.errors import DataError, MissingFileError


def saved_step(path: files.Path) -> int:
    """Returns how many batches an iterator of `load` had given when a checkpoint of it was written.

    Pass the result as `start_step`. It counts the steps that the saved run had left out too.

    Args:
        path: What `tf.train.Checkpoint.save` or `write` returned, or a folder of checkpoints, of
            which the latest is read.

    Example:
        >>> batches = iter(data.load("train-*.tfrecord", layers.DecodeExample(), batch_size=2))
        >>> first, second = next(batches), next(batches)
        >>> data.saved_step(tf.train.Checkpoint(batches=batches).write("checkpoints/input"))
        2
    """
    prefix = os.fspath(path).removesuffix(".index")
    if files.is_folder(prefix):
        prefix = tf.train.latest_checkpoint(prefix) or prefix
    if not files.exists(f"{prefix}.index"):
        raise MissingFileError(
            f"{os.fspath(path)} is no checkpoint. Pass what Checkpoint.save or write returned."
        )
    try:
        keys = [key for key, _ in tf.train.list_variables(prefix) if key.endswith("ITERATOR_STATE")]
        steps = {_step(_tf_compat.read_iterator_state(prefix, key)) for key in keys} - {None}
    except tf.errors.OpError as error:
        raise DataError(f"{prefix} cannot be read: {error.message}. Copy it again.") from None
    if len(steps) != 1:
        raise DataError(
            f"{prefix} must hold one running iterator of `data.load`, and holds {len(steps)}. "
            "Pass the optimizer's `iterations` as `start_step` instead."
        )
    return steps.pop() or 0


def _step(parts: dict[str, _tf_compat.IteratorPart]) -> int | None:
    """From the state of each dataset in an iterator, by its path from the outermost."""
    for name in sorted(parts, key=len):
        if name.endswith("::Zip[0]::Range"):  # The releases' streamed runs numbered their batches.
            step = int(parts[name].read([tf.int64] * len(parts[name].keys))["next"])
        elif name.endswith("::Map::Scan") and len(parts[name].keys) == 2:
            state = parts[name].read([tf.int64] * 2)["state[0]"]
            if state.shape != (STATE_SIZE,):
                continue
            step = max(int(state[2]), 0)
        elif name.endswith("::TakeWhile::Scan"):  # An indexed run of release 4787e55.
            step = int(parts[name].read([tf.int64] * 3 + [tf.float64])["state[0]"][2])
        else:
            continue
        # Batches that wait in a buffer further out were made, but not taken.
        outer = [
            x for at, x in parts.items() if name.startswith(f"{at}::") and at.endswith("Prefetch")
        ]
        return step - sum(int(x.read([tf.int64] * len(x.keys))["buffer_size"]) for x in outer)
    return None
