"""Classes match by name, by the source's own ids, or by the one reading that fits."""

import pytest
import tensorflow as tf

from detection_ops import export, layers
from detection_ops.datasets.source import read_all
from detection_ops.errors import DataError
from tests.evaluation import support
from tests.evaluation.support import evaluate, perfect, put, row, source

BOXES = [[20 * n, 20 * n, 16, 16] for n in range(12)]
GAPS = [1, 2, 3, 5, 6, 7, 8, 9, 10, 11]

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def rows_of(ids, **more):
    return [row(box, number, **more) for box, number in zip(BOXES, ids, strict=False)]


def named(*names):
    ids = {name: number for number, name in enumerate(dict.fromkeys(names), 1)}
    return perfect(
        [x | {"category_name": n} for x, n in zip(rows_of(map(ids.get, names)), names, strict=True)]
    )


@pytest.mark.parametrize("ids", [[0, 1, 0, 1], [1, 1], [0, 5, 9]])
def test_a_results_file_has_the_ids_of_the_annotation_file(ids, tmp_path):
    names = {number: f"class {number}" for number in sorted({0, *ids})}
    folder = source(tmp_path / "in", rows_of([*ids, 0]), names)
    for given in (folder, support.converted(tmp_path / "in", tmp_path / "out")):
        assert evaluate(perfect(rows_of(ids)), given).scores[f"AP/class {ids[1]}"] == pytest.approx(
            1
        )


def test_each_split_has_its_own_ids(tmp_path):
    train = support.document(rows_of([1, 2], image=5), {1: "cat", 2: "dog"})
    val = support.document(rows_of([1, 2]), {1: "dog", 2: "cat"})
    put(tmp_path / "in", {"train.json": train, "val.json": val, "1.png": None, "5.png": None})
    records = support.converted(tmp_path / "in", tmp_path / "out")
    assert evaluate(perfect(rows_of([1, 2])), records).scores["AP"] == pytest.approx(1)


@pytest.mark.parametrize("first", [0, 1])
def test_ids_without_the_gaps_are_mapped_if_one_reading_fits(first, tmp_path):
    folder, counted = source(tmp_path, rows_of(GAPS)), perfect(rows_of(range(first, 10 + first)))
    with pytest.warns(UserWarning, match=f"only fit as counting from {first}"):
        assert evaluate(counted, folder).scores["AP"] == pytest.approx(1)
    assert evaluate(counted, folder, class_ids=f"from_{first}").scores["AP"] == pytest.approx(1)
    assert evaluate(perfect(rows_of(GAPS[:6])), folder).scores["AP"] == pytest.approx(0.6)


def test_two_readings_that_fit_are_refused_with_the_option(tmp_path):
    folder = source(tmp_path, rows_of([1, 2, 4, 5]))
    rows = perfect([row(BOXES[0], 1), row(BOXES[3], 4)])  # The fourth class has the id 5.
    with pytest.raises(DataError, match=r'class_ids.*"source".*"from_1" \(counting.*gaps'):
        evaluate(rows, folder)
    assert evaluate(rows, folder, class_ids="from_1").scores["AP/class 5"] == pytest.approx(1)
    assert evaluate(rows, folder, class_ids="source").scores["AP/class 5"] == 0


def test_a_model_of_more_classes_keeps_its_ids(tmp_path):
    folder = source(tmp_path, rows_of([1, 3, 17]))
    with pytest.warns(UserWarning, match="lacks the class id of 1 detection, such as 2"):
        scores = evaluate(perfect([*rows_of([1, 3]), row(BOXES[5], 2)]), folder).scores
    assert scores["AP/class 3"] == pytest.approx(1)


def test_rows_with_names_match_by_name(tmp_path):
    folder = source(tmp_path, rows_of([3, 1, 2]), {1: "Traffic_light", 2: "van", 3: "car"})
    result = evaluate(named("car/van", "traffic light", "car/van", "bus"), folder)
    assert [(x.name, x.objects, x.recall) for x in result.classes] == [
        ("car/van", 2, 1),
        ("traffic light", 1, 1),
    ]


def test_names_that_may_be_two_spellings_are_refused(tmp_path):
    folder = source(tmp_path, rows_of([1, 2]), {1: "aeroplane", 2: "cat"})
    rows = named("airplane", "cat")
    with pytest.raises(DataError, match=r'"aeroplane".*"airplane".*class_ids="label_map"'):
        evaluate(rows, folder)
    assert evaluate(rows, folder, class_ids="label_map").scores["AP"] == pytest.approx(1)
    assert evaluate(rows, folder, class_ids="names").scores["AP"] == pytest.approx(0.5)


def test_classes_that_a_source_knows_by_number_match_by_id(tmp_path):
    tree = {"images/1.png": None, "labels/1.txt": "0 0.03125 0.03125 0.0625 0.0625"}
    assert evaluate(named("cat"), read_all(put(tmp_path, tree))).scores["AP/cat"] == pytest.approx(
        1
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "name"), [(export.saved_model, "m"), (export.litert, "m.tflite")]
)
def test_an_export_is_scored_by_name_through_its_remap(write, name, tmp_path):
    def detector(images):
        ones = tf.ones([tf.shape(images)[0], 3])
        boxes = ones[..., None] * BOXES[:3] / support.SIDE
        return {"boxes": boxes, "scores": ones * 0.4, "labels": ones * [0, 0, 2]}

    reader = layers.DecodeExample({1: "car", 2: "van", 3: "dog", 4: "sign"})
    steps = [reader, layers.RemapClasses({1: 1, 2: 1, 3: 3}, others="drop"), layers.Resize(16, 16)]
    options = {"score_thresholds": {"dog": 0.9}} if name == "m" else {}
    write(layers.Pipeline(steps), tmp_path / name, model=detector, box_format="rel_xywh", **options)
    names = {1: "dog", 2: "sign", 3: "van", 4: "car", 5: "bird"}
    source(tmp_path / "in", rows_of([4, 3, 1, 2, 5]), names)
    records = support.converted(tmp_path / "in", tmp_path / "out")
    (tmp_path / "out" / "label_map.pbtxt").unlink()  # The records' own text names the classes.
    with pytest.warns(match='no class "bird"'), pytest.warns(match="at most 3 detections"):
        result = evaluate(tmp_path / name, records)
    found = {each.name: round(each.ap, 3) for each in result.classes}
    assert found == {"car/van": 1, "dog": 1, "bird": 0}


@pytest.mark.slow
def test_a_model_in_process_has_no_hidden_threshold_or_cap(tmp_path):
    boxes = [[8 * (n % 30), 8 * (n // 30), 6, 6] for n in range(130)]

    def detector(images):
        ones = tf.ones([tf.shape(images)[0], 130, 1])
        return {"boxes": ones * boxes / support.SIDE, "scores": ones * [0.01, 0]}

    pipeline = [layers.DecodeExample(), layers.Resize(16, 16)]
    folder = source(tmp_path, [*map(row, boxes)], {1: "a", 2: "b"})
    result = evaluate(detector, folder, pipeline=pipeline, box_format="rel_xywh")
    assert result.scores["AP"] == pytest.approx(1)
