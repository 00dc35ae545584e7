"""The kinds of error, beside TIDE's own package, and how they are listed and pictured."""

import base64
import collections
import csv
import io
import json
import subprocess

import numpy as np
import pytest
from PIL import Image

from detection_ops.cli.main import main
from detection_ops.datasets import images
from tests.audit.support import extent
from tests.audit.test_page import CLASS, Page, chromium  # noqa: F401
from tests.evaluation import support
from tests.evaluation.support import evaluate, perfect, row, source

TIDE = {"class": "Cls", "location": "Loc", "both": "Both", "duplicate": "Dupe"}
TIDE |= {"background": "Bkg", "missed": "Miss"}
CAT, DOG, FOX, ANT = ([x, y, 40, 40] for x in (16, 144) for y in (16, 144))
TRUTH = [row(CAT, 1), row(DOG, 2), row(FOX, 1), row(ANT, 2)]
FOUND = [
    row(CAT, 1, 0.9),
    row(DOG, 1, 0.95),
    row([164, 16, 40, 40], 1, 0.7),
    row([36, 16, 40, 40], 2, 0.6),
    row(CAT, 1, 0.5),
    row([90, 90, 20, 20], 1, 0.4),
]
GREEN, RED = (64, 224, 128), (240, 56, 56)


@pytest.fixture
def result(tmp_path):
    return evaluate(FOUND, source(tmp_path, TRUTH, {1: "cat", 2: CLASS}))


def pictures(page):
    found = (attrs["src"].partition(",")[2] for tag, attrs in page.tags if tag == "img")
    return [Image.open(io.BytesIO(base64.b64decode(text))) for text in found]


def test_counts_and_costs_are_those_of_tidecv(tmp_path):
    expected, document, results = support.recorded("tidecv")
    result = evaluate(results, source(tmp_path, document))
    counts = collections.Counter(each["kind"] for each in result.mistakes)
    for kind, name in TIDE.items():
        count, gain, *by_class = expected[name]
        assert counts[kind] == count > 0
        # tidecv's recalls are n / 100, and a few of COCO's are a last digit above those.
        assert result.errors[kind] == pytest.approx(gain / 100, abs=1e-3)
        own = [each.errors[kind] for each in result.classes]
        np.testing.assert_allclose(own, np.divide(by_class, 100), atol=4e-3)


def test_each_kind_is_listed(result):
    listed = [(x["kind"], x["score"], round(x["iou"], 2), x["true_box"]) for x in result.mistakes]
    assert listed == [
        ("class", 0.95, 1, DOG),
        ("location", 0.7, 0.33, FOX),
        ("both", 0.6, 0.33, CAT),
        ("duplicate", 0.5, 1, CAT),
        ("background", 0.4, 0, None),
        ("missed", None, 0, ANT),
    ]
    first = result.mistakes[0]
    assert (first["image"], first["class"], first["true_class"]) == ("1.png", "cat", CLASS)
    assert [each.main_error for each in result.classes] == ["location", "class"]
    assert [each["suspicion"] for each in result.mistakes] == [1, 0, 0, 0, 0, 0]


def test_perfect_detections_have_no_mistake(tmp_path):
    result = evaluate(perfect(TRUTH), source(tmp_path, TRUTH))
    assert (result.mistakes, {*result.errors.values()}) == ([], {0})
    assert not pictures(Page(result.to_html())) and result.classes[0].main_error is None


def test_confusion_has_a_background_and_prefers_the_own_class(tmp_path):
    truth = [row(CAT, 1), row(DOG, 1), row(FOX, 2), row([100, 100, 150, 150], 2, iscrowd=1)]
    found = [row(CAT, 2, 0.99), row(CAT, 1, 0.6), row(FOX, 1, 0.7), row(ANT, 2, 0.9)]
    result = evaluate([*found, row(DOG, 1, 0.1)], source(tmp_path, truth), score_threshold=0.5)
    assert result.confusion.tolist() == [[1, 0, 1], [1, 0, 0], [0, 1, 0]]


