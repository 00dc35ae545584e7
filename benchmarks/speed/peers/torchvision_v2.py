"""torchvision's `transforms.v2` on uint8 tensors, in a `DataLoader`."""

import functools
import random
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils import data
from torchvision import io, tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional as F

from .. import workloads
from ..checks import Batch
from ..workloads import BATCH, SCALE, Photos, Unsupported, Workload

PACKAGES = ("torch", "torchvision")


class CropOrPad(v2.Transform):
    """`RandomCrop` pads both sides by all that is missing; `F.crop` pads only what it needs."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def make_params(self, flat_inputs: list[Any]) -> dict[str, Any]:
        top, left = (random.randint(0, max(x - self.size, 0)) for x in v2.query_size(flat_inputs))
        return {"top": top, "left": left}

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        if not isinstance(inpt, tv_tensors.TVTensor):
            return inpt
        return F.crop(inpt, params["top"], params["left"], self.size, self.size)


class Samples(data.Dataset):
    def __init__(self, workload: Workload, photos: Photos) -> None:
        self.workload, self.items = workload, photos.items
        size, flip = workload.size, v2.RandomHorizontalFlip()
        if workload.geometry == "letterbox":
            steps = [v2.Resize(None, max_size=size, antialias=False), CropOrPad(size)]
        elif workload.geometry == "rotation":
            turn = v2.RandomRotation(workloads.DEGREES, v2.InterpolationMode.BILINEAR)
            steps = [flip, v2.Resize(None, max_size=size, antialias=False), CropOrPad(size), turn]
        elif workload.geometry == "ssd":
            steps = [v2.RandomIoUCrop(), v2.Resize((size, size), antialias=False), flip]
        else:
            steps = [flip, v2.ScaleJitter((size, size), SCALE, antialias=False), CropOrPad(size)]
        if workload.color:
            strengths = workloads.BRIGHTNESS, workloads.CONTRAST, workloads.SATURATION
            steps.insert(0, v2.ColorJitter(*strengths, workloads.HUE))
        if workload.random:
            steps.append(v2.SanitizeBoundingBoxes())
        if workload.dtype == "float32":
            steps.append(v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}))
            steps.append(v2.Normalize(workload.mean, workload.std, inplace=True))
        self.transform = v2.Compose(steps)

    def __getitem__(self, index: int) -> Any:
        photo = self.items[index % len(self.items)]
        extent = (photo.height, photo.width)
        boxes = torch.tensor(photo.boxes).reshape(-1, 4) * torch.tensor(extent[::-1] * 2)
        sample = {
            "image": tv_tensors.Image(io.decode_image(photo.path, io.ImageReadMode.RGB)),
            "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=extent),
            "labels": torch.tensor(photo.labels, dtype=torch.int64),
        }
        if self.workload.masks and photo.masks:
            masks = torch.cat([io.decode_image(x) for x in photo.masks])
            sample["masks"] = tv_tensors.Mask(masks.clamp_(max=1))
        return self.transform(sample)


def _collate(samples: list[Any], workload: Workload, count: int) -> Any:
    if workload.masks:
        count = max(len(sample["labels"]) for sample in samples)
    batch = {
        "image": data.default_collate([x["image"].as_subclass(torch.Tensor) for x in samples]),
        "boxes": torch.zeros(BATCH, count, 4),
        "labels": torch.full((BATCH, count), -1),
    }
    if workload.masks:
        # Born in shared memory, as `default_collate`'s result is, to spare a copy.
        shape = (BATCH, count, workload.size, workload.size)
        storage = torch.UntypedStorage._new_shared(max(BATCH * count * workload.size**2, 1))
        batch["masks"] = torch.empty(0, dtype=torch.uint8).set_(storage, 0, shape)
    for index, sample in enumerate(samples):
        for key in sample.keys() - {"image"}:
            batch[key][index, : len(sample[key])] = sample[key]
    return batch


def _order(count: int, shuffle: bool) -> Iterator[int]:
    while True:
        yield from random.sample(range(count), count) if shuffle else range(count)


def batches(workload: Workload, photos: Photos, cores: int) -> Iterator[Any]:
    if workload.geometry == "mosaic":
        raise Unsupported("it has no mosaic")
    torch.manual_seed(0)
    loader = data.DataLoader(
        Samples(workload, photos),
        batch_size=BATCH,
        sampler=_order(len(photos.items), workload.random),
        num_workers=cores,
        collate_fn=functools.partial(_collate, workload=workload, count=photos.max_objects),
    )
    return iter(loader)


def arrays(batch: Any) -> Batch:
    found = {key: value.numpy() for key, value in batch.items()}
    images = found["image"].transpose(0, 2, 3, 1)
    return Batch(images, found["boxes"], found["labels"], found.get("masks"))
