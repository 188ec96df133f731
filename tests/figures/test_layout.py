import pytest

from learnwindow.base.bounded import Bounded
from learnwindow.base.status import Status
from learnwindow.figures.core import layout, marks, style


def labels(legend):
    return [text.get_text() for text in legend.texts]


@pytest.mark.parametrize("count", [1, 3, 5])
def test_a_grid_shows_just_its_panels_in_reading_order(count):
    figure, axes = layout.grid(count, columns=3)
    assert [ax for ax in figure.axes if ax.axison] == axes
    places = [(-ax.get_position().y0, ax.get_position().x0) for ax in axes]
    assert len(set(places)) == count and places == sorted(places)


def test_one_legend_replaces_those_of_the_panels_and_names_each_mark_once():
    figure, (left, right) = layout.grid(2)
    left.plot([1], label="both")
    right.plot([1], label="both")
    right.plot([2], label="right")
    right.legend()
    layout.legend(figure)
    assert [labels(legend) for legend in figure.legends] == [["both", "right"]]
    assert right.get_legend() is None


def test_a_lower_bound_is_drawn_and_explained_apart_from_the_values():
    figure, (ax,) = layout.grid(1)
    keys, rows = marks.Keys(), [Bounded(5, 4, 7, Status.RESOLVED), Bounded(9, 9, None, Status.AT_LEAST)]
    marks.intervals(ax, [1, 2], rows, style.CELLS["gru"], ceiling=9, keys=keys, label="learnt")
    layout.legend(figure, keys)
    assert [list(line.get_ydata()) for line in ax.lines if line.get_marker() == "^"] == [[9]]
    assert labels(figure.legends[0]) == ["learnt", "lower bound"]


def test_no_two_cells_look_alike():
    looks = style.CELLS.values()
    assert len({(look.colour, look.marker) for look in looks}) == len(looks)
