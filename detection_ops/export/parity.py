"""Measures how far an export's outputs are from those of the evaluation pipeline."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detection_ops import fields, layers, ops
from detection_ops.engine.kinds import Sample
from detection_ops.engine.plan import Plan
from detection_ops.errors import DataError
from detection_ops.export.detector import BOXES, CLASSES, COUNT, SCORES, select_inputs
from detection_ops.export.examples import Example
from detection_ops.export.preprocessing import Preprocessor, make_annotations

_MAX_IMAGE_ERROR, _MAX_BOX_ERROR, _MAX_SCORE_ERROR, _MIN_RECALL = 1.5, 0.5, 0.05, 0.5
_TIE = 1e-4
_PROBE = (0.45, 0.42, 0.53, 0.56)


@dataclasses.dataclass(frozen=True)
class Difference:
    """One signature's worst differences over the images.

    Attributes:
        signature: Its name.
        image: The mean difference between the images, in grey levels.
        box: The error of a box that is moved and restored, in source pixels.
        detections: How many the model makes in this process; None without a model.
        found: How many of those the export makes too: of the same class, with an IoU above 0.5.
        score: The difference between the scores, rank by rank.
        iou: The mean IoU of the found ones.
    """

    signature: str
    image: float
    box: float
    detections: int | None = None
    found: int = 0
    score: float = 0.0
    _agrees: bool = dataclasses.field(default=True, repr=False)
    iou: float = 1.0

    def __str__(self) -> str:
        text = (
            f"  {self.signature:<29}image {self.image:.2f} grey levels, box {self.box:.2f} pixels"
        )
        if self.detections is None:
            return text
        return f"{text}, {self.found} of {self.detections} detections, scores {self.score:.4f}"


@dataclasses.dataclass(frozen=True)
class ParityReport:
    """The result of an export's parity check. It prints as the table that the command shows.

    Attributes:
        path: Where the export is.
        images: How many images it was checked on.
        differences: One for each signature.
        quantization: What that changed, in a sentence; empty without it.

    Example:
        >>> print(export.litert(layers.Normalize(), "normalize.tflite", verbose=False))
        Wrote normalize.tflite. Largest differences from the evaluation pipeline, on 3 images:
          image_tensor                 image 0.00 grey levels, box 0.00 pixels
    """

    path: str
    images: int
    differences: Sequence[Difference]
    quantization: str = ""

    def __str__(self) -> str:
        return f"Wrote {self.path}. {self._table()}\n{self.quantization}".rstrip("\n")

    def _table(self) -> str:
        heading = f"Largest differences from the evaluation pipeline, on {self.images} images:"
        return "\n".join([heading, *map(str, self.differences)])

    def enforce(self, quantized: bool = False) -> None:
        """Raises `DataError` for too large a difference. If `quantized`, detections may differ."""
        for row in self.differences:
            if not row.image <= _MAX_IMAGE_ERROR:
                cause = "prepares other images. Look for a step that is random in evaluation too"
            elif not row.box <= _MAX_BOX_ERROR:
                cause = (
                    "would put boxes in the wrong place. Look for a step of your own that moves "
                    "the image, and write it as a layers.SampleLayer, which keeps `transform`"
                )
            elif not (row._agrees or quantized):
                cause = "detects other objects. Look for a part of the model that is random"
            else:
                continue
            raise DataError(f"{self.path} was not written: the export {cause}. {self._table()}")


class Reference:
    """The evaluation pipeline and the model, run in this process without the serving code."""

    def __init__(
        self,
        preprocessor: Preprocessor,
        detect: Callable[[Sample], Sample] | None,
        tiled: Callable[[tf.Tensor], Sample] | None = None,
    ) -> None:
        """`detect` takes a preprocessed batch. `tiled` replaces it, and takes the source images."""
        self._tiled = tiled
        self._detect = detect and tf.function(lambda batch: detect(batch), autograph=False)
        self._pipeline = preprocessor.pipeline
        self._geometry = layers.Pipeline([*preprocessor.steps, *preprocessor.batch_steps])
        spreads = [x.std for x in self._pipeline.flat_layers() if isinstance(x, layers.Normalize)]
        self._grey = np.prod([max(std) for std in spreads])
        self._known: dict[tuple[Example, bool, int], Sample] = {}

    def __call__(self, example: Example, signature: str) -> Sample:
        """Returns the batch of one that `signature` should give, with the moved probe box."""
        decoded = signature.endswith("image_tensor")
        turn = 1 if decoded or signature == "tf_example" else example.orientation
        key = (example, decoded, turn)
        if key not in self._known:
            image = example.pixels[None] if decoded else [example.as_trained]
            batch, probed = (
                layers.Pipeline([_SampleAdapter(turn, boxes), pipeline])({fields.IMAGE: image})
                for boxes, pipeline in (((), self._pipeline), (_PROBE, self._geometry))
            )
            batch[fields.BOXES] = probed[fields.BOXES]
            if self._detect:
                batch |= self._detect(select_inputs(batch))
            if self._tiled:
                source = layers.Pipeline([_SampleAdapter(turn, ())])({fields.IMAGE: image})
                batch |= self._tiled(source[fields.IMAGE])
            self._known[key] = batch
        return self._known[key]

    def compare(self, signature: str, pairs: Sequence[tuple[Sample, Sample]]) -> Difference:
        """Compares pairs of the export's outputs and the expected ones."""
        image = float(np.max([self._image_error(*pair) for pair in pairs]))
        box = float(np.max([_box_error(*pair) for pair in pairs]))
        if not (self._detect or self._tiled):
            return Difference(signature, image, box)
        overlaps, distinct, scores = map(
            np.concatenate, zip(*(_compare_detections(*pair) for pair in pairs), strict=True)
        )
        score, found = float(scores.max(initial=0)), overlaps > 0.5
        iou = float(overlaps[found].mean()) if found.any() else float("nan")
        # Which of several boxes with one score survives is up to the runtime.
        is_recalled = (found & distinct).sum() >= _MIN_RECALL * distinct.sum()
        agrees = bool(score <= _MAX_SCORE_ERROR and is_recalled)
        return Difference(signature, image, box, len(found), int(found.sum()), score, agrees, iou)

    def _image_error(self, served: Sample, wanted: Sample) -> float:
        a, b = (np.asarray(batch[fields.IMAGE], np.float32) for batch in (served, wanted))
        return np.abs(a - b).mean() * self._grey if a.shape == b.shape else np.inf


