"""The objectives that open-loop policies and power pools maximise.

Each is a function of long-run ratios, such as a layer's decoded over its arrived packets.
Numerators and denominators are summed over slots first, and the function is applied last.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gfnoma_env import Config, Estimate, InputError, Report, Step, validation

_MAX_EPISODE_SLOTS = 10_000
_MIN_DECODED_COUNT = 0.5

FieldReader = Callable[[str], np.ndarray]
"""Returns the devices' values `[cells, devices]` of an `Outcome` field, or of "team_reward"."""


@dataclass(frozen=True)
class Objective:
    """A quantity to maximise.

    Attributes:
        label: Its name in tables and plots.
        unit: The unit in which it is displayed.
        display_scale: The factor from its SI value to `unit`.
        metric: The field of `Report` that determines it.
        sum_terms: Returns a slot's numerators and denominators, each `[cells]` or, with
            `combine_layers`, `[cells, layers]`.
        combine_layers: For a fairness objective, reduces the layers' delivery `[..., layers]`, in
            which an empty layer is NaN. It is non-decreasing in each layer.
        is_reciprocal: Whether the objective is 1 / `metric`.
    """

    label: str
    unit: str
    display_scale: float
    metric: str
    sum_terms: Callable[[Config, FieldReader], tuple[np.ndarray, np.ndarray | float]]
    combine_layers: Callable[[np.ndarray], np.ndarray] | None = None
    is_reciprocal: bool = False

    def compute_terms(
        self, config: Config, step: Step, to_numpy: Callable[[Any], np.ndarray] = np.asarray
    ) -> np.ndarray:
        """Return a slot's numerators and denominators, `[cells, 2, ratios]`."""

        def read_field(name: str) -> np.ndarray:
            if name == "team_reward":
                return to_numpy(compute_team_reward(config, step.rewards))[:, None]
            return to_numpy(step.field(name))[:, config.roles["device"]]

        terms = np.stack(np.broadcast_arrays(*self.sum_terms(config, read_field)), 1, dtype=float)
        return terms.reshape(len(terms), 2, -1)

    def compute_score(self, totals: np.ndarray) -> np.ndarray:
        """Return the objective `[...]` from summed terms `[..., 2, ratios]`.

        A layer without a decoded packet counts as half a packet, so that a search can rank pools
        that starve a layer by their other layers.
        """
        numerators, denominators = totals[..., 0, :], totals[..., 1, :]
        denominators = np.where(denominators > 0, denominators, np.nan)
        if self.combine_layers:
            return self._combine_ratios(np.maximum(numerators, _MIN_DECODED_COUNT) / denominators)
        return self._combine_ratios(numerators / denominators)

    def estimate_score(self, report: Report) -> Estimate:
        """Return the objective of a report. A fairness interval combines the layers' limits."""
        estimates = np.array(getattr(report, self.metric), ndmin=2).T
        if self.is_reciprocal:
            with np.errstate(divide="ignore"):
                estimates = 1 / estimates[[0, 2, 1]]
        mean, low, high = self._combine_ratios(estimates).tolist()
        return Estimate(mean, low, high) if report.episodes > 1 else Estimate(mean, *[math.nan] * 2)

    def is_significantly_higher(self, report: Report, baseline: Report) -> bool:
        """Return True if `report` exceeds `baseline` by more than their paired 95% interval."""
        baseline_score = self.estimate_score(baseline).mean
        if not baseline_score:
            return self.estimate_score(report).low > 0
        if not self.combine_layers:
            gain = report.gain_over(baseline, self.metric)
            return gain.high < 0 if self.is_reciprocal else gain.low > 0
        lower_limits = [
            delivery.mean * (1 + report.gain_over(baseline, f"{self.metric}.{layer}").low)
            for layer, delivery in enumerate(baseline.delivery_per_layer)
        ]
        return bool(self._combine_ratios(np.array(lower_limits)) > baseline_score)

    def _combine_ratios(self, ratios: np.ndarray) -> np.ndarray:
        """Reduce the last axis. The result is 0 where no ratio is defined."""
        ratios = np.where(np.isnan(ratios).all(-1, keepdims=True), 0, ratios)
        return self.combine_layers(ratios) if self.combine_layers else ratios[..., 0]


def _sum_devices(values: np.ndarray) -> np.ndarray:
    return np.einsum("cd->c", values, dtype=np.float32)


