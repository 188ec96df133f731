import json

import pytest

from learnwindow import theory

TEMPERED = ("derive", "l**(-beta) * exp(-l/tau)")


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ("text", "H_N = beta*tau*LambertW("),
        ("latex", r"H_N &= \beta \tau W"),
        ("numpy", "def window(N, alpha,"),
    ],
)
def test_each_format_shows_the_closed_form(cli, form, expected):
    outcome = cli(*TEMPERED, "--format", form)
    assert outcome.status == 0
    assert expected in outcome.out


def test_values_give_numeric_windows(cli):
    found = json.loads(cli(*TEMPERED, "--set", "beta=0.5,tau=40", "--alpha", 1.5, "--n", "1e8", "--json").out)
    assert found["regime"] == "exponential"
    assert found["parameters"] == ["beta", "tau"]
    assert found["kappa"] == "alpha/(alpha - 1)"
    assert found["windows"][0]["lag"] == theory.window(theory.TemperedPowerLaw(0.5, 40), 1e8, alpha=1.5).lag


def test_without_a_closed_form_windows_are_printed_unasked(cli):
    printed = cli("derive", "0.9**l + 0.99**l").out
    assert "no closed form" in printed
    assert str(theory.window(lambda lag: 0.9**lag + 0.99**lag, 1e6, alpha=2).lag) in printed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("derive", "1 + 1/l"), "does not decay"),
        ((*TEMPERED, "--n", "100"), "--set beta=VALUE,tau=VALUE"),
        ((*TEMPERED, "--set", "beta=1"), "beta, tau"),
        ((*TEMPERED, "--set", "beta"), "--set takes"),
        ((*TEMPERED, "--format", "word"), "--format"),
        ((*TEMPERED, "--criterion", "best"), "criterion must be"),
        ((*TEMPERED, "--gain", "5"), "--set beta=VALUE"),
        ((*TEMPERED, "--format", "latex", "--n", "100"), "formulas alone"),
    ],
)
def test_a_mistake_gets_one_message(cli, arguments, message):
    outcome = cli(*arguments)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
