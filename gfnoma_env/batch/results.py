"""The values that a batch returns, read from the simulator's buffers."""

from typing import NamedTuple

import numpy as np

from gfnoma_env import validation
from gfnoma_env.simulator import buffers
from gfnoma_env.simulator.buffers import OUTCOME_ROWS, Agents, OutcomeBlocks
from gfnoma_env.simulator.engine import Engine
from gfnoma_env.simulator.outcome import Outcome
from gfnoma_env.spaces.actions import SILENT
from gfnoma_env.spaces.features import RATE_SCALE_BPS_HZ

_LOCATIONS = OUTCOME_ROWS.locations


class Situation(NamedTuple):
    """The agents at the start of the next slot. Each array has shape `[cells, agents]`.

    Attributes:
        slot: The index of the next slot, from 0.
        has_packet: The agent has a packet to send.
        layer: Its distance layer, from 0 at the base station.
        distance_m: Its distance from the base station.
        path_gain: Its linear path gain, with shadowing and without fading.
        queue_length: Its queued packets, including the next slot's arrival.
        oldest_age_slots: The number of slots that the oldest of them has waited.
        battery_j: The energy in its battery, or None if the config has no batteries.
    """

    slot: int
    has_packet: np.ndarray
    layer: np.ndarray
    distance_m: np.ndarray
    path_gain: np.ndarray
    queue_length: np.ndarray
    oldest_age_slots: np.ndarray
    battery_j: np.ndarray | None


class Step:
    """The result of one slot.

    Attributes:
        observations: float32, `[cells, agents, features]`, for the next slot.
        rewards: float32, `[cells, agents]`.
        truncated: True if that was the episode's last slot, in every cell.
    """

    __slots__ = ("_blocks", "_outcome", "observations", "rewards", "truncated")

    def __init__(
        self, observations: np.ndarray, rewards: np.ndarray, truncated: bool, outcome: OutcomeBlocks
    ) -> None:
        self.observations, self.rewards, self.truncated = observations, rewards, truncated
        self._blocks = outcome
        self._outcome: Outcome | None = None

    @property
    def outcome(self) -> Outcome:
        """Each agent's transmission and its result."""
        if self._outcome is None:
            self._outcome = view_outcome_fields(self._blocks, self.rewards.shape)
        return self._outcome

    def field(self, name: str) -> np.ndarray:
        """Return one field of `outcome`, `[cells, agents]`, without building views of the rest."""
        if not (isinstance(name, str) and name in _LOCATIONS):
            raise validation.make_unknown_name_error("field", name, _LOCATIONS)
        block, row = _LOCATIONS[name]
        return self._blocks[block][row].reshape(self.rewards.shape)


def view_outcome_fields(blocks: OutcomeBlocks, shape: tuple[int, ...]) -> Outcome:
    """Return the rows of `blocks` as an `Outcome` of views with `shape`."""
    reshaped = [block.reshape(-1, *shape) for block in blocks]
    return Outcome._make([reshaped[block][row] for block, row in _LOCATIONS.values()])


def make_silent_outcome(engine: Engine) -> Outcome:
    """Return the outcome that precedes the first slot, in which no agent transmitted."""
    blocks = tuple(map(np.zeros_like, engine.allocate_outputs()[0]))
    outcome = view_outcome_fields(blocks, engine.shape)
    outcome.subchannel[:] = SILENT
    return outcome


def view_agents(engine: Engine) -> Agents:
    """Return flat views of the whole batch's `Agents`."""
    return buffers.view_agents((engine.state.floats, engine.state.ints), slice(None))


def read_situation(engine: Engine, slot: int) -> Situation:
    """Return a copy of the agents' state at the start of `slot`."""

    def copy_row(row: np.ndarray) -> np.ndarray:
        return engine.xp.asarray(row, copy=True).reshape(engine.shape)

    agents = view_agents(engine)
    rows = {
        name: copy_row(getattr(agents, name))
        for name in Situation._fields
        if name in Agents._fields
    }
    battery_j = copy_row(engine.state.battery_j) if engine.config.battery_j else None
    return Situation(slot, rows["queue_length"] > 0, battery_j=battery_j, **rows)


def read_global_state(engine: Engine, slot: int) -> np.ndarray:
    """Return the global state `[cells, features]`, in the order of `state_layout`."""
    config, state, cells, xp = engine.config, engine.state, engine.num_cells, engine.xp
    agents = view_agents(engine)
    snr = xp.asarray(agents.path_gain, dtype=xp.float64)
    snr *= max(config.powers_w) / min(config.noise_w)
    snr += 1
    rate = xp.log2(snr, out=snr)
    rate /= RATE_SCALE_BPS_HZ
    hidden = [xp.asarray(rate, dtype=xp.float32)]
    if not config.positions_last:  # Otherwise the distance is among the observed features.
        hidden.insert(0, agents.distance_m / config.cell_radius_m)
    columns = [*state.features.reshape(-1, *engine.shape)]
    columns += [values.clip(0, 1).reshape(cells, -1) for values in hidden]
    if config.fading_correlation:
        columns.append(
            state.links[buffers.LINK_FEATURE, : config.num_subchannels].T.reshape(cells, -1)
        )
    columns.append(xp.full_like(columns[0][:, :1], min(slot / config.max_cycles, 1)))
    return engine.concatenate_columns(columns)
