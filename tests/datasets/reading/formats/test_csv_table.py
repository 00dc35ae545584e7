import io

import numpy as np
import pytest
from PIL import Image

from detection_ops.decoding import LabelMap
from detection_ops.errors import DataError
from tests.datasets.support import BOX, names, noted, records, voc

HEADER = "filename,class,xmin,ymin,xmax,ymax\n"
ROW = "a b.jpg,Käse,20,10,120,60\n"


@pytest.mark.parametrize(
    "content",
    [
        *((HEADER + ROW).replace(",", separator) for separator in (";", "\t", "|", ", ")),
        *((HEADER + ROW).encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        f"Cheese, 2024\n\n{HEADER},,px,px,px,px\n,,,,,\n{ROW}\nTotal,,20,10,120,60\n",
        "sep=;\r\nFile Name;Label;X min;Y min;X max;Y max\r\nA B.JPG;Käse;20,0;10,00;120,000;60",
        "photo,cell_type,xmin,xmax,ymin,ymax\nC:\\me\\a b.jpg,Käse,20,120,10,60",
        '"image","x1","y1","x2","y2","label"\n"a%20b.jpg",20,10,120,60,"Käse"',
        ",image_id,label,x,y,width,height\n0,a b,Käse,20,10,100,50",
        "image,label,cx,cy,w,h\na b.jpg,Käse,.35,.35,.5,.5",
        HEADER + "a b.jpg,Käse,\uff12\uff10.0,10,120,60",
        ROW,
        "a b.jpg,20,10,120,60,Käse",
        "a b.jpg,200,100,Käse,20,10,120,60",
        "Käse,20,10,100,50,a b.jpg,200,100",
    ],
    ids=range(18),
)
def test_ordinary_ways_of_saving_read_alike(convert, content):
    (record,) = records(convert({"boxes.csv": content, "images/a b.jpg": None}))
    assert (record.name, record.classes) == ("a b.jpg", ["Käse"])
    np.testing.assert_allclose(record.boxes, [BOX])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + 'a b.jpg,cat,20,10,"1,200",60', r"line 2: xmax .* may be 1200 or 1\.200"),
        (HEADER + "a b.jpg,cat,20,5,10,120,60", "line 2: the row has 7 values for 6 columns"),
        (HEADER + ROW + "a b.jpg,cat,20,,120,60", "line 3: ymin is missing"),
        (HEADER + "a b.jpg,,20,10,120,60", "line 2: the box has no class"),
        (HEADER + ",cat,20,10,120,60", "line 2: the row names no image"),
        ("a b.jpg,cat,20,120,10,60", "line 1: the file has no header"),
        ("file,who,what,x1,y1,x2,y2\na b.jpg,me,cat,1,1,9,9", 'Give it the heading "class"'),
        ("file,class\na b.jpg,cat", "found no columns"),
        ("file,x1,y1,x2,y2,x3,y3,x4,y4\na b.jpg,1,1,9,2,8,9,0,8", "found no columns"),
        ("split," + HEADER + "../up," + ROW, "cannot name a split"),
        ("file,x1,y1,x2,y2,class\n" + 'a b.jpg,1,1,9,9,"tv\n' * 2, "line 2: a quote opens"),
        (f'{HEADER[:-1]},remark\n{ROW[:-1]},"big\n{ROW}', "line 2: a quote opens"),
    ],
    ids=range(12),
)
def test_what_is_ambiguous_is_refused_with_its_line(convert, content, message):
    with pytest.raises(DataError, match=message):
        convert({"boxes.csv": content, "a b.jpg": None})


def test_a_split_column_and_rows_without_a_box(convert):
    table = f"set,{HEADER}TRAIN,{ROW}Validation,c.jpg,,,,,\n"
    written = convert({"boxes.csv": table, "a b.jpg": None, "c.jpg": None})
    assert names(written) == {"train": ["a b.jpg"], "val": ["c.jpg"]}
    assert written.objects == {"train": 1, "val": 0}


def test_a_table_of_everything_beside_the_splits_adds_no_copies(convert):
    other = ROW.replace("a b", "c")
    tables = {"all": ROW + other, "train_labels": ROW, "test_labels": other}
    tree = {f"data/{name}.csv": HEADER + rows for name, rows in tables.items()}
    written = convert(tree | {"images/a b.jpg": None, "images/c.jpg": None})
    assert written.images == written.objects == {"train": 1, "test": 1}


