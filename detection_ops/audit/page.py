"""A report as one HTML page."""

import base64
import itertools
from collections import Counter
from collections.abc import Mapping
from typing import Any

from detection_ops.audit.statistics import SIDES, Statistics
from detection_ops.drawing import pages

_LISTED = 100
_BARS = 20


def render(
    groups: list[tuple[list[Any], str]],
    pictures: Mapping[Any, bytes],
    totals: Statistics,
    **heading: Any,
) -> str:
    """Fills in page.html. A group is one code's findings, and their count in words."""
    return pages.render(
        "audit/page.html",
        **heading,
        statistics=totals,
        groups=[_group(*group, pictures) for group in groups],
        classes=_bars(dict(totals.objects.most_common())),
        sizes=_bars(_sizes(totals.box_sizes)),
        crowding=_bars(_binned(totals.objects_per_image)),
    )


def _group(findings: list[Any], extent: str, pictures: Mapping[Any, bytes]) -> dict[str, Any]:
    cards = [
        (each, base64.b64encode(pictures[each]).decode()) for each in findings if each in pictures
    ]
    rest = [each for each in findings if each not in pictures]
    return {
        "first": findings[0],
        "extent": extent,
        "cards": cards,
        "plain": [] if cards else rest[:3],
        "listed": rest[0 if cards else 3 : _LISTED],
        "unlisted": max(len(rest) - _LISTED, 0),
    }


def _bars(counts: Mapping[str, int]) -> list[tuple[str, int, str]]:
    """`(label, count, percentage of the largest)`."""
    most = max(counts.values(), default=0) or 1
    return [(label, count, f"{100 * count / most:.1f}") for label, count in counts.items()]


def _sizes(counts: Counter[int]) -> dict[str, int]:
    names = [f"{low} to {high}" for low, high in itertools.pairwise(SIDES)]
    names.append(f"{SIDES[-1]} or more")
    return {name: counts[low] for name, low in zip(names, SIDES, strict=True)}


def _binned(counts: Counter[int]) -> dict[str, int]:
    """Images without objects get a bar of their own, and the others bars of equal width."""
    most = max(counts, default=0)
    step = max(-(-most // _BARS), 1)
    bars = {"0": counts[0]}
    for low in range(1, most + 1, step):
        label = str(low) if step == 1 else f"{low} to {low + step - 1}"
        bars[label] = sum(counts[number] for number in range(low, low + step))
    return bars
