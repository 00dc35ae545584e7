"""Size, latency and mAP of each kind of export, for a model of `detection-ops train`.

Usage: python benchmarks/exports.py [FOLDER DATASET]

FOLDER is the output of training on DATASET, whose validation split is scored. Without them,
only the preprocessing of a large photo is timed.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

from detection_ops import config, datasets, evaluation, export, layers

STATIC: dict[str, Any] = {"input_size": (480, 640)}
MODES: dict[str, dict[str, Any]] = {
    "any size.tflite": {},
    "static.tflite": STATIC,
    "static, True.tflite": STATIC | {"quantize": True},
    "static, float16.tflite": STATIC | {"quantize": "float16"},
    "static, int8.tflite": STATIC | {"quantize": "int8"},
    "any size.onnx": {},
}


def milliseconds(path: Path, size: tuple[int, int]) -> float:
    """The median of 20 calls on one thread."""
    images = np.random.default_rng(0).integers(0, 256, [1, *size, 3], np.uint8)
    run: Callable[..., Any]
    if path.suffix == ".onnx":
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        run = lambda **inputs: session.run(None, inputs)  # noqa: E731
    else:
        run = Interpreter(str(path), num_threads=1).get_signature_runner()
    times = []
    for _ in range(20):
        started = time.thread_time()
        run(input_tensor=images)
        times.append(1000 * (time.thread_time() - started))
    return statistics.median(times)


def compare(folder: Path, dataset: str, scratch: Path) -> None:
    pipeline = config.load(folder / "pipeline.pbtxt").pipeline
    model = keras.saving.load_model(folder / "model.keras")
    photos = [entry.path for entry in datasets.read(dataset).entries[:100]]
    val = datasets.read(dataset, "val")
    print("| Export | MB | ms | AP50 | mAP |")
    for name, options in MODES.items():
        path, write = scratch / name, export.onnx if name.endswith("onnx") else export.litert
        samples = photos if "int8" in name else photos[:1]
        write(pipeline, path, model=model, samples=samples, **options)
        scores = evaluation.evaluate(path, val, progress=False).scores
        cells = f"{path.stat().st_size / 1e6:.1f} | {milliseconds(path, (480, 640)):.0f}"
        print(f"| {name} | {cells} | {scores['AP50']:.3f} | {scores['AP']:.3f} |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        alone = Path(scratch, "alone.tflite")
        export.litert(layers.Pipeline([layers.Letterbox(640), layers.Normalize()]), alone)
        print(f"12 megapixels to 640: {milliseconds(alone, (3000, 4000)):.0f} ms")
        if sys.argv[1:]:
            compare(Path(sys.argv[1]), sys.argv[2], Path(scratch))
