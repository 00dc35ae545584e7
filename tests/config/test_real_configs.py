"""The Object Detection API's 105 configs and 15 of its users'."""

import dataclasses
import warnings

import numpy as np
import pytest

from detection_ops import config, fields
from detection_ops.decoding import LabelMap
from tests.config.writing import described, load_quietly, saved
from tests.modes import exhaustive

# Some name label maps in buckets, so each is always loaded with one of its own.
LABELS = LabelMap.from_names({1: "thing"})
MODES = (True, False)


@pytest.fixture(scope="module")
def loaded(shared_data):
    paths = sorted((shared_data / "configs").glob("*/*.config"))
    assert len(paths) == 120
    return {
        (path, training): load_quietly(path, training=training, label_map=LABELS)
        for path in paths
        for training in MODES
    }


def contents(found):
    made = [*map(described, found.pipeline.layers), described(found.train_input)]
    return made, found.files, found.batch_size


def test_each_loads_and_migrates_to_the_same_layers(loaded, tmp_path):
    for (path, training), original in loaded.items():
        if training:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", config.ConfigWarning)
                ours = saved(tmp_path, config.migrate(path))
        again = config.load(ours, training=training, label_map=LABELS)
        assert contents(again) == contents(original), path


def test_the_zoo_uses_what_it_is_known_to(loaded):
    zoo = [c for (path, training), c in loaded.items() if training and path.parent.name != "users"]
    names = [type(layer).__name__ for found in zoo for layer in found.pipeline.layers]
    counts = {name: names.count(name) for name in names}
    assert counts.pop("ReorderChannels") > 0
    assert counts == {
        **dict.fromkeys(["DecodeExample", "RandomFlip", "Normalize", "PadObjects"], 105),
        "Resize": 51,
        "ResizeShortestSide": 54,
        "SSDRandomCrop": 31,
        "RandomAspectCrop": 2,
        "RandomCrop": 20,
        "ColorJitter": 18,
        "RandomSquareCrop": 12,
        "ScaleJitter": 8,
        "RandomPad": 6,
    }


def shape_of(found):
    """What decides the graph: the layers and their switches, but not their numbers."""
    return tuple(
        repr((kind, [key for key, value in settings.items() if value not in (None, False, [])]))
        for kind, settings in contents(found)[0][:-1]
    )


def covering(shapes):
    """A few of the pipelines, which between them have every step."""
    missing = set().union(*shapes)
    while missing:
        yield (best := max(shapes, key=lambda shape: len(missing.intersection(shape))))
        missing -= set(best)


def check_a_batch(path, training, records, label_map):
    found = load_quietly(path, training=training, label_map=label_map)
    if found.train_input.num_classes < found.label_map.num_classes:  # The photos are not its own.
        options = found.train_input.get_config() | {"num_classes": found.label_map.num_classes}
        found = dataclasses.replace(found, train_input=type(found.train_input).from_config(options))
    dataset = found.dataset(records, batch_size=2, train_input=True)
    features, labels = next(iter(dataset))
    image, decode = np.float32(features[fields.IMAGE]), found.pipeline.layers[0]
    assert len(image) == 2 and np.isfinite(image).all() and image.std() > 0, path
    assert labels[fields.CLASSES].shape == (2, 100, found.train_input.num_classes), path
    real = np.arange(100) < labels[fields.NUM_BOXES].numpy()[:, None]
    np.testing.assert_array_equal(labels[fields.BOXES].numpy().any(2), real, str(path))
    if decode.masks:
        assert labels[fields.MASKS].shape == (2, 100, *image.shape[1:3]), path
    if decode.num_keypoints:
        assert labels[fields.KEYPOINTS].shape == (2, 100, 17, 2), path
    if decode.context_features:
        assert features[fields.CONTEXT_FEATURES].shape == (2, 2000, 2057), path


def records_for(found, shared_data, instances, keypoints):
    decode = found.pipeline.layers[0]
    if decode.frame is not None:
        folder = shared_data / "records" / "serengeti"
        return [*folder.glob("*.record")], next(folder.glob("*.pbtxt"))
    records = keypoints if decode.num_keypoints else instances
    return [path for split in records.files.values() for path in split], records.label_map


@pytest.mark.parametrize(
    ("training", "choose"),
    [pytest.param(True, covering, marks=pytest.mark.slow), *(exhaustive(x, list) for x in MODES)],
)
def test_distinct_pipelines_give_a_batch(
    loaded, training, choose, shared_data, coco_instances, coco_keypoints
):
    def side(found):
        sizes = [getattr(layer, "max_size", 0) for layer in found.pipeline.layers]
        return max(size for size in sizes if isinstance(size, int))

    of_mode = [(path, found) for (path, mode), found in loaded.items() if mode == training]
    # The smallest of each kind, since a batch of masks is large.
    of_mode.sort(key=lambda pair: -side(pair[1]))
    distinct = {shape_of(found): (path, found) for path, found in of_mode}
    for path, found in map(distinct.get, choose(distinct)):
        records = records_for(found, shared_data, coco_instances, coco_keypoints)
        check_a_batch(path, training, *records)


def test_a_config_with_placeholders_reads_the_ids_that_records_store(shared_data):
    path = shared_data / "configs" / "tf1" / "faster_rcnn_resnet101_pets.config"
    with pytest.warns(config.ConfigWarning, match="placeholder"):
        found = config.load(path, training=False)
    folder = shared_data / "records" / "pets"
    batch = next(found.dataset(folder / "pets_examples.record", batch_size=4).as_numpy_iterator())
    ids = LabelMap.load(folder / "pet_label_map.pbtxt").ids
    names = [name.decode().rpartition("_")[0] for name in batch[fields.FILENAME]]
    assert batch[fields.CLASSES][:, 0].tolist() == [ids[name] for name in names]
    # This resizer does not pad, so the batch is as large as its largest image.
    sizes = batch[fields.TRUE_SHAPE][:, :2]
    assert len(np.unique(sizes, axis=0)) > 1
    assert batch[fields.IMAGE].shape[1:3] == tuple(sizes.max(0))
