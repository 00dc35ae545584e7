import functools

import numpy as np
import pytest
import tensorflow as tf

from detection_ops import fields
from detection_ops.decoding import SampleReader
from detection_ops.decoding.bulk import BulkReader
from tests.decoding.records import BOXES, HEIGHT, WIDTH, encode, mutated, record, sequence

PETS = {1: "cat", 2: "dog"}
VALID, EMPTY, ONE = record(), record(boxes=[]), record({"filename": None}, BOXES[1:])


@functools.cache
def readers(label_map=True, **options):
    """The single reader, and a function from records to samples that reads them at once."""
    single = SampleReader(PETS if label_map else None, **options)
    bulk = BulkReader(single)
    spec = tf.TensorSpec([None], tf.string)
    read_all = tf.function(bulk.read_all, input_signature=[spec], autograph=False)
    finish = tf.function(
        lambda *row: bulk.finish(row, bulk.read_header(row[0]), None).fields, autograph=False
    )

    def read(records):
        rows = zip(*map(tf.unstack, read_all(records)), strict=True)
        return [plain(finish(*row)) for row in rows]

    return single, read


def plain(sample):
    return {key: np.array(value.numpy(), object).tolist() for key, value in sample.items()}


def column(samples, key):
    return [sample[key] for sample in samples]


def test_each_record_gets_its_own_objects_and_names():
    samples = readers()[1]([VALID, EMPTY, ONE])
    assert column(samples, fields.BOXES) == [BOXES.tolist(), [], BOXES[1:].tolist()]
    assert column(samples, fields.CLASSES) == [[1, 2], [], [1]]
    assert column(samples, fields.AREA) == [[12, 12], [], [12]]
    assert column(samples, fields.WEIGHTS) == [[1, 1], [], [1]]
    assert column(samples, fields.FILENAME) == [b"pets.png", b"pets.png", b""]
    assert column(samples, fields.ORIGINAL_SHAPE) == [[HEIGHT, WIDTH]] * 3


def test_stored_areas_and_image_labels_stay_with_their_record():
    first = record({"object/area": [5.0, 6.0], "class/text": ["dog"], "neg_category_ids": [1, 2]})
    last = record({"object/area": [7.0, 8.0], "class/text": ["dog", "cat"]})
    samples = readers()[1]([first, EMPTY, last])
    assert column(samples, fields.AREA) == [[5, 6], [], [7, 8]]
    assert column(samples, fields.IMAGE_CLASSES) == [[2], [], [2, 1]]
    assert column(samples, fields.VERIFIED_NEG_CLASSES) == [[1, 2], [], []]


def test_without_a_label_map_ids_are_used():
    labelled = record({"class/text": ["a", "b"], "class/label": [7], "object/class/label": [9, 8]})
    samples = readers(label_map=False)[1]([labelled, ONE])
    assert column(samples, fields.CLASSES) == [[9, 8], [1]]
    assert column(samples, fields.IMAGE_CLASSES) == [[7], []]


def test_dropped_objects_leave_their_own_record():
    named = [record({"object/class/text": x}) for x in (["fox", "dog"], ["fox"] * 2, ["cat", "x"])]
    samples = readers(on_unknown_label="drop", max_objects=2)[1](named)
    assert column(samples, fields.CLASSES) == [[2], [], [1]]
    assert column(samples, fields.BOXES) == [BOXES[1:].tolist(), [], BOXES[:1].tolist()]


@pytest.mark.parametrize(
    "records",
    [
        [record({"object/class/label": [1]}), record({"object/class/label": [1, 2, 1]})],
        [record({"object/bbox/xmin": [0.0]}), record({"object/bbox/xmin": [0.0] * 3})],
        [record({"object/is_crowd": [1, 0]}), VALID],
        [record({"filename": ["a", "b"]}), ONE],
        [record({"encoded": [b"a", b"b"]}), record({"encoded": None})],
        [record({"class/text": ["cat"]}), record({"class/label": [2]})],
        [record({"encoded": None}), VALID],
        [VALID, VALID + VALID],
        [VALID, sequence()],
        [VALID, b""],
    ],
    ids=[
        *("labels", "corners", "crowds", "names", "images", "kinds", "no image"),
        *("joined", "sequence", "empty"),
    ],
)
def test_what_would_cancel_out_when_joined_is_declined(records):
    with pytest.raises(tf.errors.InvalidArgumentError):
        readers()[1](records)


