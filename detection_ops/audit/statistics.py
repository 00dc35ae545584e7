"""Counts the splits, classes, image sizes and box sizes of a dataset."""

import bisect
import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Sequence

from detection_ops.records.tf_example import Box

SIDES = (0, 4, 8, 16, 32, 64, 128, 256, 512, 1024)


@dataclasses.dataclass
class Statistics:
    """Counts of what the records hold, including the invalid records.

    Attributes:
        objects: Class name to its number of objects.
        images: Class name to the number of images that show it.
        box_sizes: The boxes in each bin of size, by the bin's lower end: 0, 4, 8, 16 and so on to
            1024. A size is the square root of the area, in pixels of the stored image.
        objects_per_image: A number of objects to the number of images that have so many.
        image_sizes: `(width, height)` to the number of images of that size.
        split_images: Split to its number of images.
        split_objects: `(split, class name)` to its number of objects.
        class_box_sizes: `box_sizes` of each class, by `(class name, the bin's lower end)`.
    """

    objects: Counter[str] = dataclasses.field(default_factory=Counter)
    images: Counter[str] = dataclasses.field(default_factory=Counter)
    box_sizes: Counter[int] = dataclasses.field(default_factory=Counter)
    objects_per_image: Counter[int] = dataclasses.field(default_factory=Counter)
    image_sizes: Counter[tuple[int, int]] = dataclasses.field(default_factory=Counter)
    split_images: Counter[str] = dataclasses.field(default_factory=Counter)
    split_objects: Counter[tuple[str, str]] = dataclasses.field(default_factory=Counter)
    class_box_sizes: Counter[tuple[str, int]] = dataclasses.field(default_factory=Counter)

    def max_objects(self, share: float = 1.0) -> int:
        """Returns the least `max_objects` of `PadObjects` that fits this fraction of images."""
        counts = sorted(self.objects_per_image)
        covered = list(itertools.accumulate(self.objects_per_image[count] for count in counts))
        if not 0 <= share <= 1:
            raise ValueError(f"`share` must be from 0 to 1. Received: share={share}")
        return counts[bisect.bisect_left(covered, share * covered[-1])] if counts else 0


def add_image(
    totals: Statistics,
    split: str,
    names: Sequence[str],
    boxes: Sequence[Box],
    size: tuple[int, int] | None,
) -> None:
    """Counts an image and its boxes. Box sizes count only if `size` is known."""
    totals.objects_per_image[len(boxes)] += 1
    totals.objects.update(names)
    totals.images.update(set(names))
    totals.split_images[split] += 1
    totals.split_objects.update((split, name) for name in names)
    if size is None:
        return
    totals.image_sizes[size] += 1
    pixels = size[0] * size[1]
    for name, (ymin, xmin, ymax, xmax) in zip(names, boxes, strict=True):
        if 0 <= (height := ymax - ymin) < 2 and 0 <= (width := xmax - xmin) < 2:
            side = math.sqrt(height * width * pixels)
            totals.box_sizes[low := SIDES[bisect.bisect_right(SIDES, side) - 1]] += 1
            totals.class_box_sizes[name, low] += 1
