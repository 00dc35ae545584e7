"""Draws a small dataset of shapes, for trying things out without data of your own."""

import colorsys
import contextlib
import math
import os
import random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from detection_ops import files, staging
from detection_ops.datasets import images
from detection_ops.datasets.annotations import Entry, Instance, Notes, Schema
from detection_ops.datasets.lookup.outputs import list_coco_files, list_record_files
from detection_ops.datasets.writing import example
from detection_ops.datasets.writing.coco import CocoDocument
from detection_ops.datasets.writing.output import ShardWriter, Written, stage_output
from detection_ops.decoding import LabelMap
from detection_ops.errors import UsageError

_SIZES = ((480, 320), (400, 300), (320, 448), (512, 288), (360, 480), (448, 336), (416, 256))
_PALETTE = ("#e4572e", "#f3a712", "#29bf89", "#2e86de", "#8e5bd9", "#ef5d9b", "#17a8b8")
_SMOOTHING = 3  # Shapes are drawn this many times larger, for soft edges.
# The distance of each corner from the center, going round.
_OUTLINES = {
    "circle": (0.85,) * 72,
    "square": (1.0,) * 4,
    "triangle": (1.0,) * 3,
    "star": (1.0, 0.48) * 5,
}


def draw_shapes(
    output: files.Path, *, count: int = 32, seed: int = 0, overwrite: bool = False
) -> Written:
    """Draws circles, squares, triangles and stars, two to five per image, with boxes and masks.

    Writes `train-00000-of-00001.tfrecord` and `label_map.pbtxt` to `output`, and the same as a
    COCO folder `annotated/`. The images are JPEGs of several sizes, none of them square.

    Args:
        output: A folder or its URL.
        count: The number of images.
        seed: The same seed draws the same images.
        overwrite: Whether to replace the files of an earlier run.

    Returns:
        The paths and counts.

    Example:
        >>> datasets.draw_shapes("drawn", count=2).images
        {'train': 2}
    """
    if count < 1:
        raise UsageError(f"`count` must be 1 or more. Received: count={count!r}")
    generator = random.Random(seed)
    names = dict(enumerate(_OUTLINES, 1))
    schema = Schema({name: (number, name) for number, name in names.items()}, masks=True)
    document = CocoDocument(names)
    notes = Notes()
    drafted = stage_output(output, list_record_files, _list_annotated_files, overwrite=overwrite)
    with drafted as draft, contextlib.closing(ShardWriter(draft)) as shards:
        folder = os.path.join(draft, "annotated")
        for index in range(count):
            pixels, objects = _draw_scene(generator, _SIZES[index % len(_SIZES)])
            image = images.prepare(images.encode(pixels, "jpeg"))
            entry = Entry("drawn", f"shapes_{index:04d}.jpg", objects, source_id=str(index + 1))
            shards.add(*example.build_framed_record(entry, image, schema, notes))
            staging.write_bytes(os.path.join(folder, "train", entry.name), image.encoded)
            document.add(index + 1, entry.name, image.size, objects)
        document.write(os.path.join(folder, "train.json"))
        return shards.finish(output, LabelMap.from_names(names).to_text(), notes.sorted())


def _list_annotated_files(folder: str) -> list[str]:
    return [f"annotated/{name}" for name in list_coco_files(files.join(folder, "annotated"))]


def _draw_scene(
    generator: random.Random, size: tuple[int, int]
) -> tuple[np.ndarray, list[Instance]]:
    canvas = _draw_background(generator, size)
    objects = []
    places = _place_discs(generator, size)
    for (x, y, radius), color in zip(places, generator.sample(_PALETTE, 5), strict=False):
        name = generator.choice(list(_OUTLINES))
        cover = _draw_coverage(_OUTLINES[name], x, y, radius, generator.uniform(0, math.tau), size)
        shadow = cover.filter(ImageFilter.GaussianBlur(5)).point(lambda value: value // 4)
        canvas.paste("#28324a", (2, 4, size[0] + 2, size[1] + 4), shadow)
        canvas.paste(color, mask=cover)
        mask = np.asarray(cover) > 127
        box = Image.fromarray(mask).getbbox()
        assert box is not None
        objects.append(Instance(name, box, mask))
    return np.asarray(canvas), objects


def _draw_background(generator: random.Random, size: tuple[int, int]) -> Image.Image:
    """Draws a pale gradient between four related hues."""
    hue = generator.random()
    corners = [colorsys.hls_to_rgb(hue + 0.07 * i, 0.93 - 0.025 * i, 0.6) for i in range(4)]
    small = Image.fromarray((255 * np.reshape(corners, (2, 2, 3))).astype(np.uint8))
    return small.resize(size, Image.Resampling.BICUBIC)


def _place_discs(
    generator: random.Random, size: tuple[int, int]
) -> list[tuple[float, float, float]]:
    """Returns the (x, y, radius) of discs that touch neither each other nor the edge."""
    places: list[tuple[float, float, float]] = []
    wanted = generator.randint(2, 5)
    largest = 0.27
    while len(places) < wanted:
        radius = min(size) * generator.uniform(0.45 * largest, largest)
        x, y = (generator.uniform(radius + 6, side - radius - 6) for side in size)
        if all(math.hypot(x - a, y - b) > radius + other + 6 for a, b, other in places):
            places.append((x, y, radius))
        else:
            largest = max(0.08, 0.98 * largest)  # Smaller ones always find room.
    return places


def _draw_coverage(
    outline: tuple[float, ...],
    x: float,
    y: float,
    radius: float,
    turn: float,
    size: tuple[int, int],
) -> Image.Image:
    """Returns how much of each pixel the shape covers, from 0 to 255."""
    angles = turn + np.linspace(0, math.tau, len(outline), endpoint=False)
    reach = radius * np.array(outline)
    corners = np.stack([x + reach * np.cos(angles), y + reach * np.sin(angles)], 1)
    large = Image.new("L", (size[0] * _SMOOTHING, size[1] * _SMOOTHING))
    ImageDraw.Draw(large).polygon((corners * _SMOOTHING).ravel().tolist(), fill=255)
    return large.reduce(_SMOOTHING)
