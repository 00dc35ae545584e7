import json

import numpy as np
import pytest

from detection_ops.errors import DataError
from detection_ops.evaluation import results_file
from tests.evaluation.support import image

TRUTH = [image([], [], name, (4, 6)) for name in ("007", "a/b.jpg", "twice", "twice")]
ROW = {"image_id": 7, "category_id": 1, "bbox": [0, 0, 2, 2], "score": 0.5}


def counts(*rows):
    found, cause = results_file.read(rows, "r.json", TRUTH)
    return [len(each) for each in found], cause


def test_an_image_is_found_by_its_id_or_its_file_name():
    others = [
        {"image_id": "7"},
        {"image_id": 7.0, "bbox": np.ones(4)},
        {"image_id": 3, "file_name": "x\\b.jpg"},
    ]
    assert counts(ROW, *(ROW | each for each in others)) == ([3, 1, 0, 0], None)
    assert "such as 8, matches no record" in counts(ROW | {"image_id": 8})[1]
    with pytest.warns(UserWarning, match="image id of 1 detection.*left out"):
        assert counts(ROW, ROW | {"image_id": 8}) == ([1, 0, 0, 0], None)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"image_id": 7}, '"bbox" is missing'),
        (ROW | {"score": float("nan")}, "finite"),
        (ROW | {"bbox": [1, 2, 3]}, "4 finite"),
        (ROW | {"bbox": [5, 5, -3, 3]}, "negative"),
        (ROW | {"category_id": 1.5}, "whole number"),
        (ROW | {"image_id": "twice"}, "several records"),
        (3, "Each row is like"),
    ],
)
def test_a_bad_row_is_named(row, words):
    with pytest.raises(DataError, match=rf"r\.json, row 1: .*{words}"):
        counts(ROW, row)


@pytest.mark.parametrize("rle", [{"size": [4, 6], "counts": "12"}, {"size": [2, 2], "counts": [4]}])
def test_a_mask_that_does_not_fit_is_refused(rle):
    with pytest.raises(DataError, match=r"row 0: the (run lengths|mask is 2x2)"):
        counts(ROW | {"segmentation": rle})


def test_files_as_people_save_them(tmp_path):
    path = tmp_path / "r.json"
    for encoding in ("utf-8-sig", "utf-16"):
        path.write_text(json.dumps([ROW], indent=2), encoding)
        assert results_file.load(path) == [ROW]
    for text, words in (
        ("[{", "line 1, column 3"),
        ("{}", "not a list"),
        ("[" * 99999, "not a list"),
    ):
        path.write_text(text)
        with pytest.raises(DataError, match=words):
            results_file.load(path)
