"""Reads a folder of YOLO predictions: a `.txt` file per image, whose rows end in their score."""

import os
import pathlib
from typing import Any

import numpy as np

from detection_ops.datasets.lookup.paths import get_extension, walk
from detection_ops.datasets.reading.context import TextReader
from detection_ops.datasets.reading.formats import class_lists, documents, rows, values
from detection_ops.errors import DataError
from detection_ops.evaluation import results_file
from detection_ops.evaluation.truth import Truth

_NO_SCORE = (
    "the row does not end in a score from 0 to 1. Write the class, the box, corners or polygon as "
    "fractions of the image, any keypoints, and the score, as Ultralytics does with save_conf=True."
)


def find(folder: Any) -> list[str]:
    """The files of predictions, if `folder` is a folder and no SavedModel."""
    if not isinstance(folder, str | os.PathLike):
        return []
    path = os.path.expanduser(folder)
    if not os.path.isdir(path) or os.path.exists(os.path.join(path, "saved_model.pb")):
        return []
    return [
        x for x in walk(path) if get_extension(x) == ".txt" and not class_lists.is_class_list(x)
    ]


def load(folder: Any, truth: Truth) -> list[dict[str, Any]]:
    """Returns the predictions as rows of COCO results, whose classes count from 0."""
    root = os.path.expanduser(folder)
    paths = {pathlib.Path(x).relative_to(root).with_suffix("").as_posix(): x for x in find(folder)}
    owners, texts, found = (
        results_file.match_images(truth.images, paths, True),
        TextReader(root, None),
        [],
    )
    listed = min(filter(class_lists.is_class_list, walk(root)), key=len, default=None)
    class_names = dict(enumerate(class_lists.read(texts, listed))) if listed else {}
    for name, path in paths.items():
        if owners[name] == results_file.SEVERAL:
            raise DataError(
                f"{path} fits several images. Put it in a folder named like its image's."
            )
        image = truth.images[owners[name]] if owners[name] >= 0 else None
        size = np.array(image.size[::-1] if image else (1, 1))
        for place, line in rows.read_rows(texts, path):
            with documents.locate_errors(place, "YOLO"):
                words = line.split()
                row = _parse(values.parse_numbers(words, ["a value"] * len(words)), size, truth)
            if class_names:
                row["category_name"] = class_names.get(row["category_id"])
            found.append(row | {"file_name": image.path if image else name})
    if not all(len(row.get("segmentation", [[0] * 8])[0]) == 8 for row in found):
        return found
    for row in found:  # Polygons that all have four corners are oriented boxes.
        row["oriented_box"] = row.pop("segmentation", [None])[0]
    return [{key: value for key, value in row.items() if value is not None} for row in found]


def _parse(numbers: list[float], size: np.ndarray, truth: Truth) -> dict[str, Any]:
    count = truth.num_keypoints
    is_pose = count and len(numbers) - 6 in (2 * count, 3 * count)
    if len(numbers) == 7 and numbers[-1].is_integer() and not is_pose:
        numbers = numbers[:-1]  # A tracker's id.
    is_label = len(numbers) % 2 or len(numbers) - 5 in (0, 2 * count, 3 * count)
    if len(numbers) < 6 or (is_label and not is_pose) or not 0 <= numbers[-1] <= 1:
        raise DataError(_NO_SCORE)
    row, given = {"category_id": numbers[0], "score": numbers[-1]}, np.array(numbers[1:-1])
    values.check_fractions((*given[:4].tolist(),))
    if len(given) > 4 and not is_pose:
        points = given.reshape(-1, 2) * size
        low, high = (x.clip(0, size) for x in (points.min(0), points.max(0)))
        return row | {"bbox": [*low, *(high - low)], "segmentation": [points.ravel().tolist()]}
    center, sides = given[:4].reshape(2, 2) * size
    if is_pose:
        points = np.pad(given[4:].reshape(count, -1), [[0, 0], [0, 1]])[:, :3] * [*size, 1]
        row |= {"keypoints": points.ravel(), results_file.IN_SLOTS: True}
    return row | {"bbox": [*(center - sides / 2), *sides]}
