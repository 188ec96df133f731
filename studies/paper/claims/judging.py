"""The nine claims in words, and their verdicts from finished measurements."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ....records.audit.aggregate import over_seeds
from ....records.audit.parts import Window
from ....records.claims import Claim, Verdict, either, majority
from ..results import EARLIER_THRESHOLD, LEARNT_SHARE, Check, Measurements, Results
from .cells import ALL, CORRELATION, GROWTH, LEAST_ALPHA_RANGE, cell_checks, convolved_check
from .learning import GOOD, learning_checks, score_predictors
from .readings import CLEARLY, paper_sizes, read
from .tails import TOLERANCE, tail_checks
from .verdicts import by_instrument


@dataclass(frozen=True)
class Statement:
    """`rule` turns the verdicts of the instruments into that of the claim."""

    claim: str
    paper: str
    criterion: str
    rule: Callable[[Sequence[Verdict]], Verdict] = majority


_GROWS = f"by more than {GROWTH - 1:.0%} over the last fourfold rise in N"
STATEMENTS = (
    Statement(
        "ConstGate and SharedGate have exponential envelopes, and short windows that saturate",
        "windows of 30 to 70",
        f"A power law misfits ln f {CLEARLY} times as much as an exponential; neither window grows {_GROWS}; "
        f"the GRU's and the LSTM's are over {CLEARLY} times as long.",
    ),
    Statement(
        "DiagGate is intermediate, and looks polynomial",
        "between the two pairs, polynomial over the observed range",
        "Its decay length lies above ConstGate's and SharedGate's and below the GRU's and the LSTM's; an "
        f"exponential misfits ln f {CLEARLY} times as much as a power law.",
    ),
    Statement(
        "GRU and LSTM decay slowly, about polynomially, and their windows keep growing",
        "windows reach 256, the largest lag probed",
        f"Their decay lengths are over {CLEARLY} times ConstGate's and SharedGate's; an exponential misfits ln f "
        f"{CLEARLY} times as much as a power law; both windows grow {_GROWS}.",
    ),
    Statement(
        "A broader spectrum of time scales goes with slower decay and a larger window",
        "broader spectra, larger windows",
        f"Over the five cells, the standard deviation of ln τ has a rank correlation of at least {CORRELATION} "
        "with the decay length, and with the window.",
    ),
    Statement(
        "Under SGD every cell decays exponentially, and AdamW widens the differences",
        "all exponential under SGD",
        "All five are exponential under SGD, as in claim 1; the longest decay length over the shortest is more "
        f"than {CLEARLY} times as large under AdamW.",
    ),
    Statement(
        "Cells with slower envelopes have heavier-tailed gradient noise",
        "α is smaller for slower cells",
        f"The five cells' α span at least {LEAST_ALPHA_RANGE}, and have a rank correlation of -{CORRELATION} or "
        "below with the decay length.",
    ),
    Statement(
        "N(ℓ) ∝ f(ℓ)^-κ",
        "slope 1",
        f"The median over the cells of the slope of ln N on -κ·ln f is from {1 / CLEARLY} to {CLEARLY}. paper: its "
        "estimator's N on its envelope; exact: the measured N on the exact envelope; planted: the measured N on "
        "the paper's envelope.",
    ),
    Statement(
        "Heavier tails compress the window as κ says",
        "the threshold falls as N^(-1/κ)",
        "Nets count if Gaussian labels give them light-tailed gradients. At the largest N the measured window "
        "never grows as α falls, and ends shorter; at every α the slope of "
        f"ln(margin) on ln N, averaged over the nets, is within {TOLERANCE} of 1/κ.",
    ),
    Statement(
        "The window tells what a net really learns",
        "implied, but not tested",
        f"A lag is learnt when the output holds {LEARNT_SHARE:.0%} of its weight. Lying within the window, at "
        f"initialisation or early in training, predicts that with a balanced accuracy of {GOOD} or more, task by task.",
        either,
    ),
)


def judge(measured: Measurements) -> tuple[list[Claim], Results]:
    readings = [reading for run in measured.cells for reading in read(run, measured.paper_n)]
    predictors = score_predictors(measured.learning)
    checks = [
        *cell_checks(readings),
        convolved_check(measured.cells),
        *tail_checks(measured.tails),
        *learning_checks(predictors),
    ]
    claims, verdicts = [], []
    for number, statement in enumerate(STATEMENTS, 1):
        own = [each for each in checks if each.claim == number]
        verdicts.append(by_instrument(own))
        verdict = statement.rule(list(verdicts[-1].values()))
        text = _in_words(own, verdicts[-1])
        claims.append(
            Claim(f"{number}. {statement.claim}", statement.paper, statement.criterion, text, verdict)
        )
    return claims, Results(
        max_lag=max((run.audit.max_lag for run in measured.cells), default=1),
        readings=tuple(readings),
        earlier_windows=_earlier_windows(measured),
        checks=tuple(checks),
        verdicts=tuple(verdicts),
        tails=measured.tails,
        nulls=measured.nulls,
        null_n=measured.paper_n,
        learning=measured.learning,
        predictors=tuple(predictors),
    )


def _in_words(checks: Sequence[Check], verdicts: dict[str, Verdict]) -> str:
    """Each instrument's verdict, and the figures of the planted dependency where that is among them."""
    decisive = [each for each in checks if each.decisive]
    if "planted" not in verdicts:
        return "; ".join(f"{each.instrument}: {each.measured}" for each in decisive)
    figures = "; ".join(each.measured for each in decisive if each.instrument == "planted")
    if len(verdicts) == 1:
        return figures
    return f"{', '.join(f'{name}: {verdict}' for name, verdict in verdicts.items())}. Planted: {figures}"


def _earlier_windows(measured: Measurements) -> dict[str, tuple[Window, ...]]:
    windows = {}
    for cell in ALL:
        if runs := [run for run in measured.cells if (run.cell, run.optimizer) == (cell, "adamw")]:
            windows[cell] = tuple(
                over_seeds([run.statistic.window(n, EARLIER_THRESHOLD) for run in runs])
                for n in paper_sizes(measured.paper_n)
            )
    return windows
