"""CUDA graph capture, which removes the launch overhead of a training step's small kernels."""

from collections import Counter
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

from gfnoma_env.simulator.jit.garbage_collection import disable_garbage_collection

Scalar = float | Tensor
"""A number, which a `GraphedFunction` passes on as a tensor."""

_WARM_UP_CALLS = 3  # Libraries load kernels and allocate on first use, which cannot be captured.


class GraphedFunction:
    """Captures a function as a CUDA graph after a few warm-up calls, and then replays the graph.

    Positional arguments are copied into static tensors, so the function receives each number as a
    tensor. Keyword arguments are constants: each combination of values has a separate graph.

    Args:
        function: It must not synchronise with the GPU or update Python state.
        generator: The only random generator that `function` uses.
    """

    def __init__(self, function: Callable[..., None], generator: torch.Generator) -> None:
        self._function, self._generator, self._device = function, generator, generator.device
        self._stream = torch.cuda.Stream(self._device)
        self._pool = torch.cuda.graph_pool_handle()  # Shared: no output lives in the pool.
        self._inputs: list[Tensor] = []
        self._graphs: dict[Hashable, torch.cuda.CUDAGraph] = {}
        self._call_counts: Counter[Hashable] = Counter()

    def __call__(self, *arguments: Scalar, **constants: Hashable) -> None:
        if not self._inputs:
            self._inputs = [
                torch.as_tensor(value, device=self._device).clone() for value in arguments
            ]
        for static_input, argument in zip(self._inputs, arguments, strict=True):
            if isinstance(argument, Tensor):
                static_input.copy_(argument)
            else:
                static_input.fill_(argument)
        key = tuple(constants.items())
        self._call_counts[key] += 1
        with torch.cuda.device(self._device):
            if self._call_counts[key] <= _WARM_UP_CALLS:
                self._warm_up(constants)
                return
            if key not in self._graphs:
                graph = self._graphs[key] = torch.cuda.CUDAGraph()
                graph.register_generator_state(self._generator)
                # Collecting an earlier learner would destroy its graphs, which a capture forbids.
                with (
                    disable_garbage_collection(),
                    torch.cuda.graph(graph, self._pool, self._stream),
                ):
                    self._function(*self._inputs, **constants)  # Recorded, not executed.
            self._graphs[key].replay()

    def _warm_up(self, constants: dict[str, Hashable]) -> None:
        """Call the function eagerly on the capture stream, as torch requires."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._function(*self._inputs, **constants)
        torch.cuda.current_stream().wait_stream(self._stream)
