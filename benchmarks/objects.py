"""How the CPU ms per image grow with its objects, for three of the ready configs.

    python benchmarks/objects.py

Each record holds one drawn 640 x 480 JPEG and small random boxes. Batches are padded to their
largest count, so `PadObjects` is left out.
"""

import io
import tempfile
import time
from typing import Any

import numpy as np
from PIL import Image

from detection_ops import datasets
from detection_ops.cli import quiet

COUNTS = (10, 1000, 2500, 5000, 10_000)
BATCH, BATCHES, ROUNDS = 8, 10, 5


def write(folder: str, objects: int) -> Any:
    random, image = np.random.default_rng(objects), io.BytesIO()
    Image.linear_gradient("L").resize((640, 480)).convert("RGB").save(image, "JPEG")
    with datasets.RecordWriter(folder, ["thing"], box_format="rel_yxyx") as writer:
        for _ in range(BATCH):
            corners = random.uniform(0, 0.9, (objects, 2))
            writer.add(image.getvalue(), np.hstack([corners, corners + 0.1]), ["thing"] * objects)
    return writer.result


def milliseconds(name: str, written: Any) -> float:
    """The median of a few rounds, after one that fills the buffers."""
    from detection_ops import config, data, layers

    recipe = config.load(name, label_map=written.label_map).pipeline
    steps = [step for step in recipe.layers if not isinstance(step, layers.PadObjects)]
    options = {"batch_size": BATCH, "training": True, "renderer": "tensorflow"}
    batches = iter(data.load(written.files["train"], steps, **options))
    found = []
    for _ in range(ROUNDS + 1):
        started = time.process_time()
        for _ in range(BATCHES):
            next(batches)
        found.append((time.process_time() - started) / BATCHES / BATCH * 1000)
    return float(np.median(found[1:]))


def main() -> None:
    quiet.import_tensorflow()
    print("| Objects per image |", " | ".join(f"{count:,}" for count in COUNTS), "|")
    print("| --- |" + " ---: |" * len(COUNTS))
    with tempfile.TemporaryDirectory() as folder:
        sets = [write(f"{folder}/{count}", count) for count in COUNTS]
        for name in ("jitter_640", "ssd_320", "yolo_640"):
            times = (f"{milliseconds(name, written):.1f}" for written in sets)
            print(f"| `{name}` |", " | ".join(times), "|", flush=True)


if __name__ == "__main__":
    main()
