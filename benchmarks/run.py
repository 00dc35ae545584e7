"""CPU time, images per second and peak memory of our input pipeline, beside its peers.

    python benchmarks/run.py --coco FOLDER --large FOLDER

Each peer is installed in an environment of its own the first time, which takes about 12 GB. Writes
results.json, results.md and results.svg. Needs Linux, and a machine that is otherwise idle.
"""

import argparse
import contextlib
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from speed import chart, checks, photos, report, rounds
from speed.contenders import CONTENDERS, Absent, interpreter
from speed.workloads import BATCH, WORKLOADS, Photos

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--coco", type=Path, default=DATA / "coco", help="a COCO folder, or its annotation file")
    add("--large", type=Path, default=DATA / "large", help="a folder of large JPEG photos")
    add("--envs", type=Path, default=ROOT / "build/bench", help="holds the peers' environments")
    add("--output", type=Path, default=ROOT / "build/bench/results", help="receives the results")
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    add("--peers", nargs="+", choices=CONTENDERS, default=list(CONTENDERS), help="who runs")
    add("--rounds", type=int, default=9)
    add("--seconds", type=float, default=0.6, help="the rough length of each one's turn in a round")
    add("--images", type=int, default=256, help="COCO photos in an epoch; fewer are repeated")
    add("--cores", type=int, help="how many cores everyone gets (default: all)")
    options = parser.parse_args()
    if options.rounds < 1 or options.seconds <= 0 or options.images < BATCH:
        parser.error(f"--rounds and --seconds must be above 0, and --images at least {BATCH}")
    if sys.platform != "linux":
        parser.error("processes are measured through /proc, which needs Linux")
    cores = sorted(os.sched_getaffinity(0))
    if options.cores is not None and not 1 <= options.cores <= len(cores):
        parser.error(f"--cores must be from 1 to {len(cores)}")
    os.sched_setaffinity(0, cores := cores[: options.cores])
    for flag in {"large" if name == "large" else "coco" for name in options.workloads}:
        if not getattr(options, flag).exists():
            parser.error(f"{getattr(options, flag)} does not exist: give a folder with --{flag}")
    spare = {1: ("one_core", "two_cores"), 2: ("two_cores",)}.get(len(cores), ())
    options.peers = [name for name in CONTENDERS if name in options.peers and name not in spare]
    return options


def prepare(options: argparse.Namespace, name: str, scratch: Path) -> tuple[Photos, str | None]:
    """A workload's photos, and a file of what its first batch must show if it is not random."""
    workload = WORKLOADS[name]
    folder = scratch / workload.photos
    if (folder / "coco.json").exists():
        found = Photos(folder)
    elif workload.photos == "large":
        found = photos.from_folder(options.large, folder)
    else:
        found = photos.from_coco(options.coco, folder, options.images, workload.masks)
    if workload.random:
        return found, None
    np.save(path := str(scratch / f"{name}.npy"), checks.reference(found.items, workload.size))
    return found, path


def measure(options: argparse.Namespace, scratch: Path, stack: contextlib.ExitStack) -> Any:
    entered = {
        workload: [x for x in options.peers if workload in (CONTENDERS[x].workloads or WORKLOADS)]
        for workload in options.workloads
    }
    workers, absent, versions, results, inputs = {}, {}, {}, {}, {}
    for name in options.peers:
        if any(name in names for names in entered.values()):
            try:
                python = interpreter(name, options.envs)
                workers[name] = rounds.Worker(CONTENDERS[name], python, scratch / f"{name}.log")
                stack.callback(workers[name].close)
            except Absent as error:
                absent[name] = {"absent": str(error)}
    for workload in entered:
        try:
            inputs[workload] = prepare(options, workload, scratch)
        except FileNotFoundError as error:
            results[workload] = {x: {"absent": f"no input: {error}"} for x in entered[workload]}
    for name, worker in workers.items():
        try:
            versions[name] = worker.receive()["versions"]
        except Absent as error:
            absent[name] = {"absent": str(error)}
    for workload, given in inputs.items():
        ready = {name: workers[name] for name in entered[workload] if name not in absent}
        rows = rounds.compete(ready, workload, *given, options.rounds, options.seconds) | absent
        results[workload] = {name: rows[name] for name in entered[workload]}
        print(report.figures({workload: results[workload]}), end="\n\n", file=sys.stderr)
    return {"versions": versions, "results": results}


def main() -> int:
    options, start = arguments(), time.monotonic()
    options.output.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    run = {"hardware": report.hardware(), "rounds": options.rounds}
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        run |= measure(options, Path(scratch), stack)
    (options.output / "results.json").write_text(json.dumps(run, indent=1) + "\n")
    (options.output / "results.svg").write_text(chart.svg(run["results"]))
    (options.output / "results.md").write_text(text := report.markdown(run))
    print(text)
    print(f"Wrote {options.output} after {time.monotonic() - start:.0f} s.", file=sys.stderr)
    # Being slower is a result. Our pipeline failing, or giving wrong batches, is an error.
    ours = [rows["ours"] for rows in run["results"].values() if "ours" in rows]
    return int(
        any(row.get("absent", "").startswith("failed") or row.get("problems") for row in ours)
    )


if __name__ == "__main__":
    sys.exit(main())
