"""The results as Markdown."""

import os
import platform
import re
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .contenders import CONTENDERS, PEERS
from .workloads import BATCH, WORKLOADS

Results = dict[str, dict[str, dict[str, Any]]]  # workload, contender, figure
SIDE_BY_SIDE = ("ours", "ours_tensorflow", "garden_stock", *PEERS, "floor")
APART = tuple(name for name in CONTENDERS if name not in SIDE_BY_SIDE)


def hardware() -> dict[str, Any]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "processor": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
    }


def spread(values: list[float], digits: int) -> str:
    """The median, and the least and the most where there are several."""
    middle, low, high = (f"{f(values):,.{digits}f}" for f in (statistics.median, min, max))
    return f"{middle} ({low} to {high})" if len(values) > 1 else middle


def _table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.replace("|", "\\|").split()) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def figures(results: Results, names: Iterable[str] = CONTENDERS) -> str:
    lines = []
    for workload, rows in results.items():
        for name in filter(rows.__contains__, names):
            row, line = rows[name], [f"`{workload}`", CONTENDERS[name].title]
            if "absent" in row:
                lines.append([*line, "", "", "", "", row["absent"]])
                continue
            digits = {"cpu_ms": 2, "images_per_s": 0, "peak_mb": 0, "first_batch_s": 1}
            line += [spread(row[figure], places) for figure, places in digits.items()]
            alike = "" if name == "floor" else "comparable"
            lines.append([*line, "; ".join(row["problems"]) or alike])
    header = ["CPU ms per image", "Images per second", "Peak MB", "First batch, s", "Output"]
    return _table(["Workload", "Library", *header], lines)


def side_by_side(results: Results, figure: str, digits: int) -> str:
    """One figure, with a row for each workload and a column for each library."""

    def cell(row: dict[str, Any]) -> str:
        if figure not in row:
            return ""
        return spread(row[figure], digits) + " (differs)" * bool(row["problems"])

    lines = (
        [f"`{workload}`", *(cell(rows.get(name, {})) for name in SIDE_BY_SIDE)]
        for workload, rows in results.items()
    )
    return _table(["Workload", *(CONTENDERS[name].title for name in SIDE_BY_SIDE)], lines)


def markdown(run: dict[str, Any]) -> str:
    results, machine = run["results"], run["hardware"]
    libraries = (
        [CONTENDERS[name].title, ", ".join(map(" ".join, found.items())), CONTENDERS[name].note]
        for name, found in run["versions"].items()
        if CONTENDERS[name].note
    )
    sections = [
        "# Input speed",
        "{processor}, {cores} cores, {memory_gib} GiB, {system}, Python {python}.".format(
            **machine
        ),
        f"Batches of {BATCH}. Figures are medians of {run['rounds']} interleaved rounds, with the "
        "least and the most in brackets. CPU time is that of all threads and processes, from full "
        "prefetch buffers to full buffers. Peak memory is their heap and shared memory, without "
        "mapped files, sampled in rounds of its own.",
        "## CPU ms per image",
        side_by_side(results, "cpu_ms", 1),
        "## Images per second",
        side_by_side(results, "images_per_s", 0),
        "## Peak memory, MB",
        side_by_side(results, "peak_mb", 0),
        "## Each library",
        figures(results, SIDE_BY_SIDE),
        "## With options, and by cores",
        figures(results, APART),
        "## Workloads",
        _table(["Name", "Work"], ([f"`{name}`", WORKLOADS[name].title] for name in results)),
        "Images are float32 unless the name says otherwise, and come with their boxes and labels. "
        "Masks are uint8 0/1 at the image's size, padded to the batch's largest count of objects.",
        "## Libraries",
        _table(["Library", "Versions", "How it is run"], libraries),
    ]
    return "\n\n".join(sections) + "\n"
