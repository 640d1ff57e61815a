"""A fake GPU, which computes on the CPU but enforces CUDA's rules.

Tensors that are created on "cuda" are marked. Marked and unmarked ones cannot be mixed, and a
graph replays the recorded calls with their Python arguments frozen, as a CUDA graph does.
"""

import contextlib
from unittest import mock

import numpy as np
import torch
from torch.overrides import TorchFunctionMode, wrap_torch_function
from torch.utils._pytree import tree_leaves, tree_map

from gfnoma_env.simulator import buffers
from gfnoma_env.simulator.cpu import kernel

GPU, H100 = torch.device("cuda", 0), (9, 0)
CROSS_DEVICE_FUNCTIONS = {"copy_", "__set__", "__getitem__", "_has_compatible_shallow_copy_type"}
SYNCHRONIZING_FUNCTIONS = {
    "item",
    "tolist",
    "cpu",
    "numpy",
    "nonzero",
    "bincount",
    "__bool__",
    "__int__",
    "__float__",
}


def is_on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def view_on_host(tensor):
    """The memory of a tensor on the fake GPU, as a kernel sees it."""
    with torch._C.DisableTorchFunction():
        assert is_on_gpu(tensor)
        assert tensor.is_contiguous()
        return tensor.numpy()


def list_tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def is_cuda_device(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        self.on_gpu = is_cuda_device(device)

    @property
    def device(self):
        return GPU if self.on_gpu else super().device


class Graph:
    def __init__(self):
        self.calls, self.just_captured = [], False
        self.register_generator_state = mock.Mock()

    def replay(self):
        if self.just_captured:  # Unlike CUDA's, this capture has run the calls.
            self.just_captured = False
            return
        replayed = {}
        for function, arguments, results, tracks_gradients in self.calls:
            args, kwargs = tree_map(lambda leaf: replayed.get(id(leaf), leaf), arguments)
            with torch.set_grad_enabled(tracks_gradients):
                new_results = list_tensors(function(*args, **kwargs))
            replayed.update(zip(map(id, results), new_results, strict=True))


class FakeCudaMode(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.capturing, self.waits = None, 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        inputs = list_tensors(args, kwargs)
        has_gpu_input = any(map(is_on_gpu, inputs))
        if name == "__get__" and has_gpu_input:
            attributes = {"device": GPU, "is_cpu": False, "is_cuda": True}
            if function.__self__.__name__ in attributes:
                return attributes[function.__self__.__name__]
        if has_gpu_input and name in SYNCHRONIZING_FUNCTIONS:
            assert self.capturing is None, f"{name} waits for the GPU, and cannot be captured"
            self.waits += 1
        if has_gpu_input and name in ("cpu", "numpy", "__array__"):
            assert name == "cpu" or kwargs.get("force"), "NumPy cannot read a tensor on the GPU"
            return function(args[0].detach().clone(), **kwargs)
        if name in ("_parse_to", "device"):
            return function(*args, **kwargs)
        requests_gpu = any(map(is_cuda_device, [*args, *kwargs.values()]))
        from_host = [tensor for tensor in inputs if not is_on_gpu(tensor)]
        if has_gpu_input and name not in CROSS_DEVICE_FUNCTIONS:
            assert not any(tensor.ndim for tensor in from_host), f"{name} mixes the CPU and the GPU"
        if generator := kwargs.get("generator"):
            assert generator.on_gpu == (has_gpu_input or requests_gpu), (
                f"{name} has the other side's generator"
            )
        result = self.compute(function, args, kwargs, upload=requests_gpu and not has_gpu_input)
        if (has_gpu_input or requests_gpu) and name != "copy_":
            for tensor in list_tensors(result):
                tensor.untyped_storage().on_gpu = True
        if self.capturing is not None and (has_gpu_input or requests_gpu):
            assert not from_host and name != "tensor", f"{name} reads the host in a capture"
            self.capturing.append(
                (function, (args, kwargs), list_tensors(result), torch.is_grad_enabled())
            )
        return result

    @staticmethod
    def compute(function, args, kwargs, upload):
        args = ["cpu" if is_cuda_device(value) else value for value in args]
        kwargs = {key: "cpu" if is_cuda_device(value) else value for key, value in kwargs.items()}
        result = function(*args, **kwargs)
        return result.clone() if upload and function.__name__ in ("to", "as_tensor") else result

    @contextlib.contextmanager
    def capture(self, graph, pool, stream):
        self.capturing, graph.just_captured = graph.calls, True
        try:
            yield
        finally:
            self.capturing = None


class CpuLauncher:
    """Runs the CPU's kernel where a GPU's would be launched."""

    def __init__(self, plan, num_actions, persistent, per_step):
        self.plan, self.num_actions, self.persistent = plan, num_actions, persistent
        self.parameters = plan.full_tile_parameters.copy()
        self.parameters["num_cells"] = len(persistent[-1].last_sum_mbps)

    def step(self, episode, slot, actions, outputs):
        is_valid = bool(((actions >= 0) & (actions < self.num_actions)).all())
        if is_valid:
            self.set_clock(episode, slot)
            self.launch(actions, outputs)
        return is_valid

    def set_clock(self, episode, slot):
        view_on_host(self.persistent[2])[:2] = episode, slot

    @wrap_torch_function(lambda self, actions, outputs: [actions])
    def launch(self, actions, outputs):
        tables, global_scratch, clock, state, *per_step = tree_map(
            view_on_host, (*self.persistent, actions, outputs)
        )
        shapes = zip(self.plan.scratch_shapes, global_scratch, strict=True)
        scratch = buffers.Scratch(*(np.empty(shape, like.dtype) for shape, like in shapes))
        persistent = self.parameters, tables, state, scratch
        arguments = *persistent, kernel.SINGLE_THREAD, *clock[:2].tolist(), *per_step
        kernel.step_tiles(*arguments)(*arguments)


@contextlib.contextmanager
def fake_cuda(launcher=CpuLauncher):
    mode, null_context = FakeCudaMode(), lambda *_: contextlib.nullcontext()
    cuda = {
        "CUDAGraph": Graph,
        "graph": mode.capture,
        "device": null_context,
        "stream": null_context,
    }
    cuda |= {"Stream": mock.Mock(), "current_stream": mock.Mock(), "graph_pool_handle": tuple}
    with (
        mock.patch.multiple(torch.cuda, **cuda),
        mock.patch.object(torch, "Generator", Generator),
        mock.patch("gfnoma_env.simulator.cuda.availability.require_gpu"),
        mock.patch("gfnoma_env.simulator.cuda.engine.Launcher", launcher),
        mode,
    ):
        yield mode


@contextlib.contextmanager
def fake_driver(**replacements):
    """Use the real `Launcher` without a driver, with these names of its module replaced."""
    from gfnoma_env.simulator.cuda import launcher

    driver = mock.Mock(**{"cuDevicePrimaryCtxRetain.return_value": (0, None)})
    with (
        fake_cuda(launcher.Launcher),
        mock.patch.multiple(torch.cuda, Event=mock.Mock(), get_device_capability=lambda _: H100),
        mock.patch.object(torch.Tensor, "pin_memory", lambda tensor: tensor),
        mock.patch.multiple(launcher, driver=driver, _wrap_stream=mock.Mock(), **replacements),
    ):
        yield
