"""How good a detector is: its scores, its mistakes and their cause, and its detections."""

from detection_ops.evaluation.curves import ClassScores
from detection_ops.evaluation.inference import predict
from detection_ops.evaluation.result import Result
from detection_ops.evaluation.scoring import evaluate

__all__ = ["ClassScores", "Result", "evaluate", "predict"]
