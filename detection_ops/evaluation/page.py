"""A result as one HTML page."""

import io
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from detection_ops.drawing import pages, samples
from detection_ops.evaluation.curves import ClassScores
from detection_ops.evaluation.mistakes import KINDS, Mistakes
from detection_ops.evaluation.objects import corners, group_rows
from detection_ops.evaluation.truth import Truth

Card = dict[str, Any]
"""One of `Result.mistakes`, with its `picture`."""

COLUMNS = {
    "ap": "AP", "ap50": "AP50", "precision": "precision", "recall": "recall", "f1": "F1",
    "threshold": "threshold",
}  # fmt: skip
_MATRIX_CLASSES, _PLOTTED, _PAIRS = 20, 8, 20
_PICTURES, _PER_KIND, _SUSPECTS, _SUSPICION = 480, 8, 20, 0.5
_SIZE, _LEAST_CROP = 224, 48
_TRUE, _WRONG, _OTHERS = (64, 224, 128), (240, 56, 56), (48, 120, 255)


def figure(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.3f}"


def render(result: Any, summary: str, totals: Any, worst: list[Card], doubts: list[Card]) -> str:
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
    pictured = dict.fromkeys(card["true_class"] or card["class"] for card in worst)
    pictured |= dict.fromkeys(
        card[key] for card in worst + doubts for key in ("class", "true_class")
    )
    pictured.pop(None, None)
    return pages.render(
        "evaluation/page.html",
        result=result, summary=summary, totals=totals, figure=figure, columns=COLUMNS, kinds=KINDS,
        worst=worst, doubts=doubts, pictured={name: str(at) for at, name in enumerate(pictured)},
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
    truth: Truth, wrong: Mistakes, describe: Callable[[int], Card], classes: Sequence[ClassScores]
) -> tuple[list[Card], list[Card]]:
    """The worst mistakes of each class and kind, and those that cast doubt on a label."""
    weakest = {each.id: rank for rank, each in enumerate(sorted(classes, key=lambda x: x.ap))}
    costs, ranked = {each.id: [*each.errors.values()] for each in classes}, []
    for key, rows in group_rows(wrong.classes * len(KINDS) + wrong.kinds).items():
        number, kind = divmod(key, len(KINDS))
        place = weakest.get(number, len(weakest)), -costs.get(number, [0] * len(KINDS))[kind]
        ranked += [(turn, place, row) for turn, row in enumerate(rows[:_PER_KIND].tolist())]
    # Every class and kind gets one picture before any gets a second.
    worst = [row for *_, row in sorted(sorted(ranked)[:_PICTURES], key=lambda x: (x[1], x[2]))]
    doubts = np.argsort(-wrong.suspicion, kind="stable")[:_SUSPECTS].tolist()
    doubts = [row for row in doubts if wrong.suspicion[row] >= _SUSPICION]
    rows = np.unique(np.array(worst + doubts, int))
    by_image, cards = group_rows(wrong.images[rows]), {}
    for image, pixels in truth.pixels(by_image):
        picture, others = (
            Image.fromarray(pixels),
            truth.objects.boxes[truth.objects.images == image],
        )
        for row in rows[by_image[image]].tolist():
            cards[row] = card = describe(row)
            card["picture"] = _crop(picture, card, others)
    return [cards[row] for row in worst], [cards[row] for row in doubts]


def _crop(image: Image.Image, card: Card, others: np.ndarray) -> bytes:
    """A JPEG file of the surroundings of a mistake, with its annotation and its detection."""
    marks = [(card["true_box"], card["true_class"], _TRUE, 4)] if card["true_box"] else []
    if card["score"] is not None:
        marks.append((card["box"], f"{card['class']} {card['score']:.2f}", _WRONG, 2))
    ends = corners(np.array([box for box, *_ in marks])).reshape(-1, 2).clip(0, image.size)
    sides = np.minimum(max(1.6 * np.ptp(ends, axis=0).max(), _LEAST_CROP), image.size)
    start = ((ends.min(0) + ends.max(0) - sides) / 2).clip(0, image.size - sides)
    size = np.maximum(sides * _SIZE / sides.max(), 1).round().astype(int).tolist()
    picture = image.resize(size, Image.Resampling.BICUBIC, (*start, *(start + sides)))
    canvas, tags = ImageDraw.Draw(picture), []
    for box, text, color, width in [*((box, "", _OTHERS, 1) for box in others), *marks]:
        left, top, right, bottom = (corners(np.array(box)) - np.tile(start, 2)) / np.tile(sides, 2)
        is_seen = text or (min(right, bottom) > 0 and max(left, top) < 1)
        if is_seen and (at := samples.to_rectangle([top, left, bottom, right], picture.size)):
            canvas.rectangle(at, outline=color, width=width)
            tags += [(at, text, color)] * bool(text)
    samples.draw_labels(picture, tags)
    picture.save(content := io.BytesIO(), "JPEG", quality=80, subsampling=0)
    return content.getvalue()
