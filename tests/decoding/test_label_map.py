import re
import subprocess
import sys

import pytest

from detection_ops.decoding import LabelMap
from detection_ops.decoding.label_map import as_label_map
from detection_ops.errors import DataError

CLEAN = 'item {\n  id: 1\n  name: "café"\n}\nitem {\n  id: 3\n  name: "dog"\n}\n'


def test_real_maps_load_and_come_back_from_text(shared_data):
    paths = sorted(shared_data.glob("label_maps/*/*"))
    assert len(paths) == 26
    for path in paths:
        loaded = LabelMap.load(path)
        text = re.sub(r"keypoints \{.*?\}", "", path.read_text("utf-8"), flags=re.DOTALL)
        assert set(loaded.names) == set(map(int, re.findall(r"\bid: *(\d+)", text))), path
        assert LabelMap.from_text(loaded.to_text()) == loaded


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace(" ", "\xa0").encode(),
        re.sub(r'"(\w+)"', "\u201c\\1\u201d", CLEAN).encode(),
        re.sub(r'"(\w+)"', "\u2018\\1\u2019", CLEAN).encode(),
        ("# it's {mine}\n// too\n/* and\nthis */" + CLEAN.replace("1\n", "1 # one\n")).encode(),
        CLEAN.replace("}", "},").replace("1\n", "1,\n").encode(),
        CLEAN.replace("name", "display_name").encode(),
        (CLEAN + CLEAN).encode(),
    ],
)
def test_maps_as_people_save_them(tmp_path, content):
    (tmp_path / "map.pbtxt").write_bytes(content)
    loaded = LabelMap.load(tmp_path / "map.pbtxt")
    assert (loaded.ids, loaded.num_classes) == ({"café": 1, "dog": 3}, 3)


def test_quotes_and_comment_marks_inside_names_stay():
    names = {1: "a \u201cb\u201d", 2: "#1 // x", 3: 'it\'s "so"\\', 4: "猫\xa0\n}"}
    assert LabelMap.from_text(LabelMap.from_names(names).to_text()).names == names
    typed = "item { id: 1 name: \u2018man\u2019s hat\u2019 }"
    assert LabelMap.from_text(typed).ids == {"man\u2019s hat": 1}


def test_background_aliases_and_display_names():
    loaded = LabelMap.from_text(
        'item { id: 2 name: "/m/1" display_name: "Cat" } item { id: 2 name: "kitten" }'
        'item { id: 0 name: "__background__" }'
    )
    assert loaded.ids == {"/m/1": 2, "kitten": 2, "__background__": 0}
    assert list(loaded.names.items()) == [(0, "__background__"), (2, "Cat")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("dog", "café"), 'line 5: "café" has the id 3 here and 1 above'),
        (CLEAN.replace("id: 3", ""), "line 5: this item has no id"),
        (CLEAN.replace("id: 1", "id: 0"), "line 1: .* id 0, which stands for the background"),
        (CLEAN.replace("3", "-3"), "line 5: .* the id -3"),
        (CLEAN.replace('name: "dog', 'nmae: "dog'), 'line 7: .*Did you mean "name"'),
        (CLEAN.replace("}\nitem {", ""), 'line 5: "id" is given twice'),
        (CLEAN.replace("}\n", "", 1), 'line 4: "item" starts inside another block'),
        (CLEAN.replace('"dog"', "dog"), "line 7: cannot read `name: dog`"),
        (CLEAN[:-2], "line 7: cannot read"),
        ("cat\ndog\n", "line 1: this is not a label map"),
        ("\n", "has no classes"),
    ],
)
def test_what_is_ambiguous_names_the_file_and_line(tmp_path, text, message):
    (tmp_path / "map.pbtxt").write_text(text, "utf-8")
    with pytest.raises(DataError, match=f"map.pbtxt,? {message}"):
        LabelMap.load(tmp_path / "map.pbtxt")


def test_every_way_to_give_a_map(tmp_path):
    (tmp_path / "map.pbtxt").write_text(CLEAN, "utf-8")
    wanted = LabelMap.from_text(CLEAN)
    for source in (tmp_path / "map.pbtxt", CLEAN, {"1": "café", 3: "dog"}, wanted.proto, wanted):
        assert as_label_map(source) == wanted


def test_needs_no_tensorflow():
    code = "import sys; from detection_ops.decoding import LabelMap; "
    subprocess.run(
        [sys.executable, "-c", code + "sys.exit('tensorflow' in sys.modules)"], check=True
    )
