"""GPUs that torch lists but can't drive, and torch's settings of precision."""

import warnings

import pytest
import torch

from learnwindow.nets import devices
from learnwindow.nets.adapter.preserving import preserved
from learnwindow.simulate.detection import cuda

NO_KERNELS = "CUDA error: no kernel image is available for execution on the device\nSearch for more advice"


@pytest.fixture
def failing_gpu(monkeypatch):
    def pretend(message):
        def ones(*args, **kwargs):
            warnings.warn("Found GPU0 Tesla V100 which is of compute capability 7.0", stacklevel=1)
            raise RuntimeError(message)

        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch, "ones", ones)

    yield pretend
    cuda.obstacle.cache_clear()
    devices._warn_once.cache_clear()


def test_a_gpu_without_kernels_gives_the_cpu_and_one_warning(failing_gpu):
    failing_gpu(NO_KERNELS)
    with pytest.warns(RuntimeWarning, match="the CPU is used.*no kernel image.*install a build") as caught:
        assert [devices.choose_device().type for _ in range(3)] == ["cpu"] * 3
    assert len(caught) == 1


@pytest.mark.parametrize("ask", [devices.choose_device, cuda.require])
def test_a_gpu_without_kernels_is_refused_if_asked_for(failing_gpu, ask):
    failing_gpu(NO_KERNELS)
    with pytest.raises(ValueError, match=r"no kernel image.*install a build.*or use (device )?cpu"):
        ask("cuda")


def test_a_full_gpu_is_not_taken_for_an_unsupported_one(failing_gpu):
    failing_gpu("CUDA error: out of memory")
    assert devices.choose_device().type == "cuda"


def test_seeding_is_repeatable_and_leaves_the_generators_as_they_were(monkeypatch):
    monkeypatch.setattr(torch.cuda, "manual_seed_all", lambda seed: pytest.fail("every GPU was reseeded"))
    before = torch.get_rng_state()
    with devices.seeded(3):
        assert torch.equal(torch.rand(4), torch.rand(4, generator=torch.Generator().manual_seed(3)))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.skipif(torch.__version__ < "2.9", reason="needs torch's precision for each operation")
@pytest.mark.parametrize(
    "allow",
    [
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    ],
)
def test_rounding_is_off_while_a_model_is_borrowed_and_back_after_an_error(allow):
    kinds = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul, torch.backends.mkldnn.rnn
    try:
        allow()
        before = [kind.fp32_precision for kind in kinds]
        with pytest.raises(KeyError), preserved(torch.nn.Linear(1, 1)):
            assert {kind.fp32_precision for kind in kinds} == {"ieee"}
            assert not torch.backends.cuda.matmul.allow_tf32
            raise KeyError
        assert [kind.fp32_precision for kind in kinds] == before and "tf32" in before
    finally:
        torch.set_float32_matmul_precision("highest")
        for owner in (torch.backends, *kinds):
            owner.fp32_precision = "none"
