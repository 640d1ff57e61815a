"""Implicit reservation (win-stay lose-shift) of a resource, a power level and a frame's phase."""

import math
from dataclasses import dataclass

import numpy as np

from gfnoma_baselines.comparators.features import Features
from gfnoma_baselines.comparators.jit import jit
from gfnoma_baselines.comparators.protocols.base import (
    PowerControlledPolicy,
    Protocol,
    get_power_space,
)
from gfnoma_baselines.comparators.tuning import (
    Interval,
    SearchBudget,
    SearchSpace,
    TunedSettings,
    declare_parameter,
)
from gfnoma_env import Config, validation

_MAX_FRAME_RESOURCES = 512
_NO_PHASE = -1

# A device's state: its reservation, its last transmission, its moving average of failures, and
# whether its last transmission failed.
_STATE = np.dtype(
    [(name, np.int32) for name in ("phase", "resource", "level", "last_resource", "last_level")]
    + [("failure_rate", np.float32), ("needs_retry", np.int32)]
)
_PARAMETERS = np.dtype(
    [
        (name, np.float64)
        for name in (
            *("frame_slots", "access_probability", "retry_probability", "release_probability"),
            *("failure_threshold", "failure_smoothing", "load_smoothing", "failure_load"),
            *("resource_selectivity", "slot_selectivity", "settling_frames"),
        )
    ]
)


@dataclass(frozen=True)
class ReservationSettings(TunedSettings):
    """Hyperparameters of `reservation`.

    Attributes:
        frame_slots: The frame length; 1 means no frame. If None, it is the traffic's period
            where that is within the deadline, and is otherwise tuned.
    """

    frame_slots: int | None = declare_parameter(validation.IntRange(1, 4096))


@jit
def _update_reservation(
    state: np.void, params: np.void, slot: int, decoded: bool, u: float
) -> None:
    """Apply the result of the device's transmission in `slot`."""
    phase = slot % int(params["frame_slots"])
    state["needs_retry"] = not decoded
    if state["phase"] == phase:
        state["failure_rate"] += params["failure_smoothing"] * (1 - decoded - state["failure_rate"])
        if not decoded and state["failure_rate"] > params["failure_threshold"]:
            settling_slots = params["settling_frames"] * params["frame_slots"]
            if u * (1 + slot / settling_slots) < params["release_probability"]:
                state["phase"] = _NO_PHASE
    elif decoded and state["phase"] == _NO_PHASE:
        state["phase"], state["failure_rate"] = phase, 0
        state["resource"], state["level"] = state["last_resource"], state["last_level"]


