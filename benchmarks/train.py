"""CPU time and mAP of `detection-ops train`, on drawn shapes and on a dataset with a test split.

Usage: python benchmarks/train.py OUTPUT [DATASET]

The figures in the docs are for BCCD as DATASET. Choose settings by the validation scores only.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from detection_ops import datasets


def command(*words: object) -> str:
    return subprocess.check_output(
        [sys.executable, "-m", "detection_ops", *map(str, words)], text=True
    )


def train(data: Path, output: Path, *flags: str) -> None:
    if output.exists():
        sys.exit(f"{output} exists, and a run that goes on cannot be timed. Name another OUTPUT.")
    before = os.times()
    command("train", data, "--output", output, *flags)
    after = os.times()
    seconds = sum(after[2:4]) - sum(before[2:4])
    scores = json.loads((output / "scores.json").read_text())["scores"]
    print(f"{output.name}: {seconds:.0f} s of CPU, {after.elapsed - before.elapsed:.0f} s in all")
    print(f"  val: mAP50 {scores['AP50']:.3f}, mAP {scores['AP']:.3f}", flush=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    datasets.draw_shapes(folder / "drawn", count=200, overwrite=True)
    small = ["--backbone=scratch", "--size=128", "--epochs=30"]
    train(folder / "drawn" / "annotated", folder / "shapes", *small)
    for dataset in sys.argv[2:3]:
        train(Path(dataset), folder / "dataset")
        model = folder / "dataset" / "saved_model"
        text = command("evaluate", "--model", model, "--input", dataset, "--split=test", "--json")
        scores = json.loads(text)["scores"]
        print(f"  test: mAP50 {scores['AP50']:.3f}, mAP {scores['AP']:.3f}")
