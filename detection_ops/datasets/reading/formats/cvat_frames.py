"""Tells which image file each frame number of a CVAT track stands for."""

import collections
import re
from collections.abc import Collection
from typing import NamedTuple
from xml.etree.ElementTree import Element

from detection_ops.datasets.annotations import natural_sort_key
from detection_ops.datasets.lookup.paths import get_stem
from detection_ops.errors import DataError


class Task(NamedTuple):
    frames: range  # The numbers of those that were shown.
    is_video: bool  # Or else it was made of image files.


def read_tasks(root: Element) -> dict[str, list[Task]]:
    """Returns a project's tasks by their subset, or the single task or job under ""."""
    tasks: dict[str, list[Task]] = collections.defaultdict(list)
    offsets: collections.Counter[str] = collections.Counter()
    single = [*root.iterfind("meta/task"), *root.iterfind("meta/job")]
    for task in [*single, *root.iterfind("meta/project/tasks/task")]:
        start, stop, size = (
            int(task.findtext(x) or 0) for x in ("start_frame", "stop_frame", "size")
        )
        stated = re.search(r"step\s*=\s*(\d+)", task.findtext("frame_filter") or "")
        step = int(stated[1]) if stated else 1
        ends = [
            end for end, is_stated in ((stop + 1, stop), (start + size * step, size)) if is_stated
        ]
        subset = "" if task in single else task.findtext("subset") or "default"
        if ends:  # A project numbers the frames of a subset's tasks one after the other.
            frames = range(offsets[subset] + start, offsets[subset] + min(ends), step)
            tasks[subset].append(Task(frames, task.findtext("mode") != "annotation"))
        offsets[subset] += start + size * step
    return tasks


def assign_images(
    tasks: list[Task], images: list[str], drawn_on: Collection[int]
) -> dict[int, str]:
    """Returns the image of each shown frame. Without `tasks`, those are `drawn_on`."""

    def was_shown(frame: int) -> bool:
        return any(frame in task.frames for task in tasks) if tasks else frame in drawn_on

    if stray := [frame for frame in drawn_on if not was_shown(frame)]:
        raise DataError(
            f"a track has a shape in frame {min(stray)}, which start_frame, stop_frame and the "
            "frame step leave out. Export it again."
        )
    is_video = all(task.is_video for task in tasks)
    # CVAT sorts image files as text. Frames that someone took from a video are sorted as numbers.
    ordered = sorted(images, key=natural_sort_key if is_video else None)
    named = [
        (int(x[1]), path) for path in images if (x := re.fullmatch(r"frame_(\d+)", get_stem(path)))
    ]
    numbers = [int([-1, *re.findall(r"\d{1,18}", get_stem(path))][-1]) for path in ordered]
    is_gapless = bool(numbers) and numbers == [*range(numbers[0], numbers[0] + len(numbers))]
    frames = tasks[0].frames if len(tasks) == 1 else range(0)
    if frames and (is_gapless or not (named and is_video)):
        if len(ordered) == len(frames):
            return dict(zip(frames, ordered, strict=True))
        # CVAT's own names count from 0 and ffmpeg's from 1, and here either would fit.
        if named and is_video and numbers[0] > 0 and len(ordered) > frames[-1]:
            raise DataError(
                f"the images' names count from {numbers[0]}, so frame {frames[0]} may be "
                f"{get_stem(ordered[frames[0]])} or frame_{frames[0]:06d}. Name a folder with just "
                f"the task's {len(frames):,} frames with --images."
            )
        skips = frames.start or frames.step > 1
        # The folder may also hold the frames that the task skips.
        if len(ordered) > frames[-1] and (is_gapless if is_video else skips):
            return {frame: ordered[frame] for frame in frames}
    if not images or (named and is_video and len(dict(named)) == len(named)):
        return {frame: path for frame, path in named if was_shown(frame)}
    shown = sum(len(task.frames) for task in tasks)
    raise DataError(
        f"its tracks name frames by number, and the order of the {len(images):,} images beside it "
        f"does not tell them: its start_frame, stop_frame and frame step give {shown:,} frames in "
        f"{len(tasks)} tasks. Name the folder of just these with --images, or export the task as "
        '"CVAT for images".'
    )
