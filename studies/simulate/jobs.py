"""The experiments of `learnwindow simulate` as jobs of its folder, so that an interrupted one resumes."""

import json
from dataclasses import asdict, dataclass
from typing import Any, get_type_hints

import numpy as np

from ...base.documents import parse
from ...records.storage.folder import RunFolder
from ...records.storage.job_result import JobResult
from ...theory.envelopes.custom import Tabulated
from .experiments import Bench

Task = tuple[Any, ...]
"""A method of `Bench`, then its arguments."""


@dataclass(frozen=True)
class StoredExperiments:
    folder: RunFolder
    bench: Bench

    def load(self, tasks: list[Task]) -> dict[Task, Any]:
        """The results of those tasks that are finished."""
        results = {}
        for task in tasks:
            if stored := self.folder.read_result(*self._job(task)):
                results[task] = parse(stored.values, get_type_hints(task[0])["return"])
            else:
                self.folder.make_room(*self._job(task))
        return results

    def save(self, task: Task, result: Any) -> None:
        # As a word, infinity comes back as it was; as a number it would be stored as null.
        values = json.loads(json.dumps(result, default=_fields), parse_constant=str)
        self.folder.write_result(*self._job(task), JobResult(values))

    def _job(self, task: Task) -> tuple[str, dict[str, Any]]:
        """The task's key and settings. The config only names the envelopes, and a file's may have changed."""
        method, *arguments = task
        settings: dict[str, Any] = {"config": self.bench.config}
        if method is Bench.windows:
            settings["envelopes"] = {
                name: np.stack([f.lags, f.values]) if isinstance(f, Tabulated) else None
                for name, f in self.bench.envelopes.items()
            }
        return "-".join([method.__name__, *map(str, arguments)]), settings


def _fields(part: Any) -> Any:
    return part.item() if isinstance(part, np.generic) else asdict(part)
