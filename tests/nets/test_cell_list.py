from learnwindow.base.cells import CELL_NAMES
from learnwindow.nets import make_net
from learnwindow.nets.cells import Cell


def test_every_listed_cell_is_built_under_its_own_name_and_offered_in_the_help(cli):
    offered = cli("run", "--help").out
    for key in CELL_NAMES:
        net = make_net(key, input_size=1, hidden_size=2)
        assert [part.name for part in net.modules() if isinstance(part, Cell)] == [key]
        assert key in offered
