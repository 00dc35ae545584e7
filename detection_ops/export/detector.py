"""Converts a model's predictions, whatever their form, to detections on the source image."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import fields, layers, ops
from detection_ops.engine import rows
from detection_ops.engine.kinds import Sample
from detection_ops.errors import UsageError, did_you_mean
from detection_ops.export import masks, models
from detection_ops.export.metadata import ExportMetadata
from detection_ops.layers import arguments
from detection_ops.layers.restore import SOURCE_KEYS
from detection_ops.ops.boxes import FORMATS, corner_format
from detection_ops.ops.oriented import bounds

BOXES, SCORES, CLASSES = fields.DETECTION_BOXES, fields.DETECTION_SCORES, fields.DETECTION_CLASSES
NAMES, KEYPOINTS, COUNT = fields.DETECTION_NAMES, fields.DETECTION_KEYPOINTS, fields.NUM_DETECTIONS

RAW_BOXES, RAW_SCORES, RAW_CLASSES = (f"raw_{name}" for name in (BOXES, SCORES, CLASSES))

_LOWEST_SCORE = 0.001  # Detections count in an mAP from here on.
_OUTPUT_NAMES = {
    "boxes": ("boxes", BOXES),
    "scores": ("scores", "confidence", SCORES),
    "labels": ("labels", "classes"),
    "ids": (CLASSES,),
    "keypoints": ("keypoints", KEYPOINTS),
    "keypoint_scores": ("keypoint_scores", fields.DETECTION_KEYPOINT_SCORES),
    "oriented_boxes": ("oriented_boxes", fields.DETECTION_ORIENTED_BOXES),
    "masks": ("masks",),
    "box_masks": ("box_masks", fields.DETECTION_MASKS),
    COUNT: (COUNT,),
}
_FORMS = (
    'Return {"boxes": [B, N, 4], "scores": [B, N], "labels": [B, N]}, or "boxes" with "scores" '
    "[B, N, classes]."
)


def select_inputs(batch: Sample) -> Sample:
    """Returns the fields of a batch that a `Detector` reads."""
    return {key: batch[key] for key in SOURCE_KEYS if key in batch}


def from_raw(outputs: Mapping[str, Any], nms: Any = None) -> Sample:
    """Turns the outputs of `Detector.raw` into the usual ones, by `nms` or the default NMS."""
    given = {"boxes": outputs[RAW_BOXES], "scores": outputs[RAW_SCORES]}
    if RAW_CLASSES in outputs:
        given["labels"] = outputs[RAW_CLASSES]
    kept = (nms or layers.NonMaxSuppression())(given)
    ids = kept["labels"] + int(RAW_CLASSES not in outputs)
    return {BOXES: kept["boxes"], SCORES: kept["scores"], CLASSES: ids, COUNT: kept[COUNT]}


def widen(nms: layers.NonMaxSuppression, limit: int) -> layers.NonMaxSuppression:
    """Returns `nms` set up for scoring: it keeps low scores too, and at least `limit` boxes."""
    return layers.NonMaxSuppression(
        nms.iou_threshold,
        min(nms.score_threshold, _LOWEST_SCORE),
        max(nms.max_detections, limit),
        max_candidates=max(nms.max_candidates, 20 * limit),
        per_class=nms.per_class,
    )


class Detector:
    """Calls a model on a prepared batch. The arguments are those of `export.saved_model`.

    Args:
        limit: If set, the default NMS keeps at least this many detections, for scoring.

    Attributes:
        use_thresholds: None, or a variable that turns the score thresholds off while it is 0.
    """

    def __init__(
        self,
        model: Any,
        pipeline: layers.Pipeline,
        box_format: str | None = None,
        suppression: Any = None,
        label_map: Any = None,
        first_class: int | None = None,
        score_thresholds: Mapping[Any, float] | None = None,
        *,
        reframes: bool | None = None,
        limit: int = 0,
    ) -> None:
        if not callable(model):
            raise UsageError(
                "`model` must be a Keras model or another callable; load a file with "
                f"keras.saving.load_model. Received: model={model!r}"
            )
        if not (suppression in (None, True, False) or callable(suppression)):
            raise UsageError(
                "`suppression` must be True, False or a layers.NonMaxSuppression. "
                f"Received: suppression={suppression!r}"
            )
        models.refuse_own_preprocessing(model, pipeline)
        self.model, self.suppression, self.reframes = model, suppression, reframes
        self.first_class = arguments.integer(first_class or 0, "first_class", 0)
        self.box_format = _find_box_format(box_format, model, pipeline)
        self.names = ExportMetadata.from_pipeline(pipeline, label_map).names
        self.thresholds, self.limit = thresholds_by_id(score_thresholds, self.names), limit
        self.use_thresholds: tf.Variable | None = None

    @classmethod
    def for_export(
        cls, model: Any, pipeline: layers.Pipeline, *options: Any, reframes: bool | None
    ) -> "Detector | None":
        """Returns the detector to export, or None if there is no model."""
        if not models.can_trace(model):
            raise UsageError(
                "A model on another Keras backend than TensorFlow does not export. Save it as "
                'model.keras, and run "detection-ops export --model model.keras".'
            )
        if model is not None:
            return cls(model, pipeline, *options, reframes=reframes)
        if any(option is not None for option in options):
            raise UsageError(
                "`box_format`, `suppression`, `first_class`, `score_thresholds` and `label_map` "
                "need a `model`."
            )
        return None

    def __call__(self, batch: Sample) -> Sample:
        """Returns every output but the names. Real rows come first, by falling score."""
        found, first_class, own_nms = self._call_model(batch[fields.IMAGE])
        found = self._suppress(found, first_class, own_nms)
        restore = layers.RestoreBoxes(self.box_format)
        places = {
            key: found[key] for key in ("boxes", "keypoints", "oriented_boxes") if key in found
        }
        own_boxes = found["boxes"]
        found |= restore((places, batch))
        # What lies in the padding, or is not a number, has no area on the source.
        real = (ops.box_area(found["boxes"]) > 0) & (found["scores"] > tf.float32.min)
        real &= found["labels"] >= 0
        rank = tf.where(real, found["scores"], tf.float32.min)
        order = tf.math.top_k(rank, tf.shape(rank)[1]).indices

        def sort(value: tf.Tensor, padding: int = 0) -> tf.Tensor:
            return rows.reorder(value, order, real, padding)

        result = {
            BOXES: sort(found["boxes"]),
            SCORES: sort(found["scores"]),
            CLASSES: sort(found["labels"] + 1 - first_class, -1),
            COUNT: tf.reduce_sum(tf.cast(real, tf.int32), 1),
        }
        for key in ("keypoints", "oriented_boxes", "keypoint_scores"):
            if key in found:
                result[f"detection_{key}"] = sort(found[key])
        if "masks" not in found and "box_masks" not in found:
            return result
        geometry, covered = masks.BatchGeometry(batch), None
        own = sort(found.get("masks", found.get("box_masks")))
        if "masks" not in found:
            size = dict(zip(("height", "width"), tf.unstack(geometry.canvas), strict=True))
            covered = ops.convert_box_format(own_boxes, self.box_format, "rel_yxyx", **size)
            covered = sort(covered)
        per_box = masks.crop_to_boxes(own, covered, result[BOXES], geometry)
        result[fields.DETECTION_MASKS] = per_box
        if self.reframes is not False and self.limit <= 100:  # More whole masks take gigabytes.
            given, spanned = (own, None) if covered is None else (per_box, result[BOXES])
            result[fields.DETECTION_MASKS_REFRAMED] = masks.reframe(
                given, spanned, result[COUNT], geometry, bool(self.reframes)
            )
        return result

    def raw(self, batch: Sample) -> Sample:
        """Returns every box of the model on the source image, without NMS or sorting."""
        found, first_class, _ = self._call_model(batch[fields.IMAGE])
        result = {
            RAW_BOXES: layers.RestoreBoxes(self.box_format)((found["boxes"], batch)),
            RAW_SCORES: found["scores"],
        }
        if found["scores"].shape.rank == 2:
            ids = found["labels"] + 1 - first_class
            result[RAW_CLASSES] = tf.where(found["labels"] >= 0, ids, -1)
        return result

    def detect_for_tasks(self, batch: Sample) -> Sample:
        """Returns the four float32 outputs of the Task Library and MediaPipe. Padding is 0."""
        found = self(batch)
        counts = {key: tf.cast(tf.maximum(found[key], 0), tf.float32) for key in (CLASSES, COUNT)}
        return {BOXES: found[BOXES], SCORES: found[SCORES], **counts}

    def detect_with_names(self, batch: Sample) -> Sample:
        """Returns every output. A class that the label map lacks has an empty name."""
        return self.add_names(self(batch))

    def add_names(self, result: Sample) -> Sample:
        ids = tf.constant([-1, *self.names], tf.int32)
        matches = tf.cast(tf.equal(result[CLASSES][..., None], ids), tf.int32)
        at = tf.argmax(matches, -1, tf.int32)
        return result | {NAMES: tf.gather(["", *self.names.values()], at)}

    def _call_model(self, images: tf.Tensor) -> tuple[Sample, int, Any]:
        """Returns the model's outputs, the label of id 1, and the NMS that the model asks for.

        The outputs have standard keys: `boxes` are in `box_format`, and negative `labels` pad.
        """
        try:
            raw, own = models.predict(self.model, images)
        except (TypeError, ValueError) as error:
            fixed = images.shape[1:].is_fully_defined()
            fix = "Make" if fixed else "Add a step of fixed size, such as Letterbox, or make"
            raise UsageError(
                f"The model fails on the pipeline's {images.dtype.name} images of shape "
                f"{images.shape}. {fix} the model take those. It says: {error}"
            ) from error
        found = _standardize(raw, self.box_format)
        if found["scores"].shape.rank == 3 and self.first_class:
            # The columns before the first class are background.
            return found | {"scores": found["scores"][..., self.first_class :]}, 0, own
        # The Object Detection API's output is ids already, which `_standardize` counts from 0.
        has_ids = isinstance(raw, Mapping) and CLASSES in raw
        return found, 0 if has_ids else self.first_class, own

    def _suppress(self, found: Sample, first_class: int, own_nms: Any) -> Sample:
        """Applies the thresholds and any NMS. Each row then has one score and one label."""
        per_class = found["scores"].shape.rank == 3
        layer, floor = self.suppression, None
        if layer is True or (layer is None and per_class):
            layer = own_nms or layers.NonMaxSuppression()
            if self.limit or self.thresholds or self.use_thresholds is not None:
                floor = None if self.limit else layer.score_threshold
                layer = widen(layer, self.limit)
        if per_class and not getattr(layer, "per_class", bool(layer)):
            found["labels"] = tf.argmax(found["scores"], 2, tf.int32)
            found["scores"] = tf.reduce_max(found["scores"], 2)
        if self.thresholds or floor is not None:
            found["scores"] = self._apply_thresholds(found, first_class, floor)
        if not layer:
            return found
        corners = "rel_yxyx" if self.box_format.startswith("rel_") else "yxyx"
        found["boxes"] = ops.convert_box_format(found["boxes"], self.box_format, corners)
        kept = layer(found)
        kept["boxes"] = ops.convert_box_format(kept["boxes"], corners, self.box_format)
        return kept

    def _apply_thresholds(self, found: Sample, first_class: int, floor: float | None) -> tf.Tensor:
        """Gives the lowest score to what is below its class's threshold, or not above `floor`."""
        scores, largest = found["scores"], max(self.thresholds, default=0)
        table = np.full(largest + 2, tf.float32.min if floor is None else floor, np.float32)
        for number, threshold in self.thresholds.items():
            table[number] = np.nextafter(np.float32(threshold), np.float32(-np.inf))
        labels = found["labels"] if "labels" in found else tf.range(tf.shape(scores)[2])
        ids = tf.maximum(tf.minimum(labels + 1 - first_class, largest + 1), 0)
        if self.use_thresholds is not None:
            table = tf.where(self.use_thresholds > 0, table, tf.float32.min)
        return tf.where(scores > tf.gather(table, ids), scores, tf.float32.min)


