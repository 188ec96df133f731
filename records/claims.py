"""A paper's claim, with the verdict that a study computed for it, and the rules that verdicts follow."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["holds", "fails", "inconclusive"]


@dataclass(frozen=True)
class Claim:
    """A claim, what the `paper` reports, the `criterion` fixed beforehand, and what was `measured`."""

    claim: str
    paper: str
    criterion: str
    measured: str
    verdict: Verdict


def decide(holds: bool, fails: bool = True) -> Verdict:
    """The verdict from a test for the claim and one against it. By default a claim that doesn't hold fails."""
    return "holds" if holds else "fails" if fails else "inconclusive"


def all_hold(verdicts: Iterable[Verdict]) -> Verdict:
    """A claim in parts holds if all of them do, and fails if any does. With none it is inconclusive."""
    found = set(verdicts)
    return decide(found == {"holds"}, "fails" in found)


def all_pass(tests: Iterable[bool]) -> Verdict:
    return all_hold(map(decide, tests))


def either(verdicts: Sequence[Verdict]) -> Verdict:
    return decide("holds" in verdicts, set(verdicts) == {"fails"})


def tally(claims: Iterable[Claim]) -> Counter[Verdict]:
    return Counter(claim.verdict for claim in claims)
