"""Why an mAP is near 0: each usual mistake is undone in turn, to see whether the score rises."""

from collections.abc import Iterator

import numpy as np

from detection_ops.evaluation.metrics import voc_ap50
from detection_ops.evaluation.objects import ObjectTable, corners
from detection_ops.evaluation.truth import Truth

NEAR_ZERO = 0.1
"""The AP50 below which a cause is sought."""

_IMAGES = 300
_FORMAT = "Check the format of the model's boxes, and pass it as box_format (--box_format)."
_IN_FILE = 'A "bbox" is [x, y, width, height] in pixels.'


def likely_cause(truth: Truth, found: ObjectTable, is_file: bool) -> str | None:
    """A sentence or two, or None if no usual mistake explains it."""
    how = _IN_FILE if is_file else _FORMAT
    if not len(found):
        return "There is no detection at all." + (not is_file) * (
            " The model may be untrained, or its score threshold too high. Or its boxes lie "
            f"outside the image, as pixels do that are taken for fractions. {how}"
        )
    chosen = np.unique(found.images)
    chosen = chosen[:: -(-len(chosen) // _IMAGES)]
    objects, found = (x[np.isin(x.images, chosen)] for x in (truth.objects, found))
    found = found[np.argsort(-found.scores, kind="stable")]
    sizes = np.tile([image.size[::-1] for image in truth.images], 2)[found.images]
    before = voc_ap50(objects, found)
    fixes = _fixes(found, sizes, how, sorted(truth.names))
    after, text = max(((voc_ap50(objects, x), text) for text, x in fixes), key=lambda pair: pair[0])
    if after > max(3 * before, before + 0.05):
        return f"{text} With that fixed, AP50 would be about {after:.2f}."
    ends = corners(found.boxes)[:, 2:] / sizes[:, :2]
    if np.mean(ends.max(1) < 0.04) > 0.9:
        return (
            f"Nearly all boxes lie in the first few pixels: fractions are taken for pixels. {how}"
        )
    if np.mean(ends.min(1) > 0.999) > 0.9:
        return f"Nearly all boxes reach the far corner: pixels are taken for fractions. {how}"
    if voc_ap50(*(x.replace(classes=x.classes * 0) for x in (objects, found))) > max(
        3 * before, 0.3
    ):
        return (
            "The boxes fit, but their classes do not. Compare the model's ids with the label map."
        )
    return None


def _fixes(
    found: ObjectTable, sizes: np.ndarray, how: str, ids: list[int]
) -> Iterator[tuple[str, ObjectTable]]:
    """Yields each usual mistake, and the detections without it."""
    boxes, classes = found.boxes, found.classes
    low = "Class ids are off by one: too low. If they count from 0, pass first_class=0."
    yield low, found.replace(classes=classes + 1)
    high = "Class ids are off by one: too high. If the model gives ids, use first_class=1."
    yield high, found.replace(classes=classes - 1)
    for first in (0, 1) if len(ids) < max(ids, default=0) else ():
        gaps = f'Classes count from {first} with no gaps. Pass class_ids="from_{first}".'
        yield gaps, found.replace(classes=np.take([0] * first + ids, classes, mode="clip"))
    for text, fixed in (
        ("x and y are swapped.", boxes[:, [1, 0, 3, 2]]),
        ("x and y are swapped.", (boxes / sizes)[:, [1, 0, 3, 2]] * sizes),
        ("Boxes are fractions, but are taken for pixels.", boxes * sizes),
        ("Boxes are pixels, but are taken for fractions.", boxes / sizes),
        (
            "Far corners are taken for widths and heights.",
            boxes - [0, 0, 1, 1] * boxes[:, [0, 1] * 2],
        ),
        ("Centres are taken for corners.", boxes - [0.5, 0.5, 0, 0] * boxes[:, [2, 3] * 2]),
    ):
        yield f"{text} {how}", found.replace(boxes=fixed)
