"""What every library is asked to do, and on which photos."""

import dataclasses
import json
from pathlib import Path

BATCH = 16
SCALE = (0.1, 2.0)
DEGREES = 10
IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
# The color steps' strengths. Hue is in turns.
BRIGHTNESS, CONTRAST, SATURATION, HUE = 0.2, (0.8, 1.25), (0.8, 1.25), 0.02


class Unsupported(Exception):
    """A library has no way to do a workload. The message says why."""


@dataclasses.dataclass(frozen=True)
class Workload:
    """From files of encoded photos to batches of `[BATCH, size, size, 3]` with boxes and labels.

    Boxes and labels are padded to `Photos.max_objects`. With masks or a mosaic they are padded to
    the batch's largest count instead. Masks are uint8 0/1 `[BATCH, count, size, size]`.
    """

    title: str
    geometry: str  # "letterbox", "jitter", "ssd", "rotation" or "mosaic"
    size: int = 640
    photos: str = "coco"
    dtype: str = "float32"
    mean: tuple[float, ...] = (127.5,)
    std: tuple[float, ...] = (127.5,)
    color: bool = False
    masks: bool = False

    @property
    def random(self) -> bool:
        return self.geometry != "letterbox"

    def reduction(self, longest_side: int) -> int:
        """By how much a JPEG decoder may shrink a photo and still fill the output."""
        most = 1 if self.random else longest_side // self.size
        return max((ratio for ratio in (2, 4, 8) if ratio <= most), default=1)


WORKLOADS = {
    "jitter": Workload("Flip, scale 0.1 to 2, crop and pad to 640", "jitter"),
    "letterbox": Workload("Letterbox to 640", "letterbox"),
    "letterbox_512": Workload("Letterbox to 512", "letterbox", size=512),
    "letterbox_uint8": Workload(
        "Letterbox to 640, as uint8", "letterbox", dtype="uint8", mean=(0.0,), std=(1.0,)
    ),
    "ssd": Workload("Flip, random crop, stretch to 320", "ssd", size=320),
    "large": Workload("Large photos, letterbox to 640", "letterbox", photos="large"),
    "color": Workload(
        "Jitter, four color steps, ImageNet normalisation",
        "jitter",
        mean=IMAGENET[0],
        std=IMAGENET[1],
        color=True,
    ),
    "rotation": Workload("Flip, letterbox to 640, rotate by up to 10 degrees", "rotation"),
    "masks": Workload("Jitter with instance masks", "jitter", photos="masks", masks=True),
    "mosaic": Workload("The mosaic recipe, yolo_640", "mosaic", mean=(0.0,), std=(255.0,)),
    "mosaic_uint8": Workload(
        "The mosaic recipe, as uint8", "mosaic", dtype="uint8", mean=(0.0,), std=(1.0,)
    ),
}


@dataclasses.dataclass(frozen=True)
class Photo:
    path: str
    height: int
    width: int
    boxes: list[list[float]]  # normalised (xmin, ymin, xmax, ymax)
    labels: list[int]
    crowds: list[int]
    masks: list[str]  # paths of PNG files
    source_id: str = ""


class Photos:
    """One epoch of photos, in the same order and with the same bytes in each library's format."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        self.records = str(self.folder / "photos.tfrecord")
        self.label_map = str(self.folder / "label_map.pbtxt")
        self.coco = str(self.folder / "coco.json")
        self.items = [Photo(**x) for x in json.loads((self.folder / "photos.json").read_text())]
        self.max_objects = max(100, *(len(photo.labels) for photo in self.items))
