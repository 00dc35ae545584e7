"""What each EXIF orientation means. This module does not import TensorFlow."""

from typing import NamedTuple

import numpy as np

TAG = 0x0112


class Turn(NamedTuple):
    """An EXIF orientation: swap the axes first, then mirror."""

    swap: bool = False
    mirror_x: bool = False
    mirror_y: bool = False

    def size(self, size: tuple[int, int]) -> tuple[int, int]:
        return (size[1], size[0]) if self.swap else size

    def point(self, x: float, y: float) -> tuple[float, float]:
        """Moves a normalised point."""
        x, y = (y, x) if self.swap else (x, y)
        return 1 - x if self.mirror_x else x, 1 - y if self.mirror_y else y

    def pixels(self, array: np.ndarray) -> np.ndarray:
        array = array.swapaxes(0, 1) if self.swap else array
        return array[:: -1 if self.mirror_y else 1, :: -1 if self.mirror_x else 1]


UPRIGHT = Turn()
TURNS = {
    2: Turn(False, True, False),
    3: Turn(False, True, True),
    4: Turn(False, False, True),
    5: Turn(True, False, False),
    6: Turn(True, True, False),
    7: Turn(True, True, True),
    8: Turn(True, False, True),
}
