"""The renderer that draws with OpenCV, on the loader's threads.

`renderer` and `jobs` describe the work while a graph is traced. The other modules do the work, and
hold the GIL except inside OpenCV and NumPy.

A pass over an image empties the CPU's caches, and Python is then ten times as slow. So the geometry
of a whole batch is computed first: each `prepare` function returns a small one that only calls
OpenCV.
"""

from detection_ops.engine.render.opencv.jobs import Job
from detection_ops.engine.render.opencv.renderer import DeferredCanvas, OpenCV

__all__ = ["DeferredCanvas", "Job", "OpenCV"]
