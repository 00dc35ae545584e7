"""The speed benchmark's judging: nothing here is timed, and no peer is needed."""

from xml.etree import ElementTree

import numpy as np
import pytest

from benchmarks.speed import chart, checks, contenders, report, rounds, targets
from benchmarks.speed.workloads import BATCH, WORKLOADS, Photo, Workload


def row(*cpu_ms, faults=(), **figures):
    plain = {"images_per_s": [100], "peak_mb": [500], "first_batch_s": [1.0]}
    return plain | {"cpu_ms": list(cpu_ms), "faults": list(faults)} | figures


def verdict(workload, text, **rows):
    (found,) = (x for x in targets.verdicts({workload: rows}) if text in x.target)
    return found.value, found.status


PEERS = {name: row(10) for name in contenders.PEERS}


def test_the_best_peer_is_the_one_with_the_least_median():
    rows = PEERS | {"dali": row(1, 6, 6), "keras": row(3, 3, 90), "floor": row(1)}
    assert verdict("ssd", "best peer", ours=row(2), **rows) == (1.5, "met")
    assert verdict("ssd", "best peer", ours=row(3), **rows) == (1, "missed")


def test_model_garden_is_not_among_the_other_peers():
    rows = PEERS | {"garden": row(4), "garden_stock": row(8), "ours": row(2)}
    assert verdict("jitter", "best other", **rows) == (5, "met")
    assert verdict("jitter", "3x", **rows) == (4, "met")
    assert verdict("jitter", "tuned", **rows) == (2, "missed")


@pytest.mark.parametrize(("ours", "status"), [(2.29, "met"), (2.31, "missed")])
def test_uint8_may_cost_a_little_more_than_the_floor(ours, status):
    assert verdict("letterbox_uint8", "floor", ours=row(ours), floor=row(2))[1] == status


@pytest.mark.parametrize(
    ("dali", "status"),
    [
        ({"absent": "cannot: no such crop"}, "met"),
        ({"absent": "not installed: no wheel"}, "met without DALI on CPU"),
        (row(5, faults=["no boxes"]), "outputs differ"),
    ],
)
def test_a_peer_that_did_not_run_properly_is_not_hidden(dali, status):
    assert verdict("ssd", "best peer", ours=row(2), **PEERS | {"dali": dali})[1] == status


def test_memory_cores_cache_and_start_up_each_use_their_own_figure():
    ours = row(4, images_per_s=[190], peak_mb=[200], first_batch_s=[1, 3.5, 4])
    assert verdict("masks", "memory", ours=ours, garden_stock=row(4)) == (2.5, "met")
    assert verdict("jitter", "cores", ours=ours, one_core=row(4)) == (pytest.approx(1.9), "met")
    more = {"one_core": row(4), "two_cores": row(4, images_per_s=[150])}
    assert verdict("jitter", "cores", ours=ours, **more) == (pytest.approx(1.5), "missed")
    assert verdict("large", "cache", ours=ours, cached=row(1)) == (4, "missed")
    assert verdict("large", "cache", ours=ours) == (None, "not measured")
    assert verdict("jitter", "first batch", ours=ours) == (3.5, "missed")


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
    ("field", "spoil", "fault"),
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
def test_the_check_names_what_is_wrong_with_a_batch(field, spoil, fault):
    batch, expected = letterboxed()
    setattr(batch, field, spoil(getattr(batch, field)))
    photos = [Photo("", 32, 64, [[0, 0.25, 0.5, 0.75]], [1], [0], [])] * BATCH
    found = checks.faults(batch, Workload("", "letterbox", 64, masks=True), photos, expected)
    assert fault in "; ".join(found) if fault else not found


def test_the_table_and_the_chart_show_figures_and_absences():
    results = {"ssd": {"ours": row(1, 2, 4), "keras": row(4), "dali": {"absent": "a <b> | c\nd"}}}
    table = report.figures(results).splitlines()
    assert "| 2.00 (1.00 to 4.00) |" in table[2]
    assert table[4].endswith(r"| a <b> \| c d |")
    compared = report.side_by_side(results, "cpu_ms", 1).splitlines()[2]
    assert compared == "| `ssd` | 2.0 (1.0 to 4.0) |  |  | 4.0 |  |  |  |  |"
    drawing = ElementTree.fromstring(chart.svg(results))
    ours, keras = (float(bar.get("width")) for bar in drawing.findall("{*}g/{*}rect"))
    assert keras == 2 * ours
    assert "a <b>" in "".join(drawing.itertext())
