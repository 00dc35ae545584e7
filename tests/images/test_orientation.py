import numpy as np
import pytest
from PIL import Image, ImageOps

from detection_ops.images.orientation import TAG, TURNS, UPRIGHT


@pytest.mark.parametrize("orientation", range(1, 9))
def test_pixels_sizes_and_points_turn_as_in_pillow(orientation):
    pixels = np.arange(8, dtype=np.uint8).reshape(2, 4)
    image = Image.fromarray(pixels)
    image.getexif()[TAG] = orientation
    upright, turn = ImageOps.exif_transpose(image), TURNS.get(orientation, UPRIGHT)
    np.testing.assert_array_equal(turn.pixels(pixels), upright)
    assert turn.size(image.size) == upright.size
    x, y = turn.point(1.5 / 4, 0.5 / 2)
    assert upright.getpixel((int(x * upright.width), int(y * upright.height))) == pixels[0, 1]
