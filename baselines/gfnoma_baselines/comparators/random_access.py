"""Random access comparators: uniformly random actions, and slotted ALOHA."""

from dataclasses import dataclass

import numpy as np

from gfnoma_baselines.comparators.base import Comparator
from gfnoma_baselines.comparators.features import Features
from gfnoma_baselines.comparators.tuning import (
    Interval,
    ParametricPolicy,
    SearchBudget,
    SearchSpace,
    TunedComparator,
    TunedSettings,
    declare_parameter,
)
from gfnoma_baselines.learner import ActionFunction, Arrays
from gfnoma_baselines.open_loop.objective import is_memoryless
from gfnoma_baselines.policy import encode_one_hot, join_probabilities
from gfnoma_env import Config, validation

_QUICK_SEARCH_DIVISOR, _QUICK_SEARCH_EPISODE_SLOTS = 4, 8


@dataclass(frozen=True)
class RandomSettings:
    """`random` has no hyperparameters."""


@dataclass(frozen=True)
class AlohaSettings(TunedSettings):
    """Hyperparameters of `aloha`. Those that are None are tuned.

    Attributes:
        probability: The transmit probability per slot.
        second_level_probability: The fraction of transmissions at the second power level. With 0
            there is one level.
    """

    probability: float | None = declare_parameter(validation.FloatRange(0, 1))
    second_level_probability: float | None = declare_parameter(validation.FloatRange(0, 1))


class RandomPolicy:
    """A batched policy that samples every agent's action uniformly."""

    def __init__(self, config: Config, seed: int) -> None:
        self._num_actions, self._rng = config.num_actions, np.random.default_rng(seed)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return self._rng.integers(self._num_actions, size=observations.shape[:2])

    def compute_probabilities(self, observations: np.ndarray) -> np.ndarray:
        """Return the action probabilities `[cells, agents, actions]`."""
        return np.full((*observations.shape[:2], self._num_actions), 1 / self._num_actions)


class Random(Comparator):
    """Every agent samples one of its actions uniformly in each slot."""

    @classmethod
    def get_default_settings(cls, config: Config, preset: str) -> RandomSettings:
        return RandomSettings()

    def search_parameters(self) -> Arrays:
        return {}

    @classmethod
    def build_policy(
        cls, config: Config, settings: RandomSettings, weights: Arrays, seed: int
    ) -> ActionFunction:
        return RandomPolicy(config, seed)


class AlohaPolicy(ParametricPolicy):
    """Slotted ALOHA with two power levels. Primary users and jammers always transmit."""

    def compute_actions(self, features: Features) -> np.ndarray:
        # The candidates share their random numbers, so these broadcast along a leading axis.
        config, (cell_count, agent_count) = self.config, self.shape
        shape = (3, cell_count // self.candidate_count, agent_count)
        access, resource, power = self.rng.random(shape)
        weights = {name: values[:, None, None] for name, values in self.weights.items()}
        transmits = access < weights["probability"]
        transmits[..., : config.num_primary] = True
        transmits[..., config.roles["device"].stop :] = True
        uses_second = power < weights["second_level_probability"]
        level = np.where(uses_second, weights["second_level"], weights["level"])
        actions = self.encode_actions(transmits, resource * config.num_resources, level)
        return actions.reshape(self.shape)

    def compute_slot_probabilities(self, features: Features) -> np.ndarray:
        config, transmit = self.config, np.ones(self.shape)
        transmit[:, config.roles["device"]] = self.get_parameter("probability")
        first, second = (
            encode_one_hot(self.get_parameter(name), config.num_levels)
            for name in ("level", "second_level")
        )
        fraction = self.get_parameter("second_level_probability")[..., None]
        return join_probabilities(config, transmit, None, first + fraction * (second - first))


class Aloha(TunedComparator):
    """Multichannel slotted ALOHA: one transmit probability, a random resource and a power mix.

    It uses the cell's receiver; `access="collision"` gives the classical one. With
    `allow_idle=False` the transmit probability is 1.
    """

    settings_class = AlohaSettings
    policy_class = AlohaPolicy

    def __init__(self, config: Config, settings: AlohaSettings, seed: int) -> None:
        if settings.probability not in (None, 1) and not config.allow_idle:
            raise validation.make_value_error(
                "probability", settings.probability, "1 unless allow_idle=True"
            )
        super().__init__(config, settings, seed)

    def get_search_space(self) -> SearchSpace:
        config = self.config
        min_probability = min(config.num_resources / config.num_devices, 1) / 4
        levels = Interval(0, config.num_levels - 1, is_integer=True)
        return {
            "probability": Interval(min_probability if config.allow_idle else 1, 1, True),
            "level": levels,
            "second_level": levels,
            "second_level_probability": Interval(0, 0.5 * (config.num_levels > 1)),
        }

    def get_search_budget(self) -> SearchBudget:
        return self._reduce_budget(super().get_search_budget())

    def search_parameters(self) -> Arrays:
        # The probabilities can converge before the levels do, so they are tuned again afterwards.
        weights, space = super().search_parameters(), self.get_search_space()
        for name in ("level", "second_level"):
            space[name] = Interval(weights[name][0], weights[name][0])
        space["second_level_probability"] = Interval(0, 0.7 * (self.config.num_levels > 1))
        return self.tune_weights(space, self._reduce_budget(SearchBudget(20_000_000, 24, 3)))

    def _reduce_budget(self, budget: SearchBudget) -> SearchBudget:
        """In a memoryless cell most of the variance is from positions, not from slots."""
        if not (self.uses_quick_search and is_memoryless(self.config)):
            return budget
        return budget._replace(
            agent_slots=budget.agent_slots // _QUICK_SEARCH_DIVISOR,
            max_episode_slots=_QUICK_SEARCH_EPISODE_SLOTS,
        )

    @classmethod
    def build_policy(
        cls, config: Config, settings: AlohaSettings, weights: Arrays, seed: int
    ) -> ActionFunction:
        if "second_level" not in weights:  # A stored run with one level.
            return Comparator.build_policy(config, settings, weights, seed)
        return super().build_policy(config, settings, weights, seed)
