"""The comparator `central_scheduler`."""

import contextlib
from dataclasses import dataclass

import numpy as np

from gfnoma_baselines.comparators.features import require_observation
from gfnoma_baselines.comparators.scheduler.group_table import measure_group_table
from gfnoma_baselines.comparators.scheduler.policy import SchedulerPolicy
from gfnoma_baselines.comparators.tuning import (
    Interval,
    SearchBudget,
    SearchSpace,
    TunedComparator,
    TunedSettings,
    score_candidates,
)
from gfnoma_baselines.learner import ActionFunction, Arrays, derive_seed
from gfnoma_baselines.open_loop.objective import is_scored_by_throughput, limit_episode_length
from gfnoma_baselines.open_loop.policy import ConstantPolicy
from gfnoma_env import Config, NoOptimumError
from gfnoma_env.search.optimum import find_optimum


@dataclass(frozen=True)
class SchedulerSettings(TunedSettings):
    """`central_scheduler` has no hyperparameters."""


class CentralPlanPolicy(ConstantPolicy):
    """The optimal joint action of a cell that has an exact optimum."""

    is_centralized = True


class CentralScheduler(TunedComparator):
    """Max-weight scheduling of NOMA groups from queues, ages and mean path gains.

    It does not know the fading of the coming slot. In a cell with an exact optimum, no
    observation is informative, and it returns the optimal joint action.
    """

    settings_class = SchedulerSettings
    policy_class = SchedulerPolicy
    is_centralized = True

    def __init__(self, config: Config, settings: SchedulerSettings, seed: int) -> None:
        super().__init__(config, settings, seed)
        self._optimal_actions = None
        if is_scored_by_throughput(config):
            with contextlib.suppress(NoOptimumError):
                self._optimal_actions = find_optimum(config, 0, None, limit_cost=True).actions
        if self._optimal_actions is None:
            require_observation("central_scheduler", config, "local", "feedback")

    @classmethod
    def get_privileges(cls, settings: SchedulerSettings) -> tuple[str, ...]:
        return ("all agents' observations at execution",)

    def get_search_budget(self) -> SearchBudget:
        return SearchBudget(700_000, 12, 2)

    def get_search_space(self) -> SearchSpace:
        config, space = self.config, {}
        if config.reward == "age":
            space["age_exponent"] = Interval(0.75, 3)
        if config.deadline_slots > 1:
            space["deadline_weight"] = Interval(0.03, 10, is_logarithmic=True)
            if config.queue_size > 1:
                space["full_queue_weight"] = Interval(0.02, 2, is_logarithmic=True)
        if config.battery_j:
            space["battery_price"] = Interval(0.1, 10, is_logarithmic=True)
            space["full_battery_discount"] = Interval(0, 1)
        if config.shadowing_db and config.positions_last:
            space["shadowing_step_db"] = Interval(0, config.shadowing_db / 3)
        return space

    def compute_fixed_weights(self) -> Arrays:
        config = self.config
        is_estimated = config.positions_last
        shadowing_db = config.shadowing_db / (2 if is_estimated else 1)
        table = measure_group_table(config, shadowing_db, derive_seed(self.seed, "table"))
        return table | {"value": self._compute_values(table)}

    def _compute_values(self, table: Arrays) -> np.ndarray:
        """Return each sender's expected reward term, or a proxy for it."""
        config, probability = self.config, table["decode_probability"]
        packets, rate_mbps = probability / config.num_subchannels, table["rate_bps"] / 1e6
        if config.reward in ("packets", "age"):
            return packets
        if config.reward == "fair":
            decoded_rate_bps = table["rate_bps"] / np.maximum(probability, 1e-9)
            terms = probability * np.log1p(decoded_rate_bps / config.subchannel_bandwidth_hz)
            return terms / config.num_devices
        if config.reward == "energy_efficiency":
            return rate_mbps / config.num_devices
        if isinstance(config.reward, str):
            return rate_mbps
        return max(packets, rate_mbps, key=lambda value: self._score_values(table, value))

    def _score_values(self, table: Arrays, value: np.ndarray) -> float:
        """Return the score of a proxy for a user's reward, at the centre of the search space."""
        space, config = self.get_search_space(), limit_episode_length(self.config, 200)
        weights = table | {name: space[name].interpolate(np.array([0.5])) for name in space}
        policy = SchedulerPolicy(config, weights | {"value": value}, self.seed)
        episodes = max(512 // config.num_agents, 1)
        parameters = {"candidate": np.zeros(1)}
        return score_candidates(config, lambda *_: policy, parameters, episodes, self.seed)[0]

    def search_parameters(self) -> Arrays:
        if self._optimal_actions is not None:
            return {"actions": self._optimal_actions.copy()}
        return super().search_parameters()

    @classmethod
    def build_policy(
        cls, config: Config, settings: SchedulerSettings, weights: Arrays, seed: int
    ) -> ActionFunction:
        if "actions" in weights:
            return CentralPlanPolicy(weights["actions"])
        return super().build_policy(config, settings, weights, seed)
