"""Losses on the targets of `layers.AnchorTargets` and `layers.CenterTargets`."""

import inspect
from typing import Any

import keras
import tensorflow as tf
from keras import ops

from detection_ops import asserts, layers
from detection_ops.layers import arguments
from detection_ops.layers.base import to_config_value
from detection_ops.ops import boxes as box_ops

_register = keras.saving.register_keras_serializable("detection_ops")
_TOO_FEW_LOGITS = (
    "Focal got an object of class id {id}, but the model has only {classes} logits for each "
    "anchor. Give the model the `num_classes` of AnchorTargets."
)


class NormalizedLoss(keras.losses.Loss):
    """A sum over the batch, divided by the weight of its positives on all replicas, or by 1."""

    def _terms(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        """The weighted losses and the weights of the positives, each `[B, ...]`."""
        raise NotImplementedError

    def call(self, y_true: Any, y_pred: Any) -> Any:
        losses, positives = self._terms(y_true, y_pred)
        count, replicas = ops.sum(positives), 1
        if keras.backend.backend() == "tensorflow" and tf.distribute.has_strategy():
            context = tf.distribute.get_replica_context()
            if context is not None:
                count, replicas = context.all_reduce("SUM", count), context.num_replicas_in_sync
        # Keras goes on to divide by the images and by the replicas.
        images = ops.cast(ops.shape(y_pred)[0] * replicas, losses.dtype)
        per_image = ops.sum(losses, tuple(range(1, len(losses.shape))))
        return per_image * images / ops.maximum(count, 1.0)

    def get_config(self) -> dict[str, Any]:
        names = inspect.signature(type(self)).parameters.keys() - {"kwargs"}
        return super().get_config() | {name: to_config_value(getattr(self, name)) for name in names}

    def _check(self, fits: bool, source: str, y_true: Any, y_pred: Any) -> None:
        if not (fits and tf.TensorShape(y_true.shape[1:-1]).is_compatible_with(y_pred.shape[1:-1])):
            raise ValueError(
                f"{type(self).__name__} takes {source}, and a prediction for each anchor or cell. "
                f"Received: targets of {y_true.shape} and predictions of {y_pred.shape}"
            )


@_register
class Focal(NormalizedLoss):
    """Sigmoid focal loss on "class_logits" `[B, A, classes]`, divided by the batch's positives.

    Ignored anchors cost nothing. `Focal(None, 0, negatives_per_positive=3)` is SSD's loss.
    An object whose class has no logit is an error. XLA and other backends give NaN for it instead.

    Args:
        alpha: The weight of an object's own class, and `1 - alpha` that of others. None is 1.
        gamma: How strongly easy examples are played down. 0 is plain cross-entropy.
        negatives_per_positive: If set, only an image's hardest background anchors count: this many
            for each positive anchor.
        min_negatives: And at least this many.

    Example:
        >>> round(float(losses.Focal()(np.array([[[0, 1]]]), np.zeros([1, 1, 1]))), 6)
        0.043322
    """

    def __init__(
        self,
        alpha: float | None = 0.25,
        gamma: float = 2.0,
        *,
        negatives_per_positive: float | None = None,
        min_negatives: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.alpha = alpha and arguments.fraction(alpha, "alpha")
        self.gamma = arguments.number(gamma, "gamma")
        self.negatives_per_positive = negatives_per_positive and arguments.number(
            negatives_per_positive, "negatives_per_positive"
        )
        self.min_negatives = arguments.integer(min_negatives, "min_negatives", 0)

    def _terms(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        self._check(y_true.shape[-1] == 2, 'the "class_logits" of AnchorTargets', y_true, y_pred)
        labels = y_true[..., 0]
        weights = _require_logit(labels, y_pred.shape[-1], y_true[..., 1])
        is_own = ops.equal(labels[..., None], ops.arange(y_pred.shape[-1], dtype=self.dtype))
        losses = _focal(ops.where(is_own, y_pred, -y_pred), self.gamma)
        if self.alpha is not None:
            losses *= ops.where(is_own, self.alpha, 1 - self.alpha)
        losses, is_positive = ops.sum(losses, -1) * weights, labels >= 0
        if self.negatives_per_positive is not None:
            found = ops.sum(ops.cast(is_positive & (weights > 0), self.dtype), -1, keepdims=True)
            most = ops.maximum(ops.floor(found * self.negatives_per_positive), self.min_negatives)
            rank = ops.argsort(ops.argsort(ops.where(is_positive, 1.0, -losses)))
            losses = ops.where(is_positive | (ops.cast(rank, self.dtype) < most), losses, 0.0)
        return losses, ops.where(is_positive, weights, 0.0)


@_register
class CenterFocal(NormalizedLoss):
    """CenterNet's focal loss on "center_logits" `[B, h, w, classes]`, divided by the objects.

    Args:
        alpha: How strongly easy cells are played down.
        beta: How strongly cells near a center are spared.

    Example:
        >>> round(float(losses.CenterFocal()(np.ones([1, 1, 1, 2]), np.zeros([1, 1, 1, 1]))), 6)
        0.173287
    """

    def __init__(self, alpha: float = 2.0, beta: float = 4.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha, self.beta = arguments.number(alpha, "alpha"), arguments.number(beta, "beta")

    def _terms(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        fits = y_true.shape[-1] == y_pred.shape[-1] + 1
        self._check(fits, 'the "center_logits" of CenterTargets', y_true, y_pred)
        heat, weights = y_true[..., :-1], y_true[..., -1:]
        is_peak = heat >= 1
        losses = _focal(ops.where(is_peak, y_pred, -y_pred), self.alpha)
        losses *= ops.where(is_peak, 1.0, ops.power(1 - heat, self.beta))
        return losses * weights, ops.where(is_peak, weights, 0.0)


@_register
class SmoothL1(NormalizedLoss):
    """Smooth L1 on `[B, ..., K]`, summed over `K` and divided by the batch's positives.

    A target is `K` values and a weight, as in "box_codes", "center_sizes" and "center_offsets".

    Args:
        delta: An error `d` costs `d ** 2 / (2 * delta)` up to this, and `d - delta / 2` beyond.
            0 is plain L1. Huber's loss is this one times `delta`.

    Example:
        >>> float(losses.SmoothL1()(np.array([[[0.5, 3.0, 1.0]]]), np.zeros([1, 1, 2])))
        2.625
    """

    def __init__(self, delta: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.delta = arguments.number(delta, "delta")

    def _terms(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        count = y_pred.shape[-1]
        self._check(y_true.shape[-1] > count, "values with a weight after them", y_true, y_pred)
        weights = y_true[..., count]
        errors = ops.abs(ops.where(weights[..., None] > 0, y_true[..., :count] - y_pred, 0.0))
        if self.delta:
            near = ops.minimum(errors, self.delta)
            errors = errors - near + ops.square(near) / (2 * self.delta)
        return ops.sum(errors, -1) * weights, weights


@_register
class BoxIoU(NormalizedLoss):
    """1 minus the GIoU, DIoU or CIoU of each box with its target, divided by the positives.

    Args:
        kind: "giou", "diou", "ciou" or "iou", as in `ops.box_iou`.
        targets: The `AnchorTargets`, for a loss on its "box_codes". Without it, predictions and
            targets are corners `[B, N, 4]` in one unit, and a target without area is padding.

    Example:
        >>> loss = losses.BoxIoU("giou")(np.array([[[0, 0, 2, 2]]]), np.array([[[1, 1, 3, 3]]]))
        >>> round(float(loss), 5)
        1.07937
    """

    def __init__(
        self, kind: str = "giou", targets: layers.AnchorTargets | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.kind = arguments.one_of(kind, "kind", box_ops.IOU_KINDS)
        if isinstance(targets, dict):
            targets = keras.saving.deserialize_keras_object(targets)
        if not isinstance(targets, layers.AnchorTargets | None):
            raise arguments.refuse("targets", "the pipeline's layers.AnchorTargets", targets)
        self.targets: Any = targets

    def _terms(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        fits = (y_true.shape[-1], y_pred.shape[-1]) == (4 if self.targets is None else 6, 4)
        self._check(fits, 'corners, or with `targets` its "box_codes"', y_true, y_pred)
        if self.targets is None:
            weights = ops.cast(ops.all(y_true[..., 2:] > y_true[..., :2], -1), self.dtype)
        else:
            weights = y_true[..., 4]
        pair = [
            ops.unstack(ops.where(weights[..., None] > 0, each[..., :4], 0.0), 4, -1)
            for each in (y_true, y_pred)
        ]
        if self.targets is not None:
            pair = [self._corners(codes, y_true[..., 5]) for codes in pair]
        return (1 - box_ops.paired_iou(pair[0], pair[1], self.kind, ops)) * weights, weights

    def _corners(self, codes: list[Any], ratio: Any) -> list[Any]:
        """The box of each code, from its anchor's center and in units of its anchor's height."""
        y, x, *logs = (a / b for a, b in zip(codes, self.targets.code_scales, strict=True))
        height, width = (ops.exp(ops.minimum(each, 16.0)) / 2 for each in logs)
        return [y - height, (x - width) * ratio, y + height, (x + width) * ratio]


def _require_logit(labels: Any, classes: int, weights: Any) -> Any:
    """Returns `weights`, unless a class has no logit and would be learned as background."""
    has_logit = labels < classes
    if keras.backend.backend() == "tensorflow":
        weights = asserts.require(
            tf.reduce_all(has_logit),
            lambda: asserts.fill(_TOO_FEW_LOGITS, id=tf.reduce_max(labels) + 1, classes=classes),
            weights,
        )
    return ops.where(has_logit, weights, float("nan"))


def _focal(logits: Any, power: float) -> Any:
    """`-(1 - p) ** power * log(p)` for `p = sigmoid(logits)`, finite for any logit."""
    entropy = ops.softplus(-logits)
    return entropy * ops.exp(-power * ops.softplus(logits)) if power else entropy
