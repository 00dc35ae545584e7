import copy
import pathlib

import keras
import numpy as np
import pytest
import tensorflow as tf

from detection_ops import fields
from detection_ops.decoding import LabelMap, SampleReader
from detection_ops.decoding.validation import rules
from tests.decoding import records
from tests.decoding.records import BOXES, MASKS, PIXELS, encode, record

same = np.testing.assert_array_equal
NAN = float("nan")
REAL = ["domino", "pets", "raccoon", "roboflow", "toy", "vott"]
NAMES = {1: "cat", 2: "dog"}
PNGS = [encode(mask) for mask in MASKS]
BMP_CHANNEL = encode(PIXELS[..., 1], "BMP")
DARK_RED = [encode(mask[..., None] * np.uint8([1, 0, 0])) for mask in MASKS]
PLAIN = SampleReader(NAMES)
BARE = SampleReader()
FULL = SampleReader(
    records.HIERARCHY,
    masks=True,
    num_keypoints=2,
    keypoint_depths=True,
    multiclass_scores=True,
    dense_pose=True,
    track_ids=True,
    context_features=True,
    num_additional_channels=1,
    expand_hierarchy=True,
    fields=[
        fields.Field("note", feature="image/note", dtype="string"),
        fields.Field("speed", feature="image/speed", padding=-1),
        {"key": "corner", "kind": "point", "feature": "image/corner", "per_object": False},
    ],
    max_record_bytes=5000,
    max_pixels=500,
    max_objects=3,
    max_mask_bytes=500,
)
SKELETAL = SampleReader(
    records.SKELETON, True, 3, keypoint_names=True, resize_masks=True, on_unknown_label="use_id"
)
EVERYTHING = {
    "object/class/text": ["pug", "car"],
    "object/mask": PNGS,
    "object/keypoint/y": [0.1, NAN, 0.3, 0.4],
    "object/keypoint/x": [0.5, 0.6, 0.7, 0.8],
    "object/class/multiclass_scores": [1.0, 2, 3, 4, 5, 6],
    "object/densepose/num": [0, 1],
    "object/densepose/part_index": [9],
    **{f"object/densepose/{axis}": [0.5] for axis in "yxvu"},
    **{"context_features": [1.0, 2], "context_feature_length": 2},
    "additional_channels/encoded": encode(PIXELS[..., 1]),
    **{"note": ["a", "b"], "corner": [0.25, 0.75], "class/label": [2]},
}


def full(changes=(), **options):
    return record({**EVERYTHING, **dict(changes)}, **options)


def named_points(texts):
    points = {f"object/keypoint/{axis}": [0.1, 0.2, 0.3, 0.4] for axis in "yx"}
    return {"object/mask": PNGS, "object/keypoint/text": texts, **points}


def second_box(*box):
    return record(boxes=[BOXES[0], box])


def test_absent_lists_get_defaults():
    parsed = PLAIN.read(record({"object/is_crowd": [0, 5]}), lambda: tf.constant("a, record 3"))
    wanted = {
        fields.BOXES: BOXES,
        fields.CLASSES: [1, 2],
        fields.WEIGHTS: [1, 1],
        fields.AREA: [12, 12],
        fields.IS_CROWD: [False, True],
        fields.GROUP_OF: [False, False],
        fields.DIFFICULT: [0, 0],
        fields.ORIGINAL_SHAPE: [6, 8],
    }
    for key, values in wanted.items():
        same(parsed.fields[key], values)
    same(parsed.image.decode(), PIXELS)
    assert parsed.name() == "a, record 3 (pets.png)"
    assert parsed.masks is None


