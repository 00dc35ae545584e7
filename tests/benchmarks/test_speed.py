"""The speed benchmark's checks and tables: nothing here is timed, and no peer is needed."""

from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.speed import chart, checks, report, rounds
from benchmarks.speed.workloads import BATCH, WORKLOADS, Photo, Workload


def row(*cpu_ms, problems=(), **figures):
    plain = {"images_per_s": [100], "peak_mb": [500], "first_batch_s": [1.0]}
    return plain | {"cpu_ms": list(cpu_ms), "problems": list(problems)} | figures


def test_rounds_are_interleaved_and_take_turns_at_going_first():
    assert "".join(rounds.turns(list("abc"), 4)) == "abcbcacababc"
    assert not list(rounds.turns([], 4))


def test_a_turn_has_as_many_batches_for_each_core():
    assert rounds.batches_for(1, 0.09, 4) == 12
    assert rounds.batches_for(1, 30, 4) == 4
    assert rounds.batches_for(1, 30, 1) == 2


def test_a_decoder_shrinks_no_further_than_the_output():
    large = WORKLOADS["large"]
    assert [large.reduction(x) for x in (500, 1279, 1280, 4000, 9000)] == [1, 1, 2, 4, 8]
    assert WORKLOADS["jitter"].reduction(4000) == 1


def letterboxed():
    """A 32 x 64 photo with a red object on the left, in a 64 x 64 letterbox."""
    content = np.zeros((32, 64, 3), np.uint8)
    content[8:24, :32, 0] = 255
    images = np.full((BATCH, 64, 64, 3), -1, np.float32)
    images[:, :32] = content / 127.5 - 1
    masks = (images[:, None, ..., 0] > 0).astype(np.uint8)
    boxes = np.tile(np.float32([0, 8, 32, 24]), (BATCH, 1, 1))
    return checks.Batch(images, boxes, np.ones((BATCH, 1)), masks), [content] * BATCH


@pytest.mark.parametrize(
    ("field", "spoil", "problem"),
    [
        ("images", lambda x: x, ""),
        ("images", lambda x: x[..., ::-1], "pixels are"),
        ("images", lambda x: x[:, :, ::-1], "pixels are"),
        ("images", lambda x: x.astype(np.float16), "images are float16"),
        ("images", lambda x: x / 2 + 0.5, "grey levels run from 128"),
        ("boxes", lambda x: x + 2, "boxes are 2.0 pixels off"),
        ("boxes", lambda x: x * 3, "pass the image's edge"),
        ("masks", lambda x: x[..., ::-1], "off their boxes"),
        ("masks", lambda x: x * 255, "largest value is 255"),
        ("masks", lambda x: x.astype(np.float32), "masks are float32"),
    ],
)
def test_the_check_names_what_is_wrong_with_a_batch(field, spoil, problem):
    batch, expected = letterboxed()
    setattr(batch, field, spoil(getattr(batch, field)))
    photos = [Photo("", 32, 64, [[0, 0.25, 0.5, 0.75]], [1], [0], [])] * BATCH
    found = checks.problems(batch, Workload("", "letterbox", 64, masks=True), photos, expected)
    assert problem in "; ".join(found) if problem else not found


def test_the_table_and_the_chart_show_figures_and_absences():
    results = {"ssd": {"ours": row(1, 2, 4), "keras": row(4), "dali": {"absent": "a <b> | c\nd"}}}
    table = report.figures(results).splitlines()
    assert "| 2.00 (1.00 to 4.00) |" in table[2]
    assert table[4].endswith(r"| a <b> \| c d |")
    compared = report.side_by_side(results, "cpu_ms", 1).splitlines()[2]
    assert compared == "| `ssd` | 2.0 (1.0 to 4.0) |  |  |  | 4.0 |  |  |  |  |  |"
    drawing = ElementTree.fromstring(chart.svg(results))
    ours, keras = (float(bar.get("width")) for bar in drawing.findall("{*}g/{*}rect"))
    assert keras == 2 * ours
    assert "a <b>" in "".join(drawing.itertext())
