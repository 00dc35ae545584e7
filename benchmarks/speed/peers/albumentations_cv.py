"""Albumentations on OpenCV: uint8 until the end, one resize, one thread a process."""

import itertools
import mmap
import multiprocessing
import random
from collections.abc import Callable, Iterator
from typing import Any

import albumentations as A
import cv2
import numpy as np

from .. import workloads
from ..checks import Batch
from ..workloads import BATCH, SCALE, Photo, Photos, Workload

PACKAGES = ("albumentations", "opencv-python-headless", "numpy")
REDUCED = {
    1: 0,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,  # These flags only scale: the color is another bit.
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
}
SLOTS = 2  # Batches that a process may have ready, as in PyTorch's DataLoader.
GREY = (114,) * 3


def _read(photo: Photo, workload: Workload) -> dict[str, Any]:
    shrink = REDUCED[workload.reduction(max(photo.height, photo.width))]
    image = cv2.imread(photo.path, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | shrink)
    # Further columns travel with a box, more cheaply than `label_fields`.
    boxes = np.column_stack(
        [np.reshape(photo.boxes, (-1, 4)), photo.labels, range(len(photo.labels))]
    )
    if workload.geometry == "mosaic":
        boxes = boxes[np.equal(photo.crowds, 0)]
    sample = {"image": image, "bboxes": boxes.astype(np.float32)}
    if workload.masks and photo.masks:
        masks = np.stack([cv2.imread(x, cv2.IMREAD_GRAYSCALE) for x in photo.masks])
        sample["masks"] = np.not_equal(masks, 0).view(np.uint8)
    return sample


def _compose(steps: list[Any], **limits: float) -> Any:
    boxes = A.BboxParams("albumentations", **limits)
    return A.Compose(steps, bbox_params=boxes, seed=random.getrandbits(32))


def _letterbox(size: int) -> list[Any]:
    return [A.LongestMaxSize(size), A.PadIfNeeded(size, size, position="top_left")]


def _color(workload: Workload) -> Any:
    brightness = workloads.BRIGHTNESS
    if workload.geometry == "mosaic":
        return A.ColorJitter(0.4, 0, 0.7, 0.015, p=1)
    return A.ColorJitter(brightness, workloads.CONTRAST, workloads.SATURATION, workloads.HUE, p=1)


def _maker(workload: Workload, photos: list[Photo]) -> Callable[[Photo], Any]:
    size, finish = workload.size, []
    if workload.dtype == "float32":
        mean, std = (x if len(x) > 1 else x[0] for x in (workload.mean, workload.std))
        finish = [A.Normalize(mean, std, max_pixel_value=1)]
    if workload.geometry == "mosaic":
        return _mosaic_maker(workload, photos, finish)
    if workload.geometry == "letterbox":
        steps = _letterbox(size)
    elif workload.geometry == "rotation":
        steps = [A.HorizontalFlip(), *_letterbox(size), A.Rotate(workloads.DEGREES, p=1)]
    elif workload.geometry == "ssd":
        crop = A.RandomResizedCrop((size, size), scale=(0.1, 1), ratio=(0.5, 2), p=0.85)
        steps = [A.OneOf([crop, A.Resize(size, size, p=0.15)], p=1), A.HorizontalFlip()]
    else:
        sides = list(range(round(size * SCALE[0]), round(size * SCALE[1]) + 1))
        crop = A.RandomCrop(size, size, pad_if_needed=True, pad_position="top_left")
        color = [_color(workload)] if workload.color else []
        steps = [A.HorizontalFlip(), *color, A.LongestMaxSize(sides), crop]
    transform = _compose(steps + finish)
    return lambda photo: transform(**_read(photo, workload))


def _mosaic_maker(workload: Workload, photos: list[Photo], finish: list[Any]) -> Any:
    size = workload.size
    cell, canvas = (size, size), (2 * size, 2 * size)
    tiles = A.Mosaic(target_size=canvas, cell_shape=cell, fit_mode="contain", fill=GREY, p=1)
    # The zoom and shift as a crop, which spares `Affine`'s warp of the whole canvas.
    zoom = A.RandomSizedCrop((round(size / 1.5), 2 * size), cell)
    mosaic = _compose([tiles, zoom], min_visibility=0.1)
    rest = _compose([_color(workload), A.HorizontalFlip(), *finish], min_width=2, min_height=2)

    def make(photo: Photo) -> Any:
        others = [_read(other, workload) for other in random.choices(photos, k=3)]
        sample = mosaic(**_read(photo, workload), mosaic_metadata=others)
        return rest(image=sample["image"], bboxes=_rows(sample))

    return make


def _rows(sample: Any) -> Any:
    return np.reshape(sample["bboxes"], (-1, 6))


def _views(memory: Any, workload: Workload, count: int) -> tuple[Any, Any]:
    """The images, and `count` masks for each, in one slot of shared memory."""
    size = workload.size
    images = np.ndarray((BATCH, size, size, 3), workload.dtype, memory)
    shape = (BATCH, count * workload.masks, size, size)
    return images, np.ndarray(shape, np.uint8, memory, images.nbytes)


def _work(
    workload: Workload, photos: Photos, number: int, cores: int, slots: list[Any], pipe: Any
) -> None:
    random.seed(number)
    items = photos.items
    make = _maker(workload, items)
    order = random.sample(items, len(items)) if workload.random else items
    for step in itertools.count(number, cores):
        memory = slots[pipe.recv()]
        images, samples = _views(memory, workload, 0)[0], []
        for index in range(BATCH):
            samples.append(make(order[(step * BATCH + index) % len(order)]))
            images[index] = samples[-1].pop("image")
        fullest = max(len(sample["bboxes"]) for sample in samples)
        count = fullest if workload.masks or workload.geometry == "mosaic" else photos.max_objects
        objects = np.full((BATCH, count, 5), -1, np.float32)
        masks = _views(memory, workload, count)[1]
        for index, sample in enumerate(samples):
            rows = _rows(sample)
            objects[index, : len(rows)] = rows[:, :5]
            if workload.masks:
                for row, source in enumerate(rows[:, 5]):
                    masks[index, row] = sample["masks"][int(source)]
                masks[index, len(rows) :] = 0
        pipe.send(objects)


def batches(workload: Workload, photos: Photos, cores: int) -> Iterator[Any]:
    cv2.setNumThreads(0)
    context, loaders = multiprocessing.get_context("fork"), []
    room = BATCH * workload.size**2 * (3 * 4 + photos.max_objects * workload.masks)
    for number in range(cores):
        slots = [mmap.mmap(-1, room) for _ in range(SLOTS)]  # Untouched pages take no memory.
        near, far = context.Pipe()
        arguments = (workload, photos, number, cores, slots, far)
        context.Process(target=_work, args=arguments, daemon=True).start()
        far.close()
        loaders.append((near, slots))
        for slot in range(SLOTS):
            near.send(slot)
    for slot in itertools.cycle(range(SLOTS)):
        for pipe, slots in loaders:
            objects = pipe.recv()
            yield objects, *_views(slots[slot], workload, objects.shape[1])
            pipe.send(slot)


def arrays(batch: Any) -> Batch:
    objects, images, masks = batch
    return Batch(images, objects[..., :4] * images.shape[1], objects[..., 4], masks)
