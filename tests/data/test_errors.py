import os
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import data, layers
from detection_ops.data import diagnosis
from detection_ops.decoding.validation import rules
from detection_ops.errors import DataError
from detection_ops.records import framing
from tests.data import support
from tests.data.support import DECODE, NOISE, error_of, garbled, ids, numbered, undecodable, write
from tests.decoding.records import BOXES, MASKS, encode, mutated, record
from tests.modes import exhaustive

pytestmark = pytest.mark.usefixtures("load_renderer")
SWAPPED = {"object__bbox__xmin": [0.9, 0.0]}
SKIP_ALL = {"on_error": "skip", "max_bad_share": 1}


def test_an_error_names_the_file_the_record_and_the_image(tmp_path):
    path = tmp_path / "ä [1].tfrecord"
    batches = iter(data.load(write(path, [0, 1, 2, b"", *range(20)]), DECODE, batch_size=2))
    assert ids([next(batches)]) == [0, 1]
    assert f"{path}, record 3: these bytes are not a tf.train.Example" in error_of(batches)
    for bad, expected in [
        (numbered(18, **SWAPPED), "record 18 (18.png): object 0 has xmin 0.9 > xmax 0.75"),
        (undecodable(18), "record 18 (18.png): the compressed pixels"),
        (garbled(18), "record 18: these bytes are not a tf.train.Example"),
    ]:
        dataset = data.load(write(path, [*range(18), bad, 19, 20, 21]), DECODE, batch_size=2)
        assert error_of(dataset.take(99).prefetch(1)).startswith(f"{path}, {expected}")


@pytest.mark.slow
def test_the_error_of_a_users_step_is_kept_and_its_record_logged_or_counted(tmp_path):
    def fussy(sample):
        tf.debugging.assert_none_equal(sample["source_id"], "2", message="I do not like two")
        return sample

    path = write(tmp_path / "a", range(5))
    assert "I do not like two" in error_of(data.load(path, [DECODE, fussy], batch_size=2))
    dataset = data.load(path, [DECODE, fussy], batch_size=2, on_error="skip")
    assert ids(dataset) == [0, 1, 3, 4]
    assert dataset.skipped.counts == {"step-failed": 1}
    assert dataset.skipped.messages[0].startswith(f"{path}, record 2 (2.png): ")


def damaged_files(folder):
    """Files of three records, each damaged in its last; and the bytes that this one takes."""
    whole = Path(write(folder / "whole", range(3))).read_bytes()
    last = len(whole) // 3
    start = len(whole) - last

    def flipped(at):
        return whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]

    packer = zlib.compressobj(wbits=31)
    unfinished = packer.compress(whole[:start]) + packer.flush(zlib.Z_SYNC_FLUSH)
    contents = {
        "cut-in-body": (whole[:-9], last - 9),
        "cut-in-header": (whole[: start + 5], 5),
        "flipped-body": (flipped(start + 40), last),
        "flipped-length": (flipped(start + 6), last),
        "gzip-unfinished": (unfinished, None),
        "zlib-cut": (zlib.compress(whole, 0)[:-50], None),
    }
    for name, (content, _) in contents.items():
        (folder / name).write_bytes(content)
    return {str(folder / name): lost for name, (_, lost) in contents.items()}


@pytest.mark.parametrize("options", [{}, {"training": True, "shuffle": False, "epochs": 1}])
def test_damaged_framing_is_one_error_with_the_bytes_lost(tmp_path, capfd, options):
    damaged = damaged_files(tmp_path)
    (tmp_path / "empty").touch()
    (tmp_path / "short").write_bytes(b"abc")
    files = [*damaged, tmp_path / "empty", tmp_path / "short", tmp_path / "whole"]
    dataset = data.load(files, DECODE, batch_size=4, **SKIP_ALL, **options)
    assert ids(dataset) == [0, 1] * 6 + [0, 1, 2]
    checksums = {"corrupt-file": 2} if options else {"corrupt-file": 1, "damaged-file": 1}
    assert dataset.skipped.counts == {"truncated-file": 5, "empty-file": 1, **checksums}
    log = capfd.readouterr().err
    for path, lost in damaged.items():
        [message] = [each for each in dataset.skipped.messages if each.startswith(path)]
        assert message.startswith(f"{path}, record 2: the ")
        assert "[damaged-file]" in message or (f"and {lost} of its" if lost else "about") in message
        assert f"skipped {message}" in log


