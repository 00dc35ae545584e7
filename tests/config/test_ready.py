import numpy as np
import pytest

from detection_ops import config, fields
from tests.modes import exhaustive

SIDES = {
    "letterbox_640": 640,
    "jitter_640": 640,
    "ssd_320": 320,
    "retinanet_800": None,
    "efficientdet_512": 512,
    "yolo_640": 640,
    "dfine_640": None,
    "deim_640": None,
    "mask_rcnn_1024": 1024,
    "centernet_keypoints_512": 512,
}


def test_every_ready_config_is_tested():
    assert config.ready_names() == sorted(SIDES)


def case(name, training):
    if name == "centernet_keypoints_512" or (name, training) == ("ssd_320", True):
        return name, training
    if not training or name == "mask_rcnn_1024":
        return pytest.param(name, training, marks=pytest.mark.slow)
    return exhaustive(name, training)


@pytest.mark.parametrize(
    ("name", "training"), [case(name, training) for name in SIDES for training in (True, False)]
)
@pytest.mark.slow
def test_a_ready_config_gives_a_batch_of_real_photos(
    name, training, coco_instances, coco_keypoints
):
    records = coco_keypoints if "keypoints" in name else coco_instances
    loaded = config.load(name, training=training, label_map=records.label_map)
    paths = [path for split in records.files.values() for path in split]
    batch = next(loaded.dataset(paths, batch_size=4).as_numpy_iterator())

    image, side = batch[fields.IMAGE], SIDES[name]
    assert image.dtype == np.float32
    assert np.abs(image).max() < 3 and image.std() > 0.1
    assert image.shape == (4, side, side, 3) if side else not any(np.mod(image.shape[1:3], 32))
    real = np.arange(batch[fields.BOXES].shape[1]) < batch[fields.NUM_BOXES][:, None]
    boxes = batch[fields.BOXES][real]
    assert len(boxes) and (boxes >= 0).all() and (boxes <= 1).all()
    assert set(batch[fields.CLASSES][real]) <= set(loaded.label_map.names)
    if "mask" in name:
        masks = batch[fields.MASKS][real]
        assert masks.shape[1:] == (256, 256) and masks.any()
        for mask, box in zip(masks, boxes * 256, strict=True):
            pixels = np.argwhere(mask) + 0.5
            assert ((pixels > box[:2] - 2) & (pixels < box[2:] + 2)).all()
    if "keypoints" in name:
        points = batch[fields.KEYPOINTS][batch[fields.KEYPOINT_VISIBILITIES]]
        assert batch[fields.KEYPOINTS].shape[2] == 17
        assert len(points) and (points >= 0).all() and (points <= 1).all()
