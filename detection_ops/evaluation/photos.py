"""Runs a model on image files, and writes pictures and COCO results."""

import json
import os
import pathlib
import posixpath
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf
import tqdm
from PIL import Image

from detection_ops import fields, files, staging
from detection_ops.datasets import images
from detection_ops.datasets.annotations import printable
from detection_ops.datasets.lookup.outputs import PICTURES, RESULTS, prediction_files
from detection_ops.datasets.lookup.paths import IMAGE_ENDINGS, ending, walk
from detection_ops.drawing.detections import draw_detections
from detection_ops.errors import DataError, MissingFileError, UsageError, own_words
from detection_ops.evaluation.objects import Objects
from detection_ops.evaluation.truth import Stored
from detection_ops.images.orientation import UPRIGHT


def find(given: Sequence[str], output: str) -> dict[str, str]:
    """The path of each image by its name, which is its path below the folder that holds them all.

    The pictures of an earlier run in `output` are passed over.
    """
    own = {
        os.path.realpath(files.join(output, name))
        for name in prediction_files(os.path.expanduser(output))
    }
    paths, roots = [], []
    for item in map(os.path.expanduser, given):
        if files.is_url(item) and files.is_folder(item):
            item = files.join(item, "**/*")
        found = []
        for path in [item] if files.exists(item) else files.match(item):
            inside = walk(path) if os.path.isdir(path) else [path]
            found += [each for each in inside if each == item or ending(each) in IMAGE_ENDINGS]
            roots.append(path if os.path.isdir(path) else os.path.dirname(path))
        if not (found := [path for path in found if os.path.realpath(path) not in own]):
            raise MissingFileError(f"{item} holds no image. Name image files, or their folder.")
        paths += found
    root = os.path.commonpath([*map(os.path.abspath, roots)])
    return {pathlib.Path(os.path.relpath(path, root)).as_posix(): path for path in paths}


def predict(
    runner: Any, photos: Mapping[str, str], output: str, names: Mapping[int, str], threshold: float
) -> tuple[int, int]:
    """Returns how many detections there are, and how many images could not be read."""
    pictures = _picture_names(photos)

    def replaced(_: list[str]) -> list[str]:
        earlier = set(prediction_files(os.path.expanduser(output)))
        for name in sorted({RESULTS, PICTURES, *pictures.values()} - earlier):
            if files.exists(path := files.join(output, name)):
                raise UsageError(f"{path} exists, and predict did not write it. Name a new folder.")
        return [name for name in sorted(earlier) if files.exists(files.join(output, name))]

    count, written = 0, {}
    with staging.staged_folder(output, RESULTS, replaced) as draft:
        with open(os.path.join(draft, RESULTS), "w", encoding="utf-8") as stream:
            stream.write("[")
            for name, path in tqdm.tqdm(
                photos.items(), "Detecting", unit=" images", delay=1, leave=False
            ):
                try:
                    pixels, found = _detect(runner, files.read_bytes(path))
                except (DataError, OSError, tf.errors.InvalidArgumentError) as error:
                    cause = own_words(getattr(error, "message", None) or str(error)).rstrip(".")
                    text = f"{path} cannot be read: {cause}. Replace it, or leave it out."
                    tqdm.tqdm.write(f"detection-ops: {printable(text)}", sys.stderr)
                    continue
                for row in Objects.detected(found, pixels.shape[:2]).rows():
                    row = {"image_id": _image_id(name), "file_name": name, **row}
                    stream.write(f"{',' * bool(count)}\n{json.dumps(row)}")
                    count += 1
                known = {**runner.names, **names}
                found[fields.DETECTION_NAMES] = [
                    known.get(int(n), "") for n in found[fields.DETECTION_CLASSES]
                ]
                target = pathlib.Path(draft, pictures[name])
                target.parent.mkdir(parents=True, exist_ok=True)
                drawn = draw_detections(pixels, found, score_threshold=threshold)
                Image.fromarray(drawn).save(target, quality=92)
                written[name] = pictures[name]
            stream.write("\n]\n")
        pathlib.Path(draft, PICTURES).write_text(json.dumps(written, indent=1), "utf-8")
    return count, len(photos) - len(written)


def _detect(runner: Any, content: bytes) -> tuple[Any, Any]:
    pixels = images.rgb(content, bit_depth=runner.bit_depth)
    with images.quietly():
        image = images.open_image(content)
        as_it_is = image.format == "JPEG" and images.exif_turn(image) == UPRIGHT
    return pixels, runner(
        Stored(content, None) if as_it_is and runner.takes_files else Stored(None, pixels)
    )


def _image_id(name: str) -> int | str:
    """COCO's files are named after their ids."""
    stem = posixpath.splitext(name)[0]
    return int(stem) if stem.isascii() and stem.isdecimal() else name


def _picture_names(photos: Mapping[str, str]) -> dict[str, str]:
    """JPEG and PNG files keep their names. Others get ".png" added until theirs is free."""
    taken, names = {name.casefold() for name in photos}, {}
    for name in photos:
        names[name] = name
        if ending(name) not in (".jpg", ".jpeg", ".png"):
            while names[name].casefold() in taken:
                names[name] += ".png"
            taken.add(names[name].casefold())
    return names
