"""The renderer that draws with OpenCV, in Python calls from a dataset's threads.

`renderer` and `jobs` build the graph. The other modules run inside those calls, where whatever
is not OpenCV's or NumPy's own work holds the GIL.

A pass over an image empties the CPU's caches, and Python is then ten times as slow. So the geometry
of a whole batch is worked out first, into small functions that only call OpenCV.
"""

from detection_ops.engine.render.opencv.jobs import Job
from detection_ops.engine.render.opencv.renderer import Later, OpenCV

__all__ = ["Job", "Later", "OpenCV"]
