"""Callbacks for Keras's `fit`."""

from typing import Any

import keras

from detection_ops import _tf_compat
from detection_ops.evaluation import predictions, scoring
from detection_ops.evaluation.result import Result
from detection_ops.evaluation.truth import Truth
from detection_ops.export import models
from detection_ops.export.preprocessing import as_pipeline
from detection_ops.layers import arguments

__all__ = ["CocoMetrics"]

_LOGGED = ("AP", "AP50", "AP75", "mask_AP", "keypoint_AP")


class CocoMetrics(keras.callbacks.Callback):
    """Adds COCO's box mAP to the logs after each epoch: `val_AP`, `val_AP50` and `val_AP75`.

    Masks and keypoints add `val_mask_AP` and `val_keypoint_AP`.
    Put it before the callbacks that monitor those, and give them `mode="max"`.

    Args:
        files: What to score on: any input of `data.load`.
        pipeline: The training pipeline, which runs as in evaluation.
        batch_size: Images per call of the model.
        every: Scores after every so many epochs, and after the first and the last. The other
            epochs log NaN, so that a log has the same names in every epoch.
        prefix: What the names in the logs start with.
        box_format: The format of the model's boxes, as in `export.saved_model`.
        suppression: The NMS to apply, as in `export.saved_model`.
        first_class: The model's label for class id 1, likewise.

    Example:
        >>> pipeline = layers.Pipeline([layers.DecodeExample(), layers.Letterbox(32)])
        >>> coco = callbacks.CocoMetrics("train-*.tfrecord", pipeline, box_format="xyxy")
        >>> def nothing(images):  # A model whose boxes have no area.
        ...     zeros = tf.zeros([tf.shape(images)[0], 1, 4])
        ...     return {"boxes": zeros, "scores": zeros[..., 0]}
        >>> coco.evaluate(nothing)["AP50"]
        0.0
    """

    def __init__(
        self,
        files: Any,
        pipeline: Any,
        *,
        batch_size: int = 8,
        every: int = 1,
        prefix: str = "val_",
        box_format: str | None = None,
        suppression: Any = None,
        first_class: int | None = None,
    ) -> None:
        super().__init__()
        self._pipeline = as_pipeline(pipeline)
        self._every, self._prefix = arguments.integer(every, "every"), prefix
        self._options: dict[str, Any] = {
            "batch_size": arguments.integer(batch_size, "batch_size"),
            "box_format": box_format,
            "suppression": suppression,
            "first_class": first_class,
        }
        self._truth = Truth(files, self._pipeline)
        self._runner: predictions.InProcess | None = None
        self._logged: list[str] = []

    def on_train_begin(self, logs: Any = None) -> None:
        if not (self.params or {}).get("steps") and _tf_compat.is_fit_endless():
            raise ValueError(
                "`fit` would never end its first epoch, because its dataset is endless. Pass "
                "`epochs=1` to `data.load`, or `steps_per_epoch` to `fit`."
            )
        self._logged = []
        models.check_targets(self.model, self._pipeline)
        self._runner_of(self.model)  # An unusable model fails now, not after an epoch.

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        is_last = epoch + 1 == (self.params or {}).get("epochs")
        # Keras's monitors take the first value as the best so far, so that one must be a number.
        is_due = is_last or not self._logged or (epoch + 1) % self._every == 0
        scores = self.evaluate(self.model) if is_due else dict.fromkeys(self._logged, float("nan"))
        self._logged = [name for name in _LOGGED if name in scores]
        if logs is not None:
            logs.update({self._prefix + name: scores[name] for name in self._logged})

    def evaluate(self, model: Any) -> dict[str, float]:
        """Returns the `scores` of `evaluation.evaluate`. `model` is as in `export.saved_model`."""
        runner = self._runner_of(model)
        found = scoring.detect(runner, self._truth, progress=False)
        return Result(self._truth, found, self._truth.detection_limit()).scores

    def _runner_of(self, model: Any) -> predictions.InProcess:
        if self._runner is None or self._runner.detector.model is not model:
            limit = self._truth.detection_limit()
            runner = predictions.InProcess(model, self._pipeline, limit=limit, **self._options)
            runner.get_ready(self._truth)
            self._runner = runner
        return self._runner
