"""An error or a warning of `check`."""

from typing import NamedTuple

from detection_ops.datasets.annotations import printable

ERROR, WARNING = "error", "warning"


class Finding(NamedTuple):
    """One thing that is wrong or suspect.

    Attributes:
        severity: "error" if it stops training, or else "warning".
        code: A stable name for its kind.
        file: The file of records, or the label map; None for a label map that has no path.
        record: The record's index in the file, from 0, or None.
        object: The object's index in the record, from 0, or None.
        message: The image's name if there is one, the cause and the cure.
    """

    severity: str
    code: str
    file: str | None
    record: int | None
    object: int | None
    message: str

    @property
    def place(self) -> str:
        record = "" if self.record is None else f", record {self.record}"
        return f"{self.file or 'The label map'}{record}"

    def __str__(self) -> str:
        return printable(f"{self.place}: {self.message}")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def extent(findings: list[Finding]) -> str:
    """Such as "12 in 3 records"."""
    records = len({(each.file, each.record) for each in findings if each.record is not None})
    return f"{len(findings):,}" + (f" in {counted(records, 'record')}" if records else "")
