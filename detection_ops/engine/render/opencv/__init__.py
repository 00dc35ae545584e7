"""The renderer that draws with OpenCV, on the loader's threads.

`renderer` and `jobs` describe the work while a graph is traced. The other modules do it, and hold
the GIL for whatever is not OpenCV's or NumPy's own work.

A pass over an image empties the CPU's caches, and Python is then ten times as slow. So the geometry
of a whole batch is worked out first, into small functions that only call OpenCV.
"""

from detection_ops.engine.render.opencv.jobs import Job
from detection_ops.engine.render.opencv.renderer import Later, OpenCV

__all__ = ["Job", "Later", "OpenCV"]
