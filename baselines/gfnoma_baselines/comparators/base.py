"""The base class of the comparators."""

from abc import abstractmethod
from typing import Any

import gfnoma_env
from gfnoma_baselines.learner import ActionFunction, Arrays, Learner, derive_seed
from gfnoma_baselines.open_loop.objective import limit_episode_length
from gfnoma_baselines.open_loop.policy import OpenLoopPolicy, OpenLoopRule
from gfnoma_env import Config

_METRICS_AGENT_SLOTS = 1 << 21


class Comparator(Learner):
    """A run of one iteration, which searches for the policy's parameters and evaluates it."""

    num_iterations = 1
    is_centralized = False
    """True if the policy reads the observations of all agents."""
    uses_quick_search = False
    """If set on an instance, `search_parameters` may use fewer samples, as long as the score that
    this loses stays within the confidence interval of a default evaluation. Sweeps set it."""

    def __init__(self, config: Config, settings: Any, seed: int) -> None:
        super().__init__(config, settings, seed)
        self._weights: Arrays = {}

    @abstractmethod
    def search_parameters(self) -> Arrays:
        """Return the weights for `build_policy`: by default the fields of an `OpenLoopRule`."""

    def run_iteration(self) -> dict[str, float]:
        self._weights = self.search_parameters()
        seed = derive_seed(self.seed, "environment")
        policy = self.build_policy(self.config, self.settings, self._weights, seed)
        config = limit_episode_length(self.config)
        agent_slots = _METRICS_AGENT_SLOTS // (16 if self.is_centralized else 1)
        episodes = min(max(agent_slots // (config.num_agents * config.max_cycles), 2), 1024)
        report = gfnoma_env.evaluate(
            policy, config, seed=seed, episodes=episodes, with_optimum=False
        )
        return {
            "slots": 0,
            "reward": report.returns["device"].mean / config.max_cycles,
            "throughput_bps": report.throughput_bps.mean,
        }

    def get_state(self) -> Arrays:
        return self._weights

    def load_state(self, state: Arrays) -> None:
        self._weights = state

    def get_weights(self) -> Arrays:
        return self._weights

    @classmethod
    def is_stochastic(cls, settings: Any) -> bool:
        return True

    @classmethod
    def supports_any_device_count(cls, config: Config, settings: Any) -> bool:
        # The deterministic comparators assign actions by index.
        is_distributed = cls.is_stochastic(settings) and not cls.is_centralized
        return is_distributed and config.observation == "feedback"

    @classmethod
    def build_policy(
        cls, config: Config, settings: Any, weights: Arrays, seed: int
    ) -> ActionFunction:
        return OpenLoopPolicy(config, OpenLoopRule(weights["level"], weights["probability"]), seed)
