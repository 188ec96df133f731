"""The sentence that a run's report opens with."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from ...base.status import Status
from ...figures.core.style import cell_name
from ...figures.report.audit_panels import Models, every
from ...figures.report.audit_sections import listed
from ...records.audit.aggregate import windows_over_seeds
from ...records.audit.parts import Window


def answer(models: Models) -> str:
    """Each model's window with all the sequences, if the audit has a row for that, and its measured one."""
    measured, estimated = _columns(models, "measured"), _columns(models, "from_signal")
    if not estimated:
        reason = every(models)[0].windows.from_signal[0].reason or ""
        return f"Only the envelopes could be measured, and no window. {reason}".strip()
    whole = every(models)[0].sequences
    has_whole = all(any(row.n == whole for row in rows) for rows in estimated.values())
    sentences = [_sentence(measured, best_size(measured.values())) + "."] if measured else []
    if has_whole or not measured:
        n = whole if has_whole else best_size(estimated.values())
        sentences.insert(0, _sentence(estimated, n) + ", judging by the measured signal.")
    return " ".join(sentences)


def _columns(models: Models, kind: str) -> dict[str, list[Window]]:
    """The rows that have a window, for each model that has any."""
    columns = {
        cell_name(label): [row for row in windows_over_seeds(results, kind) if row.lag is not None]
        for label, results in models.items()
    }
    return {name: rows for name, rows in columns.items() if rows}


def _sentence(columns: Mapping[str, Sequence[Window]], n: int | None) -> str:
    """The windows at `n`, longest first. Models that share no sample size each name their own."""
    chosen = {name: at(rows, n or best_size([rows])) for name, rows in columns.items()}
    ranked = sorted(chosen.items(), key=lambda item: -(item[1].lag or 0))
    clauses = listed(
        _clause(name, row, first=index == 0) + ("" if n else f" with {row.n:,} sequences")
        for index, (name, row) in enumerate(ranked)
    )
    return f"With {n:,} independent sequence{'s' * (n != 1)}, {clauses}" if n else clauses


def best_size(columns: Iterable[Iterable[Window]]) -> int | None:
    """Of the sample sizes at which every column has a window, the largest with the most resolved ones."""
    tables = [{row.n: row.status for row in rows if row.lag is not None} for rows in columns]
    shared = set.intersection(*map(set, tables))
    return max(shared, key=lambda n: (sum(table[n] == Status.RESOLVED for table in tables), n), default=None)


def at(rows: Iterable[Window], n: int | None) -> Window:
    return next(row for row in rows if row.n == n)


def _clause(name: str, row: Window, *, first: bool) -> str:
    if row.status == Status.NONE:
        return f"{name} detects no dependency" if first else f"{name} none"
    reach = f"{'at least' if row.status == Status.AT_LEAST else 'up to'} {row.lag}"
    return (
        f"{name} can learn dependencies {reach} step{'s' * (row.lag != 1)} back"
        if first
        else f"{name} {reach}"
    )
