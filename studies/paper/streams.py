"""Fresh sequences for probing, drawn a batch at a time so that their number costs no memory."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch

from ...base.streams import RandomStream
from ...nets.devices import to_device
from ...nets.training.batches import Batch
from ...nets.training.tasks import MultiLagTask
from ..sweep.jobs import Trial
from ..sweep.sources import TaskSource

_BATCH = 64


def task_source(trial: Trial) -> TaskSource:
    assert isinstance(trial.source, TaskSource)
    return trial.source


@dataclass(frozen=True)
class Fresh:
    """Sequences of `task`. Tasks that differ only in their noise get the same inputs."""

    task: MultiLagTask
    length: int
    device: torch.device

    def batches(self, stream: RandomStream, count: int) -> Iterator[Batch]:
        for start in range(0, count, _BATCH):
            generator = stream.generator(self.task.seed, start)
            arrays = self.task.sample(min(_BATCH, count - start), self.length, seed=generator)
            yield tuple(to_device(array, self.device) for array in arrays)

    def inputs(self, stream: RandomStream, count: int) -> Iterator[torch.Tensor]:
        return (batch[0] for batch in self.batches(stream, count))

    @property
    def direction(self) -> torch.Tensor:
        return to_device(self.task.direction, self.device)