@pytest.mark.parametrize(
    "stored", [PNGS, DARK_RED, np.float32(MASKS), list(map(encode, np.uint16(MASKS)))]
)
def test_every_group_stays_in_line_under_the_hierarchy(stored):
    parsed = FULL.read(full({"object/mask": stored}))
    found, rows = parsed.fields, [0, 0, 1]
    same(found[fields.CLASSES], [2, 3, 4])
    same(found[fields.BOXES], BOXES[rows])
    same([parsed.masks.decode(row) for row in range(3)], MASKS[rows])
    same(found[fields.KEYPOINTS][1], np.float32([[0.1, 0.5], [NAN, NAN]]))
    same(found[fields.KEYPOINT_VISIBILITIES], [[True, False], [True, False], [True, True]])
    same(found[fields.MULTICLASS_SCORES], [[1, 2, 3], [1, 2, 3], [4, 5, 6]])
    same(found[fields.DP_PART_IDS], [[0], [0], [9]])
    same(found[fields.TRACK_IDS], [-1, -1, -1])
    same(found["note"], [b"a", b"a", b"b"])
    same(found["speed"], [-1, -1, -1])
    same(found["corner"], [[0.25, 0.75]])
    same(found[fields.IMAGE_CLASSES], [1, 2])
    same(found[fields.ADDITIONAL_CHANNELS], PIXELS[..., 1:2])


def test_stored_lists_reach_their_own_fields():
    stored = {
        fields.WEIGHTS: ("object/weight", [2.0, 3]),
        fields.AREA: ("object/area", [4.0, 5]),
        fields.MASK_WEIGHTS: ("object/mask/weight", [6.0, 7]),
        fields.DIFFICULT: ("object/difficult", [0, 2]),
        fields.GROUP_OF: ("object/group_of", [1, 0]),
        fields.TRACK_IDS: ("object/track/label", [8, 9]),
        fields.VERIFIED_NEG_CLASSES: ("neg_category_ids", [3]),
        fields.NOT_EXHAUSTIVE_CLASSES: ("not_exhaustive_category_ids", [4]),
        fields.KEY: ("key/sha256", b"abc"),
    }
    found = FULL.read(full({"object/class/text": ["animal", "car"], **dict(stored.values())}))
    for key, (_, values) in stored.items():
        same(found.fields[key], values, key)


def test_an_id_stands_in_for_empty_text_and_a_source_id_for_the_filename():
    changes = {"object/class/text": ["", "cat"], "object/class/label": [2, 2]}
    parsed = PLAIN.read(record({**changes, "filename": None, "source_id": "17"}))
    same(parsed.fields[fields.CLASSES], [2, 1])
    assert parsed.name() == "record (17)"


def test_negative_dense_pose_counts_do_not_cancel_out():
    found = FULL.findings(full({"object/densepose/num": [-1, 2]}))
    assert {each.code for each in found} == {"dense-pose-count"}


def test_no_objects_and_no_optional_lists():
    whole = {key: value for key, value in EVERYTHING.items() if key.startswith(("con", "add"))}
    found = FULL.read(record(whole, boxes=[])).fields
    counted = [key for key in found if key in fields.STANDARD and fields.STANDARD[key].per_object]
    assert {len(found[key]) for key in counted} == {0}
    assert found[fields.MULTICLASS_SCORES].shape == (0, 4)
    found = FULL.read(
        record({**whole, "object/class/text": ["car"] * 2, "object/mask": PNGS})
    ).fields
    assert {len(found[key]) for key in [*counted, "note"]} == {2}
    assert not np.any(found[fields.KEYPOINT_VISIBILITIES])
    same(found[fields.MULTICLASS_SCORES], [[0, 0, 0, 1]] * 2)


