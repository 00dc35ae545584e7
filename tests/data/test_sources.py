"""One contract for every kind of input."""

import collections
import gc
import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from detection_ops import callbacks, data, datasets, layers
from detection_ops.data import service
from detection_ops.errors import DataError
from tests.data import support
from tests.data.support import assert_same, error_of, write
from tests.decoding.records import encode, record
from tests.modes import exhaustive

COUNT, BAD = 12, 7
NAMES = {n + 1: f"class{n}" for n in range(COUNT)}


def pixels(number):
    """Noise, but for the object, which is flat at ten times its number."""
    image = np.random.default_rng(number).integers(200, 256, (16, 24 + number, 3), np.uint8)
    image[4:12, 6:18] = 10 * number
    return image


def mask(number):
    return np.uint8(pixels(number)[..., 0] < 200)


def png(number, broken):
    whole = encode(pixels(number))
    return whole[:60] + bytes(200) + whole[260:] if broken and number == BAD else whole


def stored(number, broken):
    width = 24 + number
    changes = {"encoded": png(number, broken), "filename": f"{number:02}.png"}
    changes |= {"object/class/label": [number + 1], "object/class/text": None}
    changes |= {"object/mask": [encode(mask(number))]}
    return record(changes, [[0.25, 6 / width, 0.75, 18 / width]])


def theirs(number, broken):
    objects = [{"bbox": [6, 4, 12, 8], "label": number, "mask": encode(mask(number))}]
    return {"file": png(number, broken), "objects": objects, "name": f"{number:02}.png", "x": None}


def from_files(folder, broken):
    return write(folder / "a", [stored(n, broken) for n in range(COUNT)]), decode()


def from_compressed(folder, broken):
    return write(folder / "a", [stored(n, broken) for n in range(COUNT)], "GZIP"), decode()


def from_records_dataset(folder, broken):
    return tf.data.TFRecordDataset(from_files(folder, broken)[0]), decode()


def from_records_list(folder, broken):
    return [stored(n, broken) for n in range(COUNT)], decode()


def from_dicts(folder, broken):
    keys = {"boxes": "objects/bbox", "classes": "objects/label", "masks": "objects/mask"}
    first = layers.ToSample("xywh", image="file", filename="name", **keys)
    return [theirs(n, broken) for n in range(COUNT)], first


def from_tuples_and_a_parser(folder, broken):
    columns = [(png(n, broken), encode(mask(n)), n) for n in range(COUNT)]

    def parse(element):
        image, own_mask, number = element
        width = tf.cast(24 + number, tf.float32)
        return {
            "image": image,
            "filename": tf.strings.as_string(number, width=2, fill="0") + ".png",
            "groundtruth_boxes": tf.stack([0.25, 6 / width, 0.75, 18 / width])[None],
            "groundtruth_classes": tf.cast(number + 1, tf.int64)[None],
            "groundtruth_instance_masks": tf.io.decode_png(own_mask, 1)[None, ..., 0],
        }

    return tf.data.Dataset.from_tensor_slices(tuple(map(list, zip(*columns, strict=True)))), parse


def from_folder(folder, broken):
    images = [{"id": n, "file_name": f"{n:02}.png"} for n in range(COUNT)]
    shape = {"bbox": [6, 4, 12, 8], "segmentation": [[6, 4, 18, 4, 18, 12, 6, 12]]}
    objects = [{"id": n, "image_id": n, "category_id": n + 1, **shape} for n in range(COUNT)]
    classes = [{"id": number, "name": name} for number, name in NAMES.items()]
    document = {"images": images, "annotations": objects, "categories": classes}
    (folder / "coco.json").write_text(json.dumps(document))
    for number in range(COUNT):
        (folder / f"{number:02}.png").write_bytes(png(number, False))
    source = datasets.read(folder, masks=True)
    (folder / f"{BAD:02}.png").write_bytes(png(BAD, broken))
    return source, decode()


def decode():
    return support.DECODE_MASKS


OTHERS = [
    from_files,
    from_compressed,
    from_records_dataset,
    from_records_list,
    from_folder,
    from_tuples_and_a_parser,
]


@pytest.fixture(params=[from_dicts, *(pytest.param(x, marks=pytest.mark.slow) for x in OTHERS)])
def make(request, tmp_path):
    return lambda broken=False: request.param(tmp_path, broken)


def numbers(batches):
    return [int(row[0]) - 1 for batch in batches for row in batch["groundtruth_classes"].numpy()]


