"""Streaming parity, after van Rossem and Saxe (arXiv 2507.09897): when a net finds the algorithm."""

from ...records.storage.documents import parse
from ...records.storage.writing import plain
from ...theory.interaction import identities
from ..engine.jobs import Job
from ..engine.named import Findings, Study
from .claims import judge
from .jobs import train_net, train_transformer
from .pairs import model_cases
from .plan import SIZES
from .results import NetRun, ParityResults, TransformerRun


def conduct(study: Study) -> Findings:
    size, seed = SIZES[study.size], study.seed
    watched = [Job(f"{plan.kind}-seed{plan.seed}", train_net, plan) for plan in size.watched(seed)]
    phase = [
        Job(f"phase-gain{plan.gain:g}-fraction{plan.fraction:g}-seed{plan.seed}", train_net, plan)
        for plan in size.phase(seed)
    ]
    transformers = [
        Job(f"transformer-{plan.kind}-seed{plan.seed}", train_transformer, plan)
        for plan in size.baselines(seed)
    ]
    done = study.run([*transformers, *watched, *phase], stage="nets")
    results = ParityResults(
        recipe=size.recipe,
        nets=tuple(parse(done[job.key].values, NetRun) for job in watched),
        phase=tuple(parse(done[job.key].values, NetRun) for job in phase),
        transformers=tuple(parse(done[job.key].values, TransformerRun) for job in transformers),
        cases=model_cases(),
        identities=identities(),
    )
    notes = [f"{key}: {result.values['reason']}." for key, result in done.items() if result.values["reason"]]
    return Findings(judge(results), plain(results), notes + study.caveats)
