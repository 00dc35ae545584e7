import numpy as np
import pytest
from google.protobuf import text_format

from detection_ops.compat.object_detection.protos import string_int_label_map_pb2
from detection_ops.compat.object_detection.utils import label_map_util as util

TEXT = """
item { id: 4 name: "dog" display_name: "Dog" ancestor_ids: 1 frequency: RARE instance_count: 0 }
item { id: 1 name: "animal" descendant_ids: [4, 2] }
item { id: 4 name: "hound" }
item { id: 2 name: "cat" keypoints { id: 0 label: "nose" } keypoints { id: 1 label: "tail" } }
"""
DOG = {"id": 4, "name": "Dog", "frequency": "r", "instance_count": 0}
ANIMAL = {"id": 1, "name": "animal"}
CAT = {"id": 2, "name": "cat", "keypoints": {"nose": 0, "tail": 1}}


def message(text):
    return text_format.Merge(text, string_int_label_map_pb2.StringIntLabelMap())


@pytest.fixture
def path(tmp_path):
    (tmp_path / "map.pbtxt").write_text(TEXT)
    return str(tmp_path / "map.pbtxt")


def test_dicts_from_a_path_or_a_message(path):
    assert util.load_labelmap(path) == message(TEXT)
    assert util.get_max_label_map_index(message(TEXT)) == 4
    for source in (path, message(TEXT)):
        ids = {"dog": 4, "animal": 1, "hound": 4, "cat": 2}
        assert util.get_label_map_dict(source) == ids
        assert util.get_label_map_dict(source, use_display_name=True) == {"Dog": 4, "": 2}
        assert util.get_label_map_dict(source, False, True) == {**ids, "background": 0, "3": 3}
        assert util.get_keypoint_label_map_dict(source) == {"nose": 0, "tail": 1}


def test_categories(path):
    assert util.create_categories_from_labelmap(path) == [DOG, ANIMAL, CAT]
    assert util.create_category_index_from_labelmap(path, False)[4] == {**DOG, "name": "dog"}
    assert util.convert_label_map_to_categories(message(TEXT), 2) == [ANIMAL, CAT]
    assert util.convert_label_map_to_categories(None, 1) == [{"id": 1, "name": "category_1"}]
    assert util.create_class_agnostic_category_index() == {1: {"id": 1, "name": "object"}}


def test_hierarchy(path):
    ancestors, descendants = util.get_label_map_hierarchy_lut(path)
    assert (ancestors.shape, ancestors.dtype) == ((4, 4), np.float64)
    assert np.argwhere(ancestors).tolist() == [[3, 0]]
    assert np.argwhere(descendants).tolist() == [[0, 1], [0, 3]]
    with_self, _ = util.get_label_map_hierarchy_lut(path, include_identity=True)
    assert with_self[3].tolist() == [1, 0, 0, 1]


def test_the_background_may_have_id_0_and_a_repeated_field_keeps_its_last_value(tmp_path):
    path = tmp_path / "map.pbtxt"
    path.write_text('item { id: 0 name: "background" } item { id: 1 id: 2 name: "a" }')
    assert util.get_label_map_dict(path) == {"background": 0, "a": 2}


@pytest.mark.parametrize(
    ("read", "text", "error"),
    [
        (util.get_label_map_dict, 'id: 0 name: "cat"', '"cat" the id 0'),
        (util.get_label_map_dict, 'id: -1 name: "cat"', "id -1"),
        (util.get_label_map_hierarchy_lut, "id: 1 ancestor_ids: 0", "to the id 0"),
        (util.get_keypoint_label_map_dict, "id: 1 keypoints {id: 0} keypoints {id: 1}", "label"),
        (
            util.create_categories_from_labelmap,
            'id: 1 keypoints {id: 0 label: "a"} keypoints {id: 0 label: "b"}',
            "id 0 twice",
        ),
    ],
)
def test_bad_maps(read, text, error):
    with pytest.raises(ValueError, match=error):
        read(message(f"item {{ {text} }}"))