def test_a_crop_shows_the_annotation_and_the_detection_and_names_stay_text(result):
    page = Page(result.to_html())
    assert CLASS in page.texts and not {"script", "link"} & {tag for tag, _ in page.tags}
    kinds = [attrs["class"].split()[0] for tag, attrs in page.tags if tag == "figure"]
    assert sorted(kinds[:-1]) == sorted(TIDE) and "Wrong class?" in page.texts
    # The two boxes span 60 pixels, and so the crop 96, from x = 126. It is enlarged to 224.
    crop = pictures(page)[kinds.index("location")]
    for color, ends in ((GREEN, [144, 184]), (RED, [164, 204])):
        found = extent(crop.crop((0, 60, 224, 100)), color, 60)[::2]
        np.testing.assert_allclose(found, np.subtract(ends, 126) * 224 / 96, atol=2)
    [(tag, attrs)] = Page(result._repr_html_()).tags
    assert tag == "iframe" and attrs["srcdoc"] == result.to_html()


def test_only_pictured_images_are_decoded(tmp_path, monkeypatch):
    rows = [row(CAT, image=number) for number in range(1, 6)]
    document = json.loads(json.dumps(support.document(rows)).replace(".png", ".bmp"))
    folder, decoded, original = source(tmp_path, document), [], images.to_eight_bit
    monkeypatch.setattr(images, "to_eight_bit", lambda x: decoded.append(x.format) or original(x))
    result = evaluate(perfect(rows[:2] + rows[3:]), folder)
    assert str(result) and not decoded
    assert "3.bmp" in Page(result.to_html()).texts and decoded.count("BMP") == 1


def test_the_table_keeps_names_as_text(tmp_path):
    names = [
        "=1+1",
        "@cmd",
        "-x",
        "007",
        "1e5",
        "3/4",
        "Mar-1",
        "TRUE",
        'a,"b"',
        "猫",
        "marker",
        "b2",
    ]
    rows = [row(CAT, number) for number in range(1, len(names) + 1)]
    source(tmp_path / "in", rows, dict(enumerate(names, 1)))
    support.put(tmp_path, {"r.json": [row(ANT, 9, 0.25)]})
    words = ["evaluate", str(tmp_path / "in"), "--detections", str(tmp_path / "r.json")]
    assert main([*words, "--mistakes", str(tmp_path / "m.csv")]) == 0
    first, *missed = csv.DictReader(io.StringIO((tmp_path / "m.csv").read_text("utf-8-sig")))
    assert [each["class"] for each in missed] == [f"'{x}" for x in names[:8]] + names[8:]
    wanted = {"image": "1.png", "kind": "background", "score": "0.25", "x": "144.0", "true_x": ""}
    assert {key: first[key] for key in wanted} == wanted
    assert main([*words, "--mistakes", str(tmp_path / "r.json")]) == 2


@pytest.mark.slow
def test_a_browser_filters_the_pictures(result, chromium, tmp_path):  # noqa: F811
    def is_shown(color, *options):
        page = result.to_html().replace("<body>", "<body><style>#labels{display:none}</style>")
        for name in options:
            page = page.replace(f'<option class="{name}"', f'<option selected class="{name}"')
        (tmp_path / "page.html").write_text(page, "utf-8")
        flags = [f"--user-data-dir={tmp_path / 'profile'}", "--window-size=1200,1100"]
        flags += [f"--screenshot={tmp_path / 'shot.png'}", (tmp_path / "page.html").as_uri()]
        subprocess.run([*chromium, *flags], capture_output=True, timeout=120, check=True)
        return extent(Image.open(tmp_path / "shot.png"), color, 12) is not None

    assert is_shown(GREEN, "missed", "c0") and not is_shown(GREEN, "missed", "c1")
    assert not is_shown(GREEN, "background")
