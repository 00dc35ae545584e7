import pytest

from detection_ops import files
from detection_ops.errors import DataError, UsageError

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "text", ["é", "café", "Größe\n€ 5\n", "café\n\x1a", "x" * 300_000 + "é\n"], ids=len
)
def test_text_is_decoded_and_its_encoding_named(text, encoding):
    raw = text.replace("\n", "\r\n").encode(encoding)
    assert files.decode_text(raw, "names.txt") == (text, encoding.removesuffix("-sig"))


def test_empty_and_ascii_files_are_utf8():
    assert files.decode_text(b"", "a") == ("", "utf-8")
    assert files.decode_text(b"cat\rdog", "a") == ("cat\ndog", "utf-8")


def test_a_stated_encoding_is_used(tmp_path):
    (tmp_path / "names.txt").write_bytes("猫\n".encode("gbk"))
    assert files.read_text(tmp_path / "names.txt", "GBK") == "猫\n"
    with pytest.raises(DataError, match=r"names\.txt is not a text file in ascii"):
        files.read_text(tmp_path / "names.txt", "ascii")
    with pytest.raises(UsageError, match='"klingon" is not an encoding'):
        files.read_text(tmp_path / "names.txt", "klingon")


def test_binary_data_is_refused():
    with pytest.raises(DataError, match=r"photo\.png is not a text file"):
        files.decode_text(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1", "photo.png")
