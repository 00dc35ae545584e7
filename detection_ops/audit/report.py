"""What `check` found, as text, JSON and a page."""

import dataclasses
import html
import json
from typing import IO

from detection_ops.audit import page
from detection_ops.audit.findings import ERROR, Finding, counted, extent
from detection_ops.audit.statistics import Statistics
from detection_ops.datasets.annotations import printable

_SHOWN = 3


@dataclasses.dataclass(kw_only=True, repr=False)
class Report:
    """The result of `check`. Printed it is the command's text; a notebook shows the page.

    Attributes:
        files: The files that were read.
        records: How many records they hold, up to any damage.
        findings: Every finding, in the order of the files, and then those of the label map.
        statistics: Class counts, box sizes and objects an image.
    """

    files: list[str]
    records: int = 0
    findings: list[Finding] = dataclasses.field(default_factory=list)
    statistics: Statistics = dataclasses.field(default_factory=Statistics)
    _reading: str = ""
    _pictures: dict[Finding, bytes] = dataclasses.field(default_factory=dict)

    @property
    def ok(self) -> bool:
        """Whether there is no error."""
        return all(finding.severity != ERROR for finding in self.findings)

    def groups(self) -> dict[str, list[Finding]]:
        """The findings of each code: errors first, and the more frequent first."""
        found: dict[str, list[Finding]] = {}
        for finding in self.findings:
            found.setdefault(finding.code, []).append(finding)
        return dict(sorted(found.items(), key=lambda item: (item[1][0].severity, -len(item[1]))))

    def write_json(self, stream: IO[str]) -> None:
        """Writes `{"records": n, "findings": [...]}`, with a line for each finding."""
        stream.write(f'{{"records": {self.records}, "findings": [')
        for index, finding in enumerate(self.findings):
            stream.write(f"{',' if index else ''}\n{json.dumps(finding._asdict())}")
        stream.write("]}\n")

    def to_html(self) -> str:
        """Returns one page that needs no other file and runs no script."""
        texts = {"summary": summary(self), "reading": self._reading, "files": self.files}
        return page.render(self.groups(), self._pictures, self.statistics, ok=self.ok, **texts)

    def __str__(self) -> str:
        lines = []
        for code, findings in self.groups().items():
            lines.append(f"{findings[0].severity.capitalize()}: {code} ({extent(findings)})")
            lines += [f"  {finding}" for finding in findings[:_SHOWN]]
            if len(findings) > _SHOWN:
                lines.append(f"  and {len(findings) - _SHOWN:,} more; --json lists them all")
            lines.append("")
        if self.statistics.objects_per_image:
            total, most = self.statistics.objects.total(), self.statistics.max_objects()
            lines.append(f"{counted(total, 'object')}, at most {most:,} in an image.")
        return "\n".join([*lines, printable(self._reading), summary(self)])

    def __repr__(self) -> str:
        return f"<Report: {summary(self)}>"

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        return (
            '<iframe sandbox title="detection-ops check" style="width:100%;height:40rem;border:0" '
            f'srcdoc="{html.escape(self.to_html())}"></iframe>'
        )


def summary(report: Report) -> str:
    errors = sum(finding.severity == ERROR for finding in report.findings)
    return (
        f"{counted(report.records, 'record')} in {counted(len(report.files), 'file')}: "
        f"{counted(errors, 'error')}, {counted(len(report.findings) - errors, 'warning')}."
    )
