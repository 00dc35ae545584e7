"""Renders the report of `check` as one HTML page."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from detection_ops.audit.statistics import SIDES, Statistics
from detection_ops.drawing import pages

_LISTED = 100
_BARS, _IMAGE_SIZES = 20, 8


def render(
    groups: list[tuple[list[Any], str]],
    pictures: Mapping[Any, list[tuple[str, bytes]]],
    totals: Statistics,
    **heading: Any,
) -> str:
    """Fills in page.html. A group is one code's findings, and their count in words."""
    return pages.render(
        "audit/page.html",
        **heading,
        statistics=totals,
        groups=[_layout_group(*group, pictures) for group in groups],
        sides=SIDES,
        image_sizes=_label_image_sizes(totals.image_sizes),
        sizes=_label_box_sizes(totals.box_sizes),
        crowding=_bin_object_counts(totals.objects_per_image),
    )


def _layout_group(findings: list[Any], extent: str, pictures: Mapping[Any, Any]) -> dict[str, Any]:
    cards = [(each.place, *card) for each in findings for card in pictures.get(each, ())]
    # A note on annotations stands for many images, and has their count.
    rest = [x for x in findings if x not in pictures or x.code.startswith("annotations-")]
    shown = 3 if not cards else len(rest) if findings[0].code.startswith("annotations-") else 0
    return {
        "first": findings[0],
        "extent": extent,
        "cards": cards,
        "plain": rest[:shown],
        "listed": rest[shown:_LISTED],
        "unlisted": max(len(rest) - _LISTED, 0),
    }


def _label_box_sizes(counts: Counter[int]) -> dict[str, int]:
    names = [f"{low} to {high}" for low, high in itertools.pairwise(SIDES)]
    names.append(f"{SIDES[-1]} or more")
    return {name: counts[low] for name, low in zip(names, SIDES, strict=True)}


def _label_image_sizes(counts: Counter[tuple[int, int]]) -> dict[str, int]:
    """Returns the counts of the most common sizes, and one count for all the others."""
    ranked = counts.most_common()
    bars = {f"{width} x {height}": count for (width, height), count in ranked[:_IMAGE_SIZES]}
    if others := sorted((size for size, _ in ranked[_IMAGE_SIZES:]), key=math.prod):
        ends = " to ".join(dict.fromkeys("{} x {}".format(*others[at]) for at in (0, -1)))
        bars[f"others, {ends}"] = sum(counts[size] for size in others)
    return bars


def _bin_object_counts(counts: Counter[int]) -> dict[str, int]:
    """Bins object counts evenly. Images without objects get a bin of their own."""
    most = max(counts, default=0)
    step = max(-(-most // _BARS), 1)
    bars = {"0": counts[0]}
    for low in range(1, most + 1, step):
        label = str(low) if step == 1 else f"{low} to {low + step - 1}"
        bars[label] = sum(counts[number] for number in range(low, low + step))
    return bars
