"""Tuning of a policy's parameters by the cross-entropy method, on common random numbers."""

import copy
import dataclasses
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

import gfnoma_env
from gfnoma_baselines.comparators.base import Comparator
from gfnoma_baselines.comparators.features import Features
from gfnoma_baselines.learner import ActionFunction, Arrays, derive_seed
from gfnoma_baselines.open_loop.objective import compute_team_reward, make_scoring_config
from gfnoma_env import Config, validation
from gfnoma_env.spaces.actions import get_idle_action, join_actions

_MAX_EPISODE_SLOTS, _MIN_EPISODE_SLOTS = 2000, 100
_MAX_BATCH_AGENTS = 1 << 14
_ELITE_FRACTION = 0.2
_SMOOTHING = 0.3


class Interval(NamedTuple):
    """The search interval of one parameter. Equal bounds fix its value."""

    low: float
    high: float
    is_logarithmic: bool = False
    is_integer: bool = False

    def interpolate(self, fraction: np.ndarray) -> np.ndarray:
        """Return the values at `fraction` of the interval, from 0 to 1."""
        margin = 0.499 * self.is_integer
        low, high = self.low - margin, self.high + margin
        if self.is_logarithmic:
            values = low * (high / low) ** fraction
        else:
            values = low + (high - low) * fraction
        return np.rint(values) if self.is_integer else values


SearchSpace = dict[str, Interval]


class SearchBudget(NamedTuple):
    """The effort of a search: the agent-slots in total, and how they are divided.

    `max_episode_slots` shortens the episodes, so that the same slots sample more positions.
    """

    agent_slots: int
    population_size: int
    generation_count: int
    max_episode_slots: int = _MAX_EPISODE_SLOTS


def declare_parameter(validator: Callable[[str, Any], Any]) -> Any:
    """Declare a field of `TunedSettings`."""
    return dataclasses.field(default=None, metadata={"validator": validation.Nullable(validator)})


@dataclasses.dataclass(frozen=True)
class TunedSettings:
    """Hyperparameters that are tuned to the cell if they are None."""

    def __post_init__(self) -> None:
        fields = dataclasses.fields(self)
        validation.validate_fields(self, {f.name: f.metadata["validator"] for f in fields})


