"""The GPU's kernels in Numba's CUDA simulator. `test_kernel.py` runs this in its own process."""

import ctypes
import math
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from numba import cuda
from numba.cuda.simulator.kernelapi import FakeCUDAShared

import gfnoma_env
from gfnoma_env.simulator.cuda import kernel, plan
from gfnoma_env.simulator.cuda import loops as cuda_loops
from gfnoma_env.simulator.jit import loops
from support.fake_cuda import fake_driver
from support.gpu_checks import CASES, assert_matches_cpu

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered")  # Hashes wrap on purpose.


def load_kernel(build, constants, signature, capability):
    return cuda.jit(build(*constants)), len(signature[0])


def launch(stream, config, loaded, *arguments):
    kernel, count = loaded
    with mock.patch.object(loops, "thread_range", cuda_loops.thread_range):
        kernel[config.grid, config.block](arguments[:count], *arguments[count:])


def view_addresses(addresses, dtypes, shapes, tile_strides, tile):
    starts = (address + tile * step for address, step in zip(addresses, tile_strides, strict=True))

    def build(dtype, shape):
        if isinstance(dtype, tuple):
            return getattr(dtype, "_make", tuple)(map(build, dtype, shape))
        memory = (ctypes.c_char * (dtype.itemsize * math.prod(shape))).from_address(next(starts))
        return np.frombuffer(memory, dtype.dtype).reshape(shape)

    return build(dtypes, shapes)


def allocate_shared_array(self, shape, dtype):
    """Return uninitialised memory. The simulator's allocation has a race between threads."""
    garbage = np.random.default_rng(0).integers(1 << 20, 1 << 30, shape).astype(dtype)
    return self._allocations.setdefault(sys._getframe(1).f_lineno, garbage)


class CudaProxy:
    """The simulator fills in `cuda.threadIdx` and the like in the kernel's own module alone."""

    def __getattr__(self, name):
        return getattr(kernel.cuda, name)


@pytest.fixture(autouse=True)
def simulated_gpu(monkeypatch):
    """Each thread of a block is a Python thread, so blocks and tiles are small."""
    small = {
        "TILE_SIZE": 16,
        "_WARP_SIZE": 2,
        "MAX_BLOCK_THREADS": 3,
        "_MAX_GLOBAL_SCRATCH_BLOCKS": 2,
    }
    for name, value in (small | {"_count_staged_floats": lambda _: 220}).items():
        monkeypatch.setattr(plan, name, value)
    monkeypatch.setattr(cuda_loops, "MAX_BLOCK_THREADS", 3)
    monkeypatch.setattr(cuda_loops, "cuda", CudaProxy())
    monkeypatch.setattr(kernel, "view_addresses", view_addresses)
    monkeypatch.setattr(FakeCUDAShared, "array", allocate_shared_array)
    sys.setswitchinterval(1e-5)
    with fake_driver(launch=launch, load_kernel=load_kernel, _REQUEST_THREADS=2):
        yield


@pytest.mark.parametrize("name", CASES)
def test_matches_the_cpu(name):
    config = CASES[name].replace(max_cycles=4)
    assert_matches_cpu(config, cells=max(3, 21 // config.num_agents), slots=3)


@pytest.mark.parametrize("wrong", [-1, 32])
def test_an_invalid_action_stops_the_slot_that_is_already_queued(wrong):
    env = gfnoma_env.batch_env(num_cells=3, device="cuda")
    env.reset(seed=0)
    before, actions = env.snapshot(), torch.zeros(3, 8, dtype=torch.int64)
    actions[2, 5] = wrong
    with pytest.raises(gfnoma_env.InputError, match="device_5 in cell 2"):
        env.step(actions)
    np.testing.assert_equal(env.snapshot(), before)
    env.step(actions * 0)
    assert not np.array_equal(env.snapshot()["floats"], before["floats"])


def test_a_missing_barrier_is_detected(monkeypatch):
    monkeypatch.setattr(CudaProxy, "syncthreads", lambda _: None, raising=False)
    with pytest.raises((AssertionError, IndexError, RuntimeWarning)):
        assert_matches_cpu(CASES["layered"], cells=6, slots=3)
