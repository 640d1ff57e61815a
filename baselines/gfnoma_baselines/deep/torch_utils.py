"""Conversion between torch modules and stored arrays, and small tensor helpers."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from gfnoma_baselines.learner import Arrays
from gfnoma_env import InputError


def export_state(module: nn.Module) -> Arrays:
    """Return a copy of the parameters and persistent buffers of `module`."""
    return {name: tensor.numpy(force=True).copy() for name, tensor in module.state_dict().items()}


def load_state_arrays(module: nn.Module, arrays: Arrays) -> None:
    """Copy an `export_state` result into `module`. Raise `InputError` if a shape differs."""
    expected = {name: tuple(tensor.shape) for name, tensor in module.state_dict().items()}
    for name in sorted({*expected, *arrays}):
        shape = arrays[name].shape if name in arrays else None
        if shape != expected.get(name):
            raise InputError(
                f"The weights do not fit this network: {name} has shape {shape}, "
                f"expected {expected.get(name)}."
            )
    module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})


@contextlib.contextmanager
def use_torch_threads(count: int) -> Iterator[None]:
    """Set torch's intra-op thread count inside the context, and restore it on exit."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def argmax(values: Tensor) -> Tensor:
    """Return `values.argmax(-1)`. On the CPU it uses NumPy's, which is faster for short rows."""
    if values.is_cpu:
        return torch.from_numpy(values.numpy(force=True).argmax(-1))
    return values.argmax(-1)


def promote_for_scatter(values: Tensor) -> Tensor:
    """Return `values`, as float64 on a GPU, where scatter-add has no fixed summation order."""
    return values if values.is_cpu else values.double()
