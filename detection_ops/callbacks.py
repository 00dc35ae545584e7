"""Callbacks for Keras's `fit`."""

import contextlib
import io
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from detection_ops import data, fields, layers
from detection_ops.errors import DataError, UsageError
from detection_ops.export import detector, models
from detection_ops.export.preparation import Preparation, as_pipeline
from detection_ops.files import match
from detection_ops.layers import arguments

__all__ = ["CocoMetrics"]

_NAMES = (
    "AP", "AP50", "AP75", "AP_small", "AP_medium", "AP_large",
    "AR1", "AR10", "AR100", "AR_small", "AR_medium", "AR_large",
)  # fmt: skip
_TRUTH = (fields.BOXES, fields.CLASSES, fields.IS_CROWD, fields.AREA, fields.ORIGINAL_SHAPE)


class CocoMetrics(keras.callbacks.Callback):
    """Adds pycocotools's box scores to the logs after each epoch: `val_AP`, `val_AP50`, `val_AP75`.

    Detections go back onto the source images as in an export, and meet the records' own boxes,
    whatever the pipeline crops or drops. Only its choice and renumbering of classes applies. Put
    this callback before those that monitor it, and give them `mode="max"`.

    Args:
        files: The records to score on.
        pipeline: The training pipeline, which runs as in evaluation.
        batch_size: Images a call of the model.
        every: Scores after every so many epochs, and after the last.
        prefix: What the names in the logs start with.
        box_format: As in `export.saved_model`.
        suppression: Likewise.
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
        self._files, self._pipeline = match(files), as_pipeline(pipeline)
        self._every, self._prefix = arguments.integer(every, "every"), prefix
        self._options = (box_format, suppression)
        preparation = Preparation(self._pipeline)
        if preparation.decoder is None:
            raise UsageError("The pipeline must start with DecodeExample to read the records.")
        steps = [preparation.decoder, *preparation.steps, *preparation.batch_steps]
        self._batches = data.load(self._files, layers.Pipeline(steps), batch_size=batch_size)
        self._truth = self._read_truth(preparation.decoder)
        self._traced: tuple[Any, Any, Any] = (None, None, None)

    def on_train_begin(self, logs: Any = None) -> None:
        self._detect(self.model)  # A model that cannot be scored fails now, not after an epoch.

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        is_last = epoch + 1 == (self.params or {}).get("epochs")
        if logs is not None and (is_last or (epoch + 1) % self._every == 0):
            scores = self.evaluate(self.model)
            logs.update({self._prefix + name: scores[name] for name in _NAMES[:3]})

    def evaluate(self, model: Any) -> dict[str, float]:
        """Returns COCO's twelve scores, "AP" to "AR_large", and "AP/<class name>" for each class.

        A score for which the records hold no object is NaN.
        """
        detect, names = self._detect(model)
        found = []
        for batch in self._batches:
            outputs = detect(detector.needed(batch))
            arrays = {key: value.numpy() for key, value in outputs.items()}
            for row, count in enumerate(arrays.pop(detector.COUNT)):
                found.append({key: value[row, :count] for key, value in arrays.items()})
        return _scores(self._truth, found, names)

    def _detect(self, model: Any) -> tuple[Any, dict[int, str]]:
        if self._traced[0] is not model:
            finder = detector.Detector(model, self._pipeline, *self._options)
            detect: Any = finder
            if models.can_trace(model):
                specs = detector.needed(self._batches.element_spec)
                detect = tf.function(finder.__call__, autograph=False).get_concrete_function(specs)
            self._traced = (model, detect, finder.names)
        return self._traced[1:]

    def _read_truth(self, decoder: layers.DecodeExample) -> list[dict[str, np.ndarray]]:
        steps: list[Any] = [decoder]
        for layer in self._pipeline.flat_layers():
            if isinstance(layer, layers.RemapClasses):
                steps.append(layer)
            elif isinstance(layer, layers.FilterObjects) and layer.probability == 1:
                chosen = {name: getattr(layer, name) for name in ("classes", "exclude_classes")}
                steps.append(layers.FilterObjects(**chosen))
        # Nothing then uses the pixels, so TensorFlow does not decode them.
        steps.append(lambda sample: {key: sample[key] for key in _TRUTH})
        batches = data.load(self._files, layers.Pipeline(steps), batch_size=1)
        truth = [{key: batch[key][0].numpy() for key in _TRUTH} for batch in batches]
        if not any(len(image[fields.BOXES]) for image in truth):
            raise DataError(f"{self._files[0]}: the records hold no object to score against.")
        return truth


def _scores(truth: list[Any], found: list[Any], names: Mapping[int, str]) -> dict[str, float]:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    real, predicted = [], []
    for index, (image, detections) in enumerate(zip(truth, found, strict=True)):
        size = image[fields.ORIGINAL_SHAPE]
        objects = _annotations(index, size, image[fields.BOXES], image[fields.CLASSES])
        for item, area, crowd in zip(
            objects, image[fields.AREA], image[fields.IS_CROWD], strict=True
        ):
            real.append(item | {"iscrowd": int(crowd), "area": float(area) or item["area"]})
        objects = _annotations(
            index, size, detections[detector.BOXES], detections[detector.CLASSES]
        )
        for item, score in zip(objects, detections[detector.SCORES].tolist(), strict=True):
            predicted.append(item | {"score": score})
    ids = sorted({item["category_id"] for item in real})

    def indexed(annotations: list[Any]) -> Any:
        coco = COCO()  # Unlike `loadRes`, this takes an empty list too.
        coco.dataset = {
            "images": [{"id": index} for index in range(len(truth))],
            "categories": [{"id": each} for each in ids],
            "annotations": [item | {"id": number} for number, item in enumerate(annotations, 1)],
        }
        coco.createIndex()
        return coco

    with contextlib.redirect_stdout(io.StringIO()):
        judge = COCOeval(indexed(real), indexed(predicted), "bbox")
        judge.evaluate()
        judge.accumulate()
        judge.summarize()
    scores = dict(zip(_NAMES, judge.stats, strict=True))
    for column, each in enumerate(ids):
        scores[f"AP/{names.get(each, each)}"] = judge.eval["precision"][:, :, column, 0, -1].mean()
    return {name: float(value) if value >= 0 else float("nan") for name, value in scores.items()}


def _annotations(image: int, size: np.ndarray, boxes: np.ndarray, classes: np.ndarray) -> list[Any]:
    corners = (boxes.astype(np.float64) * np.tile(size, 2)).tolist()
    return [
        {
            "image_id": image,
            "category_id": label,
            "bbox": [left, top, right - left, bottom - top],
            "area": (right - left) * (bottom - top),
        }
        for (top, left, bottom, right), label in zip(corners, classes.tolist(), strict=True)
    ]
