import base64
import html.parser
import io
import os
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from detection_ops import audit
from tests.audit.support import extent, record, write
from tests.datasets.support import make, picture, voc
from tests.decoding.records import encode

CLASS = '<script>document.title = "ran"</script>{{ 7 * 7 }} 猫'
IMAGE = '"><img id=planted src=x>&amp;.jpg'
FILE = "<marquee>'&lt;.tfrecord"
RED = (255, 32, 48)


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    changes = {
        "encoded": encode(np.zeros((180, 360, 3), np.uint8)),
        "filename": IMAGE,
        "object/class/text": [CLASS, "</td></table>\u202e"],
    }
    stored = record(changes, [[0, 0, 0.2, 0.2], [0.5, 0.75, 0.9, 0.25]])
    path = write(tmp_path_factory.mktemp("page") / FILE, [stored])
    return audit.check(path, label_map={1: CLASS, 2: "</td></table>\u202e"})


@pytest.fixture(scope="module")
def chromium():
    found = shutil.which("chromium") or shutil.which("chromium-browser")
    if found is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs chromium on PATH")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    return [
        *(found, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"),
        *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
        *["--no-sandbox"] * as_root,
    ]


@pytest.mark.slow
def test_the_offending_box_is_marked(report):
    [source] = [attrs["src"] for tag, attrs in Page(report.to_html()).tags if tag == "img"]
    picture = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
    left, _, right, bottom = extent(picture, RED, tolerance=50)
    np.testing.assert_allclose((left, right, bottom), (90, 270, 162), atol=1)


def test_names_are_escaped_without_a_browser_too(report):
    page = Page(report.to_html())
    assert {CLASS, "</td></table>\\u202e"} <= set(page.texts)
    assert not {"script", "marquee"} & {tag for tag, _ in page.tags}


def test_the_tables_count_every_image_box_and_finding():
    findings = [audit.Finding("warning", "a-code", "a", i, None, "why") for i in range(130)]
    report = audit.Report(files=["a"], findings=findings)
    report.statistics.objects.update(cat=1)
    report.statistics.objects_per_image.update({0: 7, 1: 5, 2: 6, 40: 3})
    report.statistics.box_sizes.update({8: 9, 1024: 2})
    text = "|".join(filter(str.strip, Page(report.to_html()).texts))
    rows = ["0|7", "1 to 2|11", "39 to 40|3", "4 to 8|0", "8 to 16|9", "1024 or more|2"]
    assert [row for row in rows if f"|{row}|" not in text] == []
    assert text.count("|why|") == 100 and "127 more" in text and "And 30 more" in text


def test_a_notebook_gets_the_page_in_a_frame(report):
    [(tag, attrs)] = Page(report._repr_html_()).tags
    assert tag == "iframe" and "sandbox" in attrs and attrs["srcdoc"] == report.to_html()


def test_a_browser_shows_the_picture_and_names_as_text(report, chromium, tmp_path):
    path, shot = tmp_path / "report.html", tmp_path / "shot.png"
    path.write_bytes(report.to_html().encode())
    options = [f"--user-data-dir={tmp_path / 'profile'}", "--window-size=1200,1200"]
    command = [*chromium, *options, "--dump-dom", f"--screenshot={shot}", path.as_uri()]
    page = Page(
        subprocess.run(command, capture_output=True, timeout=120, check=True).stdout.decode()
    )
    assert {CLASS, "</td></table>\\u202e", "PadObjects(2)"} <= set(page.texts)
    assert any(text.startswith(f"{IMAGE}: object 1 has xmin") for text in page.texts)
    assert any(text.endswith(f"{FILE}, record 0") for text in page.texts)
    assert not {"script", "marquee", "link"} & {tag for tag, _ in page.tags}
    links = [attrs[key] for _, attrs in page.tags for key in ("src", "href") if key in attrs]
    assert [link[:22] for link in links] == ["data:image/jpeg;base64"]
    left, _, right, _ = extent(Image.open(shot), RED, tolerance=30)
    assert right - left > 100


@pytest.mark.slow
def test_a_folder_gets_pictures_of_its_notes_and_counts_per_split(tmp_path):
    tree = {"train/a.xml": voc(), "train/a.jpg": None, "val/b.jpg": picture((400, 200))}
    tree["val/b.xml"] = voc("dog", "b.jpg", (300, 100, 500, 150), (400, 200))
    make(tmp_path, tree)
    report = audit.check(tmp_path)
    assert str(report).splitlines()[-1].startswith("2 images: 0 errors, ")
    totals = report.statistics
    assert totals.split_objects == {("train", "cat"): 1, ("val", "dog"): 1}
    assert totals.image_sizes == {(200, 100): 1, (400, 200): 1}
    assert totals.class_box_sizes == {("cat", 64): 1, ("dog", 64): 1}
    page = Page(report.to_html())
    text = "|".join(filter(str.strip, page.texts))
    assert "|train|1|1|1|val|1|1|1|" in text and "|400 x 200|1|" in text
    assert "|dog|1|1|0|1|1|" in text + "|"
    [source] = [attrs["src"] for tag, attrs in page.tags if tag == "img"]
    marked = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
    left, _, right, bottom = extent(marked, RED, tolerance=50)
    np.testing.assert_allclose((left, right, bottom), (270, 360, 135), atol=1)