def test_damaged_framing_stops_training_by_default(tmp_path):
    path = list(damaged_files(tmp_path))[1]
    dataset = data.load(path, DECODE, batch_size=1, training=True)
    assert f"{path}, record 2: the file is truncated" in error_of(dataset.take(3))


def make_a_loop(path):
    os.remove(path)
    os.symlink(path, path)


@pytest.mark.parametrize("gone", [os.remove, exhaustive(make_a_loop)])
@pytest.mark.slow
def test_a_file_that_cannot_be_opened_any_more_is_an_error(tmp_path, gone):
    paths = support.write_shards(tmp_path, [2, 2, 2])
    strict, lenient = (data.load(paths, DECODE, batch_size=9, **o) for o in ({}, SKIP_ALL))
    gone(paths[1])
    assert f"{paths[1]}, record 0: the record cannot be read" in error_of(strict)
    assert ids(lenient) == [0, 1, 4, 5]
    assert lenient.skipped.counts == {"damaged-file": 2}


@pytest.mark.parametrize("shuffle", [True, pytest.param(False, marks=pytest.mark.slow)])
@pytest.mark.slow
def test_endless_skipping_stops_when_all_files_are_gone(tmp_path, shuffle):
    path = write(tmp_path / "a", range(3))
    batches = iter(
        data.load(path, DECODE, batch_size=2, training=True, shuffle=shuffle, **SKIP_ALL)
    )
    next(batches)
    os.remove(path)
    assert "no usable record" in error_of(batches)