def thresholds_by_id(given: Any, names: Mapping[int, str]) -> dict[int, float]:
    """Checks score thresholds whose keys are class names or ids."""
    if not isinstance(given, Mapping | None):
        raise UsageError(f'`score_thresholds` is a dict, like {{"cat": 0.4}}. Received: {given!r}')
    ids, found = {name: number for number, name in names.items()}, {}
    for key, value in (given or {}).items():
        if key not in ids and not (str(key).isdecimal() and (not names or int(key) in names)):
            raise UsageError(
                f'`score_thresholds` has the class "{key}", which the model lacks.'
                f"{did_you_mean(str(key), ids)} Use the names or ids of the model's label map."
            )
        if not (isinstance(value, numbers.Real) and 0 <= float(value) <= 1):
            raise UsageError(f'The threshold of "{key}" must be from 0 to 1. Received: {value!r}')
        found[ids[key] if key in ids else int(key)] = float(value)
    return found


def _standardize(raw: Any, box_format: str) -> Sample:
    if isinstance(raw, list | tuple) and len(raw) in (2, 3, 4):
        raw = dict(zip(("boxes", "scores", "labels", COUNT), raw, strict=False))
    found = {
        key: tf.cast(raw[name], tf.float32)
        for key, names in _OUTPUT_NAMES.items()
        for name in reversed(names)
        if isinstance(raw, Mapping) and name in raw
    }
    for key in {"masks", "box_masks"} & found.keys():
        if found[key].shape.rank != 4:
            raise UsageError(
                f'The model\'s "{key}" must be [B, N, h, w], one for each box. Reshape them, or '
                f"leave them out of its output. Received: {found[key].shape}"
            )
    if "keypoints" in found and found["keypoints"].shape[-1] == 3:
        found.setdefault("keypoint_scores", found["keypoints"][..., 2])
        found["keypoints"] = found["keypoints"][..., :2]
    if "oriented_boxes" in found and (shape := found["oriented_boxes"].shape).rank != 4:
        raise UsageError(
            'The model\'s "oriented_boxes" must be corners, [B, N, 4, 2]. '
            f"ops.oriented_box_to_corners makes them of centre, size and angle. Received: {shape}"
        )
    if "oriented_boxes" in found and "boxes" not in found:
        found["boxes"] = ops.convert_box_format(
            bounds(found["oriented_boxes"]), corner_format(box_format), box_format
        )
    if "ids" in found:
        found["labels"] = found.pop("ids") - 1
    ranks = {key: value.shape.rank for key, value in found.items()}
    if (
        ranks.get("boxes") != 3
        or found["boxes"].shape[-1] not in (4, None)
        or (ranks.get("scores"), ranks.get("labels")) not in ((2, 2), (2, None), (3, None))
    ):
        shapes = tf.nest.map_structure(lambda value: str(getattr(value, "shape", value)), raw)
        raise UsageError(f"The model's output holds no detections. {_FORMS} Received: {shapes}")
    if ranks["scores"] == 2:
        found["labels"] = tf.cast(found.get("labels", tf.zeros_like(found["scores"])), tf.int32)
    if COUNT in found:
        count = tf.reshape(tf.cast(found.pop(COUNT), tf.int32), [-1, 1])
        real = tf.range(tf.shape(found["boxes"])[1]) < count
        if "labels" in found:
            found["labels"] = tf.where(real, found["labels"], -1)
        else:
            found["scores"] = tf.where(real[..., None], found["scores"], tf.float32.min)
    return found


def _find_box_format(stated: str | None, model: Any, pipeline: layers.Pipeline) -> str:
    trained = [x.box_format for x in pipeline.flat_layers() if isinstance(x, layers.ToKerasTargets)]
    known = (stated, models.box_format(model), *trained)
    if (found := next((x for x in known if x is not None), None)) not in tuple(FORMATS):
        raise UsageError(
            f"The format of the model's boxes must be one of {', '.join(FORMATS)}. Pass "
            f"`box_format` (--box_format), or end with ToKerasTargets. Received: {found!r}"
        )
    return str(found)