def _sum_rate_and_power(config: Config, read: FieldReader) -> tuple[np.ndarray, np.ndarray]:
    circuit_power_w = config.circuit_power_w * _sum_devices(read("transmitted"))
    return _sum_devices(read("rate_bps")), _sum_devices(read("power_w")) + circuit_power_w


def _count_layer_packets(config: Config, read: FieldReader) -> tuple[np.ndarray, np.ndarray]:
    layer = read("layer").ravel()

    def count_packets(flags: np.ndarray) -> np.ndarray:
        indices = np.flatnonzero(flags)
        bins = indices // config.num_devices * config.num_layers + layer[indices]
        return np.bincount(bins, minlength=len(flags) * config.num_layers).reshape(len(flags), -1)

    return count_packets(read("decoded")), count_packets(read("arrived"))


def _compute_geometric_mean(ratios: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore"):
        return np.exp(np.nanmean(np.log(ratios), -1))


OBJECTIVES = {
    "throughput": Objective(
        "throughput",
        "kbit/s",
        1e-3,
        "throughput_bps",
        lambda _, read: (_sum_devices(read("rate_bps")), 1.0),
    ),
    "delivery": Objective(
        "delivery",
        "%",
        100,
        "delivery",
        lambda _, read: (_sum_devices(read("decoded")), _sum_devices(read("arrived"))),
    ),
    "proportional_fair": Objective(
        "geometric mean of the layers' delivery",
        "%",
        100,
        "delivery_per_layer",
        _count_layer_packets,
        _compute_geometric_mean,
    ),
    "max_min": Objective(
        "worst layer's delivery",
        "%",
        100,
        "delivery_per_layer",
        _count_layer_packets,
        lambda ratios: np.nanmin(ratios, -1),
    ),
    "energy_efficiency": Objective(
        "energy efficiency",
        "kbit/J",
        1e-3,
        "energy_per_bit_j",
        _sum_rate_and_power,
        is_reciprocal=True,
    ),
}
_TEAM_REWARD = Objective(
    "team reward",
    "per slot",
    1,
    "reward_per_slot",
    lambda _, read: (read("team_reward")[:, 0], 1.0),
)

validate_objective = validation.Nullable(validation.Choice(tuple(OBJECTIVES)))


def get_objective(config: Config, name: str | None) -> Objective:
    """Return the objective `name`. None selects the cell's own score: throughput or team reward.

    Raises:
        InputError: `name` is unknown, or is a fairness objective in a cell where a queued packet
            changes layer.
    """
    if (name := validate_objective("objective", name)) is None:
        return OBJECTIVES["throughput"] if is_scored_by_throughput(config) else _TEAM_REWARD
    has_fixed_layers = config.positions_last or config.placement == "layered"
    if OBJECTIVES[name].combine_layers and config.deadline_slots > 1 and not has_fixed_layers:
        raise InputError(
            f"objective={name!r} requires that a queued packet stays in one layer: set "
            "redraw_positions='episode', placement='layered' or deadline_slots=1."
        )
    return OBJECTIVES[name]


def is_scored_by_throughput(config: Config) -> bool:
    """Return True if the default score is throughput, and False if it is the team reward."""
    return config.reward == "paper" or (config.reward == "throughput" and not config.energy_price)


def is_memoryless(config: Config) -> bool:
    """Return True if an open-loop rule has the same expected score in every slot."""
    return config.traffic in ("saturated", "poisson") and not config.has_memory


def limit_episode_length(config: Config, max_cycles: int = _MAX_EPISODE_SLOTS) -> Config:
    """Return `config` with episodes of at most `max_cycles` slots."""
    return config.replace(max_cycles=min(config.max_cycles, max_cycles))


def count_trial_slots(config: Config) -> int:
    """Return the slots for which a pool must be held to observe its score: 1, or an episode."""
    return 1 if is_memoryless(config) else limit_episode_length(config).max_cycles


def make_scoring_config(config: Config, max_cycles: int = 8) -> Config:
    """Return the config whose team reward is the score.

    Episodes of a memoryless cell are cut to `max_cycles`, which samples more positions per slot.
    """
    if is_scored_by_throughput(config):
        config = config.replace(reward="throughput", energy_price=0)
    return limit_episode_length(config, max_cycles if is_memoryless(config) else _MAX_EPISODE_SLOTS)


def compute_team_reward(config: Config, rewards: Any) -> Any:
    """Return the devices' team reward `[cells]`, from an array or tensor `[cells, agents]`."""
    device_rewards = rewards[:, config.roles["device"]]
    return device_rewards[:, 0] if config.reward_sharing == "shared" else device_rewards.sum(1)
