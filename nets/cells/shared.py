"""SharedGate: leaky units behind one learnt gate."""

from .diag import DiagGate


class SharedGate(DiagGate):
    """h ← (1-s)·h + s·tanh(W x + U h + b), with one gate s for all units."""

    name = "shared"
    has_kernels = True

    def block_sizes(self) -> list[int]:
        return [self.hidden_size, 1]
