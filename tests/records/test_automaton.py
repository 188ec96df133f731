from itertools import product

import numpy as np
import pytest
from automata.fa.dfa import DFA
from hypothesis import given, settings
from hypothesis import strategies as st

from learnwindow.base.documents import parse
from learnwindow.base.writing import plain
from learnwindow.records.automaton import Automaton

PARITY = Automaton([[0, 1], [1, 0]], [0, 1])


@st.composite
def automata(draw, most=12, classes=2):
    """A random automaton in which each state has copies, so that there is something to minimise."""
    generator = np.random.default_rng(draw(st.integers(0, 2**32)))
    states, copies = draw(st.integers(1, most)), draw(st.integers(1, 2))
    table = np.tile(generator.integers(states, size=(states, 2)), (copies, 1))
    outputs = np.tile(generator.integers(classes, size=states), copies)
    return Automaton(table + states * generator.integers(copies, size=table.shape), outputs)


def oracle(automaton):
    return DFA(
        states=set(range(automaton.states)),
        input_symbols={"0", "1"},
        transitions={
            state: dict(zip("01", row, strict=True)) for state, row in enumerate(automaton.transitions)
        },
        initial_state=0,
        final_states={state for state, output in enumerate(automaton.outputs) if output},
    )


@settings(max_examples=150)
@given(automata(most=30))
def test_minimising_agrees_with_automata_lib(automaton):
    minimal = automaton.minimise()
    assert minimal.states == len(oracle(automaton).minify().states)
    assert oracle(minimal) == oracle(automaton)
    assert minimal.minimise() == minimal


@given(automata(most=3), automata(most=3))
def test_equivalence_and_the_shortest_counterexample_agree_with_automata_lib(first, second):
    difference, word = oracle(first) ^ oracle(second), first.counterexample(second)
    assert first.equivalent(second) == difference.isempty() == (word is None)
    if word is not None:
        assert difference.accepts_input("".join(map(str, word)))
        assert len(word) == difference.minimum_word_length()


@given(automata(most=5, classes=4))
def test_with_many_classes_the_minimal_states_are_the_distinct_futures(automaton):
    words = np.array(list(product((0, 1), repeat=9)))
    outputs = np.column_stack([np.full(len(words), automaton.outputs[0]), automaton.run(words)])
    futures = {_future(outputs, words, prefix) for n in range(5) for prefix in product((0, 1), repeat=n)}
    assert automaton.minimise().states == len(futures)


def _future(outputs, words, prefix):
    """The outputs after `prefix` and over the next four symbols."""
    n = len(prefix)
    rows = (words[:, :n] == prefix).all(1) & (words[:, n + 4 :] == 0).all(1)
    return outputs[rows, n : n + 5].tobytes()


def test_a_start_without_output_joins_the_state_with_its_future():
    assert Automaton([[1, 2], [1, 2], [2, 1]], [None, 0, 1]).minimise() == PARITY
    first_symbol = Automaton([[1, 2], [1, 1], [2, 2]], [None, 0, 1])
    assert first_symbol.minimise() == first_symbol


def test_two_states_need_not_be_parity():
    last_symbol = Automaton([[1, 2], [1, 2], [1, 2]], [None, 0, 1]).minimise()
    assert last_symbol.states == 2
    assert last_symbol.counterexample(PARITY) == (1, 0)


def test_an_open_automaton_is_never_equivalent_and_its_open_states_stay_apart():
    partial = Automaton([[1, 2], [None, None], [3, 1], [None, None]], [0, 0, 1, 1])
    assert partial.counterexample(PARITY) is None
    assert not partial.equivalent(PARITY) and not partial.closed
    assert Automaton([[1, 2], [0, None], [0, None]], [0, 0, 0]).minimise().states == 3
    with pytest.raises(ValueError, match="unexplored"):
        partial.run([0, 0])


def test_it_survives_json():
    automaton = Automaton([[1, None], [1, 1]], [None, 3])
    assert parse(plain(automaton), Automaton) == automaton


@pytest.mark.parametrize(
    "transitions, outputs, message",
    [
        ([], [], "not empty"),
        ([[0, 0], [0]], [0, 1], "every symbol"),
        ([[0, 0]], [0, 1], "one output"),
        ([[0, 2], [0, 0]], [0, 1], "state 2"),
        ([[0, -1]], [0], "whole number"),
        ([[0, 0]], ["even"], "number"),
        ([[0, 0]], [None], "only the start"),
    ],
)
def test_a_malformed_automaton_is_refused(transitions, outputs, message):
    with pytest.raises(ValueError, match=message):
        Automaton(transitions, outputs)


def test_foreign_symbols_and_alphabets_are_refused():
    with pytest.raises(ValueError, match="from 0 to 1"):
        PARITY.run([0, 2])
    with pytest.raises(ValueError, match="same 2 symbols"):
        PARITY.equivalent(Automaton([[0, 0, 0]], [0]))
