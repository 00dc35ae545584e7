"""The renderer that draws with OpenCV, on the loader's threads.

`renderer` and `jobs` describe the work while a graph is traced. The other modules do the work, and
hold the GIL except inside OpenCV and NumPy.
"""

from detection_ops.engine.render.opencv.jobs import Job
from detection_ops.engine.render.opencv.renderer import DeferredCanvas, OpenCV

__all__ = ["DeferredCanvas", "Job", "OpenCV"]
