"""The images that an export is checked on."""

import dataclasses
import io
import os
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw, ImageFilter

from detection_ops import files
from detection_ops.datasets.lookup.paths import IMAGE_ENDINGS, get_extension, walk
from detection_ops.engine.plan import Plan
from detection_ops.errors import DataError, UsageError
from detection_ops.export.preprocessing import Preprocessor
from detection_ops.images import codecs, exif
from detection_ops.records import schema

_SYNTHETIC = ((640, 480, "JPEG"), (211, 333, "PNG"), (1501, 1003, "JPEG"))


@dataclasses.dataclass(frozen=True, eq=False)
class Example:
    """An image file, its pixels `[H, W, 3]`, and the EXIF orientation that turned them."""

    data: bytes
    as_trained: bytes  # The file as `convert` would store it, at its bit depth.
    pixels: np.ndarray
    orientation: int
    is_sequence: bool  # Whether its record is a SequenceExample.

    def make_input(self, signature: str) -> Any:
        """Returns this image as a batch of one, in the form that `signature` takes."""
        if signature.endswith("image_tensor"):
            return self.pixels[None].astype(np.float32 if "float" in signature else np.uint8)
        if signature != "tf_example":
            return [self.data]
        record = tf.train.SequenceExample() if self.is_sequence else tf.train.Example()
        if self.is_sequence:
            feature = record.feature_lists.feature_list[schema.ENCODED].feature.add()
        else:
            feature = record.features.feature[schema.ENCODED]
        feature.bytes_list.value.append(self.data)
        return [record.SerializeToString()]


def load(paths: Iterable[str], upright: bool, preprocessor: Preprocessor) -> list[Example]:
    """Returns a few synthetic images, followed by those of `paths`."""
    scale = min((preprocessor.max_pixels / (1501 * 1003)) ** 0.5, 1)
    synthetic = {f"drawn {seed}": _draw(seed, scale, *each) for seed, each in enumerate(_SYNTHETIC)}
    made = [_decode_example(name, data, upright, preprocessor) for name, data in synthetic.items()]
    return made + [read(path, upright, preprocessor) for path in dict.fromkeys(paths)]


def expand_paths(samples: files.Path | Iterable[files.Path] | None) -> list[str]:
    """Lists the files that `samples` name. A local folder stands for the images in it."""
    given = (
        [samples] if isinstance(samples, str | os.PathLike) else () if samples is None else samples
    )
    found = []
    for item in given:
        if not isinstance(item, str | os.PathLike):
            raise UsageError(
                "`samples` must be paths of images or of their folders. "
                f"Received: {type(samples).__name__} of {type(item).__name__}"
            )
        item = os.path.expanduser(item)
        paths = walk(item) if os.path.isdir(item) else ()
        inside = [path for path in paths if get_extension(path) in IMAGE_ENDINGS]
        found += inside or files.match(item)
    return found


def read(path: str, upright: bool, preprocessor: Preprocessor) -> Example:
    return _decode_example(path, files.read_bytes(path), upright, preprocessor)


def _decode_example(name: str, data: bytes, upright: bool, preprocessor: Preprocessor) -> Example:
    try:
        image = codecs.inspect(
            data, name.__str__, max_pixels=preprocessor.max_pixels, use_tensorflow_io=False
        )
        turn = int(exif.orientation(image)) if upright else 1
        image = codecs.scale_bit_depth(image, preprocessor.bit_depth)
        pixels = image.decode()
        if turn != 1:
            pixels = Plan.from_sample({"image": pixels}).apply_orientation(turn).render()["image"]
    except tf.errors.InvalidArgumentError as error:
        named = error.message.startswith(name)
        raise DataError(error.message if named else f"{name} is damaged. Replace it.") from None
    is_sequence = getattr(preprocessor.decoder, "frame", None) is not None
    return Example(data, image.data.numpy(), pixels.numpy(), turn, is_sequence)


def _draw(seed: int, scale: float, width: int, height: int, kind: str) -> bytes:
    """Draws shapes on a background without flat areas, so that a model's scores do not tie."""
    random = np.random.default_rng(seed)
    size = (max(int(width * scale), 1), max(int(height * scale), 1))
    shapes = Image.new("RGB", size, "grey")
    canvas = ImageDraw.Draw(shapes)
    for index in range(12):
        corners = np.sort(random.random((2, 2)), 0) * size
        paint = canvas.ellipse if index % 2 else canvas.rectangle
        paint(corners.ravel().tolist(), tuple(random.integers(0, 256, 3).tolist()))
    ground = Image.fromarray(random.integers(0, 256, (12, 16, 3), np.uint8)).resize(size)
    stream = io.BytesIO()
    Image.blend(shapes.filter(ImageFilter.BoxBlur(1)), ground, 0.3).save(stream, kind)
    return stream.getvalue()
