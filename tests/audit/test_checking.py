import gzip
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from detection_ops import audit, datasets, errors, layers
from detection_ops.audit import checking, record_warnings
from tests.audit.support import NAMES, noise, record, scrambled, write
from tests.decoding import records
from tests.decoding.records import BOXES, MASKS, encode


def places(report, path=None):
    found = [each for each in report.findings if path is None or each.file == str(path)]
    return [(each.record, each.severity, each.code, each.object) for each in found]


def turned(orientation, kind):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(noise(), kind, exif=exif)


SHARED = encode(noise())
JPEG = encode(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8), "JPEG")
CASES = [
    (record({"encoded": SHARED, "width": 8, "height": 6}), []),
    (record(boxes=[]), []),
    (record({"encoded": turned(1, "JPEG")}), []),
    (record(boxes=[BOXES[0], [0, 0.8, 1, 0.3]]), [("error", "box-inverted", 1)]),
    (
        record(boxes=[[0, 0, 5, 7], [np.nan] * 4]),
        [("error", "box-not-finite", 1), ("error", "box-in-pixels", 0)],
    ),
    (record({"encoded": encode(noise(), "JPEG")[:-9]}), [("error", "image-truncated", None)]),
    (record({"encoded": scrambled(encode(noise()))}), [("error", "undecodable", None)]),
    (
        record({"encoded": scrambled(encode(noise()))}, [[0, 0, 1, 1.5]]),
        [("error", "box-outside", 0), ("error", "undecodable", None)],
    ),
    (record({"encoded": None}), [("error", "image-missing", None)]),
    (record({"encoded": None}), [("error", "image-missing", None)]),
    (record({"object/class/label": [1.0, 2.0]}), [("error", "wrong-type", None)]),
    (record({"object/class/label": [1]}), [("error", "uneven-lists", None)]),
    (b"no example", [("error", "not-an-example", None)]),
    (b"\x0a\x03\x0a\x7f\xff", [("error", "not-an-example", None)]),
    (b"", [("error", "not-an-example", None)]),
    (records.sequence(), [("error", "sequence-example", None)]),
    (
        record({"object/class/text": ["cat", "Dog "]}),
        [("error", "unknown-label", 1), ("warning", "similar-names", 1)],
    ),
    (
        record(boxes=[[0.5, 0, 0.5, 1], [0, 1, 1, 1.01]]),
        [("warning", "zero-area-box", 0), ("warning", "zero-area-box", 1)],
    ),
    (
        record({"object/class/text": ["cat"] * 2, "object/class/label": [1, 1]}, [BOXES[0]] * 2),
        [("warning", "duplicate-box", 1)],
    ),
    (record(boxes=[BOXES[0]] * 2), []),
    (record({"encoded": turned(6, "JPEG")}), [("warning", "exif-rotation", None)]),
    (record({"encoded": turned(3, "PNG")}), [("warning", "exif-rotation", None)]),
    (record({"encoded": JPEG[: len(JPEG) // 2] + JPEG[-2:]}), [("warning", "damaged-jpeg", None)]),
    (record({"encoded": JPEG[:-2] + bytes(99) + JPEG[-2:]}), []),
    (record({"width": 6, "height": 8}), [("warning", "wrong-stored-size", None)]),
    (
        record({"object/class/label": [0, 1]}),
        [("warning", "label-mismatch", 0), ("warning", "label-mismatch", 1)],
    ),
    (record({"encoded": SHARED}), [("warning", "duplicate-image", None)]),
]
DAMAGED = {
    "empty-file": (None, lambda whole: b""),
    "lfs-pointer": (None, lambda whole: b"version https://git-lfs.github.com/spec/v1\n"),
    "not-a-tfrecord": (None, lambda whole: SHARED),
    "truncated-file": (1, lambda whole: whole[:-20]),
    "corrupt-file": (1, lambda whole: whole[:-20] + bytes(20)),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("errors")
    write(root / "train.tfrecord", [serialized for serialized, _ in CASES])
    packed = Path(write(root / "val.tfrecord", [record(), record({"encoded": SHARED})]))
    packed.write_bytes(gzip.compress(packed.read_bytes()))
    for code, (_, damage) in DAMAGED.items():
        path = Path(write(root / f"{code}.tfrecord", [record(), record()]))
        path.write_bytes(damage(path.read_bytes()))
    names = ("cat", "dog", "sea lion", "Sealion")
    items = (f'item {{ id: {i} name: "{name}" }}\n' for i, name in enumerate(names, 1))
    (root / "label_map.pbtxt").write_text("".join(items))
    return root


@pytest.fixture(scope="module")
def report(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(checking, "_CHUNK_RECORDS", 16)
        return audit.check(folder)


def test_every_error_is_found_in_one_pass(report, folder):
    wanted = [(index, *each) for index, (_, found) in enumerate(CASES) for each in found]
    assert places(report, folder / "train.tfrecord") == wanted
    assert report.records == len(CASES) + 2 + 2 and not report.ok
    assert "detection-ops check" not in str(report)


@pytest.mark.parametrize("code", DAMAGED)
def test_a_damaged_file_is_an_error_and_an_empty_one_a_warning(report, folder, code):
    severity = "warning" if code == "empty-file" else "error"
    assert places(report, folder / f"{code}.tfrecord") == [(DAMAGED[code][0], severity, code, None)]


def test_an_image_in_two_splits_names_the_other(report, folder):
    [finding] = report.groups()["image-in-two-splits"]
    assert (finding.file, finding.record) == (str(folder / "val.tfrecord"), 1)
    assert finding.message.startswith("pets.png: ")
    assert f"{folder / 'train.tfrecord'}, record 0" in finding.message


def test_the_label_map_is_validated_too(report, folder):
    found = [each for each in report.findings if each.file == str(folder / "label_map.pbtxt")]
    assert [(each.code, re.findall('"(.*?)"', each.message)) for each in found] == [
        ("similar-names", ["Sealion", "sea lion"]),
        ("unused-class", ["sea lion"]),
        ("unused-class", ["Sealion"]),
    ]


def test_json_has_every_finding(report):
    report.write_json(stream := io.StringIO())
    keys = ("severity", "code", "file", "record", "object", "message")
    findings = [{key: getattr(each, key) for key in keys} for each in report.findings]
    assert json.loads(stream.getvalue()) == {"records": report.records, "findings": findings}


def test_many_alike_read_as_one():
    found = [
        audit.Finding("warning", "a-code", "a\x1b[2J", i // 2, i % 2, "why") for i in range(10_000)
    ]
    text = str(audit.Report(files=["a"], records=5000, findings=found))
    assert text.startswith("Warning: a-code (10,000 in 5,000 records)\n  a\\x1b[2J, record 0: why")
    assert "and 9,997 more" in text and len(text.splitlines()) < 10


def test_errors_come_first_and_then_the_more_frequent():
    codes = [("warning", "rare"), *[("warning", "common")] * 2, ("error", "fatal")]
    found = [audit.Finding(*each, "a", 0, 0, "why") for each in codes]
    assert list(audit.Report(files=["a"], findings=found).groups()) == ["fatal", "common", "rare"]


def test_statistics_and_labels_without_a_label_map(tmp_path):
    image = lambda: {"encoded": encode(noise(100, 200))}  # noqa: E731
    path = write(
        tmp_path / "a.tfrecord",
        [
            record(image(), [[0, 0, 1, 1], [0, 0, 0.1, 0.05]]),
            record(image() | {"object/class/label": [0]}, [[0, 0, 0.5, 0.25]]),
            record(image() | {"object/class/text": ["cat", "cow"]}),
            record(image(), []),
        ],
    )
    report = audit.check(path)
    assert report.ok and places(report) == [
        (1, "warning", "class-id-zero", 0),
        (1, "warning", "label-mismatch", 0),
        (2, "warning", "label-mismatch", 1),
    ]
    totals = report.statistics
    assert totals.objects == {"cat": 3, "dog": 1, "cow": 1}
    assert totals.box_sizes == {128: 1, 8: 1, 32: 1, 64: 2}
    assert totals.objects_per_image == {0: 1, 1: 1, 2: 2}
    assert [totals.max_objects(part) for part in (0.25, 0.5, 0.51, 1)] == [0, 1, 2, 2]


@pytest.mark.slow
def test_masks_and_keypoints_are_validated_however_late_they_come(tmp_path, monkeypatch):
    monkeypatch.setattr(checking, "_CHUNK_RECORDS", 2)
    masks = [encode(mask) for mask in MASKS]
    points = {"object/keypoint/y": [0.5] * 6, "object/keypoint/x": [0.5] * 6}
    whole = {"object/mask": masks, **points}
    stored = [
        record(),
        record(boxes=[]),
        record(whole),
        record(whole | {"object/mask": [masks[0], scrambled(masks[1])]}),
        record(whole | {"object/keypoint/x": [0.5] * 5 + [40.0]}),
        record(whole | {"object/keypoint/x": [0.5] * 4}),
    ]
    report = audit.check(write(tmp_path / "a.tfrecord", stored), label_map=NAMES)
    assert report.records == 6 and "masks, 3 keypoints" in str(report)
    assert places(report) == [
        (0, "error", "mask-count", None),
        (3, "error", "undecodable", None),
        (4, "error", "keypoint-in-pixels", 1),
        (5, "error", "keypoint-count", None),
    ]


def test_a_pipelines_reader_validates_every_frame(tmp_path):
    changes = {
        "region/label/string": [["cat", "dog"], [], ["cow"]],
        "region/bbox/xmin": [[0.9, 0.0], [], [0.0]],
    }
    path = write(tmp_path / "a.tfrecord", [records.sequence(changes=changes)])
    steps = [layers.DecodeExample(NAMES, frame=-1, on_bad_box="mend"), layers.PadObjects(1)]
    report = audit.check(path, config=layers.Pipeline(steps))
    assert report.records == 1
    assert [(each.code, each.message.split(":")[0]) for each in report.findings] == [
        ("too-many-to-pad", "a, frame 0"),
        ("unknown-label", "c, frame 2"),
    ]
    with pytest.raises(errors.UsageError, match="DecodeExample sets masks"):
        audit.check(path, config=steps, masks=True)


def test_the_manual_lists_every_warning():
    manual = (Path(__file__).parents[2] / "docs" / "records.md").read_text(encoding="utf-8")
    assert [
        code for code in (*record_warnings.MESSAGES, *DAMAGED) if f"`{code}`" not in manual
    ] == []


def test_real_records_with_ids_from_zero_get_a_warning(shared_data):
    folder = shared_data / "records" / "vott"
    report = audit.check(folder, label_map=folder / "tf_label_map.pbtxt")
    assert places(report) == [(0, "warning", "label-mismatch", 0)] * 4


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["voc", "yolo", "csv", "cocolike", "train", "coco"])
def test_real_sets_convert_and_pass(shared_data, tmp_path, kind):
    sets = [shared_data / kind] if kind == "coco" else sorted((shared_data / kind).iterdir())
    without_images = ("cvat", "vott_cats", "coco_annotator")
    for source in [each for each in sets if each.name not in without_images]:
        written = datasets.convert(source, tmp_path / source.name)
        report = audit.check(tmp_path / source.name)
        assert report.ok, str(report)
        assert report.records == sum(written.images.values())
        assert report.statistics.objects.total() == sum(written.objects.values())


@pytest.mark.parametrize("channels", [1, 3])
def test_twelve_bits_in_another_tools_records_are_an_error(tmp_path, channels):
    with tf.io.TFRecordWriter(path := str(tmp_path / "a.tfrecord")) as writer:
        for top in (4095, 65535):
            image = tf.io.encode_png(np.full([4, 4, channels], top, np.uint16)).numpy()
            example = tf.train.Example()
            example.features.feature["image/encoded"].bytes_list.value.append(image)
            writer.write(example.SerializeToString())

    def errors_with(label_map):
        found = audit.check(path, label_map=label_map, progress=False).findings
        return [(each.code, each.record) for each in found if each.severity == "error"]

    assert errors_with(None) == [("image-bit-depth", 0)]
    assert errors_with('item { id: 1 name: "a" }\n# bit_depth: 16') == []