def test_names_that_look_alike_are_kept_apart_and_reported(convert):
    written = convert({"boxes.csv": HEADER + ROW + ROW.replace("K", "k"), "a b.jpg": None})
    assert records(written)[0]["class/label"] == [1, 2]
    assert noted(written, "look alike") == 1


def test_numbers_that_are_spelt_differently_are_two_classes(convert):
    rows = ROW.replace("Käse", "1") + ROW.replace("Käse", "01")
    written = convert({"boxes.csv": HEADER + rows, "a b.jpg": None})
    (record,), ids = records(written), LabelMap.load(written.label_map).ids
    assert [ids["1"], ids["01"]] == record["class/label"]
    assert noted(written, "look alike") == 1


def wide_datasets(*box):
    image = io.BytesIO()
    Image.new("RGB", (2000, 100)).save(image, "JPEG")
    texts = (
        {"a.csv": f"{HEADER}a.jpg,cat,{','.join(box)}"},
        {"a.xml": voc(corners=box, size=(2000, 100))},
    )
    return [each | {"a.jpg": image.getvalue()} for each in texts]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (("1.234", "120"), (1.234, 120)),
        (("900", "1.234"), (900, 1234)),
        (("1.000", "1.900"), (1000, 1900)),
        (("2.125", "12.500"), (2.125, 12.5)),
    ],
)
def test_a_point_marks_thousands_where_only_those_fit(convert, written, meant):
    for tree in wide_datasets(written[0], "10", written[1], "60"):
        [record] = records(convert(tree))
        np.testing.assert_allclose(
            [*record["bbox/xmin"], *record["bbox/xmax"]], np.divide(meant, 2000), 1e-5
        )


def test_a_point_that_may_mark_thousands_or_not_is_refused(convert):
    tree = wide_datasets("1", "1", "9", "9")[0]
    table = "filename,class,xmin,ymin,w,h\na.jpg,cat,1.234,10,50,20"
    with pytest.raises(DataError, match=r"a\.csv: .* may mean 1234"):
        convert(tree | {"a.csv": table})


def test_x_and_y_that_fit_as_corner_and_as_center_are_refused(convert):
    tree = {"a.csv": "filename,class,x,y,w,h\na.jpg,cat,20,20,10,10", "a.jpg": None}
    with pytest.raises(DataError, match=r"xywh and center_xywh alike.*--box_format"):
        convert(tree)
    assert convert(tree, box_format="center_xywh").objects == {"train": 1}
    assert convert(tree | {"a.csv": tree["a.csv"] + "\na.jpg,cat,0,0,9,9"}).objects == {"train": 2}


def test_fractions_in_a_format_of_pixels_are_refused(convert):
    with pytest.raises(DataError, match="first pixel"):
        convert({"a.xml": voc(corners=(0.1, 0.2, 0.5, 0.6)), "a.jpg": None})


def test_a_remark_may_span_lines_and_angles_must_be_zero(convert):
    table = f'{HEADER[:-1]},angle,remark\n{ROW[:-1]},%s,"big,\nyellow"'
    assert convert({"boxes.csv": table % "0.0", "a b.jpg": None}).objects == {"train": 1}
    with pytest.raises(DataError, match=r'boxes\.csv, line 2: "angle" is 30'):
        convert({"boxes.csv": table % "30", "a b.jpg": None})


@pytest.mark.parametrize(
    "row",
    [
        "c.jpg;cat;1;1;9;9",
        "c 1 1 9 9",
        "c,cat,n/a,n/a,n/a,n/a",
        "#REF!,cat,#REF!,#REF!,#REF!,#REF!",
    ],
)
def test_a_row_that_cannot_be_parsed_is_no_comment(convert, row):
    with pytest.raises(DataError, match="line 3"):
        convert({"boxes.csv": HEADER + ROW + row, "a b.jpg": None})


def test_rows_above_a_header_that_was_sorted_in_are_read(convert):
    assert convert({"boxes.csv": ROW + HEADER + ROW, "a b.jpg": None}).objects == {"train": 2}


def test_one_decimal_comma_does_not_make_thousands_of_the_other_rows(convert):
    rows = ["a.jpg;cat;1.250;10.5;120.5;60", "a.jpg;cat;20,5;10;120;60"]
    written = convert({"x.csv": HEADER.replace(",", ";") + "\n".join(rows), "a.jpg": None})
    np.testing.assert_allclose(records(written)[0].boxes[:, 0] * 200, [1.25, 20.5], 1e-6)