class ParametricPolicy(ABC):
    """A stateful, batched policy for one or several candidate parameter sets.

    Args:
        config: The cell.
        weights: Arrays by name. A parameter has one value per candidate. The cells of a batch
            are divided into equal consecutive blocks, one for each candidate.
        seed: The seed of the policy's random stream.
        candidate_count: The number of candidates. All receive the same random numbers.

    Attributes:
        is_centralized: True if an agent's action depends on other agents' observations.
        slot: The number of calls since `reset`.
    """

    is_centralized = False

    def __init__(
        self, config: Config, weights: Arrays, seed: int, candidate_count: int = 1
    ) -> None:
        self.config, self.weights, self.rng = config, weights, np.random.default_rng(seed)
        self.candidate_count, self.slot, self.shape = candidate_count, 0, (0, 0)

    def reset(self) -> None:
        """Discard the state of the episode."""
        self.slot = 0

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        actions = self.compute_actions(self._begin_slot(observations))
        self.slot += 1
        return actions

    def compute_probabilities(self, observations: np.ndarray) -> np.ndarray:
        """Return the next call's action probabilities `[cells, agents, actions]`."""
        policy = copy.deepcopy(self, {id(self.config): self.config})
        return policy.compute_slot_probabilities(policy._begin_slot(observations))

    def compute_slot_probabilities(self, features: Features) -> np.ndarray:
        """Return the distribution of `compute_actions`. It runs on a copy, which it may change."""
        raise NotImplementedError

    def _begin_slot(self, observations: np.ndarray) -> Features:
        features = Features(self.config, observations)
        if self.slot == 0 or features.shape != self.shape:
            self.slot, self.shape = 0, features.shape
            self.initialize_state(features)
        return features

    def initialize_state(self, features: Features) -> None:  # noqa: B027
        """Allocate the state for an episode."""

    @abstractmethod
    def compute_actions(self, features: Features) -> np.ndarray:
        """Update the state, and return the actions `[cells, agents]`."""

    def get_parameter(self, name: str) -> np.ndarray:
        """Return each cell's value of a parameter, with shape `[cells, 1]`."""
        return self.weights[name].repeat(self.shape[0] // self.candidate_count)[:, None]

    def sample_uniforms(self, count: int) -> np.ndarray:
        """Return `[count, cells, agents]` uniform numbers, independent within a candidate."""
        shape = (count, self.shape[0] // self.candidate_count, self.shape[1])
        return np.tile(self.rng.random(shape), (1, self.candidate_count, 1))

    def encode_actions(
        self, transmits: np.ndarray, resource: np.ndarray, level: np.ndarray
    ) -> np.ndarray:
        """Return the actions. `resource` and `level` are rounded down to indices."""
        actions = join_actions(self.config, resource.astype(np.int64), level.astype(np.int64))
        return np.where(transmits, actions, get_idle_action(self.config))


PolicyFactory = Callable[[Arrays, int, int], ActionFunction]
"""Builds a policy from the candidates' parameters, a seed and the number of candidates."""


def score_candidates(
    config: Config, make_policy: PolicyFactory, parameters: Arrays, episodes: int, seed: int
) -> np.ndarray:
    """Return each candidate's team reward, summed over the same `episodes` episodes."""
    scores = np.zeros(len(next(iter(parameters.values()))))
    batch_size = max(_MAX_BATCH_AGENTS // (episodes * config.num_agents), 1)
    for start in range(0, len(scores), batch_size):
        span = slice(start, start + batch_size)
        count = len(scores[span])
        policy = make_policy({name: parameters[name][span] for name in parameters}, seed, count)
        cell_ids = np.tile(np.arange(episodes), count)
        env = gfnoma_env.batch_env(
            config, len(cell_ids), num_threads=1, copy=False, cell_ids=cell_ids
        )
        observations, returns = env.reset(seed), np.zeros(len(cell_ids))
        for _ in range(config.max_cycles):
            step = env.step(policy(observations))
            observations = step.observations
            returns += compute_team_reward(config, step.rewards)
        scores[span] = returns.reshape(count, episodes).sum(1)
    return scores


def tune_parameters(
    config: Config,
    make_policy: PolicyFactory,
    space: Mapping[str, Interval],
    budget: SearchBudget,
    seed: int,
) -> Arrays:
    """Search `space` for the parameters with the highest score in the cell.

    Each generation samples candidates from a Gaussian in the unit cube, scores them on new
    episodes, and refits the Gaussian to the best. A last round selects among the generations'
    means and best candidates.

    Returns:
        Each parameter as an array of one value.
    """

    def decode_points(points: np.ndarray) -> Arrays:
        return {name: space[name].interpolate(points[:, i]) for i, name in enumerate(space)}

    if all(interval.low == interval.high for interval in space.values()):
        return decode_points(np.zeros((1, len(space))))
    size, round_count = budget.population_size, budget.generation_count + 1
    round_slots = budget.agent_slots // (round_count * config.num_agents)
    max_cycles = min(max(round_slots // size, _MIN_EPISODE_SLOTS), budget.max_episode_slots)
    config = make_scoring_config(config, max_cycles)
    config = config.replace(max_cycles=min(config.max_cycles, max_cycles))

    def rank_points(points: np.ndarray, round_name: str) -> np.ndarray:
        episodes = max(round_slots // (len(points) * config.max_cycles), 1)
        round_seed = derive_seed(seed, round_name)
        scores = score_candidates(config, make_policy, decode_points(points), episodes, round_seed)
        return points[np.argsort(-scores, kind="stable")]

    rng = np.random.default_rng(derive_seed(seed, "candidates"))
    points = (rng.random((size, len(space))).argsort(0) + 0.5) / size  # Latin hypercube
    deviation, finalists = points.std(0), []
    for generation in range(budget.generation_count):
        elite = rank_points(points, f"generation {generation}")[: round(size * _ELITE_FRACTION)]
        deviation = _SMOOTHING * deviation + (1 - _SMOOTHING) * elite.std(0)
        finalists += [elite[0], elite.mean(0)]
        points = rng.normal(elite.mean(0), deviation, points.shape).clip(0, 1)
        points[0] = elite[0]
    return decode_points(rank_points(np.array(finalists[-size // 4 :]), "final")[:1])


class TunedComparator(Comparator):
    """A comparator whose `ParametricPolicy` is tuned to the cell."""

    settings_class: ClassVar[type[TunedSettings]]
    policy_class: ClassVar[type[ParametricPolicy]]

    @abstractmethod
    def get_search_space(self) -> SearchSpace:
        """Return the interval of each of the policy's parameters in this cell."""

    def get_search_budget(self) -> SearchBudget:
        """Return the effort of the search."""
        return SearchBudget(30_000_000, 32, 6)

    def compute_fixed_weights(self) -> Arrays:
        """Return the policy's arrays that are not tuned."""
        return {}

    @classmethod
    def get_default_settings(cls, config: Config, preset: str) -> TunedSettings:
        return cls.settings_class()

    def search_parameters(self) -> Arrays:
        return self.tune_weights(self.get_search_space(), self.get_search_budget())

    def tune_weights(self, space: SearchSpace, budget: SearchBudget) -> Arrays:
        """Return the weights that are best in `space`, with the user's hyperparameters fixed."""
        fixed_weights = self.compute_fixed_weights()
        for name in space:
            if (value := vars(self.settings).get(name)) is not None:
                space[name] = Interval(value, value)
        make_policy = functools.partial(self._make_candidates, fixed_weights)
        return fixed_weights | tune_parameters(self.config, make_policy, space, budget, self.seed)

    def _make_candidates(
        self, fixed_weights: Arrays, parameters: Arrays, seed: int, count: int
    ) -> ActionFunction:
        return self.policy_class(self.config, fixed_weights | parameters, seed, count)

    @classmethod
    def build_policy(
        cls, config: Config, settings: Any, weights: Arrays, seed: int
    ) -> ActionFunction:
        return cls.policy_class(config, weights, seed)