def with_extras(boxes, size=(HEIGHT, WIDTH), **changes):
    """Each object's mask and two keypoints tell its ymin."""
    masks = [encode(np.full(size, round(box[0] * 100), np.uint8)) for box in boxes]
    points = [box[0] for box in boxes for _ in range(2)]
    stored = {"object/mask": masks, "object/keypoint/y": points, "object/keypoint/x": points}
    stored = {key: value or None for key, value in stored.items()}
    return record(stored | {key.replace("__", "/"): x for key, x in changes.items()}, boxes)


@functools.cache
def extras_reader():
    single = SampleReader(PETS, masks=True, num_keypoints=2, on_unknown_label="drop")
    bulk = BulkReader(single)

    def finish(*row):
        parsed = bulk.finish(row, bulk.read_header(row[0]), None)
        levels = [int(parsed.masks.decode_raw(i)[0, 0]) for i in range(len(parsed.masks.rows))]
        return levels, parsed.fields[fields.KEYPOINTS].numpy()[..., 0].tolist()

    read_all = tf.function(bulk.read_all, [tf.TensorSpec([None], tf.string)], autograph=False)
    return lambda records: [
        finish(*row) for row in zip(*map(tf.unstack, read_all(records)), strict=True)
    ]


def test_masks_and_keypoints_stay_with_their_objects():
    boxes = [[0.25, 0, 1, 1], [0.5, 0, 1, 1], [0.75, 0, 1, 1]]
    dropped = with_extras(boxes[1:], object__class__text=["fox", "dog"])
    assert extras_reader()([with_extras(boxes[:2]), EMPTY, dropped]) == [
        ([25, 50], [[0.25] * 2, [0.5] * 2]),
        ([], []),
        ([75], [[0.75] * 2]),
    ]


MASK, OTHER = encode(np.ones((HEIGHT, WIDTH), np.uint8)), encode(np.ones((WIDTH, HEIGHT), np.uint8))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"object__mask": [MASK]}, {"object__mask": [MASK] * 3}),
        ({"object__mask": [OTHER, MASK]}, {}),
        ({"object__mask": [OTHER, OTHER]}, {}),
        ({"object__mask": [MASK, MASK[:-20]]}, {}),
        ({"object__mask": [1.0] * (2 * HEIGHT * WIDTH)}, {}),
        ({"object__keypoint__x": [0.5] * 2}, {"object__keypoint__x": [0.5] * 6}),
        ({"object__keypoint__x": [50.0] * 4}, {}),
        ({"object__keypoint__visibility": [2] * 4}, {}),
    ],
    ids=["count", "one size", "both sizes", "cut", "numbers", "points", "pixels", "visibility"],
)
def test_masks_and_keypoints_that_do_not_fit_are_declined(first, second):
    with pytest.raises(tf.errors.InvalidArgumentError):
        extras_reader()([with_extras(BOXES, **first), with_extras(BOXES, **second)])


def test_limits_hold_for_each_record():
    three = record({"object/class/text": ["cat"] * 3, "object/class/label": None}, [BOXES[0]] * 3)
    with pytest.raises(tf.errors.InvalidArgumentError):
        readers(on_unknown_label="drop", max_objects=2)[1]([three])
    large = record({"note": bytes(900)})
    read = readers(max_record_bytes=len(large) - 1, max_pixels=HEIGHT * WIDTH)[1]
    assert len(read([VALID] * 3)) == 3
    tall = record({"encoded": encode(np.zeros((HEIGHT + 1, WIDTH), np.uint8), "JPEG")})
    assert len(tall) < len(large)
    for over in (large, tall):
        with pytest.raises(tf.errors.InvalidArgumentError):
            read([VALID, over])


def test_what_passes_at_once_passes_singly_and_reads_the_same():
    (single, read), random = readers(), np.random.default_rng(0)
    alone = tf.function(lambda one: single.read(one).fields, autograph=False)
    passed = 0
    for _ in range(400):
        one = mutated(random, VALID)
        try:
            _, sample, _ = read([EMPTY, one, one])
        except (tf.errors.InvalidArgumentError, tf.errors.DataLossError, UnicodeDecodeError):
            continue
        passed += 1
        assert sample == plain(alone(tf.constant(one)))
    assert 20 < passed < 380
