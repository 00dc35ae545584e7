"""The training loop, and the files that let it go on after a kill."""

import io
import json
import math
import os
import pathlib
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from detection_ops import files, staging
from detection_ops.errors import DataError, UsageError
from detection_ops.progress import show_progress

BEST, CHECKPOINT = "model.keras", "checkpoint.npz"
SECONDS_BETWEEN_CHECKPOINTS = 600


class Loop:
    """Trains a compiled `model`, and keeps the best `detector` and a checkpoint in `output`.

    If `output` has a checkpoint, it is restored. Its `settings` must be these.

    Attributes:
        state: The settings, and the epoch and the mAP of the best weights so far.
    """

    def __init__(
        self, model: keras.Model, detector: keras.Model, output: str, settings: dict[str, Any]
    ) -> None:
        self._model, self._detector, self._output = model, detector, output
        self._checkpoint = files.join(output, CHECKPOINT)
        model.optimizer.build(model.trainable_variables)
        self._variables = [*model.variables, *model.optimizer.variables]
        self.state: dict[str, Any] = {"settings": settings, "best_epoch": 0, "best_AP": -1.0}
        if files.exists(self._checkpoint):
            self._restore(settings)

    @property
    def step(self) -> int:
        return int(self._model.optimizer.iterations.numpy())

    def run(
        self,
        batches: tf.data.Dataset,
        steps: int,
        rate: Callable[[int], float],
        evaluate: Callable[[], dict[str, float]],
        say: Callable[[str], None],
        progress: bool,
    ) -> None:
        """Trains up to `steps`. A pass over `batches` must go from `step` to its epoch's end."""
        per_epoch, saved_at = self.state["settings"]["steps per epoch"], time.monotonic()
        epochs = math.ceil(steps / per_epoch)
        writer = tf.summary.create_file_writer(files.join(self._output, "logs"))
        while self.step < steps:
            epoch, done = divmod(self.step, per_epoch)
            title, count = f"Epoch {epoch + 1}/{epochs}", min(per_epoch, steps - epoch * per_epoch)
            history = []
            with show_progress(
                title, None, progress, total=count, initial=done, leave=False
            ) as bar:
                for _, (images, targets) in zip(range(done, count), batches, strict=False):
                    if time.monotonic() - saved_at > SECONDS_BETWEEN_CHECKPOINTS:
                        self._save()
                        saved_at = time.monotonic()
                    self._model.optimizer.learning_rate = rate(self.step)
                    history.append(self._model.train_on_batch(images, targets, return_dict=True))
                    self._model.reset_metrics()
                    self._require_finite([history[-1]["loss"]])
                    bar.set_postfix(loss=f"{history[-1]['loss']:.3f}", refresh=False)
                    bar.update()
            self._require_finite(self._detector.get_weights())
            logs = {name: np.mean([each[name] for each in history]) for name in history[0]}
            scores = evaluate()
            logs |= {f"val_{name}": scores[name] for name in ("AP", "AP50", "AP75")}
            _write_scalars(writer, logs | {"learning_rate": rate(self.step - 1)}, self.step)
            if is_best := scores["AP"] >= self.state["best_AP"]:
                self.state |= {"best_epoch": epoch + 1, "best_AP": scores["AP"]}
                self._save_best()
            self._save()
            saved_at = time.monotonic()
            say(
                f"{title}: loss {logs['loss']:.3f}, mAP50 {scores['AP50']:.3f}, "
                f"mAP {scores['AP']:.3f}{' (best)' if is_best else ''}"
            )
        writer.close()

    def load_best(self) -> None:
        with staging.scratch_folder() as folder:  # Keras loads weights only from a local file.
            tf.io.gfile.copy(files.join(self._output, BEST), copy := os.path.join(folder, BEST))
            self._detector.load_weights(copy)

    def _require_finite(self, values: list[Any]) -> None:
        if not all(np.isfinite(value).all() for value in values):
            paths = filter(files.exists, (self._checkpoint, files.join(self._output, BEST)))
            kept = " and ".join(paths)
            kept = f"Good weights are kept in {kept}." if kept else "No weights had been saved yet."
            raise DataError(
                f"Training stopped at step {self.step:,}, where the loss or a weight became NaN or "
                f"infinite. {kept} Train again with a lower learning rate or a longer warm-up."
            )

    def _save_best(self) -> None:
        with staging.scratch_folder() as folder:
            self._detector.save(draft := os.path.join(folder, BEST))
            staging.write_bytes(files.join(self._output, BEST), pathlib.Path(draft).read_bytes())

    def _save(self) -> None:
        """One file that is replaced at once, so that a kill leaves the old one or the new one."""
        values = [variable.numpy() for variable in self._variables]
        self._require_finite(values)
        np.savez(stream := io.BytesIO(), *values, state=json.dumps(self.state))
        staging.write_bytes(self._checkpoint, stream.getvalue())

    def _restore(self, settings: dict[str, Any]) -> None:
        fix = "To start again, name another --output or delete that folder."
        try:
            stored = dict(np.load(io.BytesIO(files.read_bytes(self._checkpoint))))
            self.state = json.loads(stored.pop("state").item())
        except Exception as error:  # NumPy and zipfile raise errors of many kinds.
            raise DataError(f"{self._checkpoint} cannot be read ({error}). {fix}") from None
        for name, value in settings.items():
            if (earlier := self.state["settings"].get(name)) != value:
                change = f" ({earlier}, and now {value})" if len(str(value)) < 40 else ""
                raise UsageError(
                    f"{self._output} holds a run that differs in its {name}{change}. To go on with "
                    f"it, repeat its command. {fix}"
                )
        for variable, value in zip(self._variables, stored.values(), strict=True):
            variable.assign(value)


def _write_scalars(writer: Any, values: dict[str, Any], step: int) -> None:
    # `tf.summary.scalar` needs the tensorboard package, which TensorFlow no longer installs.
    summary = tf.compat.v1.Summary(value=[{"tag": k, "simple_value": v} for k, v in values.items()])
    with writer.as_default():
        tf.summary.experimental.write_raw_pb(summary.SerializeToString(), step)
    writer.flush()
