"""The requirements of the CUDA backend. Only a request for a GPU imports torch or numba-cuda."""

import importlib.util

from gfnoma_env.errors import InputError


def require_gpu(device: str) -> None:
    """Raise an `InputError` that names what is missing, if `device` cannot run the simulator."""
    problem = _find_problem(int(device.partition(":")[2] or 0))
    if problem:
        raise InputError(f"device={device!r} cannot be used: {problem}. Use device='cpu'.")


def _find_problem(index: int) -> str | None:
    if not importlib.util.find_spec("torch"):
        return "torch is not installed (see the cuda extra)"
    import torch

    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} is built without CUDA, and so finds no GPU"
    if index >= (count := torch.cuda.device_count()):
        return f"torch finds {count or 'no'} GPU{'s' * (count > 1)}"
    if not importlib.util.find_spec("numba_cuda"):
        return "numba-cuda is not installed (see the cuda extra)"
    from cuda.bindings import driver

    # Versions are 1000 × major + 10 × minor, and minor versions are compatible.
    supported, required = driver.cuDriverGetVersion()[1] // 1000, driver.CUDA_VERSION // 1000
    if supported < required:
        return f"the GPU driver supports CUDA {supported}, but the kernels need CUDA {required}"
    return None
