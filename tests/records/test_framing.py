import gzip
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from detection_ops import data
from detection_ops.records import framing
from tests.data.support import PACKERS, write

# The lengths 0x8B1F and 0x9C78 start a plain file with the signatures of GZIP and ZLIB.
RECORDS = [np.random.default_rng(n).bytes(n) for n in (0x8B1F, 0, 0x9C78, 1, 2**21)]


def read_until_damage(path, **options):
    found = []
    with pytest.raises(framing.DamagedFileError) as caught:
        for _, record in framing.read(path, **options):
            found.append(record)
    damage = pickle.loads(pickle.dumps(caught.value)).damage
    assert str(caught.value).startswith(f"{path}, record {len(found)}: ")
    assert damage.index == len(found)
    return found, damage


@pytest.mark.parametrize("first", [0, 1, 2])
@pytest.mark.parametrize("kind", PACKERS)
def test_reads_what_tensorflow_wrote(tmp_path, kind, first):
    path = write(tmp_path / "a", RECORDS[first:], kind)
    assert framing.detect_compression(path) == kind
    assert list(framing.read(path)) == list(enumerate(RECORDS[first:]))
    assert data.count(path) == len(RECORDS) - first


def test_reads_joined_gzip_files(tmp_path):
    part = Path(write(tmp_path / "a", [b"a", b"b"], "GZIP")).read_bytes()
    (tmp_path / "a").write_bytes(part * 2)
    assert [record for _, record in framing.read(tmp_path / "a")] == [b"a", b"b"] * 2


def test_every_cut_and_every_flipped_byte_is_placed(tmp_path):
    path = tmp_path / "a"
    whole = Path(write(path, [b"1234"] * 3)).read_bytes()
    for at in range(1, 60):
        if at % 20:
            path.write_bytes(whole[:at])
            found, damage = read_until_damage(path)
            assert (len(found), damage.bytes_lost) == divmod(at, 20)
            assert damage.code == "truncated-file"
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :])
        found, damage = read_until_damage(path)
        assert (len(found), damage.bytes_lost) == (at // 20, 20)
        assert damage.code == "corrupt-file" or at < 8


@pytest.mark.parametrize("kind", ["GZIP", "ZLIB"])
def test_a_cut_compressed_file_gives_what_precedes_the_cut(tmp_path, kind):
    path = write(tmp_path / "a", RECORDS, kind)
    os.truncate(path, 100_000)
    found, damage = read_until_damage(path)
    assert (found, damage.code) == (RECORDS[:4], "truncated-file")
    assert damage.bytes_lost == pytest.approx(100_000 - sum(map(len, found)), abs=500)
    with pytest.raises(framing.DamagedFileError):
        data.count(path)


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (b"", "empty-file", "no record"),
        (gzip.compress(b"", mtime=0), "empty-file", "no record"),
        (b"version https://git-lfs.github.com/spec/v1\n", "lfs-pointer", "git lfs pull"),
        (b'\xef\xbb\xbf {"images": [], "annotations": []}', "not-a-tfrecord", "JSON"),
        (gzip.compress(b"<annotation></annotation>", mtime=0), "not-a-tfrecord", "XML"),
        (b"x^2,y^2\n1,2\n3,4\n", "not-a-tfrecord", "not a TFRecord"),
    ],
)
def test_says_what_another_file_is(tmp_path, content, code, words):
    (tmp_path / "a").write_bytes(content)
    _, damage = read_until_damage(tmp_path / "a")
    assert (damage.code, damage.bytes_lost) == (code, len(content))
    assert words in damage.message


def test_a_record_over_the_limit_is_not_read(tmp_path):
    found, damage = read_until_damage(write(tmp_path / "a", RECORDS), max_record_bytes=2**20)
    assert (found, damage.code) == (RECORDS[:4], "record-too-large")


def test_counting_needs_no_tensorflow(tmp_path):
    code = "import sys, detection_ops.data as d; "
    code += "print(d.count(sys.argv[1]), 'tensorflow' in sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", code, write(tmp_path / "a", range(3))])
    assert output.split() == [b"3", b"False"]
