"""`predict`: runs a model on image files, videos and arrays."""

import os
import pathlib
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from detection_ops import fields, files
from detection_ops.datasets import images as image_files
from detection_ops.datasets.annotations import make_printable
from detection_ops.datasets.lookup.outputs import list_prediction_files
from detection_ops.datasets.lookup.paths import IMAGE_ENDINGS, get_extension, walk
from detection_ops.decoding.label_map import as_label_map
from detection_ops.drawing import detections
from detection_ops.drawing.detections import Arrays
from detection_ops.errors import DataError, MissingFileError, UsageError, strip_op_names
from detection_ops.evaluation import predictions
from detection_ops.export.detector import thresholds_by_id
from detection_ops.export.preprocessing import as_pipeline
from detection_ops.images.orientation import UPRIGHT
from detection_ops.progress import show_progress

VIDEO_ENDINGS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")


def predict(
    model: Any,
    images: Any,
    *,
    pipeline: Any = None,
    label_map: Any = None,
    score_threshold: float = 0.0,
    score_thresholds: Mapping[Any, float] | None = None,
    box_format: str | None = None,
    suppression: Any = None,
    first_class: int | None = None,
) -> list[dict[str, Any]]:
    """Runs a detector on images, and returns one result per image or frame of a video.

    Args:
        model: An export, as a path or loaded; or a Keras model, its file or any callable.
        images: A file, a folder, a pattern, uint8 `[H, W, 3]` or `[B, H, W, 3]` pixels, a Pillow
            image, or a list of any of these. Files are turned upright by their EXIF data.
        pipeline: The training pipeline, for a model that is no export.
        label_map: Names the classes, in place of the model's own names.
        score_threshold: Detections below it are left out.
        score_thresholds: The same for single classes, by name or id, such as `Result.thresholds`.
        box_format: As in `export.saved_model`, like `suppression` and `first_class`.

    Returns:
        Dicts that `audit.draw_detections` takes: an export's outputs for one image as arrays, best
        first and without padding. `detection_boxes` is `[N, 4]`, normalised `(ymin, xmin, ymax,
        xmax)`. A file's result also has its `path`, and a video's the number of the `frame`.

    Example:
        >>> def left_half(images):
        ...     return {"boxes": [[[0.0, 0.0, 0.5, 1.0]]], "scores": [[0.75]]}
        >>> options = {"pipeline": layers.Resize(32, 32), "box_format": "rel_xyxy"}
        >>> [found] = evaluation.predict(left_half, np.zeros((64, 64, 3), np.uint8), **options)
        >>> found["detection_boxes"].tolist(), found["detection_classes"].tolist()
        ([[0.0, 0.0, 1.0, 0.5]], [1])
    """
    options = {"box_format": box_format, "suppression": suppression, "first_class": first_class}
    predictor = Predictor(model, pipeline, label_map, score_threshold, score_thresholds, **options)
    is_batch = isinstance(images, list | tuple | Iterator) or len(getattr(images, "shape", ())) == 4
    results: list[dict[str, Any]] = []
    for item in images if is_batch else [images]:
        if not predictions.is_path(item):
            results.append(predictor.select(predictor(_as_rgb(item))))
            continue
        for path in find_files([os.fspath(item)]).values():
            for frame, _, found in predictor.on_file(path):
                where = {"path": path} | ({} if frame is None else {"frame": frame})
                results.append(predictor.select(found) | where)
    return results


def _as_rgb(image: Any) -> np.ndarray:
    if isinstance(image, Image.Image):
        image = image_files.to_upright_pixels(image)
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or pixels.ndim not in (2, 3) or np.atleast_3d(pixels).shape[2] > 4:
        raise UsageError(
            f"An image must be uint8 [H, W, 3]. Received: {pixels.dtype} {pixels.shape}"
        )
    pixels = np.atleast_3d(pixels)
    return pixels[..., :3] if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, 2)


