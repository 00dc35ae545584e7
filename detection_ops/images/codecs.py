"""Validates and decodes encoded images."""

import dataclasses
from typing import Any

import tensorflow as tf

from detection_ops import asserts
from detection_ops.images import bmp, headers
from detection_ops.images.headers import BMP, GIF, JPEG, MAX_PIXELS, PNG, TIFF, VALID, WEBP, Header


@dataclasses.dataclass(frozen=True)
class EncodedImage:
    """An encoded image whose header passed validation.

    Attributes:
        data: The file's bytes, a scalar string.
        size: `[2]` int32 `(height, width)`, from the header.
        format: A scalar int32, `headers.JPEG`, `headers.PNG` and so on.
        use_tensorflow_io: Whether `decode` may put tensorflow-io's ops in the graph.
        cache: The cache of decoded pixels, if there is one. Renderers look there first.
    """

    data: tf.Tensor
    size: tf.Tensor
    format: tf.Tensor
    use_tensorflow_io: bool = True
    cache: Any = None

    @property
    def is_jpeg(self) -> tf.Tensor:
        return tf.equal(self.format, JPEG)

    def decode(self) -> tf.Tensor:
        """Returns `[H, W, 3]` uint8 RGB: of the first frame, without alpha, not turned by EXIF."""
        decoders: dict[int, Any] = {BMP: lambda: bmp.decode(self.data), GIF: self._decode_gif}
        if tfio := headers.load_tfio_if(self.use_tensorflow_io):
            decoders[TIFF] = lambda: tfio.experimental.image.decode_tiff(self.data)[:, :, :3]
            decoders[WEBP] = lambda: tfio.image.decode_webp(self.data)[:, :, :3]
        if headers.has_webp():
            decoders[WEBP] = lambda: self._decode_first(0)[:, :, :3]
        usual = lambda: self._decode_first(3)  # noqa: E731
        branches = [decoders.get(kind, usual) for kind in range(PNG, max(decoders) + 1)]
        pixels = tf.switch_case(tf.maximum(self.format - PNG, 0), branches)
        pixels.set_shape([None, None, 3])
        return pixels

    def _decode_first(self, channels: int) -> tf.Tensor:
        pixels = tf.raw_ops.DecodeImage(
            contents=self.data, channels=channels, expand_animations=False
        )
        pixels.set_shape([None, None, channels or None])
        return pixels

    def _decode_gif(self) -> tf.Tensor:
        # TensorFlow sizes the canvas by the frames, which may be smaller than the header says.
        pixels = self._decode_first(3)[: self.size[0], : self.size[1]]
        return tf.pad(pixels, tf.pad((self.size - tf.shape(pixels)[:2])[:, None], [[0, 1], [1, 0]]))


def inspect(
    data: tf.Tensor,
    name: asserts.Text,
    *,
    max_pixels: int = MAX_PIXELS,
    use_tensorflow_io: bool = True,
) -> EncodedImage:
    """Validates the bytes of an image file, a scalar string, without decoding them.

    A bad image raises `InvalidArgumentError` at run time, with `name` and one of `headers.ERRORS`.
    Turn `use_tensorflow_io` off for a graph that must run on TensorFlow alone.
    """
    data = tf.reshape(tf.convert_to_tensor(data, tf.string), [])
    header = headers.read_header(data, max_pixels=max_pixels, use_tensorflow_io=use_tensorflow_io)
    data, header = asserts.require(
        tf.equal(header.error, VALID),
        lambda: asserts.join(name(), ": ", headers.describe(header, max_pixels)),
        (data, header),
    )
    return wrap_validated(data, header, use_tensorflow_io)


def scale_bit_depth(image: EncodedImage, bit_depth: int | None) -> EncodedImage:
    """Converts a 16-bit PNG file that uses only `bit_depth` bits to an 8-bit file."""
    if bit_depth is None or bit_depth == 16:
        return image

    def scale() -> tf.Tensor:
        pixels = tf.cast(tf.io.decode_png(image.data, 3, tf.uint16), tf.int32)
        return tf.io.encode_png(tf.saturate_cast(pixels // 2 ** (bit_depth - 8), tf.uint8), 0)

    depth = tf.strings.substr(image.data, tf.minimum(tf.strings.length(image.data), 24), 1)
    is_deep = tf.equal(image.format, PNG) & tf.equal(depth, b"\x10")
    return dataclasses.replace(image, data=tf.cond(is_deep, scale, lambda: image.data))


def wrap_validated(data: tf.Tensor, header: Header, use_tensorflow_io: bool) -> EncodedImage:
    """Wraps bytes whose header the caller has found valid."""
    return EncodedImage(data, tf.cast(header.size, tf.int32), header.format, use_tensorflow_io)
