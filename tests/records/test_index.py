import gzip
import zlib

import numpy as np
import pytest
import tensorflow as tf

from detection_ops.records import framing, index

RECORDS = [bytes(40), b"", b"\x01\0\0\0\0\0\0\0abcd" * 3, np.random.default_rng(0).bytes(300), b"z"]
STARTS = np.cumsum([0, *(len(each) + 16 for each in RECORDS)])


@pytest.fixture
def whole(tmp_path):
    with tf.io.TFRecordWriter(str(tmp_path / "whole")) as writer:
        for each in RECORDS:
            writer.write(each)
    return (tmp_path / "whole").read_bytes()


def indexed(content, folder):
    (folder / "a").write_bytes(content)
    told = []
    found = index.IndexedFile(str(folder / "a"), progress=told.append)
    assert sum(told) == len(content)
    return {found.number(at): found[at] for at in range(len(found))}, found.damages


def test_a_whole_file(whole, tmp_path):
    assert indexed(whole, tmp_path) == (dict(enumerate(RECORDS)), [])


@pytest.mark.parametrize("number", range(len(RECORDS)))
def test_any_flipped_byte_of_a_header_costs_its_record_alone(whole, tmp_path, number):
    for at in range(STARTS[number], STARTS[number] + 12):
        content = whole[:at] + bytes([whole[at] ^ 0x40]) + whole[at + 1 :]
        found, [damage] = indexed(content, tmp_path)
        assert found == {n: each for n, each in enumerate(RECORDS) if n != number}
        assert (damage.index, damage.code) == (number, "corrupt-file")
        assert damage.bytes_lost == len(RECORDS[number]) + 16


@pytest.mark.parametrize("kept", [5, 12, 200])
def test_a_cut_file_keeps_its_whole_records(whole, tmp_path, kept):
    found, [damage] = indexed(whole[: STARTS[3] + kept], tmp_path)
    assert list(found.values()) == RECORDS[:3]
    assert (damage.index, damage.code, damage.bytes_lost) == (3, "truncated-file", kept)


@pytest.mark.parametrize("pack", [gzip.compress, zlib.compress])
@pytest.mark.parametrize("seek_points", [0, 3, 100])
def test_any_record_of_a_compressed_file_is_read_from_few_seek_points(tmp_path, pack, seek_points):
    random = np.random.default_rng(0)
    records = [random.bytes(random.integers(9000)) + bytes(9000) for _ in range(80)]
    framed = [framing.frame(record) for record in records]
    (tmp_path / "a").write_bytes(pack(b"".join(framed[:30])) + pack(b"".join(framed[30:])))
    found = index.IndexedFile(str(tmp_path / "a"), seek_points)
    order = [*random.permutation(80), *range(80)]
    assert [found[at] for at in order] == [records[at] for at in order]
    assert min(seek_points, 2) <= len(found._points) <= seek_points
