"""A batch of cells behind an array interface."""

import copy as copy_module
import secrets
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from gymnasium.spaces import Box, Discrete

from gfnoma_env import validation
from gfnoma_env.batch import callbacks, results
from gfnoma_env.batch.metering import ACTIVE_METERS, record_slots
from gfnoma_env.batch.results import Situation, Step
from gfnoma_env.batch.snapshots import parse_snapshot
from gfnoma_env.config import scenarios
from gfnoma_env.config.hooks import Observer
from gfnoma_env.config.schema import Config
from gfnoma_env.errors import EpisodeError, InputError
from gfnoma_env.simulator import buffers
from gfnoma_env.simulator.buffers import Outputs
from gfnoma_env.simulator.cpu.array_pool import POOL_SIZE
from gfnoma_env.simulator.cpu.engine import CpuEngine
from gfnoma_env.simulator.cuda import availability
from gfnoma_env.simulator.engine import Engine
from gfnoma_env.simulator.jit import rng
from gfnoma_env.spaces.actions import make_action_error
from gfnoma_env.spaces.observations import get_layout_width, observation_layout, state_layout

if TYPE_CHECKING:
    from gfnoma_env.simulator.cuda.engine import CudaEngine

MAX_CELLS = 1 << 24
MAX_BATCH_BYTES = 16 << 30
_TEMPORARY_BYTES_PER_AGENT = 32  # The actions, and the arrays that seeding hashes.


