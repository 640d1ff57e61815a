"""The interface between a batch and the backend that holds its state and runs its kernel."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from gfnoma_env.config.schema import Config
from gfnoma_env.simulator import buffers
from gfnoma_env.simulator.buffers import Outputs, SimulatorState
from gfnoma_env.spaces.observations import get_layout_width, observation_layout

_PICKLED = ("config", "num_cells", "num_threads", "device", "shape", "size", "num_features")


class Engine(ABC):
    """The state of a batch of cells, and the compiled slot. It does not validate its arguments.

    Attributes:
        xp: The array library of the state and the outputs: NumPy or torch.
        shape: (cells, agents).
        size: cells × agents.
        num_features: The width of the built-in observation.
        state: Everything that persists between slots.
    """

    xp: Any

    def __init__(
        self, config: Config, num_cells: int, num_threads: int | None, device: str
    ) -> None:
        self.config, self.num_cells = config, num_cells
        self.num_threads, self.device = num_threads, device
        self.shape = (num_cells, config.num_agents)
        self.size = num_cells * config.num_agents
        self.num_features = get_layout_width(observation_layout(config))
        specs = buffers.get_state_specs(config, num_cells)
        self.state = SimulatorState(*(np.zeros(*spec) for spec in specs))
        self._initialize_backend()

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _PICKLED} | {"state": self.read_state()}

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        self.__dict__.update(attributes)
        # Arrays that crossed a process boundary can be read-only views of shared memory.
        self.state = SimulatorState(*map(np.array, self.state))
        self._initialize_backend()

    def concatenate_columns(self, blocks: list[Any]) -> Any:
        """Join float32 arrays of shape `[cells, width]` along their last axis."""
        return self.xp.concatenate(blocks, 1)

    @abstractmethod
    def _initialize_backend(self) -> None:
        """Move `state` from the host to the backend, and call `configure`."""

    @abstractmethod
    def configure(self, config: Config) -> None:
        """Load the kernel for `config`, which must have the same buffers as the current one."""

    @abstractmethod
    def read_state(self) -> SimulatorState:
        """Return the state as NumPy arrays, which may be the engine's own."""

    @abstractmethod
    def write_state(self, name: str, values: np.ndarray) -> None:
        """Overwrite one field of the state."""

    @abstractmethod
    def convert_actions(self, actions: Any) -> Any:
        """Return `actions[cells, agents]` as the flat int64 array that `step` takes."""

    @abstractmethod
    def allocate_outputs(self) -> Outputs:
        """Return separate arrays, so that holding the rewards does not retain the observations."""

    @abstractmethod
    def reset(self, episode: int, outputs: Outputs) -> None:
        """Begin an episode. Of `outputs`, only the observations are written."""

    @abstractmethod
    def step(self, episode: int, slot: int, actions: Any, outputs: Outputs) -> bool:
        """Simulate a slot and return True. If an action is out of range, only return False."""
