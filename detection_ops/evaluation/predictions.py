"""What a metric compares: the ground truth of records, and a model's detections on them."""

from typing import Any

import tensorflow as tf

from detection_ops import data, fields, layers
from detection_ops.data import sources
from detection_ops.errors import DataError
from detection_ops.evaluation.metrics import Arrays
from detection_ops.export import detector, models
from detection_ops.export.preparation import Preparation
from detection_ops.layers import composer
from detection_ops.ops import boxes as box_ops

_TRUTH = (fields.BOXES, fields.CLASSES, fields.IS_CROWD, fields.AREA, fields.ORIGINAL_SHAPE)


def evaluation_batches(files: Any, pipeline: layers.Pipeline, batch_size: int) -> Any:
    """The records in order, prepared as an export prepares images."""
    preparation = Preparation(pipeline)
    reading = _reading(pipeline)
    own = [step for step in preparation.steps if not any(step is each for each in reading)]
    steps = [*reading, *own, *preparation.batch_steps]
    return data.load(files, layers.Pipeline(steps), batch_size=batch_size)


def ground_truth(files: Any, pipeline: layers.Pipeline) -> list[Arrays]:
    """Each record's objects. Of the pipeline, only the choice and numbering of classes applies."""
    steps = _reading(pipeline)
    for layer in pipeline.flat_layers():
        if isinstance(layer, layers.RemapClasses):
            steps.append(layer)
        elif isinstance(layer, layers.FilterObjects) and layer.probability == 1:
            chosen = {name: getattr(layer, name) for name in ("classes", "exclude_classes")}
            steps.append(layers.FilterObjects(**chosen))
    # Nothing then uses the pixels, so TensorFlow does not decode them.
    steps.append(_truth)
    batches = data.load(files, layers.Pipeline(steps), batch_size=1)
    truth = [{key: batch[key][0].numpy() for key in _TRUTH} for batch in batches]
    if not any(len(image[fields.BOXES]) for image in truth):
        raise DataError(f"{_name(files)}: the records hold no object to score against.")
    return truth


def _reading(pipeline: layers.Pipeline) -> list[Any]:
    """The first steps, which make a sample of an element."""
    every = pipeline.flat_layers()
    return every[: len(composer.reading_steps(every, raw=True))]


def _truth(sample: dict[str, Any]) -> dict[str, Any]:
    """What is scored against. A sample of the user's own may have only boxes and classes."""
    size = sample.get(fields.ORIGINAL_SHAPE, tf.shape(sample[fields.IMAGE])[:2])
    area = box_ops.area(sample[fields.BOXES]) * tf.cast(tf.reduce_prod(size), tf.float32)
    usual = {fields.ORIGINAL_SHAPE: size, fields.AREA: area, fields.IS_CROWD: area < 0}
    return {key: (usual | sample)[key] for key in _TRUTH}


def _name(files: Any) -> str:
    first = sources.entries(files)[0]
    return first[0] if sources.is_paths(first) else getattr(first, "name", "The input")


class Predictor:
    """Runs a detector on batches. It is traced at once, so an unusable model fails early."""

    def __init__(self, finder: detector.Detector, batches: tf.data.Dataset) -> None:
        self.detector, self._batches = finder, batches
        self._detect: Any = finder
        if models.can_trace(finder.model):
            specs = detector.needed(batches.element_spec)
            traced = tf.function(finder.__call__, autograph=False)
            self._detect = traced.get_concrete_function(specs)

    def predict(self) -> list[Arrays]:
        """Each image's detections with the model's current weights, without padding rows."""
        found = []
        for batch in self._batches:
            outputs = self._detect(detector.needed(batch))
            arrays = {key: value.numpy() for key, value in outputs.items()}
            for row, count in enumerate(arrays.pop(detector.COUNT)):
                found.append({key: value[row, :count] for key, value in arrays.items()})
        return found