class BatchEnv:
    """Independent cells that step together. Build one with `batch_env`.

    Attributes:
        device: "cpu", which returns NumPy arrays, or a GPU, which returns torch tensors.
        num_cells: The length of every array's first axis.
        agents: The names along the second axis.
        observation_space: One agent's observation space.
        action_space: One agent's action space.
        state_space: The space of one cell's `state()`.
        episode: The index of the current episode, from 0 at the last seeded reset.
        slot: The number of its slots that have been simulated.
        slots_left: The number that remain.
    """

    def __init__(
        self,
        config: Config,
        num_cells: int = 1,
        *,
        num_threads: int | None = None,
        copy: bool = True,
        cell_ids: Any = None,
        device: Any = "cpu",
    ) -> None:
        config = scenarios.scenario(config)
        self.num_cells = validation.IntRange(1, MAX_CELLS)("num_cells", num_cells)
        reuses_outputs = not validation.validate_bool("copy", copy)
        num_threads = validation.validate_thread_count("num_threads", num_threads)
        self.device = validation.validate_device_name("device", device)
        self._cell_ids = _validate_cell_ids(cell_ids, self.num_cells)
        _validate_memory_use(config, self.num_cells, reuses_outputs)
        self._engine = engine = _build_engine(config, self.num_cells, num_threads, self.device)
        if config.distances_m is not None:
            callbacks.supply_positions(engine, np.broadcast_to(config.distances_m, engine.shape))
        self._callbacks = None
        if callbacks.list_callback_settings(config):
            self._callbacks = callbacks.CallbackRunner(cast(CpuEngine, engine))

        self.agents = config.agents
        self.action_space: Discrete = Discrete(config.num_actions)
        low = -1 if config.observation == "rates" else 0
        self.observation_space: Box = Box(low, 1, (engine.num_features,), np.float32)
        if isinstance(config.observation, Observer):
            self.observation_space = copy_module.deepcopy(config.observation.space)
            reuses_outputs = False  # The function may keep the local observations.
        self.state_space = Box(0, 1, (get_layout_width(state_layout(config)),), np.float32)
        self._reused_outputs = engine.allocate_outputs() if reuses_outputs else None
        self._is_seeded = False
        self.episode, self.slot, self.slots_left = -1, 0, 0

    @property
    def config(self) -> Config:
        """The cells' settings."""
        return self._engine.config

    @property
    def max_cycles(self) -> int:
        """Slots per episode. An assignment also applies to the current episode."""
        return self.config.max_cycles

    @max_cycles.setter
    def max_cycles(self, slots: int) -> None:
        self._engine.configure(self.config.replace(max_cycles=slots))
        if self.slots_left:
            self.slots_left = max(self.max_cycles - self.slot, 1)

    def reset(self, seed: int | None = None) -> np.ndarray:
        """Begin an episode in every cell.

        Args:
            seed: Restarts from episode 0 of this seed. With None the next episode begins, and the
                first reset takes a seed from the operating system.

        Returns:
            The observations, float32 of shape `[cells, agents, features]`.
        """
        engine, seed = self._engine, validation.Nullable(validation.IntRange(0))("seed", seed)
        if seed is None and not self._is_seeded:
            seed = secrets.randbits(128)
        self.slots_left = 0  # If the reset fails, there is no episode to continue.
        if seed is not None:
            engine.write_state("streams", rng.derive_streams(seed, self._cell_ids, engine.shape[1]))
            self._is_seeded, self.episode = True, -1
        outputs = self._reused_outputs or engine.allocate_outputs()
        observations = outputs[2]
        if self._callbacks:
            observations = self._callbacks.reset(self.episode + 1, outputs)
        else:
            engine.reset(self.episode + 1, outputs)
        self.episode, self.slot, self.slots_left = self.episode + 1, 0, self.max_cycles
        return observations.reshape(*engine.shape, -1)

    def step(self, actions: Any) -> Step:
        """Simulate one slot.

        Args:
            actions: Integers of shape `[cells, agents]`; see `encode_actions`.

        Returns:
            The next observations, the rewards and the slot's outcome.

        Raises:
            InputError: An action or a user function's result is invalid. The state is unchanged.
            EpisodeError: No episode is in progress.
        """
        flat_actions = self._engine.convert_actions(actions)
        outputs = self._reused_outputs or self._engine.allocate_outputs()
        observations = self.step_into(flat_actions, outputs, outputs is self._reused_outputs)
        return self._make_step(observations, outputs)

    def _make_step(self, observations: np.ndarray, outputs: Outputs) -> Step:
        (outcome, rewards, _), shape = outputs, self._engine.shape
        return Step(
            observations.reshape(*shape, -1), rewards.reshape(shape), not self.slots_left, outcome
        )

    def situation(self) -> Situation:
        """Return a copy of the agents' state at the start of the next slot."""
        self._require_reset()
        return results.read_situation(self._engine, self.slot)

    def state(self) -> np.ndarray:
        """Return the global state for centralised critics: float32, `[cells, state features]`."""
        self._require_reset()
        return results.read_global_state(self._engine, self.slot)

    def snapshot(self) -> dict[str, np.ndarray]:
        """Return a copy of the batch's whole state, as NumPy arrays for a checkpoint."""
        clock = np.array([self._is_seeded, self.episode, self.slot, self.slots_left], np.int64)
        state = self._engine.read_state()._asdict()
        return {"clock": clock} | {name: buffer.copy() for name, buffer in state.items()}

    def restore(self, snapshot: dict[str, np.ndarray]) -> None:
        """Return to a `snapshot` of a batch with the same config and number of cells.

        Raises:
            InputError: The snapshot does not fit this batch. The state is unchanged.
        """
        (is_seeded, *clock), state = parse_snapshot(snapshot, self._engine)
        self.slots_left = 0
        for name, buffer in state._asdict().items():
            self._engine.write_state(name, buffer)
        self._is_seeded = bool(is_seeded)
        self.episode, self.slot, self.slots_left = clock

    def attach_state(self, fields: dict[str, np.ndarray], episode: int, slot: int) -> None:
        """Continue from `slot` of `episode`, in place on these fields of `SimulatorState`.

        This is `restore` without validation or copies, for the package's own wrappers on the CPU.
        """
        engine = cast(CpuEngine, self._engine)
        engine.attach_state(engine.state._replace(**fields))
        self._is_seeded, self.episode, self.slot = True, episode, slot
        self.slots_left = max(self.max_cycles - slot, 1)

    def forget_seed(self) -> None:
        """Make the next `reset()` without a seed take a new one from the operating system."""
        self._is_seeded = False

    def step_into(
        self, actions: np.ndarray, outputs: Outputs, is_reused: bool = True
    ) -> np.ndarray:
        """Step with flat, contiguous int64 actions into `outputs`, and return the observations.

        This is `step` without conversions or allocation, for the package's own wrappers.
        `is_reused` tells whether a later step will overwrite `outputs`.
        """
        engine, runner, slots_left = self._engine, self._callbacks, self.slots_left
        if not slots_left:
            self.require_episode()
        if runner:
            runner.supply_channels(self.episode, self.slot)
        self.slots_left = 0  # After an interrupt, `step` raises instead of repeating the slot.
        observations: np.ndarray | None = outputs[2]
        if runner and runner.wraps_step:
            runner.save_state()
            try:
                observations = runner.step(self.episode, self.slot, actions, outputs, is_reused)
            except BaseException:
                runner.restore_state()
                self.slots_left = slots_left
                raise
        elif not engine.step(self.episode, self.slot, actions, outputs):
            observations = None
        if observations is None:
            self.slots_left = slots_left
            raise make_action_error(
                validation.to_array("actions", actions).reshape(engine.shape), engine.config
            )
        self.slot += 1
        self.slots_left = slots_left - 1
        if ACTIVE_METERS:
            record_slots(self.num_cells)
        return observations

    def begin_graph_step(self) -> None:
        """Do the host's part of a step on a GPU. `launch_graph_step` must follow."""
        self.require_episode()
        cast("CudaEngine", self._engine).launcher.set_clock(self.episode, self.slot)
        self.slot += 1
        self.slots_left -= 1
        if ACTIVE_METERS:
            record_slots(self.num_cells)

    def launch_graph_step(self, actions: Any) -> Step:
        """Do the GPU's part of a step, which a CUDA graph can capture. Actions must be valid."""
        engine = cast("CudaEngine", self._engine)
        outputs = engine.allocate_outputs()
        engine.launcher.launch(engine.convert_actions(actions), outputs)
        return self._make_step(outputs[2], outputs)

    def require_episode(self) -> None:
        """Raise `EpisodeError` unless an episode is in progress."""
        self._require_reset()
        if not self.slots_left:
            reason = "is over" if self.slot >= self.max_cycles else "was interrupted"
            raise EpisodeError(f"The episode {reason}: call reset() before the next step().")

    def _require_reset(self) -> None:
        if self.episode < 0:
            raise EpisodeError("No episode has begun: call reset() first.")


