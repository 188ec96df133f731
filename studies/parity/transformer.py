"""The job that trains one Transformer, on parity or on modular subtraction."""

import numpy as np
import torch

from ...nets.automata.clusters import TOLERANCE, cluster, count_states
from ...nets.automata.extraction import word_accuracy
from ...nets.automata.tasks import all_words, choose
from ...nets.training.batches import epoch_batches
from ...nets.training.loop import LossHistory, train
from ...nets.training.optimizers import make_optimizer
from ...nets.training.snapshots import to_arrays
from ...records.storage.job_result import JobResult
from ..engine.jobs import JobContext
from .learning import one_hot, prefix_loss
from .models import WordTransformer
from .plan import TransformerPlan
from .results import TransformerLook, TransformerRun


def train_transformer(plan: TransformerPlan, context: JobContext) -> JobResult:
    task, device = plan.task, context.device
    words = all_words(task.symbols, plan.length)
    inputs, labels = one_hot(words, task.symbols, device), task.run(words)[:, plan.shortest - 1 :]
    chosen = choose(len(words), plan.fraction, seed=plan.seed)
    net = WordTransformer(task.symbols, plan.width, int(labels.max()) + 1, gain=plan.gain, seed=plan.seed)
    net.to(device)
    looks = []

    def score(length: int) -> float:
        return word_accuracy(net, task, length=length, seed=plan.seed)

    @torch.no_grad()
    def look(history: LossHistory) -> None:
        states, patterns = net.inspect(inputs)
        right = net.readout(states).argmax(1).cpu().numpy() == labels[:, -1]
        test = score(2 * plan.length) if chosen.all() else float(right[~chosen].mean())
        # Attention weights have a scale of their own. Against their spread, even nearly uniform ones all differ.
        counts = count_states(states.cpu().numpy()), int(cluster(patterns.cpu().numpy(), TOLERANCE).max()) + 1
        looks.append(TransformerLook(history.steps[-1], float(right[chosen].mean()), test, *counts))

    history = train(
        net,
        make_optimizer("adam", net.parameters(), learning_rate=plan.learning_rate),
        epoch_batches(
            inputs.cpu().numpy()[chosen],
            labels[chosen],
            batch_size=plan.batch_size,
            seed=plan.seed,
            device=device,
        ),
        steps=plan.steps,
        loss=prefix_loss,
        clip=1.0,
        schedule=lambda step: float(np.clip(4 * (1 - step / plan.steps), 0, 1)),
        every=plan.steps // plan.looks,
        callback=look,
        progress=context.progress,
    )
    lengths = () if history.reason else plan.test_lengths
    scores = tuple(map(score, lengths))
    run = TransformerRun(plan.kind, plan.seed, len(words), history.reason, tuple(looks), lengths, scores)
    return JobResult(run, weights=to_arrays(net.state_dict()))
