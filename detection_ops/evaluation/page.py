"""A result as one HTML page."""

import io
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from detection_ops.datasets import images
from detection_ops.drawing import pages, samples
from detection_ops.evaluation.mistakes import Mistake
from detection_ops.evaluation.objects import Annotated, Objects
from detection_ops.evaluation.truth import Truth

COLUMNS = {
    "ap": "mAP", "ap50": "AP50", "precision": "precision", "recall": "recall", "f1": "F1",
    "threshold": "threshold",
}  # fmt: skip
_MATRIX_CLASSES, _PLOTTED, _PAIRS, _SIZE = 20, 8, 20, 480
_TRUE, _WRONG, _OTHERS = (64, 224, 128), (240, 56, 56), (48, 120, 255)


def figure(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3f}"


def render(result: Any, summary: str, totals: Any, worst: Any) -> str:
    names, matrix = [*result.names.values(), "background"], result.confusion
    wrong = matrix * (1 - np.eye(len(matrix), dtype=int))
    trouble = (wrong.sum(0) + wrong.sum(1))[:-1] + (matrix.diagonal()[:-1] > 0) / 2
    shown = [
        *np.sort(np.argsort(-trouble, kind="stable")[:_MATRIX_CLASSES]).tolist(),
        len(names) - 1,
    ]
    between = wrong[:-1, :-1]
    most = np.column_stack(np.unravel_index(np.argsort(-between, None)[:_PAIRS], between.shape))
    classes = sorted(result.classes, key=lambda each: each.ap)
    return pages.render(
        "evaluation/page.html",
        result=result, summary=summary, totals=totals, worst=worst, figure=figure, columns=COLUMNS,
        classes=[(each, _line(each.curve)) for each in classes],
        mean=_line(np.mean([each.curve for each in classes] or [np.zeros(101)], 0)),
        plotted=[
            (each.name, _line(each.curve))
            for each in sorted(classes, key=lambda each: -each.objects)[:_PLOTTED]
        ],
        labels=[names[index] for index in shown],
        matrix=[
            [(int(matrix[y, x]), f"{matrix[y, x] / max(matrix[y].sum(), 1):.2f}") for x in shown]
            for y in shown
        ],
        pairs=[(names[y], names[x], int(between[y, x])) for y, x in most if between[y, x]],
    )  # fmt: skip


def _line(curve: np.ndarray) -> str:
    """The corners of a curve on a square of 100."""
    heights = np.round(100 - 100 * curve, 1)
    turns = np.flatnonzero(np.diff(heights, 2)) + 1
    return " ".join(f"{x},{heights[x]:g}" for x in [0, *turns.tolist(), 100])


def pictures(
    truth: Truth,
    found: Sequence[Objects],
    names: Mapping[int, str],
    worst: Mapping[str, Sequence[Mistake]],
    threshold: float,
) -> dict[str, list[tuple[bytes, str, str]]]:
    """For each mistake a JPEG file, its image's name and a caption."""
    wanted, small = {each.image for own in worst.values() for each in own}, {}
    stored = itertools.islice(truth.stored(decode=False), max(wanted) + 1) if wanted else ()
    for index, (file, pixels) in enumerate(stored):
        if index in wanted:
            whole = images.rgb(file or b"", exif=False) if pixels is None else pixels[..., :3]
            small[index] = samples.scaled(Image.fromarray(whole), _SIZE)

    def card(each: Mistake) -> tuple[bytes, str, str]:
        image, detected = truth.images[each.image], found[each.image]
        marks = []
        if each.real >= 0:
            marks.append(
                (image.objects.boxes[each.real], names[image.objects.classes[each.real]], _TRUE)
            )
        if each.detected >= 0:
            said = f"{names[detected.classes[each.detected]]} {detected.scores[each.detected]:.2f}"
            marks.append((detected.boxes[each.detected], said, _WRONG))
        others = detected.boxes[detected.scores >= threshold]
        content = _marked(small[each.image].copy(), image, others, marks)
        name = image.name or image.source_id or f"Image {each.image}"
        return content, name, ", detected as ".join(text for _, text, _ in marks)

    return {kind: [*map(card, own)] for kind, own in worst.items()}


def _marked(picture: Image.Image, image: Annotated, others: np.ndarray, marks: list[Any]) -> bytes:
    def corners(box: np.ndarray) -> Any:
        x, y, width, height = box / np.tile(image.size[::-1], 2)
        return samples.rectangle([y, x, y + height, x + width], picture.size)

    canvas = ImageDraw.Draw(picture)
    for box in filter(None, map(corners, others)):
        canvas.rectangle(box, outline=_OTHERS)
    tags = [(at, text, color) for box, text, color in marks if (at := corners(box))]
    for (at, _, color), width in zip(tags, (4, 2) if len(tags) > 1 else (3,), strict=False):
        canvas.rectangle(at, outline=color, width=width)
    samples.tag(picture, tags)
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=85, subsampling=0)
    return content.getvalue()