def estimate_memory_bytes(config: Config, num_cells: int, reuses_outputs: bool = False) -> int:
    """Return the peak memory of a batch, with the outputs that a training loop holds."""
    size = num_cells * config.num_agents
    state_bytes = buffers.count_bytes(buffers.get_state_specs(config, num_cells))
    width = get_layout_width(observation_layout(config))
    output_bytes = buffers.count_bytes(buffers.get_output_specs(size, width))
    state_copies = 2 if callbacks.list_callback_settings(config) else 1
    output_copies = 1 if reuses_outputs else POOL_SIZE
    temporary_bytes = size * (_TEMPORARY_BYTES_PER_AGENT + callbacks.count_callback_bytes(config))
    return state_copies * state_bytes + output_copies * output_bytes + temporary_bytes


def _validate_memory_use(config: Config, num_cells: int, reuses_outputs: bool) -> None:
    byte_count = estimate_memory_bytes(config, num_cells, reuses_outputs)
    if byte_count > MAX_BATCH_BYTES:
        raise InputError(
            f"num_cells={num_cells:,} with {config.num_agents:,} agents each needs "
            f"{byte_count / 2**30:,.1f} GiB, over the limit of {MAX_BATCH_BYTES >> 30} GiB. "
            "Use fewer cells, devices or sub-channels."
        )


def _build_engine(config: Config, num_cells: int, num_threads: int | None, device: str) -> Engine:
    if device == "cpu":
        return CpuEngine(config, num_cells, num_threads, device)
    availability.require_gpu(device)
    for name in callbacks.list_callback_settings(config):
        raise InputError(f"{name} is a user function on NumPy arrays, so it needs device='cpu'.")
    from gfnoma_env.simulator.cuda.engine import CudaEngine

    return CudaEngine(config, num_cells, None, device)


def _validate_cell_ids(cell_ids: Any, num_cells: int) -> np.ndarray:
    ids = np.arange(num_cells) if cell_ids is None else validation.to_array("cell_ids", cell_ids)
    if ids.shape != (num_cells,) or ids.dtype.kind not in "iu" or ids.min() < 0:
        raise validation.make_value_error(
            "cell_ids", cell_ids, f"{num_cells} integers of at least 0"
        )
    return ids.astype(np.uint64)


def batch_env(
    scenario: str | Config = "layered",
    num_cells: int = 1,
    *,
    num_threads: int | None = None,
    copy: bool = True,
    cell_ids: Any = None,
    device: Any = "cpu",
    **settings: Any,
) -> BatchEnv:
    """Build many parallel environments behind one array interface.

    Args:
        scenario: A scenario's name, or a `Config`.
        num_cells: The number of cells that step together.
        num_threads: The maximum number of threads. The default is one per usable core, or
            `OMP_NUM_THREADS` if that is lower. Small batches use one.
        copy: If False, each step and reset overwrites the arrays that the last one returned.
        cell_ids: Each cell's index under the seed; by default 0, 1, 2, ... Cells with the same id
            have common random numbers, so that actions can be compared on the same draws.
        device: "cpu", or "cuda" or "cuda:N" to simulate on that GPU and return torch tensors.
        **settings: Fields of `Config` to override.

    Returns:
        The batch. Its cell 0 equals `parallel_env` with the same seed.
    """
    config = scenarios.scenario(scenario, **settings)
    return BatchEnv(
        config, num_cells, num_threads=num_threads, copy=copy, cell_ids=cell_ids, device=device
    )
