"""The report of `learnwindow audit`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...figures.report import audit_tables as tables
from ...figures.report.audit_sections import MEANING, detail_sections, windows_section
from ...figures.report.page import ReportTable, Section, write_report
from ...records.audit.result import AuditResult, sentences
from ...records.storage.documents import parse


@dataclass(frozen=True)
class _Asked:
    bias: float
    lag: int | None


@dataclass(frozen=True)
class _About:
    model: str
    config: _Asked
    notes: list[str]


def read(summary: Mapping[str, Any]) -> tuple[AuditResult, _About, ReportTable]:
    return AuditResult.from_dict(summary["runs"][0]), parse(summary, _About), tables.settings(summary)


def write(folder: Path, result: AuditResult, about: _About, settings: ReportTable) -> None:
    answer, *findings = sentences(result, bias=about.config.bias, lag=about.config.lag)
    models = {"": [result]}
    sections = [
        Section("Findings", notes=list(dict.fromkeys([*findings, *about.notes]))),
        windows_section(models, [MEANING]),
        *detail_sections(models),
        Section("Tables", tables=[*tables.data([({}, result)]), settings]),
    ]
    write_report(folder, title=f"How far back can {about.model} learn?", answer=answer, sections=sections)