REFUSED = [
    (PLAIN, b"", "not-an-example", None, "empty"),
    (PLAIN, encode(PIXELS), "not-an-example", None, "tf.train.Example"),
    (PLAIN, record()[:-9], "not-an-example", None, "cut short"),
    (PLAIN, records.sequence(), "sequence-example", None, "SequenceExample"),
    (PLAIN, record({"encoded": None}), "image-missing", None, "missing"),
    (PLAIN, record({"encoded": PNGS[0][:-20]}), "image-truncated", None, "PNG"),
    (PLAIN, record({"source_id": 7}), "wrong-type", None, "source_id is stored as int64_list"),
    (PLAIN, record({"source_id": ["a", "b"]}), "several-values", None, "2 values"),
    (PLAIN, record({"object/area": [1.0]}), "uneven-lists", None, "area has 1 values for 2"),
    (PLAIN, record({"object/bbox/xmax": None}), "uneven-lists", None, "xmax has 0 values"),
    (PLAIN, record({"object/class/text": ["?"]}), "uneven-lists", None, "text has 1 values"),
    (BARE, record({"object/class/label": None}), "needs-label-map", None, "label map"),
    (BARE, record({"object/class/label": [1, -1]}), "unknown-id", 1, "negative"),
    (
        PLAIN,
        record({"object/class/label": None, "object/class/text": None}),
        *("no-labels", None, "default_class"),
    ),
    (PLAIN, record({"object/class/text": ["cat", "Dog"]}), "unknown-label", 1, "Dog"),
    (PLAIN, record({"object/class/text": [b"\xff\n", b"dog"]}), "unknown-label", 0, "lacks"),
    (
        PLAIN,
        record({"object/class/text": None, "object/class/label": [0, 1]}),
        *("unknown-id", 0, "class id 0"),
    ),
    (PLAIN, second_box(0, NAN, 1, 1), "box-not-finite", 1, "NaN"),
    (PLAIN, second_box(0, 0.81, 1, 0.33), "box-inverted", 1, "xmin 0.81 > xmax 0.33"),
    (PLAIN, second_box(1, 2, 5, 7), "box-in-pixels", 1, "ymin 1, xmin 2, ymax 5, xmax 7"),
    (PLAIN, second_box(-0.2, 0, 1, 1), "box-outside", 1, "ymin -0.2"),
    (PLAIN, record({"object/weight": [NAN, 1]}), "bad-weight", 0, "nan"),
    (PLAIN, second_box(0, 0, 1, 1.03), "box-outside", 1, "xmax 1.03"),
    (PLAIN, second_box(0, 0, 1, 2.1), "box-in-pixels", 1, "xmax 2.1"),
    (FULL, full({"class/confidence": [1.0, 0]}), "uneven-lists", None, "2 values for 1 image"),
    (FULL, full({"context_feature_length": None}), "context-length", None, "rows of 0"),
    (FULL, full({"additional_channels/encoded": BMP_CHANNEL}), "bad-channel", None, "JPEG or PNG"),
    (FULL, full({"big": bytes(5000)}), "record-too-large", None, "limit of 5,000"),
    (FULL, full({"encoded": encode(np.zeros((30, 20), bool))}), "image-too-large", None, "20 x 30"),
    (FULL, full({"object/mask": PNGS[:1]}), "mask-count", None, "1 masks for 2 boxes"),
    (FULL, full({"object/mask": [PNGS[0], encode(MASKS[1].T)]}), "mask-size", 1, "6 x 8"),
    (FULL, full({"object/mask": [PNGS[0], PNGS[1][:-20]]}), "mask-damaged", 1, "PNG"),
    (FULL, full({"object/mask": [1.0] * 95}), "mask-size", None, "95 numbers"),
    (FULL, full({"object/mask": [1.0] * 96, "height": 8, "width": 6}), "mask-size", None, "6 x 8"),
    (FULL, full({"object/keypoint/y": [0.5] * 2}), "keypoint-count", None, "need 4"),
    (FULL, full({"object/keypoint/visibility": [0, 1, 2, 3]}), "keypoint-visibility", 1, "3"),
    (FULL, full({"object/keypoint/x": [5.0, 0, 0, 0]}), "keypoint-in-pixels", 0, "x 5"),
    (FULL, full({"object/class/multiclass_scores": [1.0] * 3}), "score-count", None, "3 values"),
    (FULL, full({"object/densepose/u": [1.0, 2]}), "dense-pose-count", None, "u has 2"),
    (FULL, full({"context_feature_length": 3}), "context-length", None, "rows of 3"),
    (FULL, full({"additional_channels/encoded": None}), "channel-count", None, "0 additional"),
    (FULL, full({"additional_channels/encoded": encode(MASKS[0].T)}), "bad-channel", None, "8 x 6"),
    (FULL, full({"class/label": [9]}), "unknown-image-label", None, "label 0"),
    (FULL, full({"note": ["a"]}), "uneven-lists", None, "image/note"),
    (FULL, full({"corner": [0.5]}), "uneven-lists", None, "rows of 2"),
]


