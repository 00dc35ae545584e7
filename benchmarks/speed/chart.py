"""CPU time per image as an SVG bar chart, with a panel for each workload."""

import math
import statistics
from html import escape
from typing import Any

from .contenders import CONTENDERS
from .report import SIDE_BY_SIDE, Results
from .workloads import WORKLOADS

COLUMNS, WIDTH, MARGIN, TOP = 3, 380, 20, 64
LABEL, BAR, ROW = 156, 160, 21
HEIGHT = 44 + ROW * len(SIDE_BY_SIDE)
COLORS = {"ours": "#d9570f", "ours_tensorflow": "#f0b088", "floor": "#d0d7de"}
PEER, INK, FAINT = "#7d8da1", "#1f2328", "#656d76"


def _text(x: float, y: float, text: str, style: str = "", fill: str = INK) -> str:
    return f'<text x="{x:.1f}" y="{y}" fill="{fill}" {style}>{escape(text)}</text>'


def _panel(workload: str, rows: dict[str, Any]) -> list[str]:
    names = [name for name in SIDE_BY_SIDE if name in rows]
    times = {name: rows[name]["cpu_ms"] for name in names if "absent" not in rows[name]}
    medians = {name: statistics.median(values) for name, values in times.items()}
    scale = BAR / max((max(values) for values in times.values()), default=1)
    parts = [_text(0, 12, WORKLOADS[workload].title, 'font-weight="bold"')]
    names.sort(key=lambda name: (name == "floor", medians.get(name, math.inf)))
    for number, name in enumerate(names):
        y = 24 + number * ROW
        parts.append(_text(LABEL - 8, y + 12, CONTENDERS[name].title, 'text-anchor="end"'))
        if name not in times:
            parts.append(_text(LABEL, y + 12, rows[name]["absent"].partition(":")[0], fill=FAINT))
            continue
        low, high = (LABEL + end(times[name]) * scale for end in (min, max))
        size = f'width="{medians[name] * scale:.1f}" height="15"'
        remark = " (differs)" if rows[name]["problems"] else ""
        parts += [
            f'<rect x="{LABEL}" y="{y}" {size} fill="{COLORS.get(name, PEER)}"/>',
            f'<path d="M{low:.1f} {y + 7.5}H{high:.1f}" stroke="{INK}"/>',
            _text(high + 5, y + 12, f"{medians[name]:.1f}{remark}"),
        ]
    return parts


def svg(results: Results) -> str:
    width = 2 * MARGIN + WIDTH * min(max(len(results), 2), COLUMNS)
    height = TOP + HEIGHT * math.ceil(len(results) / COLUMNS)
    legend = "Shorter is better. Bars are medians, lines span the rounds. Each panel has its scale."
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" font-family="Helvetica, Arial, sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(MARGIN, 28, "CPU ms per image", 'font-size="17" font-weight="bold"'),
        _text(MARGIN, 46, legend, fill=FAINT),
    ]
    for number, (workload, rows) in enumerate(results.items()):
        x, y = MARGIN + number % COLUMNS * WIDTH, TOP + number // COLUMNS * HEIGHT
        parts += [f'<g transform="translate({x} {y})">', *_panel(workload, rows), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
