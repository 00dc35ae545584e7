"""Callbacks for Keras's `fit`."""

from typing import Any

import keras

from detection_ops.data import sources
from detection_ops.evaluation import metrics, predictions
from detection_ops.export import models
from detection_ops.export.detector import Detector
from detection_ops.export.preparation import as_pipeline
from detection_ops.layers import arguments

__all__ = ["CocoMetrics"]


class CocoMetrics(keras.callbacks.Callback):
    """Adds COCO's box mAP to the logs after each epoch: `val_AP`, `val_AP50` and `val_AP75`.

    Put it before the callbacks that monitor those, and give them `mode="max"`.

    Args:
        files: What to score on: any input of `data.load`.
        pipeline: The training pipeline, which runs as in evaluation.
        batch_size: Images per call of the model.
        every: Scores after every so many epochs, and after the last.
        prefix: What the names in the logs start with.
        box_format: The format of the model's boxes, as in `export.saved_model`.
        suppression: The NMS to apply, as in `export.saved_model`.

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
    ) -> None:
        super().__init__()
        entries, self._pipeline = sources.entries(files), as_pipeline(pipeline)
        self._every, self._prefix = arguments.integer(every, "every"), prefix
        self._options = (box_format, suppression)
        self._batches = predictions.evaluation_batches(entries, self._pipeline, batch_size)
        self._truth = predictions.ground_truth(entries, self._pipeline)
        self._predictor: predictions.Predictor | None = None

    def on_train_begin(self, logs: Any = None) -> None:
        models.check_targets(self.model, self._pipeline)
        self._predictor_of(self.model)  # An unusable model fails now, not after an epoch.

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        is_last = epoch + 1 == (self.params or {}).get("epochs")
        if logs is not None and (is_last or (epoch + 1) % self._every == 0):
            scores = self.evaluate(self.model)
            logs.update({self._prefix + name: scores[name] for name in metrics.NAMES[:3]})

    def evaluate(self, model: Any) -> dict[str, float]:
        """Returns COCO's twelve scores, "AP" to "AR_large", and "AP/<class name>" for each class.

        `model` is as in `export.saved_model`. A score for which there is no object is NaN.
        """
        predictor = self._predictor_of(model)
        return metrics.coco_scores(self._truth, predictor.predict(), predictor.detector.names)

    def _predictor_of(self, model: Any) -> predictions.Predictor:
        if self._predictor is None or self._predictor.detector.model is not model:
            detector = Detector(model, self._pipeline, *self._options)
            self._predictor = predictions.Predictor(detector, self._batches)
        return self._predictor