@jit
def _step_devices(
    slot: int,
    parameters: np.ndarray,
    states: np.ndarray,
    loads: np.ndarray,
    transmitted: np.ndarray,
    decoded: np.ndarray,
    scaled_counts: np.ndarray,
    failures: np.ndarray,
    levels: np.ndarray,
    uniforms: np.ndarray,
    transmits: np.ndarray,
) -> None:
    """Advance each device, and write its decision into `transmits` and its `last_` fields.

    `loads[cells, agents, phases, resources]` is each device's moving average of the broadcast
    feedback. Each iteration of the loop reads and writes only that device's entries.
    """
    resource_count = loads.shape[3]
    weights = np.empty(resource_count)
    for row in range(states.size):
        cell, agent = divmod(row, states.shape[1])
        params, state, load = parameters[cell], states[cell, agent], loads[cell, agent]
        frame_slots = int(params["frame_slots"])
        phase, last_phase = slot % frame_slots, (slot - 1) % frame_slots
        smoothing = max(params["load_smoothing"], 1 / ((slot - 1) // frame_slots + 1))
        for resource in range(resource_count if slot else 0):
            count = scaled_counts[cell, agent, resource]
            sample = count / (1 - count) + params["failure_load"] * failures[cell, agent, resource]
            load[last_phase, resource] += smoothing * (sample - load[last_phase, resource])
        if transmitted[cell, agent]:
            is_decoded, u = decoded[cell, agent], uniforms[0, cell, agent]
            _update_reservation(state, params, slot - 1, is_decoded, u)

        transmits[cell, agent] = state["phase"] == phase
        if transmits[cell, agent]:
            state["last_resource"], state["last_level"] = state["resource"], state["level"]
            continue
        probability = params["access_probability"]
        if state["phase"] != _NO_PHASE:
            probability = params["retry_probability"] * state["needs_retry"]
        if uniforms[1, cell, agent] >= probability:
            continue
        min_load, total = load[phase].min(), 0.0
        for resource in range(resource_count):
            total += math.exp(params["resource_selectivity"] * (min_load - load[phase, resource]))
            weights[resource] = total
        probability *= math.exp(-params["slot_selectivity"] * min_load)
        transmits[cell, agent] = uniforms[1, cell, agent] < probability
        state["last_resource"] = np.searchsorted(weights, uniforms[2, cell, agent] * total)
        state["last_level"] = levels[cell, agent]


class ReservationPolicy(PowerControlledPolicy):
    """A device that is decoded reserves that resource, level and phase of its own slot counter.

    It releases the reservation with some probability when its failure rate exceeds a threshold.
    Without a reservation it contends, preferring the slots and resources whose broadcast feedback
    showed a low load in earlier frames.
    """

    def initialize_state(self, features: Features) -> None:
        super().initialize_state(features)
        self._parameters = np.empty(self.shape[0], _PARAMETERS)
        for name in _PARAMETERS.names or ():
            self._parameters[name] = self.get_parameter(name)[:, 0]
        self._states = np.zeros(self.shape, _STATE)
        self._states["phase"] = _NO_PHASE
        shape = int(self._parameters["frame_slots"].max()), self.config.num_resources
        self._loads = np.empty(self.shape + shape, np.float32)
        self._loads[:] = self.get_parameter("initial_load")[..., None, None]

    def compute_actions(self, features: Features) -> np.ndarray:
        uniforms, transmits = self.sample_uniforms(4), np.empty(self.shape, bool)
        counts = features["decoded_counts"]
        if "failures" in features:
            failures = np.ascontiguousarray(features["failures"])
        else:  # The local observation has one count per sub-channel, and no failures.
            counts = counts.repeat(self.config.num_pilots or 1, -1)
            failures = np.zeros_like(counts)
        _step_devices(
            self.slot,
            self._parameters,
            self._states,
            self._loads,
            features.read_scalar("last_power") > 0,
            features.read_scalar("last_decoded") > 0,
            np.ascontiguousarray(counts),
            failures,
            self.select_levels(features, uniforms[3]),
            uniforms,
            transmits,
        )
        states = self._states
        return self.encode_actions(transmits, states["last_resource"], states["last_level"])


class Reservation(Protocol):
    """Reservation ALOHA, or without a frame win-stay lose-shift."""

    name, requires_idle = "reservation", False
    settings_class, policy_class = ReservationSettings, ReservationPolicy

    def __init__(self, config: Config, settings: ReservationSettings, seed: int) -> None:
        super().__init__(config, settings, seed)
        if settings.frame_slots not in (None, 1) and not config.allow_idle:
            allowed = "1 unless allow_idle=True"
            raise validation.make_value_error("frame_slots", settings.frame_slots, allowed)

    def get_search_budget(self) -> SearchBudget:
        cost_per_agent_slot = 12 + self.config.num_resources + 4 * self.config.num_antennas
        return SearchBudget(1_000_000_000 // cost_per_agent_slot, 64, 11)

    def get_search_space(self) -> SearchSpace:
        config = self.config
        load = config.num_devices / config.num_resources
        space = get_power_space(config) | {
            "frame_slots": self._get_frame_interval(),
            "access_probability": Interval(min(0.5 / load, 0.25), 2, is_logarithmic=True),
            "retry_probability": Interval(0, 1),
            "release_probability": Interval(0.02, 1),
            "failure_threshold": Interval(0, 0.9),
            "failure_smoothing": Interval(0.1, 1),
            "load_smoothing": Interval(0.05, 1),
            "initial_load": Interval(0, 2),
            "failure_load": Interval(0, 2),
            "resource_selectivity": Interval(0.5, 16, is_logarithmic=True),
            "slot_selectivity": Interval(0, 3),
            "settling_frames": Interval(2, 100, is_logarithmic=True),
        }
        if not config.allow_idle:
            space |= {"access_probability": Interval(1, 1), "slot_selectivity": Interval(0, 0)}
        return space

    def _get_frame_interval(self) -> Interval:
        config = self.config
        max_slots = max(_MAX_FRAME_RESOURCES // config.num_resources, 1)
        if not config.allow_idle:
            return Interval(1, 1)
        if config.period_slots and config.period_slots <= min(config.deadline_slots, max_slots):
            return Interval(config.period_slots, config.period_slots)
        slots = min(math.ceil(config.num_devices / config.num_resources), max_slots)
        if config.reward == "age":
            return Interval(max(slots // 4, 1), min(3 * slots // 2, max_slots), is_integer=True)
        return Interval(1, slots, is_logarithmic=True, is_integer=True)
