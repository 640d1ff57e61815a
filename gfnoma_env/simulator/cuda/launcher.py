"""Launching the GPU kernels on torch tensors."""

import functools
import itertools
from typing import Any

import torch
from cuda.bindings import driver
from cuda.core import LaunchConfig, Stream, launch
from numba.cuda import types

from gfnoma_env.simulator.buffers import Outputs
from gfnoma_env.simulator.cuda.arrays import list_arrays, map_arrays
from gfnoma_env.simulator.cuda.compiler import load_kernel
from gfnoma_env.simulator.cuda.kernel import build_request_kernel, build_step_kernel
from gfnoma_env.simulator.cuda.plan import Plan

_REQUEST_THREADS, _MAX_REQUEST_BLOCKS = 256, 2048
_ONE_THREAD = LaunchConfig(grid=1, block=1)
_request_numbers = itertools.count(1)
_wrap_stream = functools.lru_cache(Stream.from_handle)


class Launcher:
    """The kernels of one batch, which it enqueues on torch's current stream.

    Args:
        plan: The kernel's constants.
        num_actions: The size of the action space.
        persistent: The tables, global scratch, clock and state.
        per_step: Samples of the actions and the outputs.
    """

    def __init__(self, plan: Plan, num_actions: int, persistent: Any, per_step: Any) -> None:
        self._persistent, clock, size = persistent, persistent[2], len(per_step[0])
        self._device, self._action_bounds = clock.device, (size, num_actions)
        self._addresses = [tensor.data_ptr() for tensor in list_arrays(persistent)]
        self._rejection = torch.zeros(1, dtype=torch.int64, device="cpu").pin_memory().numpy()
        self._request_addresses = clock.data_ptr(), self._rejection.ctypes.data
        self._validated = torch.cuda.Event()
        dtypes = map_arrays(_make_scalar_like, (*persistent, *per_step))
        shapes = map_arrays(lambda tensor: tuple(tensor.shape), (*persistent, *per_step))
        capability = torch.cuda.get_device_capability(self._device)
        _, self._context = driver.cuDevicePrimaryCtxRetain(self._device.index)
        with torch.cuda.device(self._device):
            signature = types.UniTuple(types.uint64, 3), *[types.int64] * 5
            self._request_kernel = load_kernel(build_request_kernel, (), signature, capability)
            signature = (types.UniTuple(types.uint64, len(self._list_addresses(*per_step))),)
            constants = plan, dtypes, shapes
            self._step_kernel = load_kernel(build_step_kernel, constants, signature, capability)
        request_blocks = min(-(-size // _REQUEST_THREADS), _MAX_REQUEST_BLOCKS)
        self._request_grid = LaunchConfig(grid=request_blocks, block=_REQUEST_THREADS)
        self._step_grid = LaunchConfig(grid=plan.num_blocks, block=plan.block_threads)

    def step(self, episode: int, slot: int, actions: torch.Tensor, outputs: Outputs) -> bool:
        """Step if the actions are valid. The host waits only for their validation."""
        stream, request = torch.cuda.current_stream(self._device), next(_request_numbers)
        addresses = *self._request_addresses, actions.data_ptr()
        arguments = *addresses, *self._action_bounds, episode, slot, request
        self._enqueue(stream, self._request_grid, self._request_kernel, arguments)
        self._validated.record(stream)
        step_addresses = self._list_addresses(actions, outputs)
        self._enqueue(stream, self._step_grid, self._step_kernel, step_addresses)
        self._validated.synchronize()
        return bool(self._rejection[0] != request)

    def set_clock(self, episode: int, slot: int) -> None:
        """Set the clock with a kernel, since a copy from the host would synchronise."""
        stream = torch.cuda.current_stream(self._device)
        arguments = *self._request_addresses, 0, 0, 1, episode, slot, next(_request_numbers)
        self._enqueue(stream, _ONE_THREAD, self._request_kernel, arguments)

    def launch(self, actions: Any, outputs: Outputs) -> None:
        """Step the clock's slot without synchronising, so that a CUDA graph can capture it."""
        stream = torch.cuda.current_stream(self._device)
        addresses = self._list_addresses(actions, outputs)
        self._enqueue(stream, self._step_grid, self._step_kernel, addresses)

    def _list_addresses(self, actions: Any, outputs: Any) -> list[int]:
        tensors = actions, *outputs[0], *outputs[1:]
        return self._addresses + [tensor.data_ptr() for tensor in tensors]

    def _enqueue(self, stream: Any, grid: Any, kernel: Any, arguments: Any) -> None:
        driver.cuCtxPushCurrent(self._context)  # The default stream is the current context's.
        try:
            launch(_wrap_stream(stream.cuda_stream), grid, kernel, *arguments)
        finally:
            driver.cuCtxPopCurrent()


def _make_scalar_like(tensor: torch.Tensor) -> Any:
    return torch.zeros(1, dtype=tensor.dtype, device="cpu").numpy()[0]
