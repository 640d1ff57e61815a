import importlib.util

import pytest
import torch

from support.fake_cuda import fake_cuda


@pytest.fixture(params=["fake", "real"])
def gpu(request):
    """Run a test on the fake GPU, whose mode it receives, and on a real GPU if there is one."""
    if not importlib.util.find_spec("numba_cuda"):
        pytest.skip("numba-cuda has no build for macOS")
    if request.param == "fake":
        with fake_cuda() as mode:
            yield mode
    elif torch.cuda.is_available():
        yield None
    else:
        pytest.skip("needs a GPU")