class _SampleAdapter(layers.SampleLayer):
    """Turns an image upright, and adds the annotations that a record would have."""

    def __init__(self, orientation: int, boxes: Sequence[float]) -> None:
        super().__init__()
        self.orientation, self.boxes = orientation, np.array(boxes, np.float32)

    def apply(self, plan: Plan, context: Any) -> Plan:
        if self.orientation != 1:
            plan = plan.apply_orientation(self.orientation)
        return plan.with_fields(make_annotations(self.boxes) | {fields.ORIGINAL_SHAPE: plan.size})


def _box_error(served: Sample, wanted: Sample) -> float:
    size = wanted[fields.ORIGINAL_SHAPE]
    landed = np.asarray(wanted[fields.BOXES])
    if not landed.size or landed.min() <= 0 or landed.max() >= 1:  # A crop took a part of it.
        return 0.0
    restored = layers.RestoreBoxes()((landed, {**served, fields.ORIGINAL_SHAPE: size}))
    a, b = np.asarray(served[fields.TRANSFORM])[0, 0, :2]
    error = restored.numpy()[0, 0] - _PROBE
    if a * b:  # A rotated box grows, so only its centre comes back.
        error = np.tile(error[:2] + error[2:], 2) / 2
    return np.abs(error * np.tile(size[0], 2)).max()


def _compare_detections(
    served: Sample, wanted: Sample
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns each expected detection's best IoU, whether its score is unique, and score errors."""
    ours, theirs = (
        [np.asarray(batch[key])[0, : int(batch[COUNT][0])] for key in (BOXES, SCORES, CLASSES)]
        for batch in (wanted, served)
    )
    overlaps = ops.box_iou(ours[0], theirs[0]).numpy()
    found = (overlaps * (ours[2][:, None] == theirs[2])).max(1, initial=0)
    gaps = np.diff(ours[1], prepend=np.inf, append=-np.inf) < -_TIE
    shared = min(len(ours[1]), len(theirs[1]))
    return found, gaps[:-1] & gaps[1:], np.abs(ours[1][:shared] - theirs[1][:shared])
