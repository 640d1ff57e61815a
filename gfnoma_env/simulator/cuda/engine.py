"""The engine on a GPU. torch owns its memory, and the kernel runs on torch's current stream."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from gfnoma_env.config.schema import Config
from gfnoma_env.simulator import buffers
from gfnoma_env.simulator.buffers import Outputs, Scratch, SimulatorState
from gfnoma_env.simulator.cuda import availability
from gfnoma_env.simulator.cuda.kernel import CLOCK_SIZE
from gfnoma_env.simulator.cuda.launcher import Launcher
from gfnoma_env.simulator.cuda.plan import make_plan
from gfnoma_env.simulator.engine import Engine
from gfnoma_env.simulator.parameters import Tables, build_tables
from gfnoma_env.simulator.slot import RESET
from gfnoma_env.spaces.actions import flatten_actions


class CudaEngine(Engine):
    """Takes and returns tensors on `device`.

    Attributes:
        launcher: Enqueues the kernels, also for learners that must not synchronise with them.
    """

    xp = torch

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        availability.require_gpu(attributes["device"])
        super().__setstate__(attributes)

    def _initialize_backend(self) -> None:
        self.device = str(torch.empty(0, device=self.device).device)  # "cuda" gains its index.
        self.state = SimulatorState(*map(self._upload, self.state))
        specs = buffers.get_output_specs(self.size, self.num_features)
        self._allocators = [self._make_allocator(*spec) for spec in specs]
        self._no_actions = self._upload(np.zeros(0, np.int64))
        self._clock = self._upload(np.zeros(CLOCK_SIZE, np.int64))
        self.configure(self.config)

    def _upload(self, array: np.ndarray) -> Any:
        return torch.from_numpy(array).contiguous().to(self.device)

    def _make_allocator(self, shape: tuple[int, ...], dtype: Any) -> Callable[[], Any]:
        torch_dtype = getattr(torch, np.dtype(dtype).name)
        device = torch.device(self.device)
        return functools.partial(torch.empty, shape, dtype=torch_dtype, device=device)

    def configure(self, config: Config) -> None:
        plan = make_plan(config, self.num_cells, self.num_features)
        *shared, antennas = buffers.get_scratch_specs(config, plan.tiling)
        count = 0 if plan.uses_shared_memory else plan.num_blocks
        specs = [((count, *shape), dtype) for shape, dtype in shared]
        specs.append(((plan.num_blocks, *antennas.shape), antennas.dtype))
        global_scratch = Scratch._make(self._make_allocator(*spec)() for spec in specs)
        tables = Tables(*map(self._upload, build_tables(config, plan.tiling.cells)))
        persistent = tables, global_scratch, self._clock, self.state
        per_step = self._make_allocator((self.size,), np.int64)(), self.allocate_outputs()
        self.launcher = Launcher(plan, config.num_actions, persistent, per_step)
        self.config = config

    def read_state(self) -> SimulatorState:
        return SimulatorState(*(torch.as_tensor(buffer).cpu().numpy() for buffer in self.state))

    def write_state(self, name: str, values: np.ndarray) -> None:
        getattr(self.state, name).copy_(torch.tensor(values))

    def convert_actions(self, actions: Any) -> Any:
        is_tensor = isinstance(actions, torch.Tensor)
        if (
            is_tensor
            and actions.dtype in (torch.int64, torch.int32)
            and actions.shape == self.shape
        ):
            return actions.to(self.device, torch.int64).contiguous().view(-1)
        return self._upload(flatten_actions(actions, self.config, self.shape).copy())

    def allocate_outputs(self) -> Outputs:
        return buffers.group_outputs(allocate() for allocate in self._allocators)

    def reset(self, episode: int, outputs: Outputs) -> None:
        self.launcher.set_clock(episode, RESET)
        self.launcher.launch(self._no_actions, outputs)

    def step(self, episode: int, slot: int, actions: Any, outputs: Outputs) -> bool:
        return self.launcher.step(episode, slot, actions, outputs)
