"""Why an mAP is near 0: each usual mistake is undone in turn, to see whether the score rises."""

from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from detection_ops.errors import counted
from detection_ops.evaluation.metrics import voc_ap50
from detection_ops.evaluation.objects import Annotated, Objects

NEAR_ZERO = 0.1
"""The AP50 below which a cause is sought."""

_IMAGES = 300
_FORMAT = "Check the format of the model's boxes, and pass it as box_format (--box_format)."
_IN_FILE = 'A "bbox" is [x, y, width, height] in pixels.'

Fix = Callable[[Objects, np.ndarray], Objects]
"""Takes an image's detections and its `(width, height, width, height)`."""


def likely_cause(
    truth: Sequence[Annotated], found: Sequence[Objects], is_file: bool, ids: Sequence[int] = ()
) -> str | None:
    """A sentence or two, or None if no usual mistake explains it. `ids` are the label map's."""
    how = _IN_FILE if is_file else _FORMAT
    chosen = [index for index, detected in enumerate(found) if len(detected)]
    if not chosen:
        return "There is no detection at all." + (not is_file) * (
            " The model may be untrained, or its score threshold too high. Or its boxes lie "
            f"outside the image, as pixels do that are taken for fractions. {how}"
        )
    chosen = chosen[:: -(-len(chosen) // _IMAGES)]
    truth, found = [truth[i] for i in chosen], [found[i] for i in chosen]
    sizes = [np.tile(image.size[::-1], 2) for image in truth]
    before = voc_ap50(truth, found)
    tried = [(voc_ap50(truth, [*map(fix, found, sizes)]), text) for text, fix in _fixes(how, ids)]
    after, text = max(tried, key=lambda pair: pair[0])
    if after > max(3 * before, before + 0.05):
        return f"{text} With that fixed, AP50 would be about {after:.2f}."
    ends = np.concatenate(
        [_corners(x.boxes)[:, 2:] / size[:2] for x, size in zip(found, sizes, strict=True)]
    )
    if np.mean(ends.max(1) < 0.04) > 0.9:
        return (
            f"Nearly all boxes lie in the first few pixels: fractions are taken for pixels. {how}"
        )
    if np.mean(ends.min(1) > 0.999) > 0.9:
        return f"Nearly all boxes reach the far corner: pixels are taken for fractions. {how}"
    as_one = [x.replace(classes=x.classes * 0) for x in (*(i.objects for i in truth), *found)]
    merged = [Annotated("", "", image.size, x) for image, x in zip(truth, as_one, strict=False)]
    if voc_ap50(merged, as_one[len(truth) :]) > max(3 * before, 0.3):
        return (
            "The boxes fit, but their classes do not. Compare the model's ids with the label map."
        )
    return None


def foreign_ids(found: Sequence[Objects], ids: Collection[int]) -> str | None:
    """A sentence if detections have class ids that are not among `ids`."""
    classes = np.concatenate([each.classes for each in found])
    if not len(foreign := classes[~np.isin(classes, [*ids])]):
        return None
    return (
        f"The label map lacks the class id of {counted(len(foreign), 'detection')}, such as "
        f"{foreign[0]}, and the mAP leaves those out. Compare the model's ids with the label map."
    )


def _corners(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1)


def _fixes(how: str, ids: Sequence[int]) -> Iterator[tuple[str, Fix]]:
    def moved(change: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Fix:
        return lambda found, size: found.replace(boxes=change(found.boxes, size))

    def renumbered(first: int) -> Fix:
        table = np.array([0] * first + sorted(ids))
        return lambda found, _: found.replace(classes=table.take(found.classes, mode="clip"))

    low = "Class ids are off by one: too low. If they count from 0, pass first_class=0."
    yield low, lambda found, _: found.replace(classes=found.classes + 1)
    high = "Class ids are off by one: too high. If the model gives ids, use first_class=1."
    yield high, lambda found, _: found.replace(classes=found.classes - 1)
    for first in (0, 1) if len(ids) < max(ids, default=0) else ():
        gaps = (
            f"Classes count from {first} with no gaps, but the label map's ids have gaps. Map them."
        )
        yield gaps, renumbered(first)
    swapped = f"x and y are swapped. {how}"
    yield swapped, moved(lambda boxes, _: boxes[:, [1, 0, 3, 2]])
    yield swapped, moved(lambda boxes, size: (boxes / size)[:, [1, 0, 3, 2]] * size)
    yield f"Boxes are fractions, but are taken for pixels. {how}", moved(np.multiply)
    yield f"Boxes are pixels, but are taken for fractions. {how}", moved(np.divide)
    corners = f"Far corners are taken for widths and heights. {how}"
    yield corners, moved(lambda boxes, _: boxes - np.pad(boxes[:, :2], [[0, 0], [2, 0]]))
    centres = f"Centres are taken for corners. {how}"
    yield centres, moved(lambda boxes, _: boxes - np.pad(boxes[:, 2:] / 2, [[0, 0], [0, 2]]))
