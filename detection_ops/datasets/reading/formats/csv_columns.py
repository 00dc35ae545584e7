"""Tells which column of a CSV file holds what."""

import dataclasses
import re
from collections.abc import Sequence

from detection_ops.datasets.lookup.paths import IMAGE_ENDINGS, get_extension

# Spelt without case, spaces and punctuation, the likelier first.
_HEADINGS = {
    "image": "filename imagename imagefilename imagefile imagepath filepath image file path img "
    "imgname imgpath imagenames fname frame imageid imgid",
    "class": "class classname label labelname category categoryname classes labels classlabel "
    "object objectname objectclass tag type classid labelid categoryid",
    "xmin": "xmin x0 x1 left minx xtl xleft startx topleftx",
    "ymin": "ymin y0 y1 top miny ytl ytop starty toplefty",
    "xmax": "xmax x2 x1 right maxx xbr xright endx bottomrightx",
    "ymax": "ymax y2 y1 bottom maxy ybr ybottom endy bottomrighty",
    "x": "x",
    "y": "y",
    "center_x": "xcenter xcentre centerx centrex cx xc",
    "center_y": "ycenter ycentre centery centrey cy yc",
    "box_width": "bboxwidth boxwidth bboxw boxw w",
    "box_height": "bboxheight boxheight bboxh boxh h",
    "width": "imagewidth imgwidth imgw width",
    "height": "imageheight imgheight imgh height",
    "split": "split subset set",
    "is_crowd": "iscrowd",
    "difficult": "difficult isdifficult",
    "truncated": "truncated istruncated",
    "group_of": "isgroupof groupof",
}
CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SIZED = (("center_x", "center_y"), ("xmin", "ymin"), ("x", "y"))
# Files without a header, by the kinds of their columns: i(mage), n(umber) or t(ext).
_BARE = {
    "inn[nt]nnnn": ("image", "width", "height", "class", *CORNERS),
    "innnn[nt]": ("image", *CORNERS, "class"),
    "itnnnn": ("image", "class", *CORNERS),
    "innnn": ("image", *CORNERS),
    "[nt]nnnninn": ("class", "x", "y", "box_width", "box_height", "image", "width", "height"),
}


@dataclasses.dataclass
class Columns:
    index: dict[str, int]  # role -> column
    box: tuple[str, ...]  # the roles of the four numbers of a box
    headings: Sequence[str]  # as written; empty for a file without a header
    spare: list[int]  # columns with a heading that means nothing to us


def parse_header(row: Sequence[str]) -> Columns | None:
    """Returns the columns that a header names, or None if it has no four for a box."""
    words = [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", cell[:200].casefold()) for cell in row]
    bare = [re.sub(r"^(bbox|bndbox|box)(?!width|height|[wh]$)", "", word) for word in words]
    if "x3" in bare:  # x1, y1, x2, y2 are then two neighbouring corners of four.
        bare = [word if word not in ("x1", "x2") else "" for word in bare]
    index: dict[str, int] = {}
    for role, headings in _HEADINGS.items():
        for heading in headings.split():
            if heading in bare and bare.index(heading) not in index.values():
                index[role] = bare.index(heading)
                break
    if "name" in bare and not {"image", "class"} <= index.keys():
        index["class" if "image" in index else "image"] = bare.index("name")
    box = CORNERS if index.keys() >= set(CORNERS) else _find_size_columns(index)
    spare = [i for i, word in enumerate(words) if word and i not in index.values()]
    return Columns(index, box, row, spare) if box else None


def _find_size_columns(index: dict[str, int]) -> tuple[str, ...] | None:
    for side in ("width", "height"):
        if f"box_{side}" not in index and side in index:
            index[f"box_{side}"] = index.pop(side)
    boxes = ((*start, "box_width", "box_height") for start in _SIZED)
    return next((box for box in boxes if index.keys() >= set(box)), None)


def infer_from_values(row: Sequence[str]) -> Columns | None:
    """Returns the usual columns for a row of such values, or None if there are none."""
    kinds = "".join(classify_cell(cell) for cell in row).rstrip("-")
    for pattern, roles in _BARE.items():
        if re.fullmatch(pattern, kinds):
            index = {role: column for column, role in enumerate(roles)}
            return Columns(index, _find_size_columns(index) if "x" in index else CORNERS, (), [])  # type: ignore[arg-type]
    return None


def classify_cell(cell: str) -> str:
    """Returns "i" for an image name, "n" for a number, "t" for text and "-" for nothing."""
    if not cell.strip():
        return "-"
    if get_extension(cell.strip()) in IMAGE_ENDINGS:
        return "i"
    return "n" if re.fullmatch(r"\s*[-+]?[\d.,]+([eE][-+]?\d+)?\s*", cell) else "t"