@pytest.mark.parametrize(
    ("reader", "serialized", "code", "index", "cause"), REFUSED, ids=[case[2] for case in REFUSED]
)
def test_refusals(reader, serialized, code, index, cause):
    [finding] = reader.findings(serialized)
    assert (finding.code, finding.object) == (code, index)
    assert cause in finding.message
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"^shard, record 4") as raised:
        reader.read(serialized, lambda: tf.constant("shard, record 4"))
    assert finding.message in str(raised.value)
    assert f"[{code}]" in raised.value.message


def test_findings_lists_everything():
    boxes = [[0, 1, 1, 0], [0, 0, 9, 9]]
    bad = record({"encoded": b"?", "object/class/text": ["x", "y"]}, boxes=boxes)
    inside_broken = b"\x0a\x03\x0a\x7f\xff"
    found = PLAIN.findings_of_all([record(), bad, inside_broken])
    assert [[(each.code, each.object) for each in errors] for errors in found] == [
        [],
        [
            ("image-unknown-format", None),
            *(("unknown-label", 0), ("unknown-label", 1)),
            *(("box-in-pixels", 1), ("box-inverted", 0)),
        ],
        [("not-an-example", None)],
    ]
    scrambled = record({"encoded": encode(PIXELS)[:60] + bytes(30) + encode(PIXELS)[90:]})
    assert PLAIN.findings(scrambled) == PLAIN.findings(record(), decode=True) == []
    assert [each.code for each in PLAIN.findings(scrambled, decode=True)] == ["undecodable"]


def test_limits_on_objects_and_masks():
    assert FULL.findings(full(boxes=[BOXES[0]] * 4))[0].code == "too-many-objects"
    large = full({"encoded": encode(np.zeros((20, 20), bool))})
    assert "masks-too-large" in [finding.code for finding in FULL.findings(large)]
    many = {"object/class/text": ["dog"] * 10_000, "object/class/label": None}
    same(PLAIN.read(record(many, [BOXES[0]] * 10_000)).fields[fields.CLASSES], [2] * 10_000)


def test_rounding_errors_are_clipped_and_empty_boxes_pass():
    found = PLAIN.read(record(boxes=[[-0.004, 0, 1.01, 1], [0.5] * 4])).fields
    same(found[fields.BOXES], [[0, 0, 1, 1], [0.5] * 4])


def test_dropping():
    reader = SampleReader(
        NAMES, True, on_bad_box="drop", on_unknown_label="drop", on_uneven_lists="ignore"
    )
    for changes in ({"object/class/text": ["cow", "dog"]}, {"object/bbox/ymin": [0.9, 0.5]}):
        parsed = reader.read(record({**changes, "object/mask": PNGS, "object/weight": [5.0]}))
        same(parsed.fields[fields.BOXES], BOXES[1:])
        same(parsed.fields[fields.WEIGHTS], [1])
        same(parsed.masks.decode(0), MASKS[1])


def test_mending_and_the_default_class():
    boxes = [[1, 0.75, 0.5, 0.25], [3, 2, 6, 4], [NAN] * 4, [-0.5, 0, 1.5, 1]]
    serialized = record({"object/class/text": None, "object/class/label": None}, boxes)
    found = SampleReader(NAMES, on_bad_box="mend", default_class=2).read(serialized).fields
    same(found[fields.BOXES], [[0.5, 0.25, 1, 0.75], [0.5, 0.25, 1, 0.5], [0, 0, 1, 1]])
    same(found[fields.CLASSES], [2, 2, 2])


