"""Writes what a model detects as pictures, videos and COCO results."""

import contextlib
import itertools
import json
import os
import pathlib
import posixpath
from collections.abc import Callable, Iterator, Mapping

import numpy as np
from PIL import Image

from detection_ops import files, staging
from detection_ops.datasets.lookup.outputs import PICTURES, RESULTS, list_prediction_files
from detection_ops.datasets.lookup.paths import get_extension
from detection_ops.drawing.detections import draw_detections
from detection_ops.errors import UsageError, counted
from detection_ops.evaluation.inference import VIDEO_ENDINGS, Predictor, open_video
from detection_ops.evaluation.objects import ObjectTable
from detection_ops.evaluation.results_file import IN_SLOTS


def write(predictor: Predictor, given: Mapping[str, str], output: str) -> str:
    """Draws each of the `given` files under its name, one frame at a time. Returns a summary."""
    pictures = _picture_names(given)

    def replaced(_: list[str]) -> list[str]:
        earlier = set(list_prediction_files(os.path.expanduser(output)))
        for name in sorted({RESULTS, PICTURES, *pictures.values()} - earlier):
            if files.exists(path := files.join(output, name)):
                raise UsageError(f"{path} exists, and predict did not write it. Name a new folder.")
        return [name for name in sorted(earlier) if files.exists(files.join(output, name))]

    count, written = 0, {}
    with (
        staging.staged_folder(output, RESULTS, replaced) as draft,
        open(os.path.join(draft, RESULTS), "w", encoding="utf-8") as stream,
    ):
        stream.write("[")
        for name, results in itertools.groupby(predictor.on_files(given), lambda x: x[0]):
            written[name] = pictures[name]
            with _writer(given[name], pathlib.Path(draft, pictures[name])) as add:
                for _, frame, pixels, found in results:
                    for row in _rows(
                        name,
                        frame,
                        ObjectTable.from_detections(found, pixels.shape[:2]),
                        predictor.names,
                    ):
                        stream.write(f"{',' * bool(count)}\n{json.dumps(row)}")
                        count += 1
                    add(draw_detections(pixels, predictor.select(found), score_threshold=-np.inf))
        stream.write("\n]\n")
        pathlib.Path(draft, PICTURES).write_text(json.dumps(written, indent=1), "utf-8")
    videos = sum(get_extension(name) in VIDEO_ENDINGS for name in written)
    drawn = [counted(len(written) - videos, "picture")] * (videos < len(written) or not videos)
    drawn += [counted(videos, "video")] * bool(videos)
    listed = f"{counted(count, 'detection')} in {files.join(output, RESULTS)}"
    return f"Wrote {', '.join(drawn)}, and {listed}."


def _rows(
    name: str, frame: int | None, found: ObjectTable, names: Mapping[int, str]
) -> Iterator[dict]:
    stem = posixpath.splitext(name)[0]  # COCO's files are named after their ids.
    image = {
        "image_id": int(stem) if stem.isascii() and stem.isdecimal() else name,
        "file_name": name,
    }
    image |= {} if frame is None else {"frame": frame}
    for row in found.rows():
        named = {"category_name": names[row["category_id"]]} if row["category_id"] in names else {}
        yield image | named | row | ({IN_SLOTS: True} if "keypoints" in row else {})


@contextlib.contextmanager
def _writer(source: str, target: pathlib.Path) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that saves the picture, or adds a frame to the video."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if get_extension(source) not in VIDEO_ENDINGS:
        yield lambda pixels: Image.fromarray(pixels).save(target, quality=92)
        return
    import cv2

    video, rate = cv2.VideoWriter(), open_video(source).get(cv2.CAP_PROP_FPS) or 25

    def add(pixels: np.ndarray) -> None:
        settings = (cv2.CAP_FFMPEG, video.fourcc(*"mp4v"), round(rate, 2), pixels.shape[1::-1])
        if not (video.isOpened() or video.open(str(target), *settings)):
            raise OSError(f"OpenCV cannot write a video like {source}. Convert it to .mp4 first.")
        video.write(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))

    try:
        yield add
    finally:
        video.release()


def _picture_names(given: Mapping[str, str]) -> dict[str, str]:
    """JPEG, PNG and MP4 files keep their names. Others get an ending added until theirs is free."""
    taken, names = {name.casefold() for name in given}, {}
    for name in given:
        names[name] = name
        if get_extension(name) not in (".jpg", ".jpeg", ".png", ".mp4"):
            while names[name].casefold() in taken:
                names[name] += ".mp4" if get_extension(name) in VIDEO_ENDINGS else ".png"
            taken.add(names[name].casefold())
    return names
