"""Arrays that TensorFlow takes without a copy, in memory that is used again once it lets go."""

import math
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

_ALIGNMENT = 64
_SPARE_BYTES = 64 * 2**20


class _Spares(list[np.ndarray]):
    def take_back(self, memory: np.ndarray) -> None:
        if len(self) < 2 or (len(self) + 1) * memory.size <= _SPARE_BYTES:
            self.append(memory)


class Pool:
    """Fresh memory costs more than drawing on it. The spares go with the last array in use."""

    def __init__(self) -> None:
        self._spares = weakref.ref(_Spares())
        self._lock = threading.Lock()
        self._held: _Spares | None = None

    def hold(self) -> None:
        """Keeps the spares until the next `empty`, even if no array is in use meanwhile."""
        self._held = self._spares()

    def empty(self, shape: Sequence[int], dtype: Any) -> np.ndarray:
        needed = math.prod(shape) * np.dtype(dtype).itemsize + _ALIGNMENT
        with self._lock:
            if (spares := self._spares()) is None:
                self._spares = weakref.ref(spares := _Spares())
            memory, self._held = spares.pop() if spares else None, None
        if memory is None or memory.size < needed:
            # Sizes that vary get room to grow, which costs nothing until it is written to.
            memory = np.empty(needed if memory is None else needed * 3 // 2, np.uint8)
        array = np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % _ALIGNMENT)
        weakref.finalize(array, spares.take_back, memory).atexit = False
        return array