def test_keypoint_names_stored_ids_and_resized_masks():
    changes = named_points(["tail", "nose", "wing", "paw"])
    changes["object/mask"] = [encode(np.kron(mask, np.ones((2, 2), np.uint8))) for mask in MASKS]
    parsed = SKELETAL.read(record({**changes, "object/class/text": ["dog", "hound"]}))
    same(parsed.fields[fields.CLASSES], [2, 2])
    same(parsed.fields[fields.KEYPOINTS][..., 0], np.float32([[0.2, 0.1, NAN], [NAN, NAN, 0.4]]))
    same(parsed.masks.decode(1), MASKS[1])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"object 1 .*paw.* twice"):
        SKELETAL.read(record(named_points(["tail", "nose", "paw", "paw"])))


def test_twenty_thousand_classes_and_display_names():
    text = "".join(f'item {{ id: {i} name: "n{i}" display_name: "d{i // 2}" }}' for i in (1, 2, 3))
    text += "".join(f'item {{ id: {i} name: "n{i}" }}' for i in range(4, 20_001))
    reader = SampleReader(text)
    same(
        reader.read(record({"object/class/text": ["n20000", "d0"]})).fields[fields.CLASSES],
        [20000, 1],
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="several classes"):
        reader.read(record({"object/class/text": ["n7", "d1"]}))


def test_frames():
    serialized = records.sequence()
    assert PLAIN.count_frames(serialized) == 3
    for frame, classes in enumerate([[1, 2], [], [2]]):
        parsed = PLAIN.read(serialized, frame=frame)
        same(parsed.fields[fields.CLASSES], classes)
        same(parsed.image.decode(), PIXELS + np.uint8(frame))
        assert parsed.fields[fields.IS_ANNOTATED] == bool(classes)
    for frame in (3, -1):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"no frame {frame}"):
            PLAIN.read(serialized, frame=frame)
    with pytest.raises(tf.errors.InvalidArgumentError, match="not-a-sequence"):
        PLAIN.count_frames(record())


def test_read_image_looks_at_no_annotation():
    serialized = record({"object/bbox/xmin": ["nonsense"], "source_id": 7})
    same(PLAIN.read_image(serialized).decode(), PIXELS)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"pets.png.*missing"):
        PLAIN.read_image(record({"encoded": None}))


@pytest.fixture(scope="module")
def reader_of_real_records(shared_data):
    """One for the classes of all sets, since each reader takes seconds to trace."""
    maps = [LabelMap.load(next((shared_data / "records" / x).glob("*.pbtxt"))) for x in REAL]
    return SampleReader(dict(enumerate(sorted({name for each in maps for name in each.ids}), 1)))


@pytest.mark.parametrize("name", REAL)
def test_real_records(shared_data, reader_of_real_records, name):
    folder, reader = shared_data / "records" / name, reader_of_real_records
    for serialized in tf.data.TFRecordDataset(sorted(map(str, folder.glob("*record")))):
        stored = tf.train.Example.FromString(serialized.numpy()).features.feature
        texts = stored["image/object/class/text"].bytes_list.value
        parsed = reader.read(serialized)
        same(parsed.fields[fields.CLASSES], [reader.label_map.ids[text.decode()] for text in texts])
        same(parsed.image.size, tf.io.extract_jpeg_shape(parsed.image.data)[:2])


@keras.saving.register_keras_serializable("tests")
class Classes(keras.layers.Layer):
    def __init__(self, label_map, **kwargs):
        super().__init__(**kwargs)
        self.reader = SampleReader(label_map)

    def call(self, batch):
        return self.reader.read(batch[0]).fields[fields.CLASSES]

    def get_config(self):
        return {**super().get_config(), "label_map": self.reader.label_map.to_text()}


