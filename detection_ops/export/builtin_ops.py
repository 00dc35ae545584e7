"""Finds the step that LiteRT's builtin ops cannot do, before the converter runs."""

import re
from collections.abc import Iterable
from typing import Any

from detection_ops.errors import UsageError

_BILINEAR = 'Use method="bilinear" or "nearest", without antialiasing'
_FIXES = {
    r"Resize(Bicubic|Area)|ScaleAndTranslate": _BILINEAR,
    r"CombinedNonMaxSuppression|NonMaxSuppression(V[23]|WithOverlaps)?": (
        "Let the model return its boxes without NMS, and pass suppression=True"
    ),
    r"EnsureShape": "Use set_shape or reshape in place of tf.ensure_shape",
    r"(Stateless)?Case": "Use tf.cond in place of tf.switch_case",
    r"(Eager)?PyFunc.*": "Write it in TensorFlow ops",
    r"ImageProjectiveTransform.*|CropAndResize|ExtractImagePatches|ExtractGlimpse.*|Roll"
    r"|Adjust(Hue|Saturation|Contrast).*|RGBToHSV|HSVToRGB|Dilation2D|Bincount|DenseBincount"
    r"|HistogramFixedWidth|Matrix(Inverse|Solve|Determinant)|Svd|Qr|I?FFT.*|Ragged.*"
    r"|(De|En)code.*|Parse.*|SerializeTensor|String.*|Substr|AsString|.*Regex.*": (
        "Leave it out or replace it"
    ),
}


def find_used_ops(function: Any) -> set[str]:
    """Returns the op types that a concrete function's results depend on, without assertions."""
    definition = function.graph.as_graph_def()
    library = {each.signature.name: each for each in definition.library.function}
    kinds: set[str] = set()

    def visit(nodes: Iterable[Any], outputs: Iterable[str]) -> None:
        by_name, waiting = {node.name: node for node in nodes}, list(outputs)
        while waiting:
            if (node := by_name.pop(waiting.pop().partition(":")[0], None)) is None:
                continue
            kinds.add(node.op)
            waiting += node.input
            for attribute in node.attr.values():
                for called in (attribute.func, *attribute.list.func):
                    if (body := library.pop(called.name, None)) is not None:
                        visit(body.node_def, body.ret.values())

    visit(definition.node, [tensor.name for tensor in function.outputs])
    return kinds


def find_unsupported(kinds: Iterable[str]) -> set[str]:
    """Returns those of `kinds` that are known to have no builtin op."""
    return {kind for kind in kinds if any(re.fullmatch(pattern, kind) for pattern in _FIXES)}


def parse_failed_ops(error: Exception) -> set[str]:
    """Returns the op types that the converter's error names."""
    return set(re.findall(r"'tf\.(\w+)' op", str(error)))


def make_error(kinds: set[str], stages: Iterable[tuple[str, Any]], target: str) -> UsageError:
    """Builds an error that names the first of the traced `stages` with any of `kinds`."""
    culprit = "The export"
    for name, function in stages:
        if own := kinds & find_used_ops(function):
            culprit, kinds = name, own
            break
    fixes = [fix for pattern, fix in _FIXES.items() if re.fullmatch(pattern, min(kinds))]
    route = "" if target == "LiteRT" else f"{target} by way of "
    return UsageError(
        f"{culprit} cannot convert to {route}LiteRT, which has no builtin op for "
        f"{', '.join(sorted(kinds))}. {next(iter(fixes), 'Replace it')}, or export a SavedModel."
    )