def test_evaluation_counts_and_scores(make):
    source, first = make()
    assert data.count(source) == COUNT
    pipeline = layers.Pipeline([first, layers.Resize(16, 48)])

    def detector(images):
        """Finds the dark rectangle, and reads its class from its grey."""
        dark = tf.reduce_any(images[:, :, :, 0] < 150, 1)
        edges = [tf.argmax(dark, 1), 48 - tf.argmax(dark[:, ::-1], 1)]
        left, right = (tf.cast(edge, tf.float32) for edge in edges)
        boxes = tf.stack([4 + 0 * left, left, 12 + 0 * left, right], 1)[:, None]
        labels = tf.cast(tf.reduce_min(images, [1, 2, 3]), tf.int32)[:, None] // 10
        return {"boxes": boxes, "labels": labels, "scores": tf.ones_like(boxes[..., 0])}

    scores = callbacks.CocoMetrics(source, pipeline, box_format="yxyx").evaluate(detector)
    assert scores["AP50"] == pytest.approx(1)


@pytest.mark.slow
def test_training_with_seeds_repeats_replicas_and_a_cache(make, tmp_path):
    source, first = make()
    steps = [first, layers.RandomFlip(), layers.Letterbox(16)]
    options = {"batch_size": 4, "training": True, "epochs": 2, "repeat_threshold": 4 / COUNT}

    def batches(reader, **more):
        context = tf.distribute.InputContext(2, reader, 2)
        return list(data.load(source, steps, input_context=context, **options, **more))

    own = batches(0)
    both = numbers(own) + numbers(batches(1))
    assert collections.Counter(both) == dict.fromkeys(range(COUNT), 4)
    assert numbers(own) != sorted(numbers(own))
    assert_same(batches(0, start_step=3, cache=tmp_path / "cache"), own[3:])
    assert any(each.is_file() for each in (tmp_path / "cache").rglob("*"))


@pytest.mark.slow
def test_a_bad_image_is_named_or_skipped(make):
    source, first = make(broken=True)
    assert f" {BAD} (07.png): the compressed pixels" in error_of(
        data.load(source, first, batch_size=4)
    )
    options = {"batch_size": 4, "training": True, "epochs": 1, "on_error": "skip"}
    dataset = data.load([source, source], first, weights=[1, 3], **options)
    found = numbers(dataset)
    assert sorted(found) == sorted([n for n in range(COUNT) if n != BAD] * 2)
    assert dataset.skipped.counts == {"undecodable": 2}
    assert f" {BAD} (07.png): the compressed pixels" in dataset.skipped.messages[0]


@pytest.mark.slow
def test_by_default_a_bad_image_stops_the_run():
    batches = data.load(*from_dicts(None, broken=True), batch_size=4)
    assert f"the list, index {BAD} (07.png): the compressed pixels" in error_of(batches)


@pytest.mark.slow
def test_a_bad_dict_has_its_cause_and_costs_no_sample_that_mixes_it_in():
    dicts, first = from_dicts(None, False)
    dicts[2]["objects"][0]["bbox"] = [18, 4, -12, 8]
    dicts[5]["file"] = b"junk"

    def fussy(sample):
        tf.debugging.assert_none_equal(sample["filename"], "09.png")
        return sample

    options = {"training": True, "epochs": 1, "on_error": "skip", "max_bad_share": 1}
    dataset = data.load(dicts, [first, fussy, layers.MixUp()], batch_size=4, **options)
    assert sorted(numbers(dataset)) == [0, 1, 3, 4, 6, 7, 8, 10, 11]
    assert dataset.skipped.counts == {"invalid-element": 2, "step-failed": 1}
    box, image, _ = dataset.skipped.messages
    assert box.startswith("the list, index 2 (02.png): object 0 has a box that is reversed")
    assert image.startswith("the list, index 5 (05.png): the image is not a JPEG")


@pytest.mark.parametrize(
    "kind", [pytest.param(from_records_dataset, marks=pytest.mark.slow), exhaustive(from_dicts)]
)
def test_mosaic_and_copy_paste_take_partners_from_the_source(kind, tmp_path):
    source, first = kind(tmp_path, False)
    seen = set()
    for step in (layers.Mosaic(96, center=0.5), layers.CopyPaste(1.0)):
        for batch in data.load(source, [first, step], batch_size=1, training=True, epochs=2):
            image, classes = batch["image"][0].numpy(), batch["groundtruth_classes"][0].numpy()
            seen.add(tuple(classes))
            for own, label in zip(batch["groundtruth_instance_masks"][0], classes, strict=True):
                if label == classes[-1] or isinstance(step, layers.Mosaic):
                    assert np.median(image[own.numpy() > 0]) == pytest.approx(
                        10 * (label - 1), abs=1
                    )
    assert len({each for each in seen if len(each) == 4}) > 12


