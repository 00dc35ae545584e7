"""The project's speed targets, and how measured rows stand against them."""

import dataclasses
import statistics
from typing import Any

from .contenders import CONTENDERS, PEERS

Results = dict[str, dict[str, dict[str, Any]]]  # workload, contender, figure
BEST, BEST_OTHER = tuple(PEERS), tuple(name for name in PEERS if name != "garden")
FIRST_BATCH_SECONDS = 3.0


@dataclasses.dataclass(frozen=True)
class Target:
    """`subject` must beat the best of `rivals` at `figure`, by a factor of `least` or more."""

    workload: str
    text: str
    rivals: tuple[str, ...]
    least: float
    figure: str = "cpu_ms"
    subject: str = "ours"


@dataclasses.dataclass(frozen=True)
class Verdict:
    workload: str
    target: str
    value: float | None
    measured: str
    status: str


TARGETS = (
    Target("jitter", "3x faster than Model Garden", ("garden_stock",), 3),
    Target("jitter", "the same against it tuned", ("garden",), 3),
    Target("jitter", "1.5x faster than the best other peer", BEST_OTHER, 1.5),
    Target("letterbox", "ahead of every peer", BEST, 1),
    Target("letterbox_512", "ahead of every peer", BEST, 1),
    Target("letterbox_uint8", "within 1.15x of the floor (0.87x its speed)", ("floor",), 1 / 1.15),
    Target("ssd", "1.2x faster than the best peer", BEST, 1.2),
    Target("large", "at or under the floor", ("floor",), 1),
    Target("large", "1.2x faster than the best peer", BEST, 1.2),
    Target("color", "2x faster than the best peer", BEST, 2),
    Target("masks", "3x faster than Model Garden", ("garden_stock",), 3),
    Target("masks", "the same against it tuned", ("garden",), 3),
    Target("masks", "half of Model Garden's memory", ("garden_stock",), 2, "peak_mb"),
    Target("mosaic", "ahead of Albumentations", ("albumentations",), 1),
    Target("jitter", "2x faster with a cache than without", ("ours",), 2, subject="cached"),
    Target("large", "8x faster with a cache than without", ("ours",), 8, subject="cached"),
    Target("jitter", "two cores give 1.8x one", ("one_core",), 1.8, "images_per_s", "two_cores"),
)


def judge(target: Target, rows: dict[str, dict[str, Any]]) -> Verdict:
    # On two cores the ordinary run is the two-core run.
    subject = target.subject
    if subject == "two_cores" and subject not in rows:
        subject = "ours"
    medians = {
        name: statistics.median(row[target.figure])
        for name, row in rows.items()
        if "absent" not in row
    }
    rivals = [name for name in target.rivals if name in medians]
    if subject not in medians or not rivals:
        return Verdict(target.workload, target.text, None, "", "not measured")
    sign = -1 if target.figure == "images_per_s" else 1
    ratio, best = min(((medians[x] / medians[subject]) ** sign, x) for x in rivals)
    status = "met" if ratio >= target.least else "missed"
    # A rival that cannot do the work is beaten. One that did not run might have won.
    unknown = [
        CONTENDERS[name].title
        for name in target.rivals
        if name not in medians and not rows.get(name, {}).get("absent", "").startswith("cannot")
    ]
    if unknown and status == "met":
        status = f"met without {', '.join(unknown)}"
    if rows[subject]["faults"] or rows[best]["faults"]:
        status = "outputs differ"
    measured = f"{ratio:.2f}x against {CONTENDERS[best].title}"
    return Verdict(target.workload, target.text, ratio, measured, status)


def verdicts(results: Results) -> list[Verdict]:
    """For every target of the workloads that were run."""
    found = [judge(x, results[x.workload]) for x in TARGETS if x.workload in results]
    if starts := results.get("jitter", {}).get("ours", {}).get("first_batch_s"):
        seconds = statistics.median(starts)
        text = f"first batch under {FIRST_BATCH_SECONDS:g} s past importing TensorFlow"
        status = "met" if seconds < FIRST_BATCH_SECONDS else "missed"
        found.append(Verdict("jitter", text, seconds, f"{seconds:.2f} s", status))
    return found