class Predictor:
    """A model with its class names and thresholds. The arguments are those of `predict`.

    Attributes:
        failed: The number of files that `on_files` could not read.
    """

    def __init__(
        self,
        model: Any,
        pipeline: Any,
        label_map: Any,
        threshold: float,
        by_class: Any,
        **options: Any,
    ) -> None:
        if predictions.is_export(model):
            predictions.refuse_options(
                {"pipeline": pipeline, "first_class": options.get("first_class")}
            )
        self.runner = predictions.make_runner(model, pipeline and as_pipeline(pipeline), **options)
        self._names = as_label_map(label_map).names if label_map else {}
        own = self.runner.facts.thresholds if isinstance(self.runner, predictions.Export) else {}
        asked = thresholds_by_id(by_class, self.names)
        for number in (number for number in asked if asked[number] < own.get(number, 0) - 1e-6):
            raise UsageError(
                f'The export drops "{self.names.get(number, number)}" below a score of '
                f"{own[number]:g}, so a threshold of {asked[number]:g} cannot hold. Export it "
                "again with that threshold, or with none."
            )
        self._thresholds = threshold, own | asked
        self.failed = 0

    @property
    def names(self) -> dict[int, str]:
        return self.runner.names | self._names

    def __call__(self, pixels: np.ndarray, file: bytes | None = None) -> Arrays:
        """All detections of an image. An export that can decodes the JPEG `file` itself."""
        found = self.runner(file if file and self.runner.takes_files else pixels)
        known = self.names
        names = [known.get(int(number), "") for number in found[fields.DETECTION_CLASSES]]
        return found | {fields.DETECTION_NAMES: np.array(names, str)}

    def select(self, found: Arrays) -> dict[str, Any]:
        return detections.filter_by_score(found, *self._thresholds)

    def on_file(self, path: str) -> Iterator[tuple[int | None, np.ndarray, Arrays]]:
        """Yields the number, pixels and detections of each frame. An image has no number."""
        try:
            if get_extension(path) in VIDEO_ENDINGS:
                yield from ((n, pixels, self(pixels)) for n, pixels in enumerate(_frames(path)))
                return
            pixels = image_files.decode_rgb(
                content := files.read_bytes(path), True, self.runner.bit_depth
            )
            with image_files.ignore_warnings():
                image = image_files.open_image(content)
                as_it_is = (
                    image.format == "JPEG" and image_files.read_exif_rotation(image) == UPRIGHT
                )
            yield None, pixels, self(pixels, content if as_it_is else None)
        except (DataError, OSError, tf.errors.InvalidArgumentError) as error:
            cause = strip_op_names(getattr(error, "message", None) or str(error)).rstrip(".")
            text = f"{path} cannot be read: {cause}. Replace it, or leave it out."
            raise DataError(make_printable(text)) from None

    def on_files(self, found: Mapping[str, str]) -> Iterator[tuple[str, int | None, Any, Arrays]]:
        """Like `on_file`, with the file's name first. It reports a bad file, and goes on."""
        total = (
            None
            if any(get_extension(path) in VIDEO_ENDINGS for path in found.values())
            else len(found)
        )
        with show_progress("Detecting", total=total, unit=" images", leave=False) as bar:
            for name, path in found.items():
                try:
                    for result in self.on_file(path):
                        bar.update()
                        yield name, *result
                except DataError as error:
                    self.failed += 1
                    bar.write(f"detection-ops: {error}", sys.stderr)


def open_video(path: str) -> Any:
    import cv2

    if not os.path.isfile(path):
        raise DataError("a video must be a local file")
    return cv2.VideoCapture(os.path.abspath(path), cv2.CAP_FFMPEG)


def _frames(path: str) -> Iterator[np.ndarray]:
    import cv2

    video, count = open_video(path), 0
    while (frame := video.read()[1]) is not None:
        count += 1
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
    if not count:
        raise DataError("it is no video that OpenCV decodes")
    if count < 0.9 * (stated := video.get(cv2.CAP_PROP_FRAME_COUNT)):  # That can be an estimate.
        warnings.warn(f"{path} ends after {count:,} of its {stated:,.0f} frames.", stacklevel=2)


def find_files(given: Sequence[str], output: str | None = None) -> dict[str, str]:
    """The path of each image or video by its name, its path below the folder that holds them all.

    A folder or a pattern stands for its images, or for its videos if it has no image. The pictures
    of an earlier run in `output` are passed over.
    """
    earlier = list_prediction_files(os.path.expanduser(output)) if output else []
    own = {os.path.realpath(files.join(str(output), name)) for name in earlier}
    paths, roots = [], []
    for item in map(os.path.expanduser, given):
        if files.is_url(item) and files.is_folder(item):
            item = files.join(item, "**/*")
        listed: list[str] = []
        for path in [item] if files.exists(item) else files.match(item):
            listed += walk(path) if os.path.isdir(path) else [path]
            roots.append(path if os.path.isdir(path) else os.path.dirname(path))
        listed = [path for path in listed if os.path.realpath(path) not in own]
        found = [path for path in listed if path == item or get_extension(path) in IMAGE_ENDINGS]
        if not (
            found := found or [path for path in listed if get_extension(path) in VIDEO_ENDINGS]
        ):
            raise MissingFileError(f"{item} holds no image or video. Name files, or their folder.")
        paths += found
    root = os.path.commonpath([*map(os.path.abspath, roots)])
    return {pathlib.Path(os.path.relpath(path, root)).as_posix(): path for path in paths}
