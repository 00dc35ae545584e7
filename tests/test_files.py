import ntpath
import warnings

import pytest

from detection_ops import files
from detection_ops.errors import DataError, UsageError

ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "text", ["Größe\n€ 5\n", "café\n" * 30 + "\x1a", "x" * 300_000 + "é\n"], ids=len
)
def test_text_is_decoded_and_its_encoding_named(text, encoding):
    raw = text.replace("\n", "\r\n").encode(encoding)
    assert files.decode_text(raw, "names.txt") == (text, encoding.removesuffix("-sig"))


def test_empty_and_short_files():
    assert files.decode_text(b"", "a") == ("", "utf-8")
    assert files.decode_text(b"cat\rdog", "a") == ("cat\ndog", "ascii")
    for encoding in ("utf-8", "utf-16", "cp1252"):
        assert files.decode_text("é".encode(encoding), "a") == ("é", encoding)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["piña\n", "cœur", "CITTÀ 1", "é\x1a", "0 .5 .5 .1 .1\n\x1a"])
def test_short_names_and_the_end_mark_of_dos(text, encoding):
    assert files.decode_text(text.replace("\n", "\r").encode(encoding), "a")[0] == text


@pytest.mark.parametrize("encoding", ["gbk", "shift_jis", "big5", "euc_kr"])
def test_east_asian_text_is_read_in_its_stated_encoding(encoding):
    assert files.decode_text("犬\r\n".encode(encoding), "a", encoding) == ("犬\n", encoding)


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


@pytest.mark.parametrize(
    ("pattern", "wanted"),
    [
        ("*.rec", ["a.rec"]),
        ("**/*.rec", ["a.rec", "x [1]/y/e.rec", "x/b.rec", "x/y/c.rec"]),
        ("x/**", ["x/b.rec", "x/s-00000-of-00001", "x/y/c.rec"]),
        ("**/y/[cd].rec", ["x/y/c.rec"]),
        ("*/b.rec", ["x/b.rec"]),
        ("x [1]/**/*.rec", ["x [1]/y/e.rec"]),
        (".*.rec", ["._a.rec"]),
        ("x/s@1", ["x/s-00000-of-00001"]),
    ],
)
@pytest.mark.parametrize("scheme", ["", "file://"], ids=["local", "url"])
def test_patterns_match_alike_everywhere(tmp_path, scheme, pattern, wanted):
    hidden = ["._a.rec", ".partial-0/d.rec"]
    for name in (*hidden, "a.rec", "x/b.rec", "x/s-00000-of-00001", "x/y/c.rec", "x [1]/y/e.rec"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    root = f"{scheme}{tmp_path}"
    assert files.match(f"{root}/{pattern}") == [f"{root}/{name}" for name in wanted]


def test_a_url_is_joined_with_slashes_on_windows(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("os.path", ntpath)
        joined = [files.join(folder, "a") for folder in ("ram://x", "ram://x/", "C:\\x")]
    assert joined == ["ram://x/a", "ram://x/a", "C:\\x\\a"]


def test_only_a_detected_encoding_other_than_utf8_is_warned_of(tmp_path):
    path = tmp_path / "names.txt"
    path.write_bytes("Größe".encode("cp1252"))
    with pytest.warns(UnicodeWarning, match=r"names\.txt is not UTF-8.*cp1252.*--encoding"):
        assert files.read_text_with_warning(path) == "Größe"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert files.read_text_with_warning(path, "cp1252") == "Größe"
        path.write_bytes("Größe".encode("utf-8-sig"))
        assert files.read_text_with_warning(path) == "Größe"
