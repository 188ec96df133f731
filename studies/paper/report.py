"""The report of `learnwindow study paper`."""

from pathlib import Path
from typing import get_args

from ...figures.report.page import Panel, Section
from ...records.claims import Claim, Verdict, tally
from ..engine.report import reader, write_study
from .figures import cells, learning, noise, tables
from .results import Results

_INSTRUMENTS = (
    "Three instruments read each net. Paper: the first-order envelope, with the windows of the paper's own "
    "estimator. Exact: the derivative through the whole recurrence, with the windows that it predicts. Planted: "
    "the signal of a planted dependency over its noise, with windows measured by counting errors.",
    "Each part of a claim is tested on every seed (claim 8: net; claim 9: task), and holds or fails when four in "
    "five agree. Under one instrument a claim holds if all its parts do, and fails if any does. Claims 1 to 7 go "
    "by the majority of the instruments. Claims 8 and 9 need a dependency of a known strength, so they go by the "
    "planted one.",
)
_NULLS = (
    "The paper's estimator says whether a dependency is there, so on targets of pure noise its window should be "
    "none. The planted dependency asks what could be detected if it were there, so it rightly gives a window on "
    "any targets. It has two nulls of its own: with nothing planted its test must raise no more alarms than its "
    "error rate, and a model without memory must get no window.",
)


read = reader(Results)


def write(folder: Path, results: Results, claims: list[Claim], notes: list[str]) -> None:
    counts = ", ".join(f"{verdict}: {tally(claims)[verdict]}" for verdict in get_args(Verdict))
    answer = " ".join([f"Verdicts on {len(claims)} claims ({counts}).", *notes])
    sections = [part(results) for part in (_instruments, _cells, _tails, _learning, _null)]
    write_study(folder, "The learnability window paper, put to the test", answer, claims, (), sections)


def _instruments(results: Results) -> Section:
    return Section("The instruments", _INSTRUMENTS, tables=[tables.verdicts(results), tables.checks(results)])


def _cells(results: Results) -> Section:
    panels = [
        Panel(
            "envelopes",
            cells.envelopes(results),
            "The envelopes, a line for each seed. An exponential is straight in the first and last rows, and a "
            "power law in the middle row. The planted signal is drawn where it is significant.",
        ),
        Panel(
            "windows",
            cells.windows(results),
            "The windows under AdamW: the median of the seeds, and their range. The rule is the largest lag probed.",
        ),
        Panel(
            "spectra",
            cells.spectra(results),
            "Decay and window against the breadth of the units' time scales (claim 4). Each point is one net.",
        ),
        Panel(
            "tail-indices",
            cells.tail_indices(results),
            "The tail of the gradient noise against the decay length (claim 6). The claim is a falling trend.",
        ),
        Panel(
            "scaling",
            cells.scaling(results),
            "The sequences that a lag takes, against its envelope (claim 7). Each net's points are centred, and "
            "the dashed line has the claimed slope of 1. An axis that goes far past ±10 is logarithmic there.",
        ),
    ]
    return Section("The five cells: claims 1 to 7", panels=panels, tables=[tables.readings(results)])


def _tails(results: Results) -> Section:
    text = [
        f"Each net is trained under Gaussian noise, then probed with {run.sequences:,} fresh sequences under each "
        f"label noise, at a strength of {run.strength:g}. Clipping scales each sequence's whole gradient down to "
        "the median norm."
        for run in results.tails[:1]
    ]
    caption = (
        "Measured windows under stable label noise, as the median and range of the nets. On the right each point "
        "is one net's slope of ln(margin) on ln N; a margin is the signal over the least that N sequences detect."
    )
    panel = Panel("heavy-tails", noise.heavy_tails(results), caption)
    return Section("Heavy tails and clipping: claim 8", text, [panel], [tables.tails(results)])


def _learning(results: Results) -> Section:
    text = (
        "Each net is trained on N sequences and stopped at its best validation loss. Regressing its output on the "
        "lagged inputs gives the share of each weight that it learnt. A lag's margin is measured at that lag's own "
        "weight, and is at least 1 within the window. The pooled margin is the norm of all the task's margins. "
        "Each calibrated bar is chosen without the tasks that its predictor is tested on.",
    )
    panels = [
        Panel(
            "learnt-shares",
            learning.shares(results),
            "What the nets learnt. Points are nets, lines their medians, and a lag counts as learnt above the rule.",
        ),
        Panel(
            "predictions",
            learning.predictions(results),
            "The share learnt against four predictors. Each point is one lag of one net. A perfect bar would "
            "leave points only at the upper right and the lower left.",
        ),
        Panel(
            "reasons",
            learning.reasons(results),
            "Two things that a window leaves out. Left: one sequence's margins before training and early in it. "
            "Right: a step along the direction that detects a lag also moves its neighbours, so it learns only "
            "this share of the lag, however large N is.",
        ),
    ]
    return Section(
        "What nets learn: claim 9", text, panels, [tables.predictors(results), tables.lags(results)]
    )


def _null(results: Results) -> Section:
    caption = (
        f"The paper's statistic on targets of pure noise, at N = {results.null_n:,}. Every point above a threshold "
        "is a false detection."
    )
    return Section(
        "The null test", _NULLS, [Panel("null", noise.null(results), caption)], [tables.nulls(results)]
    )