def test_empty_shards_among_others_lose_nothing(tmp_path):
    paths = support.write_shards(tmp_path, [0, 2, 0, 0, 1])
    assert data.count(paths) == 3
    with pytest.warns(UserWarning, match="part-0.tfrecord holds no record, nor do 2 more"):
        assert ids(data.load(paths, DECODE, batch_size=2)) == [0, 1, 2]
    lenient = data.load(paths, DECODE, batch_size=2, on_error="skip")
    assert ids(lenient) == [0, 1, 2]
    assert lenient.skipped.counts == {"empty-file": 3}


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_file_without_records_is_refused_at_once(tmp_path, on_error):
    header = struct.pack("<Q", 2**50)
    for content, expected in [
        (b"", "holds no record"),
        (b"12345", "too short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (header + framing.compute_checksum(header), "over the limit"),
    ]:
        (tmp_path / "a").write_bytes(content)
        with pytest.raises(DataError, match=expected):
            data.load(tmp_path / "a", DECODE, batch_size=1, on_error=on_error)


@pytest.mark.slow
def test_skipping_counts_by_cause_and_stops_above_the_fraction(tmp_path):
    bad = [numbered(0, **SWAPPED), undecodable(0), garbled(0), numbered(0, **SWAPPED)]
    path = write(tmp_path / "a", [bad[0], *range(16), *bad[1:]])
    dataset = data.load(path, DECODE, batch_size=5, on_error="skip", max_bad_share=0.2)
    batches = list(dataset)
    assert ids(batches) == list(range(16))
    assert [len(batch["image"]) for batch in batches] == [4, 5, 5, 2]
    assert dataset.skipped.counts == {"box-inverted": 2, "undecodable": 1, "not-an-example": 1}
    for records, expected in [
        ([*bad, *range(16), bad[0]], "5 of the 21 records read are bad, over max_bad_share=0.2"),
        ([0, bad[0]] * 500, "22 of the 45 records"),
        ([bad[0]] * 25 + [0] * 200, "25 of the 25 records read are bad, over max_bad_share=0.2"),
    ]:
        options = {"batch_size": 5, "on_error": "skip", "max_bad_share": 0.2}
        assert expected in error_of(data.load(write(tmp_path / "a", records), DECODE, **options))


@pytest.mark.slow
@pytest.mark.parametrize("epochs", [None, 1])
def test_an_input_with_no_usable_record_is_an_error(tmp_path, epochs):
    path = write(tmp_path / "a", [garbled(0), b"text"] * 4)
    dataset = data.load(path, DECODE, batch_size=2, training=True, epochs=epochs, **SKIP_ALL)
    assert "no usable record" in error_of(dataset)


def test_an_input_with_no_usable_record_is_searched_once(tmp_path, monkeypatch):
    checked, find_error = [], diagnosis.find_error

    def counted(planner, key):
        checked.append(key.name.rpartition(",")[0])
        return find_error(planner, key)

    monkeypatch.setattr(diagnosis, "find_error", counted)
    path = write(tmp_path / "a", [b"text"] * 8)
    steps = [DECODE, layers.MixUp()]
    dataset = data.load(path, steps, batch_size=8, training=True, epochs=1, **SKIP_ALL)
    assert "no usable record" in error_of(dataset)
    assert checked.count(path) == 8 + 7  # Each record, and then the others as a stand-in.


@pytest.mark.slow
def test_partners_are_shuffled_and_a_bad_one_costs_nothing(tmp_path):
    good = [numbered(n, object__class__label=[n + 1] * 2) for n in range(12)]
    path = write(tmp_path / "a", [*good, undecodable(12), garbled(13)])
    steps = [DECODE, layers.MixUp()]
    dataset = data.load(path, steps, batch_size=14, training=True, epochs=3, on_error="skip")
    pairs = [batch["groundtruth_classes"].numpy()[:, ::2] - 1 for batch in dataset]
    assert [sorted(epoch[:, 0]) for epoch in pairs] == [list(range(12))] * 3
    assert len({tuple(pair) for epoch in pairs for pair in epoch}) > 25
    assert dataset.skipped.counts == {"undecodable": 3, "not-an-example": 3}


def png_claiming(height, width):
    image = encode(NOISE)
    header = b"IHDR" + struct.pack(">II", width, height) + image[24:29]
    return image[:12] + header + struct.pack(">I", zlib.crc32(header)) + image[33:]


@pytest.mark.slow
def test_limits_can_be_lowered(tmp_path):
    masks = [encode(mask) for mask in MASKS]
    one = record({"object/mask": masks[:1]}, BOXES[:1])
    many = {"object/class/text": None, "object/class/label": [1] * 4, "object/mask": masks * 2}
    bad = [
        record({"filename": "x" * 9000}),
        record({"encoded": encode(NOISE[:20, :20])}, []),
        record(many, [*BOXES] * 2),
        record({"object/mask": masks}),
    ]
    limits = {"max_record_bytes": 5000, "max_pixels": 99, "max_objects": 3, "max_mask_bytes": 50}
    decode = layers.DecodeExample(masks=True, **limits)
    dataset = data.load(write(tmp_path / "a", [*bad, one]), decode, batch_size=9, **SKIP_ALL)
    assert [len(batch["image"]) for batch in dataset] == [1]
    codes = ["record-too-large", "image-too-large", "too-many-objects", "masks-too-large"]
    assert dataset.skipped.counts == dict.fromkeys(codes, 1)


UNDER_A_CAP = """
import resource
from detection_ops import data, layers
steps = [layers.DecodeExample(), layers.Letterbox(64)]
options = {"on_error": "skip", "max_bad_share": 1, "renderer": sys.argv[2]}
batches = data.load(sys.argv[1], steps, batch_size=1, **options)
used = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**30, used + 2**30))
print([int(batch["num_groundtruth_boxes"][0]) for batch in batches], batches.skipped.counts)
"""


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux's memory cap")
def test_under_a_memory_cap_large_records_pass_and_false_claims_are_refused(
    tmp_path, load_renderer
):
    photo = encode(np.zeros((10_000, 10_000), np.uint8), "JPEG")
    small = encode(NOISE, "JPEG")
    at = small.index(b"\xff\xc0") + 5
    crowd = {"object/class/text": None, "object/class/label": [1] * 10_000}
    stored = [
        numbered(0, encoded=png_claiming(60_000, 60_000)),
        numbered(1, encoded=small[:at] + struct.pack(">HH", 65_000, 65_000) + small[at + 4 :]),
        numbered(2, encoded=photo),
        record(crowd, [BOXES[0]] * 10_000),
    ]
    path = write(tmp_path / "a", stored)
    output = support.output_of(support.python(UNDER_A_CAP, path, load_renderer))
    assert output.strip() == "[2, 10000] {'image-too-large': 2}"


@pytest.mark.parametrize("count", [pytest.param(1000, marks=pytest.mark.slow), exhaustive(5000)])
def test_every_mutated_record_is_delivered_or_counted(tmp_path, count):
    random = np.random.default_rng(7)
    masks = [encode(np.pad(mask, [(0, 26), (0, 40)])) for mask in MASKS]
    originals = [numbered(0, encoded=encode(NOISE, k), object__mask=masks) for k in ("JPEG", "PNG")]
    path = write(tmp_path / "a", [mutated(random, originals[n % 2]) for n in range(count)])
    steps = [
        layers.DecodeExample(masks=True),
        layers.RandomFlip(),
        layers.ScaleJitter(32, (0.5, 2)),
    ]
    dataset = data.load(path, steps, batch_size=50, training=True, epochs=1, **SKIP_ALL)
    delivered = sum(len(batch["image"]) for batch in dataset)
    assert delivered + dataset.skipped.total == count
    assert len(dataset.skipped.messages) == dataset.skipped.total
    assert delivered > count / 10
    assert 8 <= len(dataset.skipped.counts.keys() & rules.CODES) == len(dataset.skipped.counts)


def test_one_flipped_byte_costs_one_record_and_changed_files_are_noticed(tmp_path):
    paths = support.write_shards(tmp_path, [9, 1])
    (tmp_path / "empty").touch()
    content = bytearray(Path(paths[0]).read_bytes())
    for at in (3, 4 * len(content) // 9 + 50):  # In the first header, and in the fifth record.
        content[at] ^= 1
    Path(paths[0]).write_bytes(content)
    options = {"batch_size": 4, "training": True, "epochs": 1, "max_bad_share": 1}
    dataset = data.load([*paths, tmp_path / "empty"], DECODE, on_error="skip", **options)
    assert sorted(ids(dataset)) == [1, 2, 3, 5, 6, 7, 8, 9]
    assert dataset.skipped.counts == {"corrupt-file": 1, "damaged-file": 1, "empty-file": 1}
    assert any(each.startswith(f"{paths[0]}, record 4: ") for each in dataset.skipped.messages)

    os.remove(paths[1])
    assert sorted(ids(dataset)) == [1, 2, 3, 5, 6, 7, 8]
    for grown_or_replaced in ([9, 10], [8]):
        write(Path(paths[1]), grown_or_replaced)
        assert f"{paths[1]}: the file has changed since" in error_of(dataset)


def test_a_stand_in_keeps_a_static_batch_whole_and_later_ones_in_place(tmp_path):
    good = write(tmp_path / "a", range(20))
    bad = write(tmp_path / "b", [garbled(n) if n in (3, 11) else n for n in range(20)])
    options = {"batch_size": 4, "training": True, "on_error": "skip"}
    expected = np.array(ids(data.load(good, DECODE, **options).take(10)))
    dataset = data.load(bad, DECODE, **options)
    found = np.array(ids(dataset.take(10)))
    np.testing.assert_array_equal(found != expected, np.isin(expected, [3, 11]))
    assert dataset.skipped.counts == {"not-an-example": 4}


@pytest.mark.parametrize("options", [{}, {"training": True, "shuffle": "buffer", "epochs": 1}])
def test_a_cut_zlib_stream_is_an_error(tmp_path, options):
    packer = zlib.compressobj()
    records = Path(write(tmp_path / "a", range(3))).read_bytes()
    (tmp_path / "a").write_bytes(packer.compress(records) + packer.flush(zlib.Z_SYNC_FLUSH))
    error = error_of(data.load(tmp_path / "a", DECODE, batch_size=2, **options))
    assert error.startswith(f"{tmp_path / 'a'}, record 3: the file is truncated")


def test_a_layer_that_fails_to_trace_leaves_tensorflow_as_it_was():
    class Broken(layers.SampleLayer):
        def apply(self, plan, context):
            raise KeyError("broken")

    with pytest.raises(KeyError, match="broken"):
        data.load([{"image": np.zeros((2, 2, 3), np.uint8)}], [Broken()], batch_size=1)
    assert tf.compat.v1.get_variable_scope().caching_device is None
