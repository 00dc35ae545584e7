"""Time and peak memory of `convert` and `check` on generated datasets, beside Datumaro.

    python benchmarks/convert.py --check --datumaro PYTHON
    python benchmarks/convert.py --videos --formats coco voc yolo --sizes 25000 100000

PYTHON is the interpreter of an environment of its own with `datumaro[tf]`. Each tool runs as a
fresh process, start-up included. Memory is the sum over the process and all its children, read
from /proc, so this needs Linux. With --videos the images are videos of 100 frames that all share
their frames' names, and `datasets.read` is timed as well.
"""

import argparse
import contextlib
import io
import json
import os
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

WIDTH, HEIGHT = 96, 64
FRAMES = 100
READ = "import sys; from detection_ops import datasets; datasets.read(sys.argv[1], strict=True)"
BOXES = 7  # COCO's average
CLASSES = [f"class{i}" for i in range(20)]
DATUMARO = """
import sys
import datumaro
source, kind, output = sys.argv[1:]
datumaro.Dataset.import_from(source, kind).export(output, "tf_detection_api", save_media=True)
"""
DATUMARO_FORMATS = {"coco": "coco_instances", "voc": "voc_detection", "yolo": "yolo"}

Boxes = list[tuple[int, int, int, int, int]]  # class index, x, y, width, height


