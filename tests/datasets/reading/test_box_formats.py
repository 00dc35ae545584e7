import json

import numpy as np
import pytest

from detection_ops.errors import DataError, UsageError
from tests.datasets.support import BOX, SIZE, noted, records, voc

HEADER = "filename,class,xmin,ymin,xmax,ymax\n"
OPEN_IMAGES = "ImageID,Source,LabelName,Confidence,XMin,YMin,XMax,YMax\n"
FRACTIONS, PIXELS = "a.jpg,cat,.1,.1,.6,.6\n", "a.jpg,cat,20,10,120,60\n"


@pytest.mark.parametrize("odd", ["NaN,.1,.6,.6", ".1,.1,inf,.6", "0,0,0,0"])
@pytest.mark.parametrize("row", [FRACTIONS, PIXELS])
def test_one_odd_row_costs_its_own_box(convert, row, odd):
    written = convert({"x.csv": f"{HEADER}a.jpg,cat,{odd}\n{row}", "a.jpg": None})
    np.testing.assert_allclose(records(written)[0].boxes, [BOX])


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (HEADER + FRACTIONS * 2 + PIXELS, "line 4: this box is in pixels, but 2 of"),
        (HEADER + FRACTIONS + PIXELS * 2, "line 2: this box is in fractions"),
        (OPEN_IMAGES + "a,x,cat,1,20,10,120,60", "line 2: 20 is no fraction"),
        ("TRAIN,a.jpg,cat,20,10,,,120,60,,\nTRAIN,a.jpg,cat,.1,.1,,,.6,.6,,", "line 1: 20 is no"),
    ],
)
def test_a_row_in_other_units_is_named(convert, table, said):
    with pytest.raises(DataError, match=said):
        convert({"x.csv": table, "a.jpg": None})


def metadata(*boxes, **more):
    objects = {"bbox": boxes, "category": ["cat"] * len(boxes), **more}
    return {"metadata.jsonl": json.dumps({"file_name": "a.jpg", "objects": objects}), "a.jpg": None}


@pytest.mark.parametrize(
    ("tree", "wanted"),
    [
        (metadata([20, 10, 100, 50], [150, 50, 40, 20]), [150, 50, 190, 70]),
        (metadata([30, 40, 40, 20], [180, 40, 40, 20]), [160, 30, 200, 50]),
        (metadata([20, 10, 120, 60], [150, 50, 190, 90]), [150, 50, 190, 90]),
        (metadata([0.35, 0.35, 0.5, 0.5], [0.9, 0.5, 0.2, 0.2]), [160, 40, 200, 60]),
        (metadata([20, 10, 120, 60], area=[5000]), [20, 10, 120, 60]),
    ],
)
def test_the_one_format_that_every_box_fits_is_taken(convert, tree, wanted):
    np.testing.assert_allclose(records(convert(tree))[0].boxes[-1] * (SIZE * 2), wanted, 1e-5)


@pytest.mark.parametrize(
    ("boxes", "said"),
    [
        ([[20, 10, 120, 60]], "fit xywh and xyxy alike"),
        ([[60, 40, 40, 20]], "fit xywh and center_xywh alike"),
        (
            [[5, 10, 100, 5]] * 400 + [[190, 10, 100, 5]],
            r"1 of its 401 boxes do not fit xywh.*a\.jpg",
        ),
    ],
)
def test_otherwise_the_format_is_asked_for(convert, boxes, said):
    with pytest.raises(DataError, match=f"{said}.*--box_format"):
        convert(metadata(*boxes))
    x, y, width, height = boxes[0]
    found = records(convert(metadata(*boxes), box_format="xywh"))[0].boxes[0]
    np.testing.assert_allclose(found * (SIZE * 2), [x, y, x + width, y + height], 1e-5)


def test_columns_x_and_y_are_no_corner_where_only_centers_fit(convert):
    tree = {"x.csv": "image,label,x,y,w,h\na.jpg,cat,.35,.35,.5,.5\na.jpg,cat,.9,.9,.2,.2"}
    with pytest.raises(DataError, match=r"all fit rel_center_xywh.*--box_format"):
        convert(tree | {"a.jpg": None})
    written = convert(tree | {"a.jpg": None}, box_format="rel_center_xywh")
    np.testing.assert_allclose(records(written)[0].boxes[0], BOX)
    assert not noted(written, "top left")


def test_a_table_without_a_header_takes_a_box_format_and_voc_does_not(convert):
    written = convert({"x.csv": "a.jpg,cat,20,10,100,50", "a.jpg": None}, box_format="xywh")
    np.testing.assert_allclose(records(written)[0].boxes, [BOX])
    with pytest.raises(UsageError, match="state their box format"):
        convert({"a.xml": voc(), "a.jpg": None}, box_format="xywh")
