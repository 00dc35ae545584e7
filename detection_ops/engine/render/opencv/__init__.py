"""The renderer that draws with OpenCV, in Python calls from a dataset's threads.

`renderer` and `jobs` build the graph. The other modules run inside those calls, where whatever
is not OpenCV's or NumPy's own work holds the GIL.
"""

from detection_ops.engine.render.opencv.jobs import Job
from detection_ops.engine.render.opencv.renderer import Later, OpenCV

__all__ = ["Job", "Later", "OpenCV"]