def generate(root: Path, kind: str, count: int, videos: bool) -> None:
    """Writes `count` small JPEGs, no two with the same bytes, in the usual layout of `kind`."""
    generator = random.Random(0)
    photos = []
    for _ in range(64):
        noise = Image.frombytes("RGB", (12, 8), generator.randbytes(12 * 8 * 3))
        noise.resize((WIDTH, HEIGHT)).save(stream := io.BytesIO(), "JPEG")
        photos.append(stream.getvalue())
    folder = root / {"coco": "images/train", "voc": "JPEGImages", "yolo": "obj_train_data"}[kind]
    boxes: dict[str, Boxes] = {}
    for index in range(count):
        name, photo = f"{index:08d}", photos[index % len(photos)]
        comment = b"\xff\xfe\x00\x0a" + name.encode()
        if videos:
            name = f"video{index // FRAMES}/img1/{index % FRAMES:06d}"
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.jpg").write_bytes(photo[:20] + comment + photo[20:])
        pick = generator.randrange
        boxes[name] = [
            (pick(len(CLASSES)), pick(48), pick(32), pick(4, 48), pick(4, 32)) for _ in range(BOXES)
        ]
    {"coco": write_coco, "voc": write_voc, "yolo": write_yolo}[kind](root, boxes)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def write_coco(root: Path, boxes: dict[str, Boxes]) -> None:
    images, annotations = [], []
    for number, (name, rows) in enumerate(boxes.items(), 1):
        images.append({"id": number, "file_name": f"{name}.jpg", "width": WIDTH, "height": HEIGHT})
        for label, *box in rows:
            annotations.append(
                {"id": len(annotations) + 1, "image_id": number, "category_id": label + 1}
                | {"bbox": box, "area": box[2] * box[3], "iscrowd": 0, "segmentation": []}
            )
    categories = [{"id": i, "name": name} for i, name in enumerate(CLASSES, 1)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    write(root / "annotations/instances_train.json", json.dumps(document))


def write_voc(root: Path, boxes: dict[str, Boxes]) -> None:
    for name, rows in boxes.items():
        objects = "".join(
            f"<object><name>{CLASSES[label]}</name><bndbox><xmin>{x}</xmin><ymin>{y}</ymin>"
            f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>\n"
            for label, x, y, w, h in rows
        )
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height><depth>3</depth></size>"
        text = f"<annotation><filename>{name}.jpg</filename>{size}\n{objects}</annotation>"
        write(root / f"Annotations/{name}.xml", text)
    write(root / "ImageSets/Main/train.txt", "\n".join(boxes))
    write(root / "labelmap.txt", "".join(f"{name}:::\n" for name in ["background", *CLASSES]))


def write_yolo(root: Path, boxes: dict[str, Boxes]) -> None:
    for name, rows in boxes.items():
        lines = (
            f"{label} {(x + w / 2) / WIDTH:.6f} {(y + h / 2) / HEIGHT:.6f} "
            f"{w / WIDTH:.6f} {h / HEIGHT:.6f}\n"
            for label, x, y, w, h in rows
        )
        write(root / f"obj_train_data/{name}.txt", "".join(lines))
    write(root / "train.txt", "".join(f"data/obj_train_data/{name}.jpg\n" for name in boxes))
    write(root / "obj.names", "\n".join(CLASSES))
    write(
        root / "obj.data",
        f"classes = {len(CLASSES)}\ntrain = data/train.txt\nnames = data/obj.names\n",
    )


def resident_bytes(pid: int) -> int:
    """Of a process and its descendants. Pages that they share count once for each."""
    total = 0
    with contextlib.suppress(OSError, IndexError):  # It may end while it is being read.
        total = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize()
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(resident_bytes(int(child)) for child in listing.read_text().split())
    return total


def measure(command: list[str | Path]) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak megabytes."""
    with tempfile.TemporaryFile("w+") as log:
        before, start, peak = os.times(), time.perf_counter(), 0
        process = subprocess.Popen(command, stdout=log, stderr=log)
        while process.poll() is None:
            peak = max(peak, resident_bytes(process.pid))
            time.sleep(0.05)
        wall, after = time.perf_counter() - start, os.times()
        if process.returncode:
            log.seek(0)
            sys.exit(f"{command[0]} failed:\n{log.read()[-2000:]}")
    return wall, sum(after[2:4]) - sum(before[2:4]), peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--formats", nargs="+", choices=DATUMARO_FORMATS, default=["coco"])
    parser.add_argument("--videos", action="store_true", help="let frames share their names")
    parser.add_argument("--check", action="store_true", help="also run check on the records")
    parser.add_argument("--datumaro", metavar="PYTHON", help="also run Datumaro")
    parser.add_argument("--folder", type=Path, help="keep the datasets here, and reuse them")
    options = parser.parse_args()

    ours = [sys.executable, "-m", "detection_ops"]
    print("| Format | Images | Tool | Wall s | CPU s | Images/s | Peak MB |")
    print("| --- | ---: | --- | ---: | ---: | ---: | ---: |")
    for kind in options.formats:
        for count in options.sizes:
            with tempfile.TemporaryDirectory() as scratch:
                source = (
                    options.folder or Path(scratch)
                ) / f"{kind}-{count}{'-videos' * options.videos}"
                if not source.exists():
                    generate(Path(scratch, "draft"), kind, count, options.videos)
                    shutil.move(Path(scratch, "draft"), source)
                for path in source.rglob("*.*"):  # Or the first tool would warm the disk cache.
                    path.read_bytes()
                records, theirs = Path(scratch, "records"), Path(scratch, "datumaro")
                commands = {"convert": [*ours, "convert", source, "--output", records, "--strict"]}
                if options.videos:
                    commands["read"] = [sys.executable, "-c", READ, source]
                if options.check:
                    label_map = ["--label_map", records / "label_map.pbtxt"]
                    commands["check"] = [*ours, "check", records / "*.tfrecord", *label_map]
                if options.datumaro:
                    arguments = [source, DATUMARO_FORMATS[kind], theirs]
                    commands["Datumaro"] = [options.datumaro, "-c", DATUMARO, *arguments]
                for tool, command in commands.items():
                    wall, cpu, peak = measure(command)
                    figures = f"{wall:.1f} | {cpu:.1f} | {count / wall:,.0f} | {peak:,.0f}"
                    print(f"| {kind} | {count:,} | {tool} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