class Flaky:
    """Decoded images as Pillow holds them, objects as lists, and an index that cannot be read."""

    def __init__(self):
        self.asked = []

    def __len__(self):
        return 100

    def __getitem__(self, index):
        self.asked.append(index)
        if index == 40:
            raise OSError("the disk is on fire")
        image = Image.new("L" if index % 2 else "RGB", (5 + index % 3, 4), "white")
        boxes = [[0, 0, 1, 0.5 if index == 50 else 1]] * (index % 3)
        sample = {"groundtruth_boxes": boxes, "groundtruth_classes": [index] * len(boxes)}
        return {"image": image, "source_id": str(index), "outline": [[1], [2, 3]], **sample}


def test_python_objects_as_people_write_them():
    with pytest.warns(UserWarning, match="outline is left out"):
        dataset = data.load(Flaky(), [], batch_size=100, on_error="skip")
    [batch] = dataset
    assert batch["image"].shape == (99, 4, 7, 3) and (batch["image"][:, :, :5] == 255).numpy().all()
    assert batch["num_groundtruth_boxes"].numpy().tolist() == [n % 3 for n in range(100) if n != 40]
    assert batch["groundtruth_boxes"][49, 0].numpy().tolist() == [0, 0, 1, 0.5]
    cause = "reading it raised OSError: the disk is on fire [unreadable-element]"
    assert dataset.skipped.messages == [f"the Flaky, index 40: {cause}"]


@pytest.mark.filterwarnings("ignore:outline")
def test_start_step_reads_nothing_that_came_before():
    source = Flaky()
    options = {"batch_size": 10, "training": True, "epochs": 1, "shuffle": False}
    dataset = data.load(source, [], start_step=7, **options)
    source.asked.clear()
    assert support.ids(dataset) == sorted(source.asked) == list(range(70, 100))


@pytest.mark.parametrize("shuffle", [True, "buffer"])
def test_calls_into_python_outlive_a_garbage_collection(tmp_path, shuffle):
    def renamed(sample):
        name = tf.numpy_function(lambda text: b"1" + text, [sample["source_id"]], tf.string)
        return sample | {"source_id": tf.reshape(name, [])}

    source = write(tmp_path / "a", range(3)) if shuffle == "buffer" else [support.numbered(0)]
    steps = [support.DECODE, renamed]
    batches = iter(data.load(source, steps, batch_size=3, shuffle=shuffle))
    gc.collect()
    assert sorted(support.ids(batches)) == ([10, 11, 12] if shuffle == "buffer" else [10])


def test_what_cannot_work_is_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(service, "check_address", str)
    (records, first), (dicts, to_sample) = from_records_list(None, False), from_dicts(None, False)
    generated = tf.data.Dataset.from_generator(lambda: records, tf.string, [])
    for source in (records, generated):
        with pytest.raises(ValueError, match="`service` cannot read an input that runs Python"):
            data.load(source, first, batch_size=1, service="localhost:1")
    with pytest.raises(ValueError, match="All inputs must give records, or all dicts"):
        data.load([records, dicts], to_sample, batch_size=1)
    with pytest.raises(DataError, match=r"No element has the key \"image\".*'file'"):
        data.load(dicts, layers.ToSample("xywh"), batch_size=1)
    with pytest.raises(DataError, match=r"No element has the key \"objects/box\".*'objects/bbox'"):
        data.load(dicts, layers.ToSample("xywh", image="file", boxes="objects/box"), batch_size=1)
    with pytest.raises(DataError, match=r"\"name\" holds texts, such as '00\.png'"):
        keys = {"image": "file", "boxes": "objects/bbox", "classes": "name"}
        data.load(dicts, layers.ToSample("xywh", **keys), batch_size=1)
    batched = tf.data.Dataset.from_tensors({"image": tf.zeros([2, 4, 4, 3])})
    with pytest.raises(ValueError, match="take out its `batch`"):
        data.load(batched, layers.Resize(2, 2), batch_size=1)
    endless = tf.data.Dataset.from_tensors(records[0]).repeat()
    with pytest.raises(ValueError, match="needs a dataset that ends"):
        data.load(endless, first, batch_size=1, training=True, repeat_threshold=0.5)
    with pytest.raises(DataError, match=r"no usable record\. The dataset is empty"):
        data.load(generated.take(0), first, batch_size=1, training=True)
    with pytest.raises(ValueError, match="Pass one of its splits"):
        data.load({"train": dicts}, first, batch_size=1)
    with pytest.raises(ValueError, match="endless"):
        data.count(tf.data.Dataset.range(3).repeat())


EXITS = """
import numpy as np
from detection_ops import data, layers
images = [{"image": np.zeros([300, 300, 3], np.uint8)}] * 50
iterator = iter(data.load(images, layers.Resize(4, 4), batch_size=2, training=True))
print(len(next(iterator)["image"]))
"""


@pytest.mark.slow
def test_a_process_exits_cleanly_while_python_is_being_read():
    assert support.output_of(support.python(EXITS)).strip() == "2"
