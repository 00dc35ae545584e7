"""LabelMe, CVAT, Label Studio and CreateML, against pixels that Pillow paints."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image, ImageDraw

from detection_ops import datasets
from detection_ops.decoding import LabelMap
from detection_ops.errors import DataError
from tests.datasets.support import BOX, SIZE, extent, names, noted, picture, records, turned

PATCH = np.array([[0, 1, 1], [1, 0, 0]], bool)


def painted(method, *arguments, **options):
    image = Image.new("1", SIZE)
    getattr(ImageDraw.Draw(image), method)(*arguments, fill=1, **options)
    return np.asarray(image)


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


def corners(record):
    return np.transpose([record[f"oriented_box/{axis}"] for axis in "xy"]) * SIZE


def labelme(*shapes, **more):
    keys = ("label", "shape_type", "points", "group_id", "mask")
    listed = [dict(zip(keys, shape, strict=False)) for shape in shapes]
    return {"version": "5", "shapes": listed, "imagePath": "a.jpg", "imageData": None} | more


def test_labelme_shapes_cover_the_painted_pixels(convert):
    Image.fromarray(PATCH).save(png := io.BytesIO(), "png")
    triangle, line = [(10, 10), (90, 20), (40, 90)], [(20, 20), (100, 30), (150, 80)]
    document = labelme(
        ("a", "polygon", triangle),
        ("a", "circle", [(100, 50), (124, 68)]),
        ("a", "linestrip", line),
        ("a", "points", [(50, 50)]),
        ("a", "mask", [(7, 5), (9, 6)], None, base64.b64encode(png.getvalue()).decode()),
        ("a", "rectangle", [(120, 60), (20, 10)]),
        ("a", "cuboid", [(1, 1)]),
        imagePath="..\\photos\\a.jpg",
    )
    written = convert({"json/a.json": document, "photos/a.jpg": None})
    [record] = records(written)
    wanted = painted("polygon", triangle), painted("ellipse", (70, 20, 129, 79))
    wanted += painted("line", line, width=10, joint="curve"), painted("ellipse", (45, 45, 54, 54))
    for mask, paint, box in zip(record.masks(), wanted, record.boxes, strict=False):
        assert iou(mask, paint) > 0.85
        np.testing.assert_allclose(box, extent(paint), atol=0.015)
    assert np.argwhere(record.masks()[4]).tolist() == [[5, 8], [5, 9], [6, 7]]
    np.testing.assert_allclose(record.boxes[4:], [[0.035, 0.05, 0.05, 0.07], BOX])
    assert noted(written, '"cuboid"') == 1


def test_labelme_groups_are_one_object_with_keypoints(convert):
    left, right = [(0, 0), (20, 0), (20, 20), (0, 20)], [(40, 0), (60, 0), (60, 20), (40, 20)]
    document = labelme(
        ("a", "polygon", left, 0), ("a", "polygon", right, 0), ("eye", "point", [(10, 5)], 0),
        ("a", "polygon", left, 1), ("b", "polygon", right, 1),
    )  # fmt: skip
    [record] = records(convert({"a.json": document, "a.jpg": None}))
    assert record.classes == ["a", "a", "b"]
    assert [mask.sum() for mask in record.masks()] == [800, 400, 400]
    assert record["keypoint/x"] == pytest.approx([0.05, 0, 0])


def test_an_embedded_image_wins_and_needs_no_file(convert):
    shape, embedded = ("a", "rectangle", [(20, 10), (120, 60)]), picture(kind="PNG")
    document = labelme(shape, imageData=base64.b64encode(embedded).decode())
    written = convert({"1.json": document, "2.json": document, "a.jpg": turned(6)})
    assert [record["encoded"] for record in records(written)] == [[embedded]] * 2
    assert written.notes == []


def cvat(*shapes):
    labels = "".join(f"<label><name>{name}</name></label>" for name in ("dog", "cat"))
    return (
        f"<?xml version='1.0'?><annotations><meta><job><labels>{labels}</labels></job></meta>"
        f"<image id='0' name='a.jpg' subset='Validation'>{''.join(shapes)}</image></annotations>"
    )


def test_a_cvat_tag_labels_the_image(convert):
    [record] = records(convert({"a.xml": cvat("<tag label='cat'/>"), "a.jpg": None}), "val")
    assert (record["class/label"], len(record.boxes)) == ([2], 0)


def test_cvat_shapes(convert):
    document = cvat(
        "<box label='cat' xtl='60' ytl='40' xbr='140' ybr='60' rotation='90'>"
        "<attribute name='difficult'>true</attribute><attribute name='fur'>long</attribute></box>",
        "<ellipse label='cat' cx='100' cy='50' rx='40' ry='20' rotation='90'/>",
        "<mask label='dog' rle='1, 3, 2' left='7' top='5' width='3' height='2'/>",
        "<skeleton label='dog'><points label='a' points='20,10'/><points label='b' outside='1' "
        "points='0,0'/><points label='c' occluded='1' points='120,60'/></skeleton>",
    )
    written = convert({"annotations.xml": document, "images/a.jpg": None})
    [record] = records(written, "val")
    assert (record["class/label"], record["difficult"]) == ([2, 2, 1, 1], [1, 0, 0, 0])
    np.testing.assert_allclose(
        corners(record)[:4], [[110, 10], [110, 90], [90, 90], [90, 10]], 1e-5
    )
    assert iou(record.masks()[1], painted("ellipse", (80, 10, 119, 89))) > 0.95
    assert np.argwhere(record.masks()[2]).tolist() == [[5, 8], [5, 9], [6, 7]]
    np.testing.assert_allclose(record.boxes[3], BOX)
    assert record["keypoint/visibility"][-3:] == [2, 0, 1]
    assert noted(written, "attributes") == 1


@pytest.mark.parametrize("frame", ["frame_00000{}.PNG", "clip-{}.jpg", "frame_00001{}.png"])
def test_cvat_tracks(convert, frame):
    box = "<box frame='{}' outside='{}' xtl='20' ytl='10' xbr='120' ybr='60'/>"
    document = (
        "<annotations><meta><task><size>3</size></task></meta><track id='7' label='cat'>"
        f"{box.format(1, 0)}{box.format(2, 1)}</track></annotations>"
    )
    tree = {f"images/{frame.format(number)}": None for number in range(3)}
    found = records(convert(tree | {"annotations.xml": document}))
    tracks = {record.name: record["track/label"] for record in found}
    assert tracks == {frame.format(0): [], frame.format(1): [7], frame.format(2): []}


def task(*results, image="/data/upload/3/0a1b2c3d-a%20b.jpg", **more):
    size = {"original_width": 200, "original_height": 100}
    listed = [size | {"type": kind, "value": {kind: ["cat"], **value}} for kind, value in results]
    return {"data": {"photo": image}, "annotations": [{"result": listed, **more}]}


def test_label_studio_turns_about_a_corner_in_pixels(convert):
    box = {"x": 50, "y": 20, "width": 30, "height": 40, "rotation": 90}
    tasks = [
        task(("rectanglelabels", box), ("keypointlabels", {"x": 40, "y": 50})),
        task(("rectanglelabels", box), image="c.jpg", was_cancelled=True),
    ]
    tasks[0]["predictions"] = tasks[0]["annotations"]
    written = convert({"export.json": json.dumps(tasks), "a b.jpg": None, "c.jpg": None})
    [record] = records(written)
    np.testing.assert_allclose(corners(record), [[100, 20], [100, 80], [60, 80], [60, 20]], 1e-5)
    assert (record.name, record["keypoint/y"]) == ("a b.jpg", [0.5])
    assert noted(written, "cancelled") == noted(written, "predictions") == 1
    assert not noted(written, "without annotations")


def test_label_studio_brush_as_its_own_converter_encodes_it(convert):
    # Rows 10 to 12 of columns 20 to 24.
    packed = [*bytes.fromhex("00013880391bff1f8f00c27ffc0c2c0309fff030b00c27ffffffc03894d800")]
    [record] = records(convert({"1.json": task(("brushlabels", {"rle": packed})), "a b.jpg": None}))
    assert (record.masks()[0] == painted("rectangle", (20, 10, 24, 12))).all()
    np.testing.assert_allclose(record.boxes, [[0.1, 0.1, 0.125, 0.13]])


def test_createml_boxes_are_by_their_centre(convert):
    box = {"label": "cat", "coordinates": {"x": 70, "y": 35, "width": 100, "height": 50}}
    rows = [{"image": "b.jpg", "annotations": []}, {"image": "a.jpg", "annotations": [box]}]
    written = convert({"valid/x.json": json.dumps(rows), "valid/a.jpg": None, "valid/b.jpg": None})
    assert names(written) == {"val": ["b.jpg", "a.jpg"]}
    np.testing.assert_allclose(records(written, "val")[1].boxes, [BOX])


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.json", labelme(("a", "circle", [(1, 2)])), r"a.json, shapes\[0\]: it needs 2 points"),
        ("a.json", '{"shapes": [],\n"imagePath": ', "a.json, line 2"),
        ("a.json", '{"imagePath": 1, "shapes": ' + "[" * 100_000, "a.json"),
        ("a.xml", cvat("<box label='cat' xtl='1'/>"), "a.jpg, <box> 0: ytl is missing"),
        (
            "a.xml",
            cvat("<mask label='a' rle='9' left='0' top='0' width='2' height='2'/>"),
            "add up",
        ),
        ("a.json", task(("brushlabels", {"rle": [255] * 9})), "task 0: a brush mask is not of"),
        ("a.json", {"objects": [{"classTitle": "cat"}]}, "Supervisely, which is not read"),
        ("gt.txt", "1,1,912,484,97,109,0,7,1", "MOT Challenge, which is not read"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_errors_name_the_place(convert, name, content, said):
    with pytest.raises(DataError, match=said):
        convert({name: content, "a.jpg": None})


@pytest.mark.parametrize(
    ("folder", "images", "objects"),
    [
        ("labelme", 3, 8), ("cvat", 3, 8), ("createml", 3, 16), ("dota", 2, 32), ("kitti", 1, 8),
        ("rolabelimg", 1, 4), ("automl", 3, 4), ("hf_imagefolder", 3, 5),
    ],
)  # fmt: skip
def test_real_files_need_no_flags(shared_data, tmp_path, folder, images, objects):
    written = datasets.convert(shared_data / "formats" / folder, tmp_path)
    assert (sum(written.images.values()), sum(written.objects.values())) == (images, objects)


def test_a_labelme_file_that_is_cut_short_is_no_background(convert):
    with pytest.raises(DataError, match=r"b\.json, line 1"):
        convert({"a.json": labelme(), "a.jpg": None, "b.json": '{"version": "5', "b.jpg": None})


def test_a_wrong_format_names_the_right_one(convert):
    with pytest.raises(DataError, match="no voc annotations, but some of cvat"):
        convert({"a.xml": cvat(), "a.jpg": None}, format="voc")


def test_labelmes_background_is_a_hole_and_no_class(convert):
    def square(label, low, high):
        return label, "polygon", [(low, low), (high, low), (high, high), (low, high)]

    shapes = square("ring", 0, 40), square("_background_", 10, 30), square("pin", 15, 20)
    document = labelme(*shapes, square("__ignore__", 50, 60))
    listed = "__ignore__\n_background_\nring\npin"
    written = convert({"a.json": document, "a.jpg": None, "labels.txt": listed})
    [record] = records(written)
    assert LabelMap.load(written.label_map).ids == {"ring": 1, "pin": 2}
    assert [mask.sum() for mask in record.masks()] == [1600 - 400, 25]


@pytest.mark.parametrize("order", [["tail", "eye10", "eye2"], ["eye2", "tail", "eye10"]])
def test_keypoint_slots_do_not_follow_the_first_object(convert, order):
    def slots(tree, **options):
        [record] = records(convert(tree | {"a.jpg": None}, split="train", **options))
        found = [text.decode() for text in record["keypoint/text"]]
        assert [round(x * 200) for x in record["keypoint/x"]] == [10 * len(name) for name in found]
        return found

    points = [(name, "point", [(10 * len(name), 20)], 0) for name in order]
    drawn = {"a.json": labelme(("cat", "rectangle", [(20, 10), (120, 60)], 0), *points)}
    assert slots(drawn) == ["eye2", "eye10", "tail"]
    declared = ["tail", "eye2", "eye10"]
    listed = "".join(f'keypoints {{ id: {n} label: "{x}" }}' for n, x in enumerate(declared))
    assert slots(drawn, label_map=f'item {{ id: 1 name: "cat" {listed} }}') == declared
    joints = "".join(f"<points label='{x}' points='{10 * len(x)},{len(x)}'/>" for x in order)
    labels = "".join(f"<label><name>{x}</name><parent>cat</parent></label>" for x in declared)
    xml = cvat(f"<skeleton label='cat'>{joints}</skeleton>").replace(
        "</labels>", labels + "</labels>"
    )
    assert slots({"a.xml": xml}) == declared


TWO = {"left": "/data/upload/1/a.jpg", "right": "/data/upload/1/b.jpg"}
CONFIG = '<View><Image name="i1" value="$left"/><Image name="i2" value="$right"/></View>'


def regions(data, *targets):
    """A task whose nth box starts at 10 n percent."""
    results = [
        {"id": "same", "type": "rectanglelabels", **target}
        | {"value": {"x": 10 * n, "y": 0, "width": 5, "height": 5, "rectanglelabels": ["cat"]}}
        for n, target in enumerate(targets, 1)
    ]
    tasks = json.dumps([{"data": data, "annotations": [{"result": results}]}])
    return {"tasks.json": tasks, "a.jpg": None, "b.jpg": None}


@pytest.mark.parametrize(
    "tree",
    [
        regions(TWO, {"to_name": "right"}, {"to_name": "left"}),
        regions(TWO, {"to_name": "x", "source": "$right"}, {"to_name": "y", "source": "$left"}),
        regions(TWO, {"to_name": "i2"}, {"to_name": "i1"}) | {"config.xml": CONFIG},
        regions({"pages": [*TWO.values()]}, {"item_index": 1}, {"item_index": 0}),
        regions({"image": "a.jpg", "other": "b"}, {"to_name": "other"}, {"to_name": "image"}),
    ],
    ids=["to_name", "source", "config", "list", "no ending"],
)
def test_a_region_belongs_to_the_image_that_it_names(convert, tree):
    found = {record.name: record["bbox/xmin"] for record in records(convert(tree))}
    assert found == {"a.jpg": [pytest.approx(0.2)], "b.jpg": [pytest.approx(0.1)]}


def test_an_image_that_nobody_draws_on_is_no_background_and_none_is_guessed(convert):
    assert names(convert(regions(TWO, {"to_name": "right"}))) == {"train": ["b.jpg"]}
    with pytest.raises(DataError, match=r'"i2", which may show any of left, right.*config'):
        convert(regions(TWO, {"to_name": "i2"}))
