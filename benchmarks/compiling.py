"""What compiling costs on first use, with an empty cache: an audit and training of each kind of recurrent net.

python benchmarks/compiling.py
"""

import os
import tempfile
import time


def first_and_second_use() -> None:
    import torch
    from audit import INPUTS, build
    from cell_timing import hardware, print_table

    from learnwindow import nets
    from learnwindow.nets.training.step import training_step

    torch.set_num_threads(1)
    x, y = torch.randn(256, 8, INPUTS), torch.randn(256, 8, 1)

    def seconds(name: str) -> float:
        start, model = time.process_time(), build(name)
        nets.audit(model, x, y)
        step = training_step(model, torch.optim.Adam(model.parameters()), clip=1.0)
        for _ in range(2):  # The first update is torch's.
            step(x, y)
        return time.process_time() - start

    names = ("nn.LSTM", "nn.GRU", "const", "shared", "diag", "gru", "lstm")
    extra = {name: seconds(name) - seconds(name) for name in names}
    print(f"{hardware('cpu')}\n")
    rows = [[name, f"{taken:.1f}"] for name, taken in {**extra, "all": sum(extra.values())}.items()]
    print_table(["net, in this order", "CPU seconds of first use, less second"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ["NUMBA_CACHE_DIR"] = cache  # numba reads it on import.
        first_and_second_use()