@pytest.mark.slow
def test_one_reader_serves_every_kind_of_graph(tmp_path):
    batch = keras.Input((), dtype="string")
    layer = Classes(NAMES)
    model = keras.Model(batch, layer(batch))
    model.save(tmp_path / "model.keras")
    model.export(str(tmp_path / "served"), verbose=False)
    inputs = tf.constant([record()])
    same(keras.models.load_model(tmp_path / "model.keras")(inputs), [1, 2])
    served = tf.saved_model.load(str(tmp_path / "served"))
    same(served.serve(inputs), [1, 2])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"pets.png\): object 1 has"):
        served.serve(tf.constant([second_box(1, 1, 0, 0)]))
    fresh = copy.deepcopy(layer.reader)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        for reader in (layer.reader, fresh):
            same(session.run(reader.read(record()).fields[fields.CLASSES]), [1, 2])
    same(fresh.read(record()).fields[fields.CLASSES], [1, 2])


@pytest.mark.slow
def test_iterators_checkpoint_and_datasets_serialise(tmp_path):
    def read(serialized):
        parsed = FULL.read(serialized)
        masks = tf.map_fn(parsed.masks.decode, tf.range(2), fn_output_signature=tf.uint8)
        return parsed.fields[fields.CLASSES], masks, parsed.image.decode()

    stored = [full(), full({"object/class/text": ["car", "animal"]})]
    dataset = tf.data.Dataset.from_tensor_slices(stored).map(read)
    iterator = iter(dataset)
    next(iterator)
    path = tf.train.Checkpoint(iterator=iterator).save(str(tmp_path / "state"))
    next(iterator)
    tf.train.Checkpoint(iterator=iterator).restore(path)
    # What the tf.data service does to send a dataset to its workers; 2 refuses outside state.
    graph = tf.raw_ops.DatasetToGraphV2(
        input_dataset=tf.data.experimental.to_variant(dataset), external_state_policy=2
    )
    sent = tf.data.experimental.from_variant(
        tf.raw_ops.DatasetFromGraph(graph_def=graph), dataset.element_spec
    )
    for classes, masks, _ in (next(iterator), list(sent)[1]):
        same(classes, [4, 1])
        same(masks, MASKS)


@pytest.mark.parametrize(("reader", "frame"), [(SKELETAL, None), (PLAIN, 0)])
def test_the_only_stateful_op_is_the_assertion(reader, frame):
    read = tf.function(lambda data: reader.read(data, frame=frame).fields, autograph=False)
    graph = read.get_concrete_function(tf.TensorSpec([], tf.string)).graph
    assert [op.type for op in graph.get_operations() if op.op_def.is_stateful] == ["Assert"]


def test_a_mutated_record_is_refused_or_whole():
    random = np.random.default_rng(3)
    spare = [None, [1], [-5, 2**40], [0.5] * 3, [NAN, NAN], ["a"], ["a", "b"], [0, 0]]
    keys = [*EVERYTHING, "encoded", "height", "object/bbox/xmin", "class/confidence"]
    mutated = [full({random.choice(keys): spare[random.integers(8)]}) for _ in range(150)]
    for _ in range(150):
        data = bytearray(full())
        data[random.integers(len(data))] = random.integers(256)
        mutated.append(bytes(data))
    found = [FULL.findings(each, decode=True) for each in mutated]
    assert 20 < found.count([]) < 280
    assert {each.code for errors in found for each in errors} <= rules.CODES
    for serialized, errors in zip(mutated[:150], found, strict=False):
        assert "undecodable" not in [each.code for each in errors]
        if not errors:
            sample = FULL.read(serialized).fields
            rows = [key for key, field in fields.STANDARD.items() if field.per_object]
            assert len({len(sample[key]) for key in rows if key in sample}) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"on_bad_box": "fix"},
        {"num_keypoints": -1},
        {"max_pixels": 0},
        {"expand_hierarchy": True},
        {"keypoint_depths": True},
        {"default_class": 9, "label_map": NAMES},
        {"fields": [fields.Field("area", feature="image/object/area", dtype="int64")]},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}`"):
        SampleReader(**options)


def test_the_manual_lists_every_code():
    manual = (pathlib.Path(__file__).parents[2] / "docs/records.md").read_text("utf-8")
    assert [code for code in rules.CODES if f"`{code}`" not in manual] == []
