"""Which weights stand for a model that has too many to keep a gradient of them all for each lag."""

from torch import nn

MOST_PARAMETERS = 50_000_000
"""A direction in parameter space is kept for each probed lag: 4.8 GB at this size and 24 lags."""

_SAMPLE = 8_000_000


def fewer_parameters(
    model: nn.Module, parameters: dict[str, nn.Parameter]
) -> tuple[dict[str, nn.Parameter], list[str]]:
    """All of `parameters` or, above the limit, whole tensors of them, with a note that says so.

    Embeddings are left out, since few of their rows get a gradient from any one sequence. Every layer keeps its
    biases and gains. Then come the matrices of recurrent modules, and the others, the smallest first.
    """
    size = sum(parameter.numel() for parameter in parameters.values())
    if size <= MOST_PARAMETERS:
        return parameters, []

    def held_by(kinds: tuple[type, ...]) -> set[int]:
        return {id(p) for module in model.modules() if isinstance(module, kinds) for p in module.parameters()}

    embedded, recurrent = held_by((nn.Embedding, nn.EmbeddingBag)), held_by((nn.RNNBase, nn.RNNCellBase))
    kept, room = set(), _SAMPLE
    for name, parameter in sorted(parameters.items(), key=lambda item: _order(item[1], recurrent)):
        if id(parameter) not in embedded and parameter.numel() <= room:
            kept.add(name)
            room -= parameter.numel()
    if not kept:
        raise ValueError(
            f"the model trains {size:,} parameters, all in embeddings or in tensors of over {_SAMPLE:,}, and the "
            f"audit takes up to {MOST_PARAMETERS:,}: freeze some with requires_grad_(False)"
        )
    note = (
        f"The model trains {size:,} parameters, and the gradient was read in {_SAMPLE - room:,} of them, without "
        "the embeddings and the largest matrices. All of them together may detect more. To choose others, "
        f"freeze all but {MOST_PARAMETERS:,} with requires_grad_(False)."
    )
    return {name: parameter for name, parameter in parameters.items() if name in kept}, [note]


def _order(parameter: nn.Parameter, recurrent: set[int]) -> tuple[bool, bool, int]:
    return parameter.ndim > 1, id(parameter) not in recurrent, parameter.numel()
