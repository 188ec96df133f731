from itertools import combinations

import numpy as np
import pytest
from matplotlib.patches import Circle, FancyArrowPatch

from learnwindow.figures.automata import plot_automaton
from learnwindow.figures.core import style
from learnwindow.records.automaton import Automaton

PARITY = Automaton([[0, 1], [1, 0]], [0, 1])


def draw(automaton, **options):
    figure, ax = style.figure()
    plot_automaton(automaton, ax, **options)
    figure.draw_without_rendering()
    return ax, *(
        [each for each in ax.patches if isinstance(each, kind)] for kind in (Circle, FancyArrowPatch)
    )


@pytest.mark.parametrize("states", [1, 2, 7, 25])
def test_each_edge_runs_between_its_states_and_no_circles_overlap(states):
    table = np.random.default_rng(states).integers(states, size=(states, 2))
    _, circles, arrows = draw(Automaton(table, np.arange(states) % 2))
    centres = np.array([circle.center for circle in circles])
    assert len(circles) == states
    assert all(np.linalg.norm(one - other) > 2 * circles[0].radius for one, other in combinations(centres, 2))
    ends = [[arrow.get_path().vertices[at] for at in (0, 3)] for arrow in arrows[:-1]]
    drawn = {tuple(np.linalg.norm(centres - end, axis=1).argmin() for end in pair) for pair in ends}
    assert drawn == {(state, target) for state, row in enumerate(table) for target in row}


def test_symbols_are_drawn_as_the_text_they_are():
    ax, _, _ = draw(PARITY, symbols=[r"$\nonsense$", "b"])
    assert [text.get_text() for text in ax.texts].count(r"\$\nonsense\$") == 2


def test_a_large_automaton_says_how_much_of_it_is_drawn():
    chain = Automaton([[state, (state + 1) % 500] for state in range(500)], [0] * 500)
    ax, circles, _ = draw(chain, max_states=5)
    assert [circle.get_linestyle() for circle in circles] == ["-"] * 4 + [":"]
    assert "5 of 500 states" in ax.get_legend().get_texts()[-1].get_text()


def test_mistakes_are_refused():
    with pytest.raises(ValueError, match="each of the 2 symbols"):
        draw(PARITY, symbols="abc")
    with pytest.raises(ValueError, match="expected an Automaton"):
        draw({"states": 2})
