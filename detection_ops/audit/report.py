"""The findings of `check`, and their output as text, JSON or HTML."""

import dataclasses
import json
from typing import IO, NamedTuple

from detection_ops.audit import page
from detection_ops.audit.statistics import Statistics
from detection_ops.datasets.annotations import make_printable
from detection_ops.drawing import pages
from detection_ops.errors import counted

ERROR, WARNING = "error", "warning"

_SHOWN = 3


class Finding(NamedTuple):
    """An error or a warning of `check`.

    Attributes:
        severity: "error" if it stops training, or else "warning".
        code: A stable name for its kind.
        file: The file of records, the annotated image or its dataset, or the label map; None for a
            label map that has no path.
        record: The record's index in the file, from 0, or None.
        object: The object's index in the record, from 0, or None.
        message: The image's name if there is one, the cause and how to fix it.

    Example:
        >>> print(audit.Finding("error", "box-inverted", "a.tfrecord", 3, 0, "Swap its corners."))
        a.tfrecord, record 3: Swap its corners.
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
        return make_printable(f"{self.place}: {self.message}")


@dataclasses.dataclass(kw_only=True, repr=False)
class Report:
    """The result of `check`. It prints as the command's text, and a notebook shows its page.

    Attributes:
        files: The files that were read.
        records: How many records they hold, up to any damage.
        findings: Every finding, in the order of the files, and then those of the label map.
        statistics: Counts by class and split, sizes of images and boxes, and objects per image.

    Example:
        >>> report = audit.Report(files=["a.tfrecord"], records=2)
        >>> report.ok, report
        (True, <Report: 2 records in 1 file: 0 errors, 0 warnings.>)
    """

    files: list[str]
    records: int = 0
    findings: list[Finding] = dataclasses.field(default_factory=list)
    statistics: Statistics = dataclasses.field(default_factory=Statistics)
    _reading: str = ""
    _is_dataset: bool = False
    _pictures: dict[Finding, list[tuple[str, bytes]]] = dataclasses.field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether there is no error."""
        return all(finding.severity != ERROR for finding in self.findings)

    def groups(self) -> dict[str, list[Finding]]:
        """Returns the findings by code, with errors first and then the most frequent codes."""
        found: dict[str, list[Finding]] = {}
        for finding in self.findings:
            found.setdefault(finding.code, []).append(finding)
        return dict(sorted(found.items(), key=lambda item: (item[1][0].severity, -len(item[1]))))

    def write_json(self, stream: IO[str]) -> None:
        """Writes `{"records": n, "findings": [...]}` to `stream`, with a line for each finding."""
        stream.write(f'{{"records": {self.records}, "findings": [')
        for index, finding in enumerate(self.findings):
            stream.write(f"{',' if index else ''}\n{json.dumps(finding._asdict())}")
        stream.write("]}\n")

    def to_html(self) -> str:
        """Returns one page that needs no other file and runs no script."""
        texts = {"summary": _summarize(self), "reading": self._reading, "files": self.files}
        groups = [(findings, _format_count(findings)) for findings in self.groups().values()]
        return page.render(groups, self._pictures, self.statistics, ok=self.ok, **texts)

    def __str__(self) -> str:
        lines = []
        for code, findings in self.groups().items():
            lines.append(f"{findings[0].severity.capitalize()}: {code} ({_format_count(findings)})")
            lines += [f"  {finding}" for finding in findings[:_SHOWN]]
            if len(findings) > _SHOWN:
                lines.append(f"  and {len(findings) - _SHOWN:,} more; --json lists them all")
            lines.append("")
        if self.statistics.objects_per_image:
            total, most = self.statistics.objects.total(), self.statistics.max_objects()
            lines.append(f"{counted(total, 'object')}, at most {most:,} in an image.")
        return "\n".join([*lines, make_printable(self._reading), _summarize(self)])

    def __repr__(self) -> str:
        return f"<Report: {_summarize(self)}>"

    def _repr_html_(self) -> str:
        return pages.frame(self.to_html(), "detection-ops check")


def _format_count(findings: list[Finding]) -> str:
    """Returns a text such as "12 in 3 records"."""
    records = len({(each.file, each.record) for each in findings if each.record is not None})
    return f"{len(findings):,}" + (f" in {counted(records, 'record')}" if records else "")


def _summarize(report: Report) -> str:
    errors = sum(finding.severity == ERROR for finding in report.findings)
    records = f"{counted(report.records, 'record')} in {counted(len(report.files), 'file')}"
    read = counted(report.records, "image") if report._is_dataset else records
    warnings = len(report.findings) - errors
    return f"{read}: {counted(errors, 'error')}, {counted(warnings, 'warning')}."
